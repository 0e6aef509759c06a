"""How a Loader reaches the other processes of jax.distributed."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from infeed._launcher import distributed, framework_rank

Reduce: TypeAlias = Callable[[list[int]], list[int]]


def _column_maxima(rows: Any) -> Any:
    return rows.max(axis=0)


class JaxPeers:
    """The processes that have these devices, of which this one is `rank` of `world`.

    Several may have one rank, if they hold the same records.
    """

    def __init__(self, devices: Sequence[Any], rank: int, world: int) -> None:
        self.rank = rank
        self.world = world
        self._devices = devices
        self._jax = sys.modules["jax"]

    @functools.cached_property
    def _mesh(self) -> Any:
        return self._jax.sharding.Mesh(np.array(self._devices), ("devices",))

    def _sharding(self, *axes: str) -> Any:
        return self._jax.NamedSharding(self._mesh, self._jax.sharding.PartitionSpec(*axes))

    @functools.cached_property
    def _maxima(self) -> Any:
        return self._jax.jit(_column_maxima, out_shardings=self._sharding())

    def all_reduce(self, values: npt.NDArray[np.int64]) -> Any:
        """Each value's maximum. It runs on the devices, after what they have already been given."""
        row = values.astype(np.int32)[np.newaxis]
        with self._jax.set_mesh(self._mesh):  # In place of any that the user has set.
            rows = self._jax.make_array_from_callback(
                (len(self._devices), values.size), self._sharding("devices"), lambda _: row
            )
            return self._jax.device_get(self._maxima(rows).addressable_data(0))

    def gather(self, text: str, reduce: Reduce) -> list[str]:
        """Every rank's text, in order. Each fills its own row, and leaves zeros in the others."""
        own = text.encode()
        (width,) = reduce([len(own)])
        rows = np.zeros((self.world, width), np.uint8)
        rows[self.rank, : len(own)] = np.frombuffer(own, np.uint8)
        filled = np.array(reduce(rows.ravel().tolist()), np.uint8).reshape(rows.shape)
        return [row.tobytes().rstrip(b"\0").decode() for row in filled]


def all_processes() -> JaxPeers | None:
    """All those of jax.distributed, if it has several and torch.distributed is not set up."""
    rank, world = framework_rank() or (0, 1)
    if world == 1 or distributed():
        return None
    return JaxPeers(sys.modules["jax"].devices(), rank, world)
