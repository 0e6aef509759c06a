"""The stages that divide records among ranks, or shuffle all of them."""

from typing import TYPE_CHECKING, Any

from infeed import _arguments as check
from infeed._error import invalid
from infeed._launcher import distributed, find_rank
from infeed._stages import Stages

if TYPE_CHECKING:
    from infeed._dataset import Dataset


class FoundWorld(int):
    """The world of a shard() that looked for a launcher."""


class GroupWorld(int):
    """The world of a shard() that was given a process group. A pickle leaves that out."""

    group: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def _share_in(group: Any) -> tuple[int, GroupWorld]:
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
    world = GroupWorld(dist.get_world_size(group))
    world.group = group
    return dist.get_rank(group), world


class Sharding(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def shard(
        self, rank: int | None = None, world: int | None = None, group: Any = None
    ) -> "Dataset":
        """This rank's records: each goes to exactly one of `world` ranks.

        Ranks read about equal shares of the bytes. It must come before `shuffle`, or after
        `shuffle_global`. Ranks may get different numbers of batches: see `Loader`'s `even`.

        With no arguments, both come from torch.distributed or jax.distributed if that is set up, or
        else from the launcher's variables. A process that no launcher started gets all.

        `group`, a process group or a one-axis `DeviceMesh`, gives both instead, and also serves
        `even` and `gather_states`. `shard(0, 1)` fits anywhere, and says that you divide or
        replicate the data yourself.
        """
        if group is not None:
            if rank is not None or world is not None:
                raise invalid("shard() takes a group, or a rank and a world, but not both.")
            return self._then("shard", *_share_in(group))
        if rank is None and world is None:
            rank, world = find_rank() or (0, 1)
            if world == 1:
                self._then("shard", 0, 2)  # What would fail under a launcher fails here too.
            return self._then("shard", rank, FoundWorld(world))
        if rank is None or world is None:
            raise invalid("shard() takes both rank and world, or neither.")
        return self._then("shard", check.integer("rank", rank), check.integer("world", world))

    def shuffle_global(self, seed: int = 0) -> "Dataset":
        """Permutes all of a source's records, differently in every epoch.

        Only stages that take each record by itself may come between the source and this. Files are
        indexed on first use, or by `build_index`. All ranks must give it the same seed.
        """
        return self._then("shuffle_global", check.integer("seed", seed, signed=False))
