"""What this process holds, as /proc tells it."""

import contextlib
import os
from pathlib import Path


def _entries(folder, read):
    found = []
    for entry in os.listdir(folder):
        with contextlib.suppress(OSError):  # It has gone.
            found.append(read(f"{folder}/{entry}"))
    return found


def thread_names():
    return _entries("/proc/self/task", lambda task: Path(task, "comm").read_text().strip())


def open_files():
    """What each descriptor names."""
    return _entries("/proc/self/fd", os.readlink)


def shared_memory():
    """The mappings of the memory that Loaders share with their workers."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return [line for line in lines if "memfd:infeed" in line]
