"""infeed in one process with the frameworks, whichever is imported first."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import infeed

BESIDE = Path(__file__).parents[1] / "install/beside.py"
ORDERS = ["infeed tensorflow torch jax", "jax torch tensorflow infeed"]


def test_imported_first_or_last():
    with contextlib.ExitStack() as stack:  # Both at once, since the imports are slow.
        commands = [[sys.executable, BESIDE, *order.split()] for order in ORDERS]
        runs = [stack.enter_context(subprocess.Popen(c, stdout=subprocess.PIPE)) for c in commands]
        results = [(run.communicate()[0], run.returncode) for run in runs]
    assert results == [(b"They coexist.\n", 0)] * len(ORDERS)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="It needs two cores.")
def test_pytorchs_openmp_does_not_confine_a_loader_to_one_core():
    code = """
import os
cpus = os.sched_getaffinity(0)
import torch, infeed
assert len(os.sched_getaffinity(0)) == 1
earlier = set(os.listdir("/proc/self/task"))
loader = infeed.Loader(infeed.from_arrays({"n": range(8)}).repeat().batch(4), framework="torch")
batches = iter(loader)
next(batches)
threads = set(os.listdir("/proc/self/task")) - earlier
assert all(os.sched_getaffinity(int(thread)) == cpus for thread in threads)
print(len(threads), loader.stats().threads)
"""
    env = os.environ | {"OMP_PROC_BIND": "true"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.split() == [str(infeed.default_threads())] * 2
