"""infeed.benchmark. Only a sleep's least length is relied on, never a speed."""

import collections
import dataclasses
import itertools
import json
import os
import time

import numpy as np
import pytest
from support import measures_memory

import infeed


def rows(count):
    return np.zeros((count, 3))


@pytest.mark.parametrize("run", [infeed.Loader, lambda dataset: dataset])
def test_counts_the_records_of_a_loader_or_dataset(ids, run):
    for dataset, batches in (ids(10).batch(4), 3), (ids(10).batch(4, valid="v"), 3), (ids(10), 10):
        result = infeed.benchmark(run(dataset), passes=2)
        assert (result.records, result.batches) == (20, 2 * batches)
        assert (result.passes_completed, result.limited) == (2, False)
        assert result.records_per_second == pytest.approx(20 / result.seconds)
    assert infeed.benchmark(run(infeed.from_arrays({"x": rows(5)}))).records == 5
    packed = infeed.from_arrays({"x": rows(9)}).pack("x", 6, split=False, cumulative_lengths="ends")
    assert infeed.benchmark(run(packed.batch(4))).records == 5


@dataclasses.dataclass
class Pair:
    x: object
    y: object


@pytest.mark.parametrize(
    ("batch", "records"),
    [
        (rows(4), 4),
        ({"x": rows(4), "names": list("abcd"), "more": {"y": rows(4)}, "none": None}, 4),
        ({"ragged": [rows(1), rows(2)]}, 2),
        ([rows(4), tuple("abcd")], 4),
        (({"x": rows(4)}, rows(4)), 4),
        (collections.namedtuple("Named", "x y")(rows(4), rows(4)), 4),
        (Pair(rows(4), rows(4)), 4),
        ([{"x": 1}] * 3, 3),
        ([rows(5)] * 32, 32),
        ([b"a", b"b"], 2),
        (("text", 3), 1),
        (b"bytes", 1),
        (np.int64(7), 1),
    ],
)
def test_finds_the_size_of_a_foreign_batch(batch, records):
    assert infeed.benchmark([batch, batch]).records == 2 * records


def test_says_when_it_cannot_tell_the_size():
    class Stated(list):
        batch_size = 4

    time_major = [{"x": rows(9), "y": rows(4)}] * 3
    with pytest.warns(UserWarning, match="Pass records=") as caught:
        assert infeed.benchmark(time_major).records == 3
    assert [warning.filename for warning in caught] == [__file__]
    assert infeed.benchmark(time_major, records=5).records == 15
    assert infeed.benchmark(time_major, records=lambda batch: len(batch["y"])).records == 12
    assert infeed.benchmark(Stated([*time_major, rows(2)])).records == 14


def test_an_endless_iterator_ends_and_loses_nothing():
    numbers = itertools.count()
    result = infeed.benchmark(numbers, max_batches=5)
    assert (result.batches, result.limited, result.passes_completed) == (5, True, 0)
    assert next(numbers) == 5
    result = infeed.benchmark(numbers, max_seconds=0.02)
    assert result.limited and result.seconds >= 0.02
    assert "stopped at the limit" in str(result)


def test_tells_the_start_the_waits_and_the_steps_apart():
    waits = []

    def batches():
        for pause in [0.05] + [0.002] * 8 + [0.02] * 2:
            start = time.monotonic()
            time.sleep(pause)
            waits.append(1000 * (time.monotonic() - start))
            yield rows(2)

    result = infeed.benchmark(batches(), step_ms=3, max_seconds=None)
    first, later = waits[0], sorted(waits[1:])
    assert result.first_batch_ms >= first
    assert result.latency_p50_ms >= 0.99 * later[4] and result.latency_p90_ms >= 0.99 * later[8]
    assert result.latency_p50_ms <= result.latency_p90_ms <= result.latency_p99_ms
    assert result.latency_p99_ms == result.latency_max_ms >= later[9]
    after = 1000 * result.seconds - result.first_batch_ms
    assert sum(later) <= result.wait_share * after <= after - 11 * 3
    assert "with steps of 3 ms" in str(result)


