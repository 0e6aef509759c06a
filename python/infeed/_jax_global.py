"""Makes global JAX arrays of a Loader's batches, and refuses batches that do not fit together.

A field takes as much of the PartitionSpec as it has axes, so ("data", "time") serves both tokens
and labels. With one rank, strings stay lists, and a field with no axis of rows is replicated. A
sharding whose devices are all in this process only places the batch.

The processes compare the first batch of each pass in one all-reduce. They compare every batch if a
size is open, or if `shard(0, 1)` has neither `even` nor `steps`. Processes of one rank must have
the same first batch, and so the same seeds. A refused batch leaves the state before it.
"""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from infeed import _core
from infeed._dataset import Dataset
from infeed._error import Error, invalid
from infeed._frameworks import JaxPass
from infeed._jax_layout import Layout
from infeed._jax_peers import Reduce
from infeed._rank_errors import refuse

# An all-reduce takes 32-bit values. The negative of this one is below any that a process sets.
_LIMIT = 2**31 - 1

_ONE_SHAPE = (
    "Pad it to a fixed size with the batching stage's shapes=, after truncate() if need be, or "
    "use pack()."
)


class GlobalBatches:
    """Starts the passes of one Loader. `reduce` reaches all the processes of the layout."""

    def __init__(self, layout: Layout, dataset: Dataset, reduce: Reduce) -> None:
        self.layout = layout
        self.reduce = reduce
        self.joined = dataset._named("cumulative_lengths")
        shapes = {name: field.shape for name, field in dataset.fields.items()}
        self._shapes_vary = not shapes or any(-1 in shape for shape in shapes.values())
        for name, shape in shapes.items():
            if layout.world > 1 and -1 in shape[1:]:
                raise invalid(
                    f"The field {name!r} has the shape {list(shape)}, so it may differ between the "
                    f"processes, but a global array has one shape. {_ONE_SHAPE}"
                )

    def start_alone(self, loader: _core.Loader) -> Iterator[dict[str, Any]]:
        """A pass that compares nothing with other processes."""
        return _GlobalPass(loader, self, compare=False, every_step=False)

    def start(self, loader: _core.Loader, ends_evenly: bool) -> Iterator[dict[str, Any]]:
        """A pass whose first batch is compared among the processes, and later ones if need be."""
        every_step = self.layout.world > 1 and (self._shapes_vary or not ends_evenly)
        return _GlobalPass(loader, self, compare=True, every_step=every_step)


