"""The stages that run the user's own functions."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from infeed import _arguments as check
from infeed import _callbacks
from infeed._callbacks import Fields, Record, Result
from infeed._stages import Stages


class CallbackStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def map(
        self,
        fn: Callable[[Record], Result],
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
        processes: int = 0,
    ) -> Self:
        """Replaces each record with the dict that `fn` returns for it.

        `fn` runs on a background thread, ahead of the loop. It may be called again for a record
        after `load_state_dict`, and must then answer the same. Its exception reaches the loop as
        itself, after the elements before it, but a StopIteration becomes a RuntimeError. A pass
        that ends, also by Ctrl-C, first waits for the calls under way on threads. Dropping the
        Loader waits at most 0.1 s for them, and the interpreter's exit 0.5 s.

        Calls are made one at a time and in order, on a thread of the function's own. Beyond 32
        functions, as in a wide `mix`, some share a thread.

        A dict or a list of dicts is json, and so is a field that came in as json, unless it is
        now an array or bytes. A field that is None in only some records must be declared as json.
        `[]` takes the dtype of the field's first value, or int64 if it is the first.

        A nested dict that holds tensors gives a field for each member, such as "target.boxes". So
        does a dict, or a tuple or list of arrays, inside a returned tuple, such as "1.boxes". A
        named tuple keeps its names. A PIL image alone is the field `value`, or the one of `fields`.

        Args:
            fn: Gets a record that is its own to change. The values that it returns are copied:
                arrays, CPU tensors, PIL images, numbers, bytes, str, None, or lists of those.
                Python's ints become int64, and its floats float64. In place of a dict it may
                return a tuple, whose fields are "0", "1" and so on, or those of `fields`; or None,
                for a damaged record that `skip_errors` drops.
            concurrency: How many calls may run at once, which helps if `fn` releases the GIL.
                Results keep the records' order.
            fields: By name, each result's dtype or (dtype, shape), as in `Dataset.fields`. Values
                are then converted to these dtypes, and later stages are checked as they are
                built. Without it, the first result settles names, dtypes and ranks, and every
                size counts as one that varies.
            processes: How many worker processes make the calls, each with a copy of `fn`. Order,
                bytes and states do not depend on it. There, the global generators of Python, NumPy
                and PyTorch are seeded for each call, by the record and the epoch. So are up to
                1,000 generators that `fn` or your modules hold, but not one first made in a call.
                A call with many records is seeded by its first. PYTHONHASHSEED is 0 unless it is
                set. Callbacks with the same number share their workers. It excludes `concurrency`.
        """
        return self._then("map", fn=_callbacks.Map(fn, concurrency, fields, processes))

    def flat_map(
        self,
        fn: Callable[[Record], Iterable[Result]],
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
        processes: int = 0,
    ) -> Self:
        """Like `map`, but `fn` returns or yields any finite number of records."""
        return self._then("flat_map", fn=_callbacks.FlatMap(fn, concurrency, fields, processes))

    def filter(
        self, fn: Callable[[Record], object], *, concurrency: int = 1, processes: int = 0
    ) -> Self:
        """Keeps the records for which `fn` is true. It runs as in `map`."""
        return self._then("filter", fn=_callbacks.Filter(fn, concurrency, None, processes))

    def random_map(
        self,
        fn: "Callable[[Record, np.random.Generator], Result]",
        seed: int = 0,
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
        processes: int = 0,
    ) -> Self:
        """Like `map`, but `fn` also gets a generator, seeded by `seed`, epoch and record."""
        callback = _callbacks.RandomMap(fn, concurrency, fields, processes)
        return self._then("random_map", fn=callback, seed=check.seed(seed))

    def map_many(
        self,
        fn: Callable[[dict[str, list[Any]]], Result],
        size: int,
        *,
        concurrency: int = 1,
        fields: Fields | None = None,
        processes: int = 0,
    ) -> Self:
        """Like `map`, for a function that is faster on many records, such as a tokenizer.

        `fn` gets a dict of unpadded lists of `size` values, or fewer in the last call. It returns
        a mapping of lists or arrays of any one length, which become records again. `fields`
        describes one of those.
        """
        callback = _callbacks.MapMany(fn, concurrency, fields, processes)
        return self._then("map_many", fn=callback, size=check.integer("size", size))
