"""Finds this process's rank, and the number of ranks."""

import os
import sys
from typing import Any

from infeed._error import Error

# Innermost first: these launchers are often themselves started by Slurm.
_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
)
_SHELLS = {"sh", "bash", "zsh", "fish", "ksh", "csh", "tcsh", "dash"}
# The step in which salloc runs its shell.
_INTERACTIVE_STEP = "4294967290"


def distributed() -> Any:
    """torch.distributed if it has been set up, or else None. Imports nothing."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def framework_rank() -> tuple[int, int] | None:
    """The rank and the world's size, if a framework has set up collectives."""
    if dist := distributed():
        return dist.get_rank(), dist.get_world_size()
    jax = sys.modules.get("jax")
    if jax and hasattr(jax, "distributed") and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    return None


def find_rank() -> tuple[int, int] | None:
    """The rank and the world's size, or None if no launcher started this process."""
    if found := framework_rank():
        return found
    for names in _VARIABLES:
        if any(os.environ.get(name) for name in names):
            return _read(*names)
    alone = _is_slurm_script() or _is_slurm_shell()
    # srun sets these too, but only MPICH's own launcher sets the last.
    if os.environ.get("PMI_SIZE") and (not alone or "MPI_LOCALNRANKS" in os.environ):
        return _read("PMI_RANK", "PMI_SIZE")
    if not os.environ.get("SLURM_PROCID") or alone:
        return None
    tasks = "SLURM_STEP_NUM_TASKS" if os.environ.get("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    return _read("SLURM_PROCID", tasks)


def is_alone() -> bool:
    """Whether this process is known to have no other ranks beside it."""
    try:
        return (find_rank() or (0, 1))[1] == 1
    except Error:
        return False


def data_loader_workers() -> int:
    """How many workers the PyTorch DataLoader has that this process is one of, or 0."""
    module = sys.modules.get("torch.utils.data")
    info = module.get_worker_info() if module else None
    return info.num_workers if info else 0


def _is_slurm_script() -> bool:
    """What sbatch runs is one process, though it is told the number of the job's tasks."""
    in_step = any(name.startswith("SLURM_STEP") for name in os.environ)
    return "SLURM_JOB_ID" in os.environ and os.environ.get("SLURM_PROCID") == "0" and not in_step


def _is_slurm_shell() -> bool:
    """What a user starts from `srun --pty bash` is one process: only task 0 has the terminal."""
    if os.environ.get("SLURM_STEP_ID") == _INTERACTIVE_STEP:
        return True
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_PROCID") != "0":
        return False
    try:
        with open(f"/proc/{os.environ['SLURM_TASK_PID']}/cmdline", "rb") as file:
            command = file.read()
    except (KeyError, OSError):
        return True
    # `srun --pty python train.py` does run in every task.
    program, *arguments = os.fsdecode(command).rstrip("\0").split("\0")
    is_shell = os.path.basename(program).lstrip("-") in _SHELLS
    return is_shell and all(argument.startswith("-") for argument in arguments)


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
