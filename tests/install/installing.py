"""What the tests of installing share."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HERE = ROOT / "tests/install"


def run(command, cwd=None, *, fails=False, **variables):
    """Runs a list of words, or shell text, where it cannot see the checkout. Returns its output."""
    if isinstance(command, str):
        command = ["bash", "-euo", "pipefail", "-c", command]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Optimising is not under test, and ccache should know a file in any temporary folder.
    environment |= {"CXXFLAGS": "-O0", "CCACHE_BASEDIR": tempfile.gettempdir()}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        command,
        cwd=cwd or "/",
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (result.returncode != 0) == fails, result.stdout[-6000:]
    return result.stdout


def from_manual(words):
    """The one block of code in docs/install.md that has these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```$", (ROOT / "docs/install.md").read_text(), re.M | re.S)
    (block,) = [block for block in blocks if words in block]
    return block


def exports(library):
    lines = run(["nm", "--dynamic", "--defined-only", "--demangle", library]).splitlines()
    symbols = [line.split(maxsplit=2)[1:] for line in lines]
    return {name.split("@")[0] for kind, name in symbols if kind != "A"}
