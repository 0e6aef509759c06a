"""The program of a worker process."""

import mmap
import os
import pickle
import signal
import sys

from infeed import _core
from infeed._worker_setup import Chain, Worker


def _load(setup: int) -> list[Chain]:
    # Copy on write: all workers share the large arrays, until one changes them.
    file = memoryview(mmap.mmap(setup, 0, access=mmap.ACCESS_COPY))
    folder, sys.argv, ranges, pickled = pickle.loads(file[int.from_bytes(file[-8:]) :])
    os.chdir(folder)
    chains: list[Chain] = pickle.loads(pickled, buffers=[file[begin:end] for begin, end in ranges])
    return chains


def main() -> None:
    """Runs the trainer's jobs, until it has no more."""
    setup = _core.attach_to_trainer()
    worker = Worker(lambda: _load(setup))
    worker.runner.serve()
    os.killpg(0, signal.SIGKILL)  # With any threads and children that a function has started.
