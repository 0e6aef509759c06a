"""The user's functions, in the form in which the extension calls them."""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from infeed import _arguments as check
from infeed._arguments import DTypeLike, Held, ShapeLike
from infeed._error import Error, invalid
from infeed._tensors import STRING_TYPES, Packed, numpy_dtype, pack
from infeed._values import pack_as_is, pack_ragged

Record: TypeAlias = dict[str, Any]
# A dict of fields, a tuple, a PIL image or None. See `Dataset.map`.
Result: TypeAlias = Any
Fields: TypeAlias = Mapping[str, tuple[DTypeLike, ShapeLike] | DTypeLike]


def _field(name: str, field: Any) -> tuple[str, tuple[int, ...]]:
    dtype, shape = field if isinstance(field, tuple) and len(field) == 2 else (field, ())
    return check.dtype(dtype), check.shape(f"The shape of {name}", shape)


def kind_of(value: object) -> str:
    """For a message."""
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _members(result: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A tuple's values, each named by its place. A collection in it has a field for each."""
    names = result if isinstance(result, Mapping) else getattr(result, "_fields", None)
    values = result.values() if isinstance(result, Mapping) else result
    for name, value in zip(names or range(len(result)), values, strict=True):
        if (isinstance(value, Mapping) and value) or _has_members(value):
            yield from _members(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _is_array(value: Any) -> bool:
    """A PIL image counts too."""
    return hasattr(value, "getbands") or (hasattr(value, "__array__") and np.ndim(value) > 0)


def _has_members(value: Any) -> bool:
    """Unlike a tuple or a list of numbers or texts, which is one array."""
    if isinstance(value, tuple):
        return not all(map(np.isscalar, value))
    return isinstance(value, list) and bool(value) and _is_array(value[0])


def _is_dict_of_tensors(value: Any) -> bool:
    """Unlike one of NumPy's arrays and plain values, it cannot become json."""
    return isinstance(value, Mapping) and any(
        hasattr(each, "__array__") and not isinstance(each, np.ndarray | np.generic)
        for each in value.values()
    )


class Callback(Held):
    """Checks and converts what a function returns. The extension calls the attribute `call`."""

    stage: str
    _calls_python = True
    # In a worker: what the extension calls first, with the seed of each call.
    seed_globals: Callable[[int], None] | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        concurrency: int = 1,
        fields: Fields | None = None,
        processes: int = 0,
    ) -> None:
        if not callable(function):
            raise check.wrong_type(f"The function of {self.stage}", "callable", function)
        self.function = function
        self.concurrency = check.integer("concurrency", concurrency, bits=32)
        self.processes = check.integer("processes", processes, bits=32)
        self.fields = check.by_name("fields", fields, _field)
        self._at = check.caller()
        self.held: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "held": {}}

    def hold(self, value: Any) -> "_StoredValue":
        return _StoredValue(self, value)

    def _wrong(self, problem: str) -> Error:
        file, line, _ = self._at
        return invalid(f"The function of the {self.stage} at {file}:{line} {problem}")

    def _iterate(self, results: Any) -> Iterator[Any]:
        iterable = isinstance(results, Iterable) or hasattr(results, "__getitem__")
        if not iterable or isinstance(results, (Mapping, *STRING_TYPES)):
            raise self._wrong(f"returned {kind_of(results)}, but must return an iterable of dicts.")
        iterator: Iterator[Any] = iter(results)
        return iterator

    def items(self, result: Any) -> list[tuple[str, Any]]:
        """The names and values of a result."""
        if isinstance(result, tuple) or (self._is_one_value(result) and _has_members(result)):
            items = list(_members(result))
            if not hasattr(result, "_fields") and len(items) == len(self.fields):
                items = self._named_as_declared(items)
        elif isinstance(result, Mapping):
            items = []
            for name in result:
                value = result[name]
                nested = _is_dict_of_tensors(value)
                items += _members(value, f"{name}.") if nested else [(name, value)]
        elif self._is_one_value(result):
            items = [(next(iter(self.fields), "value"), result)]
        else:
            raise self._wrong(
                f"gave {kind_of(result)}, but must give a dict of fields, or a tuple."
            )
        if not items:
            raise self._wrong(f"gave a {type(result).__name__} with no fields.")
        for name, _ in items:
            if not isinstance(name, str):
                raise self._wrong(f"gave a dict with the key {name!r}, but keys must be str.")
        return items

    def _is_one_value(self, result: Any) -> bool:
        """Whether a result that is no dict or tuple becomes a field, and is not a mistake."""
        return hasattr(result, "getbands")  # A PIL image.

    def _named_as_declared(self, items: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        if self.fields.keys() == {name for name, _ in items}:
            return items
        return [(name, value) for name, (_, value) in zip(self.fields, items, strict=True)]

    def pack(self, name: str, value: Any, json_rank: int) -> Packed:
        """One of those values, in its declared dtype if it has one.

        `json_rank` is negative unless the function was given a json field of that name.
        """
        try:
            torch = sys.modules.get("torch")
            if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
                value = value.float().numpy().astype(numpy_dtype("bfloat16"))
            if name in self.fields:
                dtype, shape = self.fields[name]
                return pack(repr(name), value, dtype, len(shape))
            if json_rank >= 0 and not isinstance(value, bytes) and not hasattr(value, "__array__"):
                return pack(repr(name), value, "json", json_rank)
            return (
                pack(repr(name), None, "json") if value is None else pack_as_is(repr(name), value)
            )
        except Error as error:
            raise self._wrong(f"gave a bad field: {error.message}") from None

    def pack_ragged(self, name: str, rows: list[Any]) -> tuple[Packed, Packed]:
        """Like `pack`, for the list of rows in a field that was ragged in the function's input."""
        if not rows:
            raise self._wrong(f"gave no rows for the ragged field {name!r}.")
        try:
            return pack_ragged(repr(name), rows)
        except Error as error:
            raise self._wrong(f"gave a bad field: {error.message}") from None


class Map(Callback):
    stage = "map"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.call = self.function  # Directly, to spare a Python call for each record.


class Filter(Callback):
    stage = "filter"

    def call(self, record: Record) -> bool:
        return bool(self.function(record))


class FlatMap(Callback):
    stage = "flat_map"

    def call(self, record: Record) -> Iterator[Any]:
        return self._iterate(self.function(record))


class RandomMap(Callback):
    stage = "random_map"

    def call(self, record: Record, random: int) -> Any:
        # By name, since NumPy may change its default.
        return self.function(record, np.random.Generator(np.random.PCG64(random)))


class MapMany(Callback):
    stage = "map_many"

    def call(self, columns: dict[str, list[Any]]) -> Iterator[Record]:
        result = dict(self.items(self.function(columns)))
        lengths = {name: self._length(name, column) for name, column in result.items()}
        if len(set(lengths.values())) > 1:
            raise self._wrong(f"gave lists of different lengths: {lengths}.")
        return (dict(zip(result, row, strict=True)) for row in zip(*result.values(), strict=True))

    def _length(self, name: str, column: Any) -> int:
        listed = hasattr(column, "__len__") and getattr(column, "ndim", 1) > 0
        if not listed or isinstance(column, (Mapping, set, frozenset, *STRING_TYPES)):
            raise self._wrong(
                f"gave {kind_of(column)} for {name!r}, but must give a list with a value per "
                "record."
            )
        return len(column)


class FromIterable(Callback):
    stage = "from_iterable"

    def call(self) -> Iterator[Any]:
        return _StoredIterator(self, self._iterate(self.function()))


class _StoredValue:
    """The extension's handle on a value. The Callback owns the value, so the collector sees it."""

    def __init__(self, callback: Callback, value: Any) -> None:
        self._callback = weakref.ref(callback)
        callback.held[id(self)] = value

    def take(self) -> Any:
        callback = self._callback()
        return None if callback is None else callback.held.pop(id(self), None)

    def __del__(self) -> None:
        self.take()


class _StoredIterator(_StoredValue, Iterator[Any]):
    def __next__(self) -> Any:
        source = self._callback()
        assert source is not None  # The extension holds it during a call.
        return next(source.held[id(self)])
