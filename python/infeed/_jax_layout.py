"""Which rows of a global batch a JAX sharding gives to this process, and so which records."""

import collections
import math
import sys
from typing import Any

from infeed import _core
from infeed._dataset import Dataset, rebuild
from infeed._error import invalid
from infeed._frameworks import is_jax_sharding
from infeed._jax_peers import JaxPeers
from infeed._rank_errors import refuse
from infeed._sharding import Shard


class Layout:
    """A NamedSharding, whose first axis cuts a batch's rows into equal blocks.

    Processes whose devices hold the same blocks are replicas, and have one rank.

    Attributes:
        rank: This process's, in the order of the ranks' first blocks.
        world: The number of ranks.
        processes: How many have devices in the sharding.
    """

    def __init__(self, sharding: Any) -> None:
        self._jax = jax = sys.modules["jax"]
        self._sharding = sharding
        if not isinstance(sharding.mesh, jax.sharding.Mesh) or not sharding.addressable_devices:
            raise invalid(f"device is {sharding}, whose mesh has none of this process's devices.")
        self._by_axes: dict[int, Any] = {}
        # For each axis that the sharding names, the number of blocks into which it is cut.
        self._blocks = [self._count_blocks(names) for names in sharding.spec] or [1]

        held = collections.defaultdict(set)
        for device, (rows,) in self._for_axes(1).devices_indices_map((self._blocks[0],)).items():
            held[device.process_index].add(rows.start or 0)
        ranks = sorted({tuple(sorted(blocks)) for blocks in held.values()})
        if {len(blocks) * len(ranks) for blocks in ranks} != {self._blocks[0]}:
            raise invalid(
                f"device is {sharding}, which gives the processes unequal or overlapping parts of "
                "a batch. Order the mesh's devices so that any two processes hold the same rows, "
                "or equally many different ones."
            )
        self.rank = ranks.index(tuple(sorted(held[jax.process_index()])))
        self.world = len(ranks)
        self.processes = len(held)

    def _count_blocks(self, names: str | tuple[str, ...] | None) -> int:
        names = (names,) if isinstance(names, str) else names or ()
        return math.prod(self._sharding.mesh.shape[name] for name in names)

    def _for_axes(self, count: int) -> Any:
        """The sharding of a field that has so many axes."""
        if count not in self._by_axes:
            spec = self._jax.sharding.PartitionSpec(*self._sharding.spec[:count])
            self._by_axes[count] = self._sharding.update(spec=spec)
        return self._by_axes[count]

    def peers(self) -> JaxPeers:
        return JaxPeers(list(self._sharding.mesh.devices.flat), self.rank, self.world)

    def divide(self, dataset: Dataset) -> Dataset:
        """The Dataset, with this rank in each `shard()` that was given no arguments."""
        calls = _core.calls(dataset._native)
        found = [each for name, _, each, _ in calls if name == "shard" and each["shard"].found]
        if all((each["rank"], each["world"]) == (self.rank, self.world) for each in found):
            return dataset
        for arguments in found:
            arguments.update(rank=self.rank, world=self.world, shard=Shard(self.world))
        return rebuild(calls)

    def check_divided(self, loader: _core.Loader) -> None:
        """Refuses a Dataset whose records are not those of this rank."""
        rank, world, unsharded, _ = loader.sharding()
        if unsharded and self.world > 1:
            raise refuse(
                f"The sharding divides each batch among {self.world} ranks, but {unsharded} has no "
                "shard, so all would give the same records. Add shard() after the source, or "
                "shard(0, 1) if you divide the data yourself."
            )
        if world > 1 and (rank, world) != (self.rank, self.world):
            raise refuse(
                f"The Dataset has shard({rank}, {world}), but by the sharding this process is rank "
                f"{self.rank} of {self.world}. Processes that hold the same rows of a batch have "
                "one rank. Call shard() with no arguments, which takes it from the sharding."
            )

    def misfit(self, name: str, shape: tuple[int, ...]) -> str | None:
        """Why this process's part of a field cannot be cut among its devices, if it cannot."""
        for axis, (size, blocks) in enumerate(zip(shape, self._blocks, strict=False)):
            if axis == 0 and size % (own := blocks // self.world):
                return (
                    f"The field {name!r} has {size} rows, which the sharding cannot divide {own} "
                    f"ways among this process's devices. Make the batch size a multiple of {own}, "
                    "and have valid= fill up a short batch, or drop_remainder=True leave it out."
                )
            if axis > 0 and size % blocks:
                return (
                    f"Axis {axis} of the field {name!r} has size {size}, which the sharding cannot "
                    f"divide {blocks} ways. Pad it with the batching stage's shapes= or "
                    "multiple_of=, or leave that axis out of the PartitionSpec."
                )
        return None

    def place(self, array: Any, has_rows: bool) -> Any:
        """The global array of which this is this rank's part. It involves no other process."""
        shape = (len(array) * self.world, *array.shape[1:]) if has_rows else array.shape
        sharding = self._for_axes(array.ndim if has_rows else 0)
        return self._jax.make_array_from_process_local_data(sharding, array, shape)


def find_layout(framework: str, device: Any) -> Layout | None:
    """The layout, if `device` is a NamedSharding."""
    if not is_jax_sharding(device):
        return None
    if framework != "jax":
        raise invalid(f"device is a JAX sharding, so framework must be 'jax', not {framework!r}.")
    return Layout(device) if isinstance(device, sys.modules["jax"].NamedSharding) else None
