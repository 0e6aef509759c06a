import contextlib
import ctypes
import re
import resource
import sys
from pathlib import Path

import pytest

import infeed

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
SANITIZED = hasattr(ctypes.CDLL(None), "__sanitizer_print_stack_trace")
measures_memory = pytest.mark.skipif(
    SANITIZED, reason="A sanitizer's own memory spoils a cap or a measurement."
)
forks_beside_threads = pytest.mark.skipif(
    SANITIZED, reason="A child can inherit a held lock of the sanitizer's own allocator."
)
compares_costs = pytest.mark.skipif(
    SANITIZED, reason="A sanitizer slows some code far more than the rest."
)


@contextlib.contextmanager
def raises(code, match=None):
    """Expects an infeed.Error with this code."""
    with pytest.raises(infeed.Error, match=match) as caught:
        yield caught
    assert caught.value.code == code


@contextlib.contextmanager
def room_for(mebibytes, kind):
    """Caps "VmSize" or "VmData" at so much more than now. Importing NumPy takes more on a larger
    host."""
    limit = {"VmSize": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}[kind]
    used = int(re.search(kind + r":\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    before = resource.getrlimit(limit)
    resource.setrlimit(limit, (used + (mebibytes << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(limit, before)


def here():
    """The caller's line number."""
    return sys._getframe(1).f_lineno


def plain(value):
    """Arrays as lists, at any depth, so that == compares them."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def column(elements, name):
    """One field of every element."""
    return [plain(element[name]) for element in elements]


def drain(take):
    """What `take` returns until it raises OutOfRange. Other errors pass."""
    taken = []
    while True:
        try:
            taken.append(take())
        except infeed.Error as error:
            if error.code != "OutOfRange":
                raise
            return taken
