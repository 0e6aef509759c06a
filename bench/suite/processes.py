"""Builds infeed, installs the peers, and runs the suite's modules in fresh processes."""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .roster import Entrant

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parent
SOURCES = ("cli", "include", "kernels", "python", "src", "meson*", "pyproject.toml")


class Failure(Exception):
    """A program failed. The message is its last words."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Gently at first, so that multiprocessing's tracker lives to free the shared memory."""
    with contextlib.suppress(ProcessLookupError):
        for _ in range(25):
            process.poll()
            os.killpg(process.pid, signal.SIGTERM)
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run(command: Sequence[object], seconds: float | None = None, **variables: str) -> str:
    """Its output. Any processes that it leaves behind are ended, lest they slow the next."""
    # Files rather than pipes, which those processes would hold open.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=os.environ | variables,
            process_group=0,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise Failure(f"It had not finished after {seconds:.0f} seconds.") from None
        finally:
            _end(process)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            complaint = errors.read().strip()
            say(complaint[-4000:])
            raise Failure(complaint.rpartition("\n")[2].strip() or f"Its exit status was {status}.")
        return output.read()


@dataclass(frozen=True)
class Python:
    program: Path
    path: tuple[Path, ...] = ()

    def run(self, *arguments: object, seconds: float | None = None, cores: int = 0) -> str:
        """The last line of its output. `cores` confines it to so many."""
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        output = run(
            [*(["taskset", "-c", allowed] if cores else []), self.program, *arguments],
            seconds,
            PYTHONPATH=os.pathsep.join(map(str, (BENCH, *self.path))),
            PYTHONDONTWRITEBYTECODE="",  # Or each start would be timed compiling its modules.
            AWS_EC2_METADATA_DISABLED="true",
            CUDA_VISIBLE_DEVICES="",
            TF_CPP_MIN_LOG_LEVEL="2",
        )
        return output.strip().rpartition("\n")[2]


def _is_current(stamp: Path, wanted: str) -> bool:
    return stamp.exists() and stamp.read_text() == wanted


def build_infeed(cache: Path) -> Path:
    """As a user would, unless these sources are built already. Returns the package's folder."""
    sources = hashlib.sha256()
    for top in sorted(path for pattern in SOURCES for path in ROOT.glob(pattern)):
        for file in sorted([top, *top.rglob("*")]):
            if file.is_file() and file.suffix != ".pyc":
                sources.update(bytes(file) + file.read_bytes())
    package = cache / "package"
    if not _is_current(package / "sources", sources.hexdigest()):
        say(f"Building infeed with pip, into {package}")
        shutil.rmtree(package, ignore_errors=True)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        run([*install, "--target", package, ROOT], PYTHONPATH="")
        (package / "sources").write_text(sources.hexdigest())
    return package


def install(entrant: Entrant, cache: Path) -> Python:
    """Exactly its pins, into an environment of its own."""
    assert entrant.requirements
    folder, pins = cache / "envs" / entrant.name, entrant.requirements.read_text()
    if not _is_current(folder / "requirements.txt", pins):
        say(f"Installing {entrant.title} from PyPI into {folder}")
        # With its cache beside the environments, uv links files rather than copying them.
        uv = [sys.executable, "-m", "uv", "--quiet", "--cache-dir", cache / "uv"]
        run([*uv, "venv", "--clear", "--python", sys.executable, folder])
        # Compiled now, or the first batch would wait for the modules that are imported late.
        options = ["--no-deps", "--compile-bytecode", "--python", folder]
        run([*uv, "pip", "install", *options, "-r", entrant.requirements])
        (folder / "requirements.txt").write_text(pins)
    return Python(folder / "bin/python")
