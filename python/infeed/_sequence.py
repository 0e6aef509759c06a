"""The source for map-style datasets."""

import operator
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from infeed import _arguments as check
from infeed._callbacks import Callback, Fields, Map, kind_of
from infeed._dataset import Dataset, make

# The indices in a call of __getitems__. Saved states and seeds depend on it.
_CHUNK = 32


class _Indexed(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


def _gets_chunks(kind: type) -> bool:
    """Whether it has a __getitems__, other than one that would bypass a subclass's __getitem__."""
    for base in kind.__mro__:
        if "__getitems__" in vars(base):
            return callable(vars(base)["__getitems__"])
        if "__getitem__" in vars(base):
            break
    return False


def _get_items(sequence: Any, indices: list[int]) -> Any:
    return sequence.__getitems__(indices)


class _Loads(Callback):
    stage = "from_sequence"

    def _is_one_value(self, result: Any) -> bool:
        return True


class _GetItem(_Loads, Map):
    """Its function gives the item at an index."""


class _GetItems(_Loads):
    """Its function gives the items at a list of indices."""

    def call(self, indices: list[int]) -> Sequence[Any]:
        items = self.function(indices)
        if type(items) is not list:
            if isinstance(items, Mapping | tuple) or not hasattr(items, "__len__"):
                raise self._wrong(f"got {kind_of(items)} from __getitems__, but needs a list.")
            items = list(items)
        if len(items) != len(indices):
            raise self._wrong(f"got {len(items)} items from __getitems__ for {len(indices)}.")
        return items


def from_sequence(
    obj: _Indexed, processes: int = 0, *, fields: Fields | None = None, seed: int = 0
) -> Dataset:
    """A record for each item of a map-style dataset, such as one of PyTorch's.

    It shuffles, shards and resumes as `from_arrays` does, by index, and loads only the items that
    are given. A `datasets.Dataset` is read straight from its table, as by `read_arrow`, unless it
    has a transform or a format that only its own code can apply.

    Read from the table, numbers keep their stored dtype, or become int64 and float32 under the
    formats "torch" and "numpy". A column with a null in the chosen rows is json, unless it holds
    floats or bytes. Local files that an Image or Audio column names are read, and `processes` has
    no effect. A subclass, or a call with `fields`, always runs the dataset's own code.

    Any `shuffle` permutes all of it. `split` needs `by`, such as `infeed.POSITION`, since an item
    may differ each time that it is loaded.

    Args:
        obj: Anything with `__len__` and `__getitem__`. A `__getitems__` gets 32 indices at once. An
            item is what `Dataset.map` may return, or one value, which becomes the field `value`.
            A list of arrays counts as a tuple.
            `__getitems__` is not used if a subclass overrides only `__getitem__`.
        processes: How many worker processes load the items, as in `Dataset.map`. With none, a
            background thread does.
        fields: As in `Dataset.map`.
        seed: Another gives the workers' global generators other numbers.
    """
    if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")):
        wanted = "something with __len__ and __getitem__ (for an iterator, use from_iterable)"
        raise check.wrong_type("obj", wanted, obj)
    datasets = sys.modules.get("datasets")
    # A subclass may load its items in a way of its own.
    if type(obj) is getattr(datasets, "Dataset", None) and fields is None:
        from infeed._arrow_datasets import read_in_blocks  # Here, since it imports pyarrow.

        if (rows := read_in_blocks(obj)) is not None:
            return rows
    function: Callback
    if _gets_chunks(type(obj)):
        function, size = _GetItems(partial(_get_items, obj), 1, fields, processes), _CHUNK
    else:
        function, size = _GetItem(partial(operator.getitem, obj), 1, fields, processes), 1
    indices = make("from_sequence", length=len(obj))
    return indices._then("__getitem__", fn=function, size=size, seed=check.seed(seed) or None)
