"""The mistakes with ranks that a process can see by itself."""

from types import FrameType

from infeed import _core
from infeed._error import Error, invalid
from infeed._launcher import data_loader_workers, find_rank, framework_rank
from infeed._sharding import Shard

_LIGHTNING = "lightning.pytorch.", "pytorch_lightning."


def refuse(message: str) -> Error:
    return Error("FailedPrecondition", message)


def check_divided(loader: _core.Loader, shards: list[Shard]) -> None:
    """Refuses to give several processes the same records, unless the user has said so."""
    rank, world, unsharded, _ = loader.sharding()
    found = any(shard.found for shard in shards)
    if (workers := data_loader_workers()) > 1 and (unsharded or found or 1 < world < workers):
        raise refuse(
            f"Each of the DataLoader's {workers} workers would give the same records. A Loader "
            "uses all cores by itself, so iterate it directly, or with num_workers=0. Or else give "
            "shard() a rank and a world that count the workers too."
        )
    try:
        now = find_rank() if unsharded or (found and world == 1) else framework_rank()
    except Error:
        return  # Variables that no launcher has set.
    if now is None or now[1] == 1:
        return
    if unsharded:
        raise refuse(
            f"This process is one of {now[1]} ranks, but {unsharded} has no shard, so all would "
            "get the same records. Add shard() after the source, or shard(0, 1) if you divide or "
            "replicate the data yourself."
        )
    if found and now != (rank, world):
        raise refuse(
            f"shard() took this process for rank {rank} of {world}, but it is now rank {now[0]} of "
            f"{now[1]}. Build the Dataset in each process once its process group is set up, or "
            "give shard() the rank and the world."
        )


def uneven(global_arrays: bool = False) -> Error:
    if global_arrays:
        return refuse(
            "The ranks may get different numbers of batches, but a global array needs one from "
            "each. Give the Loader even='stop', even='pad' or steps=."
        )
    return refuse(
        "The ranks may get different numbers of batches, and a collective would then hang. Give "
        "the Loader even='stop', even='pad' or steps=, or even=False if no collective follows."
    )


def refuse_lightning(caller: FrameType) -> None:
    """Raises if it is Lightning's Trainer that starts a pass."""
    if caller.f_globals.get("__name__", "").startswith(_LIGHTNING):
        raise invalid(
            "Lightning drops iterators, fetches ahead and saves one rank's state, so with a "
            "bare Loader it would skip records. Give it infeed.lightning.DataModule(loader)."
        )
