"""Descriptions of streams of records or batches."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from infeed import _arguments as check
from infeed import _callbacks, _core
from infeed._arguments import DTypeLike, Location, Names, Path
from infeed._batching import BatchingStages
from infeed._callback_stages import CallbackStages
from infeed._error import Error
from infeed._fields import Field
from infeed._graph import GraphOpCreation, dump_graph, to_dot
from infeed._media import MediaStages
from infeed._parsing import ParsingStages
from infeed._pixels import PixelStages
from infeed._sharding import Sharding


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


def _unpickle(version: str, steps: tuple[Step, ...]) -> "Dataset":
    if version != _core.__version__:
        raise Error(
            "FailedPrecondition",
            f"This Dataset was pickled by infeed {version}, but this is {_core.__version__}. "
            "Build it again.",
        )
    return build(steps)


class Dataset(BatchingStages, CallbackStages, MediaStages, ParsingStages, PixelStages, Sharding):
    """An immutable description of a stream of records or batches, which a `Loader` runs.

    A source such as `read_tfrecord` makes one, and each stage returns a new one, after checking
    its arguments against the fields. An element is a dict of fields. Numbers are NumPy arrays,
    which are yours to keep and to write to. Strings are bytes or str, in a list per axis.

    A pickle holds the description, with its functions and the arrays of `from_arrays`.
    Unpickling lists the files again, and needs the same release.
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
        """The options of the last batching stage, if any. `valid` has the name it ends with, and
        `cumulative_lengths` is that of a `pack` before it."""
        options: dict[str, Any] | None = None
        joined = None
        for step in self._lineage():
            if step.name == "pack":
                joined = step.arguments[-1].get("cumulative_lengths")
            elif step.name in ("batch", "bucket", "batch_by_length"):
                options = {**step.arguments[-1], "cumulative_lengths": joined}
            elif step.name == "rename" and options and "valid" in options:
                options["valid"] = step.arguments[0].get(options["valid"], options["valid"])
        return options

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
        return _unpickle, (_core.__version__, self._steps)

    def __repr__(self) -> str:
        steps = " -> ".join(step.name for step in self._steps)
        fields = ", ".join(
            f"{name}: {dtype}{list(shape) or ''}" for name, (dtype, shape) in self.fields.items()
        )
        return f"<Dataset {steps} {{{fields or '...'}}}>"
