"""Runs clang-tidy on C++ files, at a fraction of the usual cost.

clang-tidy spends most of its time in the standard library's headers, once per
translation unit. So the files of neighbouring folders are checked as one unit,
and a unit that passed is not checked again until something that it includes changes.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
COMPILE_ERROR = re.compile(r"\[clang-diagnostic-error\]$", re.MULTILINE)
# Any one cheap check will do: clang-tidy refuses to run with none.
PARSE_ONLY = "--checks=-*,google-build-explicit-make-pair"
# A larger group saves little more, and is more likely to define some name twice.
GROUP_BYTES = 300_000
# Each folder in it is a group. Arrow's headers declare many names that other folders define.
APART = ROOT / "src/parquet"


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def compiler_flags(build: Path) -> list[str]:
    """Every include folder and macro that the build uses, for any target."""
    folders: dict[Path, None] = {}
    last: dict[str, None] = {}  # Searched after the system's.
    macros: dict[str, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for word in shlex.split(entry["command"]):
            if match := re.fullmatch(r"(?:-I|-isystem)(.+)", word):
                if not word.endswith(".p"):  # A target's own objects.
                    folders[(build / match[1]).resolve()] = None
            elif word.startswith("-idirafter"):
                last[word] = None
            elif word.startswith("-D"):
                macros.setdefault(word.partition("=")[0], word)
    return [
        "-std=c++20",
        *(f"-I{f}" if f.is_relative_to(ROOT) else f"-isystem{f}" for f in folders),
        *last,
        *macros.values(),
    ]


class Checker:
    def __init__(self, flags: list[str], cache: Path) -> None:
        self.flags = flags
        self.cache = cache
        self.settings = "".join(
            [
                run("clang-tidy", "--version").stdout,
                CONFIG.read_text(),
                Path(__file__).read_text(),
                *(flag.replace(str(ROOT), "") for flag in flags),
            ]
        )

    def check(self, files: list[Path]) -> bool:
        """Prints the findings in `files`, and returns whether there are none."""
        start = time.monotonic()
        stamp = self.stamp(files)
        if stamp and stamp.exists():
            return True
        units = self.split(files)
        results = [self.tidy(unit) for unit in units]
        failures = [result for result in results if result.returncode != 0]
        print(
            "".join(failure.stdout or failure.stderr for failure in failures),
            f"clang-tidy {os.path.relpath(files[0].parent)} to "
            f"{os.path.relpath(files[-1].parent)}: {len(files)} file(s) "
            f"in {len(units)} unit(s), {time.monotonic() - start:.0f} s\n",
            sep="",
            end="",
            flush=True,
        )
        if stamp and not failures:
            stamp.touch()
        return not failures

    def stamp(self, files: list[Path]) -> Path | None:
        """The file whose presence says that exactly this input has passed."""
        includes = [f"-include{file}" for file in files]
        rule = run("c++", "-M", *self.flags, *includes, "-xc++", os.devnull)
        if rule.returncode != 0:
            return None
        digest = hashlib.sha256(self.settings.encode())
        for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]:
            digest.update(name.replace(str(ROOT), "").encode())
            digest.update(Path(name).read_bytes())
        return self.cache / digest.hexdigest()

    def split(self, files: list[Path]) -> list[list[Path]]:
        """Groups `files` so that no two in a group define the same name."""
        if sum(file.suffix == ".cc" for file in files) < 2:
            return [files]
        output = self.tidy(files, PARSE_ONLY).stdout
        if not COMPILE_ERROR.search(output):
            return [files]
        blamed = set(re.findall(r"^(.+?):\d+:\d+: error: ", output, re.MULTILINE))
        clashing = [file for file in files if str(file) in blamed]
        rest = [file for file in files if file not in clashing]
        if not clashing or not rest:
            clashing, rest = files[::2], files[1::2]
        return self.split(rest) + self.split(clashing)

    def tidy(self, files: list[Path], *options: str) -> subprocess.CompletedProcess[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
            for number, file in enumerate(files):
                unit.write(
                    f"#define main Main{number}  // NOLINT\n"
                    f'#include "{file}"  // NOLINT\n'
                    "#undef main\n"
                )
            unit.flush()
            return run(
                *("clang-tidy", "--quiet", f"--config-file={CONFIG}", *options),
                *(unit.name, "--", "-ferror-limit=0", *self.flags),
            )


def size_of(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def group_folders(files: list[Path]) -> list[list[Path]]:
    """Joins whole folders that lie under the same top one, such as src/, up to GROUP_BYTES."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted({file.resolve() for file in files}):
        folders[file.parent].append(file)
    tops: dict[str, list[list[Path]]] = defaultdict(lambda: [[]])
    for folder, members in sorted(folders.items()):
        top = Path(os.path.relpath(members[0], ROOT)).parts[0]
        groups = tops[str(folder) if folder.is_relative_to(APART) else top]
        if groups[-1] and size_of(groups[-1] + members) > GROUP_BYTES:
            groups.append([])
        groups[-1] += members
    return [group for groups in tops.values() for group in groups]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="Meson's folder")
    parser.add_argument("--cache", type=Path, required=True, help="remembers passes")
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    checker = Checker(compiler_flags(args.build), args.cache)
    # The largest first, so that all cores finish together.
    groups = sorted(group_folders(args.files), key=size_of, reverse=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(checker.check, groups))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} groups are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
