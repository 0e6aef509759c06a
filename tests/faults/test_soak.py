"""The shortest form of the soak, which `./run stress` runs in full."""

import os
import subprocess
import sys

import numpy as np
import soak
from support import ROOT, measures_memory

import infeed


@measures_memory
def test_abandoned_loaders_leave_nothing_behind():
    package = {"PYTHONPATH": f"{os.path.dirname(infeed.__path__[0])}:{ROOT}/tests/support"}
    command = [sys.executable, soak.__file__, "0"]
    env = os.environ | package
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, env=env)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_the_soak_tells_growth_from_a_level():
    level = [[min(step, 10) * 1000] * len(soak.LEEWAY) for step in range(30)]
    assert soak.judge(np.array_split(level, 3)) == []
    growing = [[step * 1000] * len(soak.LEEWAY) for step in range(30)]
    assert soak.judge(np.array_split(growing, 3)) == list(soak.LEEWAY)
