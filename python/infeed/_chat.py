"""The stage that makes tokens and labels of conversations."""

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from infeed._arguments import Names
from infeed._stages import Stages

if TYPE_CHECKING:
    from infeed._tokenizer import Tokenizer


class ChatStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def chat(
        self,
        field: Names,
        tokenizer: "Tokenizer",
        to: str = "input_ids",
        labels: str = "labels",
        train_on: Literal["assistant", "last", "all"] = "assistant",
        *,
        template: str | os.PathLike[str] | None = None,
        tools: str | Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        date: datetime.date | None = None,
        end_token: str | None = None,
        processes: int = 0,
    ) -> Self:
        """Adds a conversation's tokens, and labels that are -100 outside the assistant's turns.

        The text is that of transformers' `apply_chat_template`. A turn's labels include its end
        token. If the turns cannot be established, that is an error. Batches and packs pad the
        labels with -100. They are not shifted: for that, use `next_token`.

        A message's null values count as absent. In a Dataset that reads Parquet or Arrow, so do
        nulls at any depth, because a struct has every key of every record. To keep a null argument
        of a tool call there, store the messages as JSON text.

        A saved state knows the tokenizer, the template and these options.

        Args:
            field: A list of messages, or that list as JSON text. Or two fields, a prompt and its
                completion, each a string or a list of messages. Then only the completion is
                learned.
            tokenizer: It also supplies the template and the special tokens: those of a transformers
                tokenizer, or of chat_template.jinja, tokenizer_config.json and
                special_tokens_map.json beside a local tokenizer.json.
            to: The name of the int64 field of tokens.
            labels: The name of the int64 field of labels.
            train_on: Each turn of the assistant's, only its last, or all of the text.
            template: Jinja source, a file of it, or the name of one of the tokenizer's templates.
            tools: The field that has each record's tools, or the tools of all records. By default
                it is the field `tools`, if there is one.
            variables: For the template, such as `enable_thinking` or `bos_token`. A record's field
                `chat_template_kwargs` overrides them.
            date: For a template that writes the date. It is 26 July 2024 by default, and not
                today, so that a run can be repeated.
            end_token: Appended to the text if the template leaves the last turn without an end.
            processes: How many worker processes render the template, as in `map`.
        """
        from infeed._chat_encoder import call_arguments  # Here, to keep `import infeed` quick.

        arguments = call_arguments(
            self._native,
            field=field,
            tokenizer=tokenizer,
            to=to,
            labels=labels,
            train_on=train_on,
            template=template,
            tools=tools,
            variables=variables,
            date=date,
            end_token=end_token,
            processes=processes,
        )
        return self._then("chat", **arguments)
