"""Picks some of a build's C++ tests, so that only their programs need be built.

Prints a line for each Meson test: its name, a filter for GoogleTest, and its Ninja targets.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

CASE = re.compile(r"^TEST(?:_F|_P)?\(\s*(\w+),\s*(\w+)\)", re.MULTILINE)


def sources_of(target: dict[str, Any]) -> set[Path]:
    """In a unity build, Meson lists only the generated files that include them."""
    names = []
    for group in target["target_sources"]:
        names += group.get("sources", [])
        for unit in group.get("generated_sources", []):
            if "-unity" in Path(unit).name:
                names += re.findall(r"#include<(.+)>", Path(unit).read_text())
    return {Path(name).resolve() for name in names}


def filter_for(sources: set[Path], paths: list[Path]) -> str | None:
    """Selects the cases in those of a program's sources that are under the paths, if any are."""
    chosen = sorted(file for file in sources if any(map(file.is_relative_to, paths)))
    if not chosen:
        return None
    cases = [".".join(case) for file in chosen for case in CASE.findall(file.read_text())]
    # A file with no case of its own serves the others.
    if len(chosen) == len(sources) or not cases:
        return "*"
    return ":".join(f"{case}:*/{case}/*" for case in cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Meson's folder")
    parser.add_argument("paths", type=Path, nargs="*", help="pick the tests in these")
    parser.add_argument("--suite", help="pick the tests of this suite instead")
    args = parser.parse_args()

    build = args.build.resolve()
    paths = [path.resolve() for path in args.paths]
    info = build / "meson-info"
    targets = {each["id"]: each for each in json.loads((info / "intro-targets.json").read_text())}
    for test in json.loads((info / "intro-tests.json").read_text()):
        needed = [targets[name] for name in test["depends"]]
        if args.suite:
            cases = "*" if f"infeed:{args.suite}" in test["suite"] else None
        else:
            cases = filter_for({file for each in needed for file in sources_of(each)}, paths)
        if cases:
            print(test["name"], cases, *(Path(t["filename"][0]).relative_to(build) for t in needed))


if __name__ == "__main__":
    main()
