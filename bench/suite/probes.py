"""Measurements of infeed alone, each for a fresh process: python -m suite.probes NAME ARGS..."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import infeed

from . import usage
from .cell import consume, endless, find_job
from .loaders.with_infeed import features, load
from .workloads import WORKLOADS, Job, count


def first_batch(data: str, workload: str) -> float:
    job, _ = find_job(Path(data), workload)
    start = time.perf_counter()
    batches = iter(load(job))
    next(batches)
    return time.perf_counter() - start


def _busy(seconds: float) -> float:
    """The share of a core that is used while this thread sleeps."""
    before = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - before) / seconds


def steady(data: str, workload: str, seconds: str, idle_seconds: str) -> dict[str, float]:
    loader = load(find_job(Path(data), workload)[0])
    sizes = endless(loader)
    consume(sizes, float(seconds) / 4)
    watch = usage.Stopwatch()
    records, taken = consume(sizes, float(seconds))
    result = {"rate": records / taken, "others": watch.stop().others}
    result["driver_share"] = loader.stats().driver_share
    if idle := float(idle_seconds):
        for _ in range(20):  # Until it has stopped reading ahead, if it ever does.
            if _busy(idle / 2) < 0.01:
                break
        result["idle"] = _busy(idle)
    return result


def global_shuffle(data: str, seconds: str) -> dict[str, float]:
    """`tokens`, with its index built beforehand."""
    job, _ = find_job(Path(data), "tokens")
    with tempfile.TemporaryDirectory() as indexes:
        os.environ["INFEED_INDEX_DIR"] = indexes
        shuffled = infeed.read_tfrecord(job.files).shuffle_global()
        batches = shuffled.parse_example(features(job.workload)).batch(job.workload.batch)
        sizes = endless(infeed.Loader(batches))
        next(sizes)
        consume(sizes, float(seconds) / 4)
        records, taken = consume(sizes, float(seconds))
    return {"rate": records / taken}


def one_pass(workload: str, pattern: str) -> dict[str, float]:
    """From naming the files to the last batch."""
    start = time.perf_counter()
    records = sum(map(count, load(Job(WORKLOADS[workload], [pattern], records=0))))
    seconds, peak = time.perf_counter() - start, usage.peak_resident()
    files = len(infeed.matching_files(pattern))
    return {"seconds": seconds, "peak_bytes": peak, "records": records, "files": files}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
