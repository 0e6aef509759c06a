"""The stages that work on rows of tokens."""

from typing import Self

from infeed import _arguments as check
from infeed._arguments import Names
from infeed._stages import Stages


class TokenRowStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def segment(
        self,
        field: str,
        separator: int,
        *,
        positions: str | None = None,
        segments: str | None = None,
        cumulative_lengths: str | None = None,
        leading: bool = False,
    ) -> Self:
        """Adds the fields that keep apart the documents in a window of a flat token file.

        Args:
            field: A row of tokens.
            separator: The id of the token that ends each document.
            positions: The name of a new field, as in `pack`.
            segments: Likewise.
            cumulative_lengths: Likewise.
            leading: The separator begins each document instead.
        """
        return self._then(
            "segment",
            field=check.text("field", field),
            separator=check.integer("separator", separator),
            positions=check.optional("positions", positions, check.text),
            segments=check.optional("segments", segments, check.text),
            cumulative_lengths=check.optional("cumulative_lengths", cumulative_lengths, check.text),
            leading=check.flag("leading", leading),
        )

    def next_token(
        self,
        field: str,
        inputs: str = "input_ids",
        targets: str = "targets",
        *,
        across_segments: bool = False,
        with_inputs: Names = (),
        with_targets: Names = (),
    ) -> Self:
        """Replaces a row of tokens by a model's inputs and targets, each one token shorter.

        A target is -100 in padding. If the record has labels, from `chat` or under the name
        `labels`, the targets are made of those, and replace them. Positions, segments, cumulative
        lengths and packed scalars are cut to fit the inputs. Models of transformers shift their
        `labels` themselves, and need no such stage.

        Tokens are int64 or int32. Before `batch`, a full row's inputs and targets are views; after
        it, they are copies. If a callback comes between `pack` and this, give `pack` `segments` or
        `positions`, by which the padding is then known.

        Args:
            field: A row of tokens, or a batch of rows of one length.
            inputs: The name for the tokens without the last.
            targets: The name for the tokens without the first.
            across_segments: If there are positions, segments or cumulative lengths, a segment's
                first token is no target, unless this is set.
            with_inputs: Other fields with a value for each token, to be cut as the inputs are.
            with_targets: Likewise, as the targets are. A packed field of your own must be named
                in one of the two.
        """
        return self._then(
            "next_token",
            field=check.text("field", field),
            inputs=check.text("inputs", inputs),
            targets=check.text("targets", targets),
            across_segments=check.flag("across_segments", across_segments),
            with_inputs=check.names("with_inputs", with_inputs),
            with_targets=check.names("with_targets", with_targets),
        )
