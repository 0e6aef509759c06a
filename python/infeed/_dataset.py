"""Descriptions of streams of records or batches."""

import enum
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final, NamedTuple

from infeed import _arguments as check
from infeed import _callbacks, _core
from infeed._arguments import DTypeLike, Location, Names, Path
from infeed._batching import BatchingStages
from infeed._callback_stages import CallbackStages
from infeed._error import Error, invalid, printable
from infeed._fields import Field
from infeed._graph import GraphOpCreation, dump_graph, to_dot
from infeed._media import MediaStages
from infeed._parsing import ParsingStages
from infeed._pixels import PixelStages
from infeed._rank_errors import check_divided
from infeed._sharding import Sharding


class _By(enum.Enum):
    POSITION = enum.auto()

    def __repr__(self) -> str:
        return "infeed.POSITION"


POSITION: Final = _By.POSITION
"""For `Dataset.split`: a record's file's place in the list, and its offset."""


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

    __slots__ = ("_native", "_steps")

    _native: _core.Dataset
    _steps: tuple[Step, ...]

    def __init__(self) -> None:
        raise TypeError("Start a Dataset from a source, such as infeed.read_tfrecord().")

    @property
    def fields(self) -> dict[str, Field]:
        """What each element holds, in order. Empty after a function with no declared `fields`."""
        return {name: Field(dtype, tuple(shape)) for name, dtype, shape in self._native.fields()}

    def shuffle(self, window: int, seed: int = 0) -> "Dataset":
        """Permutes each run of `window` records, differently in every epoch.

        It also has the sources read several parts in turn, each from a random place.
        """
        return self._then(
            "shuffle", check.integer("window", window), check.integer("seed", seed, signed=False)
        )

    def split(
        self, weights: Iterable[float], seed: int = 0, by: str | _By | None = None
    ) -> list["Dataset"]:
        """Parts that hold these shares of the records, as near as chance has it.

        A record is in the same part in every epoch, and equal records are in one.

        Args:
            weights: One for each part.
            seed: Another gives other parts.
            by: What decides a record's part. By default it is the record's content as its source
                gave it, without names, paths or labels of folders, so that only an edited record
                can move. Otherwise a field, such as an id or a speaker, or `infeed.POSITION`.
        """
        shares = check.listed("weights", weights, check.number)
        seed = check.integer("seed", seed, signed=False)
        field = "" if by is None or by is POSITION else check.text("by", by)
        if by == "":
            raise invalid("by is '', but must name a field.")
        return [
            self._then("split", shares, seed, field, by is POSITION, part)
            for part in range(len(shares) or 1)
        ]

    def repeat(self, n: int | None = None) -> "Dataset":
        """The elements `n` times, or for ever. Each repetition is shuffled anew."""
        return self._then("repeat", None if n is None else check.integer("n", n))

    def take(self, n: int) -> "Dataset":
        """The first `n` elements, or all if there are fewer."""
        return self._then("take", check.integer("n", n))

    def skip(self, n: int, *, allow_shuffled: bool = False) -> "Dataset":
        """All but the first `n` elements, which are the same in every epoch.

        After a random order they would be others each time, and so not be held out. That is an
        error, unless `allow_shuffled` says that any will do. To hold records out, use `split`.
        """
        return self._then("skip", check.integer("n", n), bool(allow_shuffled))

    def skip_errors(self, limit: int) -> "Dataset":
        """Drops up to `limit` damaged records per epoch, which `Loader.skipped` lists.

        It covers the stages before it, and must come before any batching. A function's own
        exception and an I/O failure are not damage.
        """
        return self._then("skip_errors", check.integer("limit", limit))

    def filter_length(
        self, field: str, min: int = 0, max: int | None = None, *, axis: int | None = None
    ) -> "Dataset":
        """Keeps the records whose field has a length from `min` to `max`, both included.

        The length is the size of the one axis that varies, or else of `axis`. A scalar string's is
        its bytes.
        """
        bounds = check.integer("min", min), check.optional_integer("max", max)
        return self._then(
            "filter_length",
            check.text("field", field),
            *bounds,
            check.optional_integer("axis", axis),
        )

    def truncate(self, fields: Names, n: int, *, axis: int | None = None) -> "Dataset":
        """Cuts one or more fields to a length of at most `n`, as `filter_length` counts it."""
        names, length = check.names("fields", fields), check.integer("n", n)
        return self._then("truncate", names, length, check.optional_integer("axis", axis))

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

    def _is_batched(self) -> bool:
        batching = "batch", "bucket", "batch_by_length"
        return any(step.name in batching for step in self._lineage())

    def _named(self, role: str) -> str | None:
        """The field that has this role, even if it has been dropped."""
        return next((name for name, its in self._native.roles().items() if its == role), None)

    def _worlds(self) -> list[int]:
        """Of its shards."""
        return [step.arguments[1] for step in self._lineage() if step.name == "shard"]

    def _functions(self) -> tuple[_callbacks.Callback, ...]:
        """What a native Loader must keep alive."""
        arguments = (argument for step in self._lineage() for argument in step.arguments)
        return tuple(each for each in arguments if isinstance(each, _callbacks.Callback))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Epoch 0, for a quick look. A `Loader` gives each pass a new order."""
        loader = _core.Loader(self._native, None, None, None, self._functions(), True)
        check_divided(loader, self._worlds())
        return loader.start_pass()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_core.__version__, self._steps)

    def __repr__(self) -> str:
        steps = " -> ".join(step.name for step in self._steps)
        fields = ", ".join(
            f"{name}: {dtype}{list(shape) or ''}" for name, (dtype, shape) in self.fields.items()
        )
        return printable(f"<Dataset {steps} {{{fields or '...'}}}>")