def test_nothing_at_all_is_a_result():
    result = infeed.benchmark([])
    assert (result.batches, result.records_per_second, result.latency_p99_ms) == (0, 0, 0)
    assert "latency" not in str(result)
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["step_ms"] == 0


WORKER = """
import sys, time
held = b"x" * (100 << 20)
start = time.process_time()
while time.process_time() < start + 0.1: pass
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("ends", [False, True])
def test_counts_a_worker_whether_or_not_it_has_ended(run_script, ends):
    """In a new process, which has no memory of earlier tests to free meanwhile."""
    code = f"""
        import json, subprocess, sys, infeed
        def batches():
            pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            with subprocess.Popen([sys.executable, "-S", "-c", sys.argv[1]], **pipes) as worker:
                yield worker.stdout.readline()
        source = batches()
        result = infeed.benchmark(source, max_batches={None if ends else 1})
        source.close()
        print(json.dumps([result.as_dict(), str(result)]))
    """
    result, text = json.loads(run_script(code, WORKER))
    assert result["cpu_seconds"] >= 0.08
    if not ends:
        assert result["processes"] >= 2 and " processes" in text
        assert result["peak_memory_bytes"] >= result["start_memory_bytes"] + (80 << 20)


@measures_memory
def test_memory_is_that_of_the_run_and_shared_pages_count_once(run_script):
    code = """
        import os, warnings, infeed
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
        def growth(batches, **options):
            result = infeed.benchmark(batches, **options)
            return round((result.peak_memory_bytes - result.start_memory_bytes) / (100 << 20))
        def spike():
            yield len(b"x" * (100 << 20))
        def forked():
            out, into = os.pipe()
            if os.fork() == 0:
                os.close(into)
                os.read(out, 1)
                os._exit(0)
            yield 1
        print(growth(spike()), growth([1]))
        held = b"x" * (100 << 20)
        print(growth(forked(), max_batches=1))
    """
    assert run_script(code).split() == ["1", "0", "0"]


def test_a_loaders_exception_passes_through():
    with pytest.raises(ZeroDivisionError):
        infeed.benchmark(1 // n for n in (1, 0))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"step_ms": -1}, "step_ms is -1"),
        ({"step_ms": float("nan")}, "step_ms is nan"),
        ({"passes": 0}, "passes is 0"),
        ({"passes": 2}, "read only once"),
        ({"max_batches": 0}, "max_batches is 0"),
        ({"max_seconds": 0}, "max_seconds is 0"),
        ({"records": -1}, "records is -1"),
    ],
)
def test_bad_options_are_refused_before_anything_is_read(options, words):
    source = iter([1])
    with pytest.raises(infeed.Error, match=words):
        infeed.benchmark(source, **options)
    assert list(source) == [1]


@pytest.mark.parametrize("batches", ["data/train@16", rows, None])
def test_what_is_no_loader_is_refused(batches):
    with pytest.raises(TypeError, match="an iterable of batches"):
        infeed.benchmark(batches)


def test_the_default_threads_follow_ranks_and_affinity(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "100000")
    assert infeed.default_threads() == 1
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    cores = os.sched_getaffinity(0)
    assert 1 <= infeed.default_threads() <= len(cores)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert infeed.default_threads() == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_importing_leaves_out_what_few_need(run_script):
    code = """
        import sys, numpy
        before = set(sys.modules)
        import infeed
        slow = {"pyarrow", "torch", "jax", "ml_dtypes", "urllib.parse", "subprocess", "logging"}
        assert not (set(sys.modules) - before) & (slow | {"infeed._benchmark", "infeed._stats"})
        assert set(infeed.__all__) <= set(dir(infeed)) and not hasattr(infeed, "nothing")
        from infeed import *
        print(read_parquet.__name__)
    """
    assert run_script(code) == "read_parquet"
