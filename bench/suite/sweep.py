"""infeed on 1, 2, 4, ... threads, up to the cores: python -m suite.sweep [WORKLOAD...]

It writes its own small data in a temporary folder. That fits the CPU's caches better than the
suite's does, so compare its rates only with one another. Each figure is from a fresh process that
is confined to as many CPUs as it has threads, since the Python loop has a thread of its own. They
are the first in the system's numbering, where two may be halves of one core.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import infeed

from . import data
from .processes import Failure, Python, say
from .workloads import SHARDS, WORKLOADS, Workload, list_files

HEAD = "Workload", "Threads", "Records/s", "Speed-up", "Driver's share", "Other programs"
ROW = "{:12}{:>8}{:>13}{:>10}{:>16}{:>16}"


def thread_counts(cores: int) -> list[int]:
    return sorted({1 << power for power in range(cores.bit_length())} | {cores})


def write(folder: Path, workload: Workload, scale: float) -> None:
    """Links make a pass as long as the suite's. A short one would time mostly its own start."""
    records = max(SHARDS, round(workload.records * scale))
    data.ensure(folder, workload, records)
    for file in map(Path, list_files(folder, workload.name)):
        for copy in range(1, round(workload.records / records)):
            file.with_stem(f"{file.stem}-{copy}").hardlink_to(file)


def sweep(python: Python, folder: Path, name: str, cores: int, seconds: float) -> None:
    """Prints each row as soon as it is known, so that a time limit loses only the rest."""
    rates = []
    for threads in thread_counts(cores):
        probe = "-m", "suite.probes", "steady", folder, name, seconds, 0
        found = json.loads(python.run(*probe, seconds=20 + 2 * seconds, cores=threads))
        rates.append(found["rate"])
        speed = f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.2f}"
        shares = f"{found['driver_share']:.1%}", f"{found['others']:.0%}"
        print(ROW.format(name, threads, *speed, *shares), flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=0.1, help="of the suite's data")
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    given = parser.parse_args(arguments)
    names = list(dict.fromkeys(given.workloads))
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"There is no workload {min(unknown)}. Choose from {', '.join(WORKLOADS)}.")
    if not (0 < given.scale <= 1 and given.seconds > 0):
        parser.error("--scale must be above 0 and at most 1, and --seconds above 0.")

    cores, failed = infeed.default_threads(), []
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    python = Python(Path(sys.executable), (Path(infeed.__file__).parents[1], *map(Path, inherited)))
    with tempfile.TemporaryDirectory() as scratch:
        folder, spawn = Path(scratch), multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(min(cores, len(names)), spawn) as pool:
            list(pool.map(write, repeat(folder), map(WORKLOADS.get, names), repeat(given.scale)))
        print(ROW.format(*HEAD), flush=True)
        for name in names:
            try:
                sweep(python, folder, name, cores, given.seconds)
            except Failure as failure:
                say(f"{name} failed. {failure}")
                failed.append(name)
    if failed:
        sys.exit(f"These workloads failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
