"""Prints the Ninja targets that one Meson test suite needs.

Usage: suite_targets.py BUILD_FOLDER SUITE
"""

import json
import sys
from pathlib import Path


def main(build: Path, suite: str) -> None:
    info = build / "meson-info"
    needed = {
        target
        for test in json.loads((info / "intro-tests.json").read_text())
        if f"infeed:{suite}" in test["suite"]
        for target in test["depends"]
    }
    for target in json.loads((info / "intro-targets.json").read_text()):
        if target["id"] in needed:
            print(Path(target["filename"][0]).relative_to(build))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
