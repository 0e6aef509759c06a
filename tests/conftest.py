import atexit
import contextlib
import ctypes
import functools
import os
import resource
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import hypothesis
import pytest

import infeed

# These need a wheel or the frameworks, and each has a pytest.ini of its own.
collect_ignore = ["install", "integrations"]
SUPPORT = Path(__file__).with_name("support")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")
# A run in the background inherits an ignored SIGINT, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)
# This sizes the stacks of a child's threads, which count towards caps on its memory.
with contextlib.suppress(ValueError):  # The hard limit is lower.
    _, hard = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, hard))


@atexit.register
def find_leaks():
    """Under ./run sanitize. Python's objects are still reachable now, and no call is under way,
    whose locals the sanitizer could not see."""
    check = getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check", None)
    if check and check():
        sys.stdout.flush()
        os._exit(pytest.ExitCode.TESTS_FAILED)


@pytest.fixture(autouse=True)
def index_folder(tmp_path_factory, monkeypatch, request):
    """Keeps indexes out of the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "indexes" / str(abs(hash(request.node.nodeid)))
    monkeypatch.setenv("INFEED_INDEX_DIR", str(folder))
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes bytes, or dicts as Examples, to a TFRecord file and returns its path."""

    def write(records, name="data", compression="none"):
        with infeed.RecordWriter(tmp_path / name, compression) as writer:
            for record in records:
                writer.write(infeed.encode_example(record) if isinstance(record, dict) else record)
        return tmp_path / name

    return write


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ids(write):
    """Makes a Dataset whose field `id` counts up through four shards."""

    @functools.cache  # Writing the files again would spoil the Datasets that read them.
    def shards(count):
        edges = [count * i // 4 for i in range(5)]
        return [
            write([{"id": n} for n in range(*edges[i : i + 2])], f"ids{count}/ids{i}")
            for i in range(4)
        ]

    def ids(count):
        return infeed.read_tfrecord(shards(count)).parse_example({"id": infeed.Feature("int64")})

    return ids


@pytest.fixture
def run_script(request):
    """Runs code in a new interpreter, which must exit cleanly. Returns what it printed."""

    def run_script(code, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        # The test may have left the folder to which PYTHONPATH is relative.
        folders = [os.path.dirname(infeed.__path__[0]), str(SUPPORT), str(request.path.parent)]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run_script
