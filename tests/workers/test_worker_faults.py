"""Exceptions in worker processes, their deaths, and the end of the trainer."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
from on_workers import children, wait_until
from support import column, forks_beside_threads, here, raises

import infeed
from infeed import Loader


def numbers(count):
    return infeed.from_arrays({"id": np.arange(count)})


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def test_an_exception_arrives_as_itself_after_the_records_before_it(ids):
    class Odd(Exception):
        def __init__(self, number, reason):
            super().__init__(f"{number} is {reason}")
            self.number, self.lock = number, threading.Lock()

    def check(record):
        if record["id"] == 307:
            raise Odd(307, "odd") from KeyError("the cause")
        return record

    ds, line = ids(1000).map(check, processes=2).map(dict, processes=2).skip_errors(5), here()
    seen = []
    with pytest.raises(Odd, match=r"^307 is odd") as caught:
        seen.extend(record["id"] for record in ds)
    assert (seen, caught.value.number) == (list(range(307)), 307)
    [note] = caught.value.__notes__
    assert f"the map at {__file__}:{line}, for " in note and "ids1', record 57 at offset" in note
    assert "in check" in note and "the cause" in note


@pytest.mark.parametrize(
    "function",
    [
        lambda r: {"x": 1 if r["id"] < 3 else "a"},
        lambda r: {"x": 1} if r["id"] < 3 else None,
        lambda r: {"x": 1} if r["id"] < 3 else 5,
        lambda r: {"x": 1} if r["id"] < 3 else next(iter(())),
        lambda r: {"x": 1} if r["id"] < 3 else sys.exit(3),
        lambda r: {"x": 1} if r["id"] < 3 else open("/no/such/file"),  # noqa: SIM115
    ],
)
def test_errors_are_those_of_threads(function):
    def outcome(processes):
        seen = []
        with pytest.raises((Exception, SystemExit)) as caught:
            seen.extend(numbers(9).map(function, processes=processes))
        return len(seen), caught.type, str(caught.value), getattr(caught.value, "record", None)

    assert outcome(1) == outcome(0)


def test_of_two_stages_that_fail_in_one_job_the_note_names_the_earlier_records():
    ds = numbers(3000).map(lambda r: r if r["id"] != 2001 else {}["first"], processes=1)
    ds = ds.filter(lambda r: r["id"] != 2000 or {}["second"], processes=1)
    with pytest.raises(KeyError, match=r"(?s)second.*in the filter at .*record 2,?000"):
        list(ds)


def test_a_function_that_cannot_be_pickled_is_named():
    lock = threading.Lock()
    ds, line = numbers(1).map(dict, processes=1).filter(lambda _: lock, processes=1), here()
    with raises("InvalidArgument", rf"filter at .*:{line} .*cannot be pickled.*lock"):
        list(ds)


def test_a_module_that_workers_cannot_import_is_named(monkeypatch):
    module = types.ModuleType("only_here")
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(ModuleNotFoundError, match=r"(?s)only_here.*while it loaded"):
        list(numbers(1).filter(lambda _: module, processes=1))


def test_a_module_that_runs_a_loader_as_it_is_imported_is_stopped(tmp_path, monkeypatch):
    code = """
        import infeed
        def same(record):
            return record
        list(infeed.from_arrays({"x": [1]}).map(same, processes=1))
    """
    (tmp_path / "runs_at_once.py").write_text(textwrap.dedent(code))
    monkeypatch.syspath_prepend(tmp_path)
    with raises("FailedPrecondition", "imported a module that runs a Loader"):
        __import__("runs_at_once")


def test_workers_that_cannot_start_are_an_error(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with raises("Aborted", "died outside of any call.*status 1"):
        list(numbers(9).map(dict, processes=2))


def test_killed_workers_are_replaced_and_their_calls_made_again():
    def slow(record):
        time.sleep(0.001)
        return {"id": record["id"], "x": np.random.random(40_000), "pid": os.getpid()}

    loader = Loader(numbers(400).map(slow, processes=2), memory=4 << 20)
    expected = [(record["id"], record["x"].sum()) for record in loader]
    loader.set_epoch(0)
    seen, killed = [], set()
    for record in loader:
        seen.append((record["id"], record["x"].sum()))
        if record["id"] % 130 == 0 and record["pid"] not in killed:
            killed.add(record["pid"])
            os.kill(record["pid"], signal.SIGKILL)
    assert seen == expected and len(killed) > 1


def test_a_record_that_kills_one_worker_is_only_tried_again(tmp_path):
    def crash_once(record):
        if record["id"] == 50 and not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os._exit(1)
        return record

    assert column(numbers(100).map(crash_once, processes=1), "id") == list(range(100))


@pytest.mark.parametrize("stage", ["map", "map_many"])
def test_a_record_that_kills_two_workers_is_an_error_that_names_it(stage, tmp_path):
    def crash(record):
        if 150 in np.atleast_1d(record["id"]):
            with open(tmp_path / "tries", "a") as file:
                file.write("x")
            os.kill(os.getpid(), signal.SIGKILL)
        return record

    first = numbers(1000).map(dict, processes=2)
    ds = getattr(first, stage)(crash, *[10] * (stage == "map_many"), processes=2)
    seen = []
    with raises("Aborted", rf"record 150 .*died twice.*signal 9.*\[{stage}, made at") as caught:
        seen.extend(record["id"] for record in ds.map(dict, processes=2))
    assert (seen, caught.value.record) == (list(range(150)), 150)
    assert (tmp_path / "tries").read_text() == "xx"


def test_a_call_that_hangs_does_not_hold_up_the_next_pass(tmp_path):
    def hang_once(record):
        if record["id"] == 1 and not (tmp_path / "hung").exists():
            (tmp_path / "hung").touch()
            time.sleep(1000)
        return record

    loader = Loader(numbers(5).map(hang_once, processes=1))
    next(iter(loader))
    wait_until((tmp_path / "hung").exists)
    assert column(loader, "id") == list(range(5))


@pytest.mark.parametrize("fails", [False, True])
def test_workers_end_with_their_loader(fails):
    ds = numbers(99).map(lambda r: {"x": 1 // (int(r["id"]) - 50 if fails else 1)}, processes=3)
    before = set(children()), len(os.listdir("/proc/self/fd"))
    loader = Loader(ds)
    assert set(children()) <= before[0]  # They start with the first pass.
    try:
        list(loader)
    except ZeroDivisionError:
        assert fails
    assert len(set(children()) - before[0]) == 3
    gone = weakref.ref(loader)
    del loader
    gc.collect()
    wait_until(
        lambda: set(children()) <= before[0] and len(os.listdir("/proc/self/fd")) <= before[1]
    )
    assert gone() is None


BUSY_TRAINER = """
import itertools, os, subprocess, sys, infeed
def stuck(record):
    if record["id"] > 0:
        child = subprocess.Popen(["sleep", "1000"])
        os.write(1, b"%d %d\\n" % (os.getpid(), child.pid))
        sum(itertools.count())  # It never lets go of the GIL.
    return record
