"""The stages that divide records among ranks, or shuffle all of them."""

from typing import TYPE_CHECKING

from infeed import _arguments as check
from infeed._error import invalid
from infeed._launcher import find_rank
from infeed._stages import Stages

if TYPE_CHECKING:
    from infeed._dataset import Dataset


class Alone(int):
    """The world of a shard() that found no launcher."""


class Sharding(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def shard(self, rank: int | None = None, world: int | None = None) -> "Dataset":
        """This rank's records: each goes to exactly one of `world` ranks.

        Ranks read about equal shares of the bytes. It must come before `shuffle`, or after
        `shuffle_global`. Ranks may get different numbers of batches: see `Loader`'s `even`.

        With no arguments, both come from torch.distributed if that is set up, or else from the
        variables of torchrun, Open MPI or Slurm. A process that none of them started gets all.
        """
        if rank is None and world is None:
            return self._then("shard", *(find_rank() or (0, Alone(1))))
        if rank is None or world is None:
            raise invalid("shard() takes both rank and world, or neither.")
        return self._then("shard", check.integer("rank", rank), check.integer("world", world))

    def shuffle_global(self, seed: int = 0) -> "Dataset":
        """Permutes all of a source's records, differently in every epoch.

        Only stages that take each record by itself may come between the source and this. Files are
        indexed on first use, or by `build_index`. All ranks must give it the same seed.
        """
        return self._then("shuffle_global", check.integer("seed", seed, signed=False))
