"""Descriptions of streams of records or batches."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from infeed import _arguments as check
from infeed import _batching, _callbacks, _core
from infeed._arguments import DTypeLike, Location, Path, Scalar, ShapeLike
from infeed._batching import Names, Pad, Side
from infeed._callbacks import Fields, Record, Result
from infeed._graph import GraphOpCreation, dump_graph, to_dot
from infeed._media import MediaStages
from infeed._pixels import PixelStages
from infeed._sharding import Sharding
from infeed._tensors import Packed, pack


class Field(NamedTuple):
    """The type of one of the named tensors in a record or batch; -1 where a size varies."""

    dtype: str
    shape: tuple[int, ...]


@dataclasses.dataclass(frozen=True, init=False)
class Feature:
    """How to read one feature of an Example, or one column of a table.

    Args:
        dtype: Any for a table. An Example holds "int64", "float32", "bytes", "str" or "json".
        shape: The sizes, with -1 or None where they vary. In an Example, only one may.
        default: Stands in for a missing feature; a scalar fills a fixed shape. Without it, a
            missing feature is an error, or empty if its size varies.
    """

    dtype: str
    shape: tuple[int, ...]
    default: Any

    def __init__(self, dtype: DTypeLike, shape: ShapeLike = (), default: Any = None) -> None:
        object.__setattr__(self, "dtype", check.dtype(dtype))
        object.__setattr__(self, "shape", check.shape("shape", shape))
        object.__setattr__(self, "default", copy.deepcopy(default))


def _feature(name: str, feature: Feature) -> tuple[str, tuple[int, ...], Packed | None]:
    if not isinstance(feature, Feature):
        raise check.wrong_type(name, "a Feature", feature)
    if feature.default is None:
        return feature.dtype, feature.shape, None
    rank = len(feature.shape) if isinstance(feature.default, list | tuple) else 0
    default = pack(f"The default of {name}", feature.default, feature.dtype, rank)
    return feature.dtype, feature.shape, default


class Step(NamedTuple):
    """A call of the extension, kept so that unpickling can make it again."""

    name: str
    arguments: tuple[Any, ...]
    at: Location


class Inputs(tuple["Dataset", ...]):
    """An argument that holds other Datasets."""


def _native(argument: Any) -> Any:
    return [dataset._native for dataset in argument] if isinstance(argument, Inputs) else argument


def build(steps: tuple[Step, ...], start: "Dataset | None" = None) -> "Dataset":
    """Applies `steps` to `start`. Without one, the first step is a source."""
    target: Any = _core if start is None else start._native
    for step in steps:
        target = getattr(target, step.name)(*map(_native, step.arguments), step.at)
    dataset = object.__new__(Dataset)
    dataset._native = target
    dataset._steps = steps if start is None else start._steps + steps
    dataset._iterated = False
    return dataset


class Dataset(MediaStages, PixelStages, Sharding):
    """An immutable description of a stream of records or batches, which a `Loader` runs.

    A source such as `read_tfrecord` makes one, and each stage returns a new one, after checking
    its arguments against the fields. An element is a dict of fields. Numbers are NumPy arrays,
    which are yours to keep and to write to. Strings are bytes or str, in a list per axis.

    A pickle holds the description, with its functions and the arrays of `from_arrays`.
    Unpickling lists the files again.
    """

    __slots__ = ("_iterated", "_native", "_steps")

    _native: _core.Dataset
    _steps: tuple[Step, ...]
    _iterated: bool

    def __init__(self) -> None:
        raise TypeError("Start a Dataset from a source, such as infeed.read_tfrecord().")

    @property
    def fields(self) -> dict[str, Field]:
        """What each element holds, in order. Empty after a function with no declared `fields`."""
        return {name: Field(dtype, tuple(shape)) for name, dtype, shape in self._native.fields()}

    def shuffle(self, window: int, seed: int = 0) -> "Dataset":
        """Permutes each run of `window` records, differently in every epoch.

        It also has the source permute its files, or pieces of them, and read several in turn.
        """
        return self._then(
            "shuffle", check.integer("window", window), check.integer("seed", seed, signed=False)
        )

    def split(self, weights: Iterable[float], seed: int = 0) -> list["Dataset"]:
        """Parts that hold these shares of the records, as near as chance has it.

        A record is in the same part in every epoch, and in no other.
        """
        shares = check.listed("weights", weights, check.number)
        seed = check.integer("seed", seed, signed=False)
        return [self._then("split", shares, seed, part) for part in range(len(shares) or 1)]

    def repeat(self, n: int | None = None) -> "Dataset":
        """The elements `n` times, or for ever. Each repetition is shuffled anew."""
        return self._then("repeat", None if n is None else check.integer("n", n))

    def take(self, n: int) -> "Dataset":
        """The first `n` elements, or all if there are fewer."""
        return self._then("take", check.integer("n", n))

    def skip(self, n: int) -> "Dataset":
        """All but the first `n` elements. To hold records out, use `split`."""
        dataset = self._then("skip", check.integer("n", n))
        if n > 0 and self._is_shuffled():
            warnings.warn(
                "skip() after shuffle() leaves out other records in every epoch, so they are not "
                "held out. Use split() for parts that stay disjoint.",
                stacklevel=2,
            )
        return dataset

    def skip_errors(self, limit: int) -> "Dataset":
        """Drops up to `limit` damaged records per epoch, which `Loader.skipped` lists.

        It covers the stages before it, and must come before any batching. A function's own
        exception and an I/O failure are not damage.
        """
        return self._then("skip_errors", check.integer("limit", limit))

    def map(
        self,
        fn: Callable[[Record], Result],
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
    ) -> "Dataset":
        """Replaces each record with the dict that `fn` returns for it.

        `fn` runs on a background thread, ahead of the loop. It may be called again for a record
        after `load_state_dict`, and must then answer the same. Its exception reaches the loop as
        itself, after the elements before it.

        Args:
            fn: Gets a record that is its own to change. The values that it returns are copied:
                arrays, CPU tensors, numbers, bytes, str, or lists of those. Python's ints become
                int64, and its floats float64.
            concurrency: How many calls may run at once, which helps if `fn` releases the GIL.
                Results keep the records' order.
            fields: By name, each result's dtype or (dtype, shape), as in `Dataset.fields`. Values
                are then converted to these dtypes, and later stages are checked as they are
                built. Without it, the first result settles names, dtypes and ranks, and every
                size counts as one that varies.
        """
        return self._then("map", _callbacks.Map(fn, concurrency, fields))

    def flat_map(
        self,
        fn: Callable[[Record], Iterable[Result]],
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
    ) -> "Dataset":
        """Like `map`, but `fn` returns or yields any finite number of records."""
        return self._then("flat_map", _callbacks.FlatMap(fn, concurrency, fields))

    def filter(self, fn: Callable[[Record], object], *, concurrency: int = 1) -> "Dataset":
        """Keeps the records for which `fn` is true. It runs as in `map`."""
        return self._then("filter", _callbacks.Filter(fn, concurrency))

    def random_map(
        self,
        fn: "Callable[[Record, np.random.Generator], Result]",
        seed: int = 0,
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
    ) -> "Dataset":
        """Like `map`, but `fn` also gets a generator, seeded by `seed`, epoch and record."""
        callback = _callbacks.RandomMap(fn, concurrency, fields)
        return self._then("random_map", callback, check.integer("seed", seed, signed=False))

    def map_many(
        self,
        fn: Callable[[dict[str, list[Any]]], Result],
        size: int,
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
    ) -> "Dataset":
        """Like `map`, for a function that is faster on many records, such as a tokenizer.

        `fn` gets a dict of unpadded lists of `size` values, or fewer in the last call. It returns
        a mapping of lists or arrays of any one length, which become records again. `fields`
        describes one of those.
        """
        callback = _callbacks.MapMany(fn, concurrency, fields)
        return self._then("map_many", callback, check.integer("size", size))

    def filter_length(self, field: str, min: int = 0, max: int | None = None) -> "Dataset":
        """Keeps the records whose field has a length from `min` to `max`, both included.

        The length is the size of the first axis, or the bytes of a scalar string.
        """
        most = None if max is None else check.integer("max", max)
        return self._then(
            "filter_length", check.text("field", field), check.integer("min", min), most
        )

    def truncate(self, fields: Names, n: int) -> "Dataset":
        """Cuts the first axis of one or more fields, which must vary, to at most `n`."""
        return self._then("truncate", check.names("fields", fields), check.integer("n", n))

    def cast(self, field: str, dtype: DTypeLike) -> "Dataset":
        """Converts a field's numbers, or converts between bytes and str.

        Floats round to nearest, and towards zero if they become integers. A value beyond the new
        type's range is an error.
        """
        return self._then("cast", check.text("field", field), check.dtype(dtype))

    def select(self, *fields: str) -> "Dataset":
        """Keeps only these fields, in this order."""
        return self._then("select", check.names("fields", fields))

    def rename(self, mapping: Mapping[str, str]) -> "Dataset":
        """Gives fields new names: `{old: new}`."""
        return self._then("rename", check.by_name("mapping", mapping, check.text))

    def parse_example(self, features: Mapping[str, Feature]) -> "Dataset":
        """Replaces the field `value`, a serialised Example, with the features."""
        return self._then("parse_example", check.by_name("features", features, _feature))

    def parse_sequence_example(
        self,
        context: Mapping[str, Feature],
        sequences: Mapping[str, Feature],
        *,
        allow_missing: bool = False,
        step_lengths: Mapping[str, str] | None = None,
    ) -> "Dataset":
        """Replaces the field `value`, a serialised SequenceExample, with the features.

        Args:
            context: Features of the whole record.
            sequences: Each describes one step; its field has an axis of steps in front.
            allow_missing: Take a missing sequence for one with no steps, instead of an error.
            step_lengths: Sequence name to the name of a new int64 field of its steps' sizes.
                Required where steps vary in size, since they are padded to the largest.
        """
        return self._then(
            "parse_sequence_example",
            check.by_name("context", context, _feature),
            check.by_name("sequences", sequences, _feature),
            bool(allow_missing),
            check.by_name("step_lengths", step_lengths, check.text),
        )

    def decode_raw(self, field: str, dtype: DTypeLike, shape: ShapeLike = (-1,)) -> "Dataset":
        """Reads a bytes field as little-endian numbers. One size may be -1."""
        return self._then(
            "decode_raw",
            check.text("field", field),
            check.dtype(dtype),
            check.shape("shape", shape),
        )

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
    ) -> "Dataset":
        """Stacks each `size` records, padding the axes that vary.

        Args:
            size: Records per batch.
            pad: The padding value of all number fields, or a dict by field. It is 0 by default,
                but with two or more integer fields of variable size it must be given.
            shapes: By field, sizes to pad to, without the batch axis; -1 is the batch's largest.
            multiple_of: Rounds up each size that is the batch's largest; one, or by field.
            side: Whether padding follows the values or precedes them.
            lengths: Field to the name of a new field of its true sizes: int64 [B], or [B, k]
                for k variable axes.
            masks: Field to the name of a new bool field that is true where values are real.
            drop_remainder: Leave out a last, short batch.
            valid: Fill a short batch up with padding, and mark the real rows in a new bool [B]
                field of this name.
            ragged: Fields to leave unpadded, each as a list of arrays that share one buffer.
            max_batch_bytes: A batch whose padded fields would take more is a ResourceExhausted.
        """
        options = _batching.options(
            pad, shapes, multiple_of, side, lengths, masks, drop_remainder, valid, ragged
        )
        options["max_batch_bytes"] = check.integer("max_batch_bytes", max_batch_bytes)
        return self._then("batch", check.integer("size", size), options)

    def bucket(
        self,
        fields: Names,
        boundaries: Iterable[int],
        sizes: int | Iterable[int],
        *,
        pad_to_boundary: bool = False,
        max_wait: int | None = None,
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
    ) -> "Dataset":
        """Batches records of similar length. The options not listed here are those of `batch`.

        Args:
            fields: A record's length is the largest size of these, on their first variable axes.
            boundaries: Bucket i takes lengths from boundaries[i - 1] up to but excluding
                boundaries[i]. The last takes all that are longer.
            sizes: Records per batch: one number, or one per bucket.
            pad_to_boundary: Pad every variable axis to one less than the bucket's boundary, and
                make a record in the last bucket an error. After a callback that declares no
                fields, only the axes that give the length are padded so.
            max_wait: A bucket leaves short once this many records have been read, counting from
                its oldest. By default 10,000, or 8 times the sum of `sizes` if that is more.
        """
        options = _batching.options(
            pad, shapes, multiple_of, side, lengths, masks, drop_remainder, valid, ragged
        )
        options["max_batch_bytes"] = check.integer("max_batch_bytes", max_batch_bytes)
        options["pad_to_boundary"] = bool(pad_to_boundary)
        options |= _batching.if_given("max_wait", max_wait, check.integer)
        edges = _batching.integers("boundaries", boundaries)
        if not isinstance(sizes, Iterable):
            sizes = [sizes] * (len(edges) + 1)
        counts = _batching.integers("sizes", sizes)
        return self._then("bucket", check.names("fields", fields), edges, counts, options)

    def batch_by_length(
        self,
        fields: Names,
        budget: int,
        window: int = 10_000,
        *,
        seed: int = 0,
        max_size: int | None = None,
        too_long: Literal["error", "drop", "alone"] = "error",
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
    ) -> "Dataset":
        """Sorts each window by length, cuts it into batches, and gives those in random order.

        The options not listed here are those of `batch`. For `drop_remainder` and `valid`, a
        batch is short if it has room for another row; each window has at most one such.

        Args:
            fields: A record's length is the largest size of these, on their first variable axes.
            budget: The most that a batch's rows times its padded length may be.
            window: How many records are sorted together.
            seed: With the epoch, decides the order of a window's batches.
            max_size: The most rows in a batch.
            too_long: What becomes of a record that is over the budget by itself: an error,
                dropped and counted, or a batch of its own.
        """
        options = _batching.options(
            pad, shapes, multiple_of, side, lengths, masks, drop_remainder, valid, ragged
        )
        options["max_batch_bytes"] = check.integer("max_batch_bytes", max_batch_bytes)
        options |= {
            "window": check.integer("window", window),
            "seed": check.integer("seed", seed, signed=False),
            "too_long": _batching.choice("too_long", too_long, "error", "drop", "alone"),
            **_batching.if_given("max_size", max_size, check.integer),
        }
        names = check.names("fields", fields)
        return self._then("batch_by_length", names, check.integer("budget", budget), options)

    def pack(
        self,
        fields: Names,
        length: int,
        *,
        split: bool,
        pad: Scalar | Mapping[str, Scalar] = 0,
        positions: str | None = None,
        segments: str | None = None,
        first: Mapping[str, Scalar] | None = None,
        cumulative_lengths: str | None = None,
        window: int = 10_000,
    ) -> "Dataset":
        """Joins records along their first axis into rows of `length`, padding what is left.

        A segment is a record, or the part of one that is in a row.

        Args:
            fields: Every field. In a record, they must all have one length.
            length: The size of a row.
            split: Whether a record may be cut. If so, records keep their order and only the last
                row has padding. If not, they are placed by best fit within a window, and one
                that is longer than a row is an error.
            pad: The padding value, or a dict by field, in which 0 is the default.
            positions: The name of a new int64 field of each value's index in its segment.
            segments: The name of a new int64 field of segment numbers: from 1, and 0 for padding.
            first: By field, a value that overwrites each segment's first.
            cumulative_lengths: The name of a new int32 field: 0, and then where each segment
                ends, the padding being one more. A batch joins those of its rows into the one
                vector that variable-length attention takes.
            window: Without `split`, how many records are fitted together.
        """
        if not isinstance(split, bool):
            raise check.wrong_type("split", "True or False", split)
        options = {
            **_batching.one_or_by_field("pad", pad, check.scalar),
            **_batching.if_given("positions", positions, check.text),
            **_batching.if_given("segments", segments, check.text),
            **_batching.if_given("cumulative_lengths", cumulative_lengths, check.text),
            "first": check.by_name("first", first, check.scalar),
            "window": check.integer("window", window),
        }
        names = check.names("fields", fields)
        return self._then("pack", names, check.integer("length", length), split, options)

    def graph(self) -> list[GraphOpCreation]:
        """The records of its ops, from the source on."""
        return list(map(GraphOpCreation.parse, self._native.graph()))

    def to_dot(self) -> str:
        """Graphviz source that draws its ops."""
        return to_dot(self.graph())

    def dump_graph(self, folder: Path) -> None:
        """Writes its ops as a tfdbg2 dump, as `infeed.dump_graph` does."""
        dump_graph(self.graph(), folder)

    def _then(self, name: str, *arguments: Any) -> "Dataset":
        return build((Step(name, arguments, check.caller()),), self)

    def _lineage(self) -> Iterator[Step]:
        """Its steps, and those of the Datasets that it combines."""
        for step in self._steps:
            for argument in step.arguments:
                for dataset in argument if isinstance(argument, Inputs) else ():
                    yield from dataset._lineage()
            yield step

    def _batching(self) -> Mapping[str, Any] | None:
        """The options of the last batching stage, if there is one."""
        batching = "batch", "bucket", "batch_by_length"
        options = [step.arguments[-1] for step in self._lineage() if step.name in batching]
        return options[-1] if options else None

    def _is_shuffled(self) -> bool:
        shuffles = "shuffle", "shuffle_global", "batch_by_length"
        return any(step.name in shuffles for step in self._lineage())

    def _functions(self) -> tuple[_callbacks.Callback, ...]:
        """What a native Loader must keep alive."""
        arguments = (argument for step in self._lineage() for argument in step.arguments)
        return tuple(each for each in arguments if isinstance(each, _callbacks.Callback))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Epoch 0, for a quick look. A `Loader` gives each pass a new order."""
        if self._iterated and self._is_shuffled():
            warnings.warn(
                "Iterating a Dataset always gives epoch 0, so this shuffle repeats its order. "
                "Iterate infeed.Loader(dataset) for a new order in each pass.",
                stacklevel=2,
            )
        self._iterated = True
        return _core.Loader(self._native, None, None, None, self._functions(), True).start_pass()

    def __reduce__(self) -> tuple[Any, ...]:
        return build, (self._steps,)

    def __repr__(self) -> str:
        steps = " -> ".join(step.name for step in self._steps)
        fields = ", ".join(
            f"{name}: {dtype}{list(shape) or ''}" for name, (dtype, shape) in self.fields.items()
        )
        return f"<Dataset {steps} {{{fields or '...'}}}>"
