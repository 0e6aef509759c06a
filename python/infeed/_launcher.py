"""Finds this process's rank, and the number of ranks."""

import os
import sys
from typing import Any

from infeed._error import Error


def distributed() -> Any:
    """torch.distributed if it has been set up, or else None. Imports nothing."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def find_rank() -> tuple[int, int] | None:
    """The rank and the world's size, or None if no launcher started this process."""
    if dist := distributed():
        return dist.get_rank(), dist.get_world_size()
    # Innermost first: torchrun and mpirun are often themselves started by Slurm.
    for names in ("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"):
        if any(os.environ.get(name) for name in names):
            return _read(*names)
    if not os.environ.get("SLURM_PROCID") or _is_slurm_script():
        return None
    tasks = "SLURM_STEP_NUM_TASKS" if os.environ.get("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    return _read("SLURM_PROCID", tasks)


def _is_slurm_script() -> bool:
    """What sbatch runs is one process, though it is told the number of the job's tasks."""
    in_step = any(name.startswith("SLURM_STEP") for name in os.environ)
    return "SLURM_JOB_ID" in os.environ and os.environ["SLURM_PROCID"] == "0" and not in_step


def _read(rank_name: str, world_name: str) -> tuple[int, int]:
    rank, world = os.environ.get(rank_name, ""), os.environ.get(world_name, "")
    if not rank and world == "1":
        return 0, 1
    if rank.isdecimal() and world.isdecimal() and int(rank) < int(world):
        return int(rank), int(world)
    raise Error(
        "FailedPrecondition",
        f"shard() cannot tell this process's rank: {rank_name} is "
        f"{repr(rank) if rank else 'not set'} and {world_name} is "
        f"{repr(world) if world else 'not set'}. Pass rank and world, or call "
        "torch.distributed.init_process_group() first.",
    )
