"""Starts the workers of a Loader."""

import os
import pickle
import sys
from collections.abc import Callable

from infeed import _arguments as check
from infeed import _core
from infeed._worker_errors import raise_packed
from infeed._worker_setup import Chain, pickle_chains

# Unlike multiprocessing's spawn, this does not run the user's script again, so that needs no guard.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from infeed._worker import main; main()"

# Unless the user has set them. With the first, hash() and the order of a set are the same in every
# worker. The others keep each to one core.
WORKER_VARIABLES = {
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}

_ALIGNMENT = 64


def _setup_file(chains: list[Chain]) -> list[bytes | memoryview]:
    """The parts of the file that infeed._worker reads: large arrays, a pickle, and its offset."""
    large: list[memoryview] = []
    pickled = pickle_chains(chains, large)
    parts: list[bytes | memoryview] = []
    ranges, end = [], 0
    for array in large:
        ranges.append((end, end + len(array)))
        parts += array, bytes(-len(array) % _ALIGNMENT)
        end += len(array) + len(parts[-1])
    return [*parts, pickle.dumps((os.getcwd(), sys.argv, ranges, pickled)), end.to_bytes(8)]


def _start_processes(count: int, chains: list[Chain], memory: int | None) -> _core.Workers:
    path = [os.path.abspath(entry) for entry in sys.path]
    environment = [f"{name}={value}" for name, value in {**WORKER_VARIABLES, **os.environ}.items()]
    command = [sys.executable, "-u", "-c", _PROGRAM, *path]
    return _core.start_processes(count, command, environment, _setup_file(chains), memory)


def start_workers(
    loader: _core.Loader,
    dataset: _core.Dataset,
    memory: int | None,
    start_remote: Callable[[list[Chain]], _core.Workers] | None = None,
) -> None:
    """Gives a Loader the processes that its Dataset asks for, and perhaps remote workers."""
    listed, left_behind = _core.chains(dataset, start_remote is not None)
    by_processes: dict[int, list[Chain]] = {}
    for processes, description, calls in listed:
        by_processes.setdefault(processes, []).append((description, calls))
    if start_remote and 0 not in by_processes and not left_behind:
        left_behind = [
            "No stage of this Dataset goes to actors, since reading, parsing and batching cost the "
            "trainer less than receiving their results would. infeed.Loader gives the same "
            "batches, and more ranks would divide the reading."
        ]
    for message in left_behind:
        check.warn(message)
    workers = {
        processes: _start_processes(processes, chains, memory)
        for processes, chains in by_processes.items()
        if processes > 0
    }
    if start_remote and 0 in by_processes:
        workers[0] = start_remote(by_processes[0])
    loader.use_workers(workers, raise_packed)
