"""Starting the library's Python threads."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any

from infeed import _core


def start_thread(name: str, target: Callable[..., object], *args: Any) -> threading.Thread:
    """A daemon thread that, like the native ones, does not inherit OpenMP's binding to one CPU."""
    cpus = set(_core.usable_cpus())

    def run() -> None:
        with contextlib.suppress(OSError):  # The thread still works on the CPUs that it has.
            if os.sched_getaffinity(0) != cpus:
                os.sched_setaffinity(0, cpus)
        target(*args)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
