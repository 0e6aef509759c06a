"""Tells how many records a batch holds, whichever loader made it."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from infeed import _arguments as check
from infeed import _core
from infeed._dataset import Dataset
from infeed._error import invalid
from infeed._loader import Loader

# A longer list is taken for a list of records, and not for a batch's fields.
_MAX_FIELDS = 7
_SCALARS = str, bytes, numbers.Number


def record_counter(source: object, records: object) -> Callable[[Any], int]:
    """A function from a batch of `source` to its records. `records` is the user's option."""
    if callable(records):
        return lambda batch: _count("What records returned", records(batch))
    if records is not None:
        size = _count("records", records)
        return lambda batch: size
    if isinstance(source, Loader | Dataset):
        dataset = source._dataset if isinstance(source, Loader) else source
        if not _core.is_batched(dataset._native):
            return lambda batch: 1
        count = _ShapeCounter(dataset._named("row_mask"))
        joined = dataset._named("cumulative_lengths")
        # The cumulative lengths of a batch are one vector, with no axis of rows.
        return lambda batch: count({name: batch[name] for name in batch if name != joined})
    stated = getattr(source, "batch_size", None)
    return _ShapeCounter(stated=stated if isinstance(stated, int) and stated > 0 else None)


def _count(name: str, value: object) -> int:
    count = check.integer(name, value)
    if count < 0:
        raise invalid(f"{name} is {count}, but must not be negative.")
    return count


class _ShapeCounter:
    """Counts from a batch's shapes, helped by a row mask or the loader's own batch size."""

    def __init__(self, valid: str | None = None, stated: int | None = None) -> None:
        self._valid = valid
        self._stated = stated
        self._warned = False

    def __call__(self, batch: Any) -> int:
        if self._valid is not None and hasattr(batch.get(self._valid), "sum"):
            return int(batch[self._valid].sum())
        sizes = _sizes(batch, outermost=True)
        size = next(iter(sizes)) if len(sizes) == 1 else None
        if self._stated is not None:
            return self._stated if size is None else min(size, self._stated)
        if size is not None:
            return size
        # Only scalars make it plain that this is a single record.
        if sizes != {None} and not self._warned:
            self._warned = True
            check.warn(
                "benchmark() finds no first dimension that all of a batch's fields share, so it "
                "counts each batch as one record. Pass records= to say how many it holds."
            )
        return 1


def _sizes(value: Any, outermost: bool = False) -> set[int | None]:
    """The first dimensions of the arrays and columns in `value`, with None for a scalar."""
    shape = getattr(value, "shape", None)
    if shape is not None:
        return {int(shape[0]) if len(shape) else None}
    if isinstance(value, _SCALARS):
        return {None}
    if isinstance(value, Mapping):
        fields = list(value.values())
    elif isinstance(value, list | tuple):
        if _holds_rows(value, outermost):
            return {len(value)}
        fields = list(value)
    elif dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        return set()
    return {size for field in fields for size in _sizes(field)}


def _holds_rows(items: list[Any] | tuple[Any, ...], outermost: bool) -> bool:
    """Whether each item is a record's, rather than a field of the whole batch."""
    if isinstance(items, tuple):
        # PyTorch collates strings into a tuple.
        return not outermost and bool(items) and isinstance(items[0], _SCALARS)
    if not outermost or len(items) > _MAX_FIELDS:
        return True
    sizes = {size for item in items for size in _sizes(item)}
    return len(sizes) != 1 or None in sizes
