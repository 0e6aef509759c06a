"""infeed in one process with the frameworks, whichever is imported first."""

import contextlib
import subprocess
import sys
from pathlib import Path

BESIDE = Path(__file__).parents[1] / "install/beside.py"
ORDERS = ["infeed tensorflow torch jax", "jax torch tensorflow infeed"]


def test_imported_first_or_last():
    with contextlib.ExitStack() as stack:  # Both at once, since the imports are slow.
        commands = [[sys.executable, BESIDE, *order.split()] for order in ORDERS]
        runs = [stack.enter_context(subprocess.Popen(c, stdout=subprocess.PIPE)) for c in commands]
        results = [(run.communicate()[0], run.returncode) for run in runs]
    assert results == [(b"They coexist.\n", 0)] * len(ORDERS)
