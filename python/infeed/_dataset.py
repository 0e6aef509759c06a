"""Descriptions of streams of records or batches."""

import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, Self

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import DTypeLike, Held, Location, Names, Path
from infeed._audio import AudioStages
from infeed._augment import AugmentStages
from infeed._batching import BatchingStages
from infeed._callback_stages import CallbackStages
from infeed._chat import ChatStages
from infeed._error import Error, invalid
from infeed._fields import Field
from infeed._graph import GraphOpCreation, dump_graph, to_dot
from infeed._images import ImageStages
from infeed._media import MediaStages
from infeed._mixup import MixupStages
from infeed._overview import overview
from infeed._parsing import ParsingStages
from infeed._progress import showing_indexing
from infeed._rank_errors import check_divided
from infeed._sharding import Shard, Sharding
from infeed._token_rows import TokenRowStages
from infeed._tokenizing import TokenizingStages


class _By(enum.Enum):
    POSITION = enum.auto()

    def __repr__(self) -> str:
        return "infeed.POSITION"


POSITION: Final = _By.POSITION
"""For `Dataset.split`: a record's file's place in the list, and its offset."""


def _unpickle(
    version: str, calls: list[tuple[str, list[int], dict[str, Any], Location]]
) -> "Dataset":
    if version != _core.__version__:
        raise Error(
            "FailedPrecondition",
            f"This Dataset was pickled by infeed {version}, but this is {_core.__version__}. "
            "Build it again.",
        )
    return rebuild(calls)


def rebuild(calls: list[tuple[str, list[int], dict[str, Any], Location]]) -> "Dataset":
    """The Dataset that these calls make, as `_core.calls` lists them."""
    made: list[Dataset] = []
    for name, inputs, arguments, at in calls:
        made.append(Dataset._build(name, [made[place] for place in inputs], arguments, at))
    return made[-1]


def make(name: str, inputs: Sequence["Dataset"] = (), /, **arguments: Any) -> "Dataset":
    """A source, or a Dataset that combines `inputs`."""
    return Dataset._build(name, inputs, arguments, check.caller())


