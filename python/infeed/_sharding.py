"""The stages that divide records among ranks, or shuffle all of them."""

import dataclasses
from typing import Any, Self

from infeed import _arguments as check
from infeed._arguments import Held
from infeed._error import invalid
from infeed._launcher import distributed, find_rank
from infeed._stages import Stages


@dataclasses.dataclass(eq=False)
class Shard(Held):
    """What a Loader must know of a call of `shard`."""

    world: int
    found: bool = False  # The rank came from a framework or a launcher, not from the user.
    group: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.world, self.found)  # A group belongs to its process.


def _shard_in(group: Any) -> tuple[int, Shard]:
    if hasattr(group, "get_group"):
        if group.ndim != 1:
            raise invalid(
                f"The mesh has {group.ndim} axes. Give the one across which the data is divided, "
                "as in mesh['dp']."
            )
        group = group.get_group()
    dist = distributed()
    if dist is None or not isinstance(group, dist.ProcessGroup):
        raise check.wrong_type("group", "a process group of this process, or a DeviceMesh", group)
    return dist.get_rank(group), Shard(dist.get_world_size(group), group=group)


class Sharding(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def shard(self, rank: int | None = None, world: int | None = None, group: Any = None) -> Self:
        """This rank's records: each goes to exactly one of `world` ranks.

        Ranks read about equal shares of the bytes. It must come before `shuffle`, or after
        `shuffle_global`. Ranks may get different numbers of batches: see `Loader`'s `even`. The
        seed of a later `shuffle` acts within the rank's share, and does not choose that share.

        With no arguments, both come from torch.distributed or jax.distributed if that is set up, or
        else from the launcher's variables. A process that no launcher started gets all. A Loader
        whose `device` is a JAX sharding over several processes takes both from that instead.

        `group`, a process group or a one-axis `DeviceMesh`, gives both instead, and also serves
        `even` and `gather_states`. `shard(0, 1)` fits anywhere, and says that you divide or
        replicate the data yourself. It need not match a saved state.
        """
        if group is not None:
            if rank is not None or world is not None:
                raise invalid("shard() takes a group, or a rank and a world, but not both.")
            return self._shard(*_shard_in(group))
        if rank is None and world is None:
            rank, world = find_rank() or (0, 1)
            if world == 1:
                self._shard(0, Shard(2))  # What would fail under a launcher fails here too.
            return self._shard(rank, Shard(world, found=True))
        if rank is None or world is None:
            raise invalid("shard() takes both rank and world, or neither.")
        return self._shard(check.integer("rank", rank), Shard(check.integer("world", world)))

    def _shard(self, rank: int, shard: Shard) -> Self:
        return self._then("shard", rank=rank, world=shard.world, shard=shard)

    def shuffle_global(self, seed: int = 0) -> Self:
        """Permutes all of a source's records, differently in every epoch.

        Only stages that take each record by itself may come between the source and this. Files are
        indexed on first use, or by `build_index`. All ranks must give it the same seed.

        A `shard` after it assigns the records one by one, so a global batch is the same on any
        number of ranks. That also holds with `repeat()` before the `shard`, but not `repeat(n)`.
        """
        return self._then("shuffle_global", seed=check.seed(seed))
