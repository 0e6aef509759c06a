"""Checks the arguments of `chat`, and makes the function that it runs."""

import datetime
import hashlib
import importlib.metadata
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from infeed import _arguments as check
from infeed import _chat_settings, _core
from infeed._arguments import Names
from infeed._callbacks import Callback, Record
from infeed._chat_messages import VARIABLES_FIELD, ChatReader
from infeed._error import Error, invalid
from infeed._tokenizer import Tokenizer

_IGNORED_LABEL = -100
_DATE = datetime.date(2024, 7, 26)  # Llama 3's templates fall back on it too.


def _need_jinja() -> None:
    try:
        version = importlib.metadata.version("jinja2")
    except importlib.metadata.PackageNotFoundError:
        version = "0"
    # A template is a stranger's code, and can leave the sandbox of earlier versions.
    if tuple(map(int, re.findall(r"\d+", version))) < (3, 1, 6):
        raise Error(
            "FailedPrecondition", "chat needs jinja2 3.1.6 or later: pip install 'infeed[chat]'."
        )


class _ChatEncoder:
    """A function from a record to its tokens and labels. A pickle holds only its arguments."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        reader: ChatReader,
        outputs: tuple[str, str],
        templates: tuple[str, str],
        variables: dict[str, Any],
        date: datetime.date,
        end_token: str | None,
    ) -> None:
        _need_jinja()
        from infeed._chat_turns import TurnFinder

        self._arguments = tokenizer, reader, outputs, templates, variables, date, end_token
        self._tokenizer, self._reader, self._outputs = tokenizer, reader, outputs
        self._variables = variables
        special_ids = tokenizer._special_ids
        special = [
            text for text, number in tokenizer._added_tokens.items() if number in special_ids
        ]
        finders = {
            source: TurnFinder(source, variables, date, special, end_token)
            for source in set(templates)
        }
        self._finders = [finders[source] for source in templates]  # Without tools, and with.
        self.names = set().union(*(finder.template.names for finder in finders.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _ChatEncoder, self._arguments

    def __call__(self, record: Record) -> Record:
        chat = self._reader.read(record)
        finder = self._finders[chat.variables.get("tools", self._variables["tools"]) is not None]
        if self._reader.train_on == "all":
            ids, _ = self._tokenizer._encode_with_offsets(finder.render(chat).text)
            return dict.fromkeys(self._outputs, ids)
        text, spans = finder.find(chat)
        ids, offsets = self._tokenizer._encode_with_offsets(text)
        labels = np.full_like(ids, _IGNORED_LABEL)
        # As in transformers, a token is learned if any of it is in a turn.
        firsts = np.searchsorted(offsets[:, 1], [begin for begin, _ in spans], side="right")
        lasts = np.searchsorted(offsets[:, 0], [end for _, end in spans], side="left")
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            labels[first:last] = ids[first:last]
        return dict(zip(self._outputs, (ids, labels), strict=True))


class _ChatCallback(Callback):
    stage = "chat"

    def __init__(
        self, encoder: Callable[[Record], Record], outputs: Sequence[str], processes: int
    ) -> None:
        super().__init__(encoder, 1, dict.fromkeys(outputs, ("int64", (None,))), processes)
        self.call = self.function


def _as_json(name: str, value: Any) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise invalid(f"{name} must hold only what JSON can: {error}.") from None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def call_arguments(
    native: _core.Dataset,
    *,
    field: Names,
    tokenizer: Tokenizer,
    to: str,
    labels: str,
    train_on: str,
    template: str | os.PathLike[str] | None,
    tools: str | Sequence[Mapping[str, Any]] | None,
    variables: Mapping[str, Any] | None,
    date: datetime.date | None,
    end_token: str | None,
    processes: int,
) -> dict[str, Any]:
    """What the library's factory takes, for `Dataset.chat` on this Dataset."""
    fields = check.names("field", field)
    if len(fields) not in (1, 2) or isinstance(field, set | frozenset):
        raise invalid("field must name a conversation, or a prompt and then its completion.")
    outputs = check.text("to", to), check.text("labels", labels)
    if to == labels:
        raise invalid(f"to and labels are both {to!r}, but must name two fields.")
    check.choice("train_on", train_on, "assistant", "last", "all")
    if not isinstance(tokenizer, Tokenizer):
        tokenizer = Tokenizer(tokenizer)
    date = check.instance("date", _DATE if date is None else date, datetime.date)
    if end_token is not None and tokenizer.token_to_id(check.text("end_token", end_token)) is None:
        raise invalid(f"end_token is {end_token!r}, which is not a token of the tokenizer.")

    settings = _chat_settings.load(tokenizer._chat_settings)
    templates = settings.choose(template)
    given = check.by_name("variables", variables, lambda _, value: value)
    if tools is not None and not isinstance(tools, str):
        listed = check.listed("tools", tools, lambda name, tool: check.instance(name, tool, dict))
        given["tools"] = listed or None
    tools_field = tools if isinstance(tools, str) else None if "tools" in given else "tools"
    known = {name: text for name, text in settings.tokens.items() if text is not None}
    context = {**known, "tools": None, "documents": None}
    context.update(json.loads(_as_json("variables and tools", given)))

    sources = {name for name, *_ in _core.calls(native)}
    drops_nulls = bool(sources & {"read_parquet", "read_arrow"})
    reader = ChatReader(fields, tools_field, train_on, drops_nulls)
    encoder = _ChatEncoder(tokenizer, reader, outputs, templates, context, date, end_token)
    for name in "bos_token", "eos_token":
        if name in encoder.names and name not in settings.tokens and name not in context:
            raise invalid(
                f"The chat template uses {name}, which the tokenizer does not give. Keep the "
                f"model's tokenizer_config.json beside its tokenizer.json, or give "
                f"variables={{{name!r}: ...}}."
            )

    # Only what the template reads decides the output.
    used = sorted(item for item in context.items() if item[0] in encoder.names)
    arguments = {
        "to": to,
        "labels": labels,
        "train_on": train_on,
        "tokenizer": tokenizer.fingerprint,
        "template": _digest(templates),
        "variables": _digest(used),
        "tools": tools_field,
        "date": date.isoformat() if "strftime_now" in encoder.names else None,
        "end_token": end_token,
    }
    named = [f"{name}={value!r}" for name, value in arguments.items() if value is not None]
    return {
        "fn": _ChatCallback(encoder, outputs, processes),
        "arguments": ", ".join([*map(repr, fields), *named]),
        "inputs": [*fields, tools] if isinstance(tools, str) else fields,
        "optional_inputs": [VARIABLES_FIELD, *([tools_field] if tools_field else [])],
        "labels": labels,
    }