class _GlobalPass(JaxPass):
    def __init__(
        self, loader: _core.Loader, batches: GlobalBatches, compare: bool, every_step: bool
    ) -> None:
        super().__init__(loader, sys.modules["jax"], None)
        self._epoch = loader.epoch()
        self._layout = batches.layout
        self._reduce = batches.reduce
        self._joined = batches.joined
        self._compare = compare
        self._every_step = every_step
        self._is_first = True

    def _may_refuse(self) -> bool:
        return True

    def _take(self) -> dict[str, Any]:
        element = next(self._elements, None)
        batch = {
            name: np.asarray(value.numpy()) if isinstance(value, _core.Tensor) else value
            for name, value in (element or {}).items()
        }
        # This comes first, so that the processes all refuse the same step.
        if self._compare:
            self._check_with_peers(batch, ended=element is None)
            self._compare = self._every_step and element is not None
            self._is_first = False
        if element is None:
            raise StopIteration
        self._check_fields(batch)
        for name, value in batch.items():
            if isinstance(value, np.ndarray):
                has_rows = self._has_rows(name, value)
                batch[name] = self._layout.place(self._narrow(name, value), has_rows)
        return batch

    def _has_rows(self, name: str, array: Any) -> bool:
        return array.ndim > 0 and name != self._joined

    def _check_fields(self, batch: dict[str, Any]) -> None:
        divided = self._layout.world > 1
        rows = {}
        for name, value in batch.items():
            if isinstance(value, np.ndarray) and self._has_rows(name, value):
                rows[name] = len(value)
                if misfit := self._layout.misfit(name, value.shape):
                    raise self._refuse(invalid(misfit))
            elif isinstance(value, list) and value and isinstance(value[0], _core.Tensor):
                raise self._refuse(
                    invalid(f"The field {name!r} is ragged, so it cannot be sharded. {_ONE_SHAPE}")
                )
            elif divided:
                raise self._refuse(_not_global(name, value))
        if divided and len(set(rows.values())) > 1:
            raise self._refuse(
                invalid(
                    "The processes' batches are joined along their first axis, which must be the "
                    f"rows in every field, but its sizes are {rows}."
                )
            )

    def _check_with_peers(self, batch: dict[str, Any], ended: bool) -> None:
        """One all-reduce, which gives the least and the greatest of each fact."""
        layout = self._layout
        arrays = {name: each for name, each in batch.items() if isinstance(each, np.ndarray)}
        shapes = ", ".join(f"{name!r}: {a.dtype}{list(a.shape)}" for name, a in arrays.items())
        facts: dict[str | int, int | None] = {
            "epoch": self._epoch,
            "deal": _hash(self._loader.sharding()[3]) if self._is_first else 0,
            "ended": ended,
            "rows": next((len(each) for each in arrays.values() if each.ndim), 0),
            "shapes": _hash((shapes, self._every_step)),
        }
        if self._is_first and layout.processes > layout.world:
            for rank in range(layout.world):
                facts[rank] = _checksum(batch) if rank == layout.rank else None
        own = [
            -_LIMIT if fact is None else sign * (fact % _LIMIT)
            for fact in facts.values()
            for sign in (1, -1)
        ]
        maxima = self._reduce(own)
        for fact, most, negated_least in zip(facts, maxima[::2], maxima[1::2], strict=True):
            if most != -negated_least:
                raise self._refuse(refuse(_difference(fact, -negated_least, most, shapes)))


def _hash(value: object) -> int:
    return zlib.crc32(repr(value).encode())


def _checksum(batch: dict[str, Any]) -> int:
    """Of the numbers, which are what goes into global arrays."""
    arrays = (each for each in batch.values() if isinstance(each, np.ndarray))
    return _hash([zlib.crc32(array.tobytes()) for array in arrays])


def _not_global(name: str, value: object) -> Error:
    if isinstance(value, np.ndarray):
        return invalid(
            f"The field {name!r} has no axis of rows, along which the processes' batches could be "
            "joined. Batch the records, or leave the field out with select(). In place of "
            "cumulative_lengths, give pack() segments=."
        )
    return invalid(
        f"The field {name!r} is no array, so each process would have only its own rows of it "
        "beside arrays that have everyone's. Leave it out with select(), or make it a number."
    )


def _difference(fact: str | int, least: int, most: int, shapes: str) -> str:
    """A fact that is a number is the checksum of that rank's batch."""
    match fact:
        case "epoch":
            return (
                f"The processes are in epochs {least} to {most}. All must make the same passes, "
                "and load their states from the same checkpoint."
            )
        case "deal":
            return (
                "The processes divide the data differently, so records would be lost or repeated. "
                "All must have the same files, and the same seeds in shuffle_global and split."
            )
        case "ended":
            return (
                "Some processes have run out of batches before the others. Give the Loader "
                "even='stop', even='pad' or steps=."
            )
        case "rows":
            return (
                f"The processes' batches have {least} to {most} rows, but a global array needs "
                "equally many from each. Use batch() with one size, and have valid= fill up a "
                "short batch, or drop_remainder=True leave it out."
            )
        case "shapes":
            return (
                "A field's shape or type differs between the processes, but a global array has "
                f"one. Here they are {shapes}. {_ONE_SHAPE}"
            )
    return (
        f"The processes of rank {fact} hold the same rows of the global batch, but their batches "
        "differ. Give them the same data and seeds, and none that depend on jax.process_index()."
    )
