"""The stages that put several records into one element."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias

from infeed import _arguments as check
from infeed._arguments import Names, Scalar, ShapeLike
from infeed._stages import Stages

Pad: TypeAlias = Scalar | Mapping[str, Scalar] | None
Side: TypeAlias = Literal["right", "left"]


def _one_or_by_field(name: str, value: Any, convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    """An option that may also be a dict by field."""
    if isinstance(value, Mapping):
        return {f"{name}_by_field": check.by_name(name, value, convert)}
    return {name: check.optional(name, value, convert)}


def _padding(
    pad: Pad,
    shapes: Mapping[str, ShapeLike] | None,
    multiple_of: int | Mapping[str, int],
    side: Side,
    lengths: Mapping[str, str] | None,
    masks: Mapping[str, str] | None,
) -> dict[str, Any]:
    """The options of all three batching stages that say how fields are padded."""
    return {
        **_one_or_by_field("pad", pad, check.scalar),
        **_one_or_by_field("multiple_of", multiple_of, check.integer),
        "shapes": check.by_name("shapes", shapes, check.shape),
        "side": check.choice("side", side, "right", "left"),
        "lengths": check.by_name("lengths", lengths, check.text),
        "masks": check.by_name("masks", masks, check.text),
    }


def _stacking(
    drop_remainder: bool, valid: str | None, ragged: Names, max_batch_bytes: int
) -> dict[str, Any]:
    """The other options that they share."""
    return {
        "drop_remainder": bool(drop_remainder),
        "valid": check.optional("valid", valid, check.text),
        "ragged": check.optional("ragged", ragged, check.names),
        "max_batch_bytes": check.integer("max_batch_bytes", max_batch_bytes),
    }


class BatchingStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def batch(
        self,
        size: int,
        *,
        pad: Pad = None,
        shapes: Mapping[str, ShapeLike] | None = None,
        multiple_of: int | Mapping[str, int] = 1,
        side: Side = "right",
        lengths: Mapping[str, str] | None = None,
        masks: Mapping[str, str] | None = None,
        drop_remainder: bool = False,
        valid: str | None = None,
        ragged: Names = (),
        max_batch_bytes: int = 8 << 30,
    ) -> Self:
        """Stacks each `size` records, padding the axes that vary.

        Args:
            size: Records per batch.
            pad: The padding value of all number fields, or a dict by field. By default it is what
                an earlier stage padded the field with, or else 0. It must be given if two or more
                integer fields vary in size. Integer `labels`, `label` or `label_ids` that vary need
                a value of their own or a negative one, unless they have `masks` or `lengths`.
            shapes: By field, sizes to pad to, without the batch axis; -1 is the batch's largest.
                A larger record is an error.
            multiple_of: Rounds up each size that is the batch's largest; one, or by field.
            side: Whether padding follows the values or precedes them.
            lengths: Field to the name of a new field of its true sizes: int64 [B], or [B, k]
                for k variable axes.
            masks: Field to the name of a new bool field that is true where values are real.
            drop_remainder: Leave out a short batch, and count its rows in `records_dropped`. That
                includes the short batch before an error, and the state then stays before it.
            valid: Fill a short batch up with padding, and mark the real rows in a new bool [B]
                field of this name.
            ragged: Fields to leave unpadded, each as a list of arrays that share one buffer.
                They may have `lengths`, but no option that pads. A callback gets that list, and may
                return one under the same name.
            max_batch_bytes: A batch whose padded fields would take more is a ResourceExhausted.
        """
        return self._then(
            "batch",
            size=check.integer("size", size),
            **_padding(pad, shapes, multiple_of, side, lengths, masks),
            **_stacking(drop_remainder, valid, ragged, max_batch_bytes),
        )

    def bucket(
        self,
        fields: Names,
        boundaries: Iterable[float],
        sizes: int | Iterable[int],
        *,
        pad_to_boundary: bool = False,
        max_wait: int | None = None,
        axis: int | None = None,
        pad: Pad = None,
        shapes: Mapping[str, ShapeLike] | None = None,
        multiple_of: int | Mapping[str, int] = 1,
        side: Side = "right",
        lengths: Mapping[str, str] | None = None,
        masks: Mapping[str, str] | None = None,
        drop_remainder: bool = False,
        valid: str | None = None,
        ragged: Names = (),
        max_batch_bytes: int = 8 << 30,
    ) -> Self:
        """Batches records of similar length. The options not listed here are those of `batch`.

        At the end of the data, the buckets leave short, the shortest lengths first. They keep alive
        the blocks in which their records were read, which is at most `max_wait` records' worth. A
        record that exceeds `shapes` is found as its batch is filled, so the error replaces that
        batch.

        With a scalar for the length, NaN is an error, and so is a negative value if the boundaries
        are positive. `pad_to_boundary` is refused. A record that `skip_errors` drops leaves its
        batch a row short, which `valid` fills. `drop_remainder` keeps batches full, so after
        `skip_errors` it chooses among decoded records.

        Args:
            fields: A record's length is the largest size of these, on their axes that vary. If
                they are scalar numbers, such as a duration, it is their largest value, and the
                batches are chosen before the stages that read and decode files run.
            axis: Of the length, if several vary.
            boundaries: Bucket i takes lengths from boundaries[i - 1] up to but excluding
                boundaries[i]. The last takes all that are longer.
            sizes: Records per batch: one number, or one per bucket.
            pad_to_boundary: Pad every variable axis to one less than the bucket's boundary, and
                make a record in the last bucket an error. After a callback that declares no
                fields, only the axes that give the length are padded so: name every field that
                varies, or give it `shapes`. `multiple_of` rounds the size up.
            max_wait: A bucket leaves short once this many records have been read, counting from
                its oldest. By default 10,000, or 8 times the sum of `sizes` if that is more.
        """
        edges = check.listed("boundaries", boundaries, check.length)
        if not isinstance(sizes, Iterable):
            sizes = [sizes] * (len(edges) + 1)
        return self._then(
            "bucket",
            fields=check.names("fields", fields),
            boundaries=edges,
            sizes=check.listed("sizes", sizes, check.integer),
            pad_to_boundary=bool(pad_to_boundary),
            max_wait=check.optional("max_wait", max_wait, check.integer),
            axis=check.optional("axis", axis, check.integer),
            **_padding(pad, shapes, multiple_of, side, lengths, masks),
            **_stacking(drop_remainder, valid, ragged, max_batch_bytes),
        )

    def batch_by_length(
        self,
        fields: Names,
        budget: float,
        window: int = 10_000,
        *,
        seed: int = 0,
        max_size: int | None = None,
        too_long: Literal["error", "drop", "alone"] = "error",
        axis: int | None = None,
        pad: Pad = None,
        shapes: Mapping[str, ShapeLike] | None = None,
        multiple_of: int | Mapping[str, int] = 1,
        side: Side = "right",
        lengths: Mapping[str, str] | None = None,
        masks: Mapping[str, str] | None = None,
        drop_remainder: bool = False,
        valid: str | None = None,
        ragged: Names = (),
        max_batch_bytes: int = 8 << 30,
    ) -> Self:
        """Sorts each window by length, cuts it into batches, and gives those in random order.

        The options not listed here are those of `batch`. For `drop_remainder` and `valid`, a
        batch is short if it has room for another row; each window has at most one such, which
        holds its shortest records.

        With a scalar for the length, NaN or a negative value is an error, and `multiple_of` and
        `shapes` do not count towards the budget. A record that `skip_errors` drops then leaves its
        batch a row short, which `valid` fills.

        Args:
            fields: A record's length is the largest size of these, on their axes that vary. If
                they are scalar numbers, such as a duration, it is their largest value, and the
                batches are chosen before the stages that read and decode files run.
            axis: Of the length, if several vary.
            budget: The most that a batch's rows times its padded length may be.
            window: How many records are sorted together.
            seed: With the epoch, decides the order of a window's batches.
            max_size: The most rows in a batch.
            too_long: What becomes of a record that is over the budget by itself: an error,
                dropped and counted, or a batch of its own.
        """
        return self._then(
            "batch_by_length",
            fields=check.names("fields", fields),
            budget=check.length("budget", budget),
            window=check.integer("window", window),
            seed=check.seed(seed),
            too_long=check.choice("too_long", too_long, "error", "drop", "alone"),
            max_size=check.optional("max_size", max_size, check.integer),
            axis=check.optional("axis", axis, check.integer),
            **_padding(pad, shapes, multiple_of, side, lengths, masks),
            **_stacking(drop_remainder, valid, ragged, max_batch_bytes),
        )

    def pack(
        self,
        fields: Names,
        length: int,
        *,
        split: bool,
        pad: Pad = None,
        positions: str | None = None,
        segments: str | None = None,
        first: Mapping[str, Scalar] | None = None,
        cumulative_lengths: str | None = None,
        window: int = 10_000,
        too_long: Literal["error", "truncate", "split", "drop"] = "error",
    ) -> Self:
        """Joins records along their first axis into rows of `length`, padding what is left.

        A segment is a record, or the part of one that is in a row. A record of length 0 counts in
        `records_dropped`. Labels from `chat` lose each segment's first, and a chat that "truncate"
        would leave with no label is dropped and counted.

        Args:
            fields: Every field. In a record, its arrays must all have one length. A scalar, such
                as the `source` of a mix, is repeated for each value. It is padded with -1 if it is
                a signed integer, and otherwise with 0.
            length: The size of a row.
            split: Whether a record may be cut. If so, records keep their order and only the last
                row has padding. If not, they are placed by best fit within a window, longest first.
            pad: The padding value, or a dict by field, as in `batch`.
            positions: The name of a new int64 field of each value's index in its segment, and 0 for
                padding.
            segments: The name of a new int64 field of segment numbers: from 1, and 0 for padding.
            first: By field, a value that overwrites each segment's first, so that no label is
                predicted from another record.
            cumulative_lengths: The name of a new int32 field: 0, and then where each segment
                ends, the padding being one more. A batch joins those of its rows into the one
                vector that variable-length attention takes. A row that `valid` adds is one segment.
            window: Without `split`, how many records are fitted together.
            too_long: Without `split`, what becomes of a record that is longer than a row: an
                error; cut to a row; cut into whole rows and a rest; or dropped and counted.
        """
        return self._then(
            "pack",
            fields=check.names("fields", fields),
            length=check.integer("length", length),
            split=check.flag("split", split),
            **_one_or_by_field("pad", pad, check.scalar),
            positions=check.optional("positions", positions, check.text),
            segments=check.optional("segments", segments, check.text),
            cumulative_lengths=check.optional("cumulative_lengths", cumulative_lengths, check.text),
            first=check.by_name("first", first, check.scalar),
            window=check.integer("window", window),
            too_long=check.choice("too_long", too_long, "error", "truncate", "split", "drop"),
        )