running = iter(infeed.Loader(infeed.from_arrays({"id": range(99)}).map(stuck, processes=2)))
if sys.argv[1] == "exit":
    sys.stdin.read()
else:
    list(running)
"""


@pytest.mark.parametrize("end", ["SIGINT", "SIGKILL", "exit"])
def test_no_process_outlives_the_trainer(end):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-c", BUSY_TRAINER, end]
    environment = os.environ | {"PYTHONPATH": os.path.dirname(infeed.__path__[0])}
    with subprocess.Popen(command, env=environment, text=True, process_group=0, **pipes) as trainer:
        started = [*map(int, trainer.stdout.readline().split()), *children(trainer.pid)]
        if end != "exit":  # To the group, as a terminal does.
            os.killpg(trainer.pid, getattr(signal, end))
        _, errors = trainer.communicate(timeout=60)
    assert len(set(started)) == 3
    wait_until(lambda: not any(map(is_alive, started)))
    assert errors.count("Traceback") == (end == "SIGINT")


@forks_beside_threads
def test_a_forked_child_leaves_the_workers_alone(run_script):
    code = """
        import os, sys, infeed
        ds = infeed.from_arrays({"id": range(9)}).map(lambda r: {"pid": os.getpid()}, processes=1)
        loader = infeed.Loader(ds)
        before = {record["pid"] for record in loader}
        if os.fork() == 0:
            del loader
            sys.exit(len(list(ds)) != 9)
        print(os.wait()[1], {record["pid"] for record in loader} == before)
    """
    assert run_script(code) == "0 True"