class Dataset(
    AudioStages,
    BatchingStages,
    CallbackStages,
    ChatStages,
    MediaStages,
    ImageStages,
    AugmentStages,
    MixupStages,
    ParsingStages,
    Sharding,
    TokenRowStages,
    TokenizingStages,
):
    """An immutable description of a stream of records or batches, which a `Loader` runs.

    A source such as `read_tfrecord` makes one, and each stage returns a new one, after checking
    its arguments against the fields. An element is a dict of fields. Numbers are NumPy arrays,
    which are yours to keep and to write to, and a single one is a NumPy scalar. Strings are bytes
    or str, in a list per axis.

    A pickle holds the description, with its functions and the arrays of `from_arrays`.
    Unpickling lists the files again, and needs the same release.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("Start a Dataset from a source, such as infeed.read_tfrecord().")

    @property
    def fields(self) -> dict[str, Field]:
        """What each element holds, in order. Empty after a function with no declared `fields`."""
        return {name: Field(dtype, tuple(shape)) for name, dtype, shape in self._native.fields()}

    def shuffle(self, window: int, seed: int = 0) -> Self:
        """Permutes each run of `window` records, differently in every epoch.

        It also has the sources read several parts in turn, each from a random place.
        `from_arrays` is permuted in full.

        After `take` or `skip`, it reorders the records that they keep, which are the same in every
        epoch. The first `n` are read once more to find them, so a `filter` before them is called
        again. After `flat_map`, `map_many` or `repeat` they cannot be found so, and a `skip` is an
        error.
        """
        return self._then("shuffle", window=check.integer("window", window), seed=check.seed(seed))

    def split(
        self, weights: Iterable[float], seed: int = 0, by: str | _By | None = None
    ) -> list[Self]:
        """Parts that hold these shares of the records, as near as chance has it.

        A record is in the same part in every epoch, and equal records are in one.

        Args:
            weights: One for each part.
            seed: Another gives other parts.
            by: What decides a record's part. By default it is the record's content as its source
                gave it, without names, paths or labels of folders, so that only an edited record
                can move. Otherwise a field, such as an id or a speaker, or `infeed.POSITION`,
                with which any change to the files moves records.
        """
        shares = check.listed("weights", weights, check.number)
        field = None if by is POSITION else check.optional("by", by, check.text)
        if field == "":
            raise invalid("by is '', but must name a field.")
        common = {"weights": shares, "seed": check.seed(seed), "by": field}
        return [
            self._then("split", **common, by_position=by is POSITION, part=part)
            for part in range(len(shares) or 1)
        ]

    def repeat(self, n: int | None = None) -> Self:
        """The elements `n` times, or for ever. Each repetition is shuffled anew."""
        return self._then("repeat", n=check.optional("n", n, check.integer))

    def take(self, n: int) -> Self:
        """The first `n` elements, or all if there are fewer."""
        return self._then("take", n=check.integer("n", n))

    def skip(self, n: int, *, allow_shuffled: bool = False) -> Self:
        """All but the first `n` elements, which are the same in every epoch.

        After a random order they would be others each time, and so not be held out. That is an
        error, unless `allow_shuffled` says that any will do. To hold records out, use `split`.
        """
        return self._then("skip", n=check.integer("n", n), allow_shuffled=bool(allow_shuffled))

    def skip_errors(self, limit: int) -> Self:
        """Drops up to `limit` damaged records per epoch, which `Loader.skipped` lists.

        It covers the stages before it, and must come before any batching. A function's own
        exception and an I/O failure are not damage. Under a later `repeat`, the limit is for each
        repetition.
        """
        return self._then("skip_errors", limit=check.integer("limit", limit))

    def filter_length(
        self, field: str, min: float = 0, max: float | None = None, *, axis: int | None = None
    ) -> Self:
        """Keeps the records whose field has a length from `min` to `max`, both included.

        The length is the size of the one axis that varies, or else of `axis`. A scalar string's is
        its bytes. A scalar number's, such as a duration's, is its value, and records are then
        dropped before they are read and decoded. NaN is dropped. A decoded image's length is its
        height, and an audio clip's is its frames.
        """
        return self._then(
            "filter_length",
            field=check.text("field", field),
            min=check.length("min", min),
            max=check.optional("max", max, check.length),
            axis=check.optional("axis", axis, check.integer),
        )

    def truncate(self, fields: Names, n: int, *, axis: int | None = None) -> Self:
        """Cuts one or more fields to a length of at most `n`, as `filter_length` counts it."""
        return self._then(
            "truncate",
            fields=check.names("fields", fields),
            length=check.integer("n", n),
            axis=check.optional("axis", axis, check.integer),
        )

    def cast(self, field: str, dtype: DTypeLike) -> Self:
        """Converts a field's numbers, or converts between bytes and str.

        Floats round to nearest, and towards zero if they become integers. A value beyond the new
        type's range is an error.
        """
        return self._then("cast", field=check.text("field", field), dtype=check.dtype(dtype))

    def select(self, *fields: str) -> Self:
        """Keeps only these fields, in this order."""
        return self._then("select", fields=check.names("fields", fields))

    def rename(self, mapping: Mapping[str, str]) -> Self:
        """Gives fields new names: `{old: new}`."""
        return self._then("rename", names=check.by_name("mapping", mapping, check.text))

    def graph(self) -> list[GraphOpCreation]:
        """The records of its ops, from the source on."""
        return list(map(GraphOpCreation.parse, self._native.graph()))

    def to_dot(self) -> str:
        """Graphviz source that draws its ops."""
        return to_dot(self.graph())

    def dump_graph(self, folder: Path) -> None:
        """Writes its ops as a tfdbg2 dump, as `infeed.dump_graph` does."""
        dump_graph(self.graph(), folder)

    def _named(self, role: str) -> str | None:
        """The field that has this role, even if it has been dropped."""
        return next((name for name, its in self._native.roles().items() if its == role), None)

    def _shards(self) -> list[Shard]:
        return [each for each in self._held if isinstance(each, Shard)]

    def _functions(self) -> tuple[Held, ...]:
        """What a native Loader calls in Python, and must keep alive."""
        return tuple(each for each in self._held if each._calls_python)

    def _start_processes(self, loader: _core.Loader, memory: int | None) -> None:
        """Gives its native Loader the worker processes that its functions ask for."""
        if any(getattr(each, "processes", 0) for each in self._held):
            from infeed._workers import start_workers  # Here, to keep `import infeed` quick.

            start_workers(loader, self._native, memory)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Epoch 0, for a quick look. A `Loader` gives each pass a new order."""
        loader = _core.Loader(self._native, None, None, None, self._functions(), True)
        check_divided(loader, self._shards())
        self._start_processes(loader, None)
        return showing_indexing(self._native, loader.start_pass())

    def __len__(self) -> int:
        """The elements in a pass, if sizes, footers or an index tell. Otherwise a TypeError."""
        for length in self._native.lengths_from_indexes(False):
            return length
        raise TypeError(
            "This Dataset has no len(): it is endless, or must be read to be counted, as a "
            "Loader's count() does."
        )

    def __bool__(self) -> bool:
        """True, whatever its length."""
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_core.__version__, _core.calls(self._native))

    def __repr__(self) -> str:
        return overview(self._native)
