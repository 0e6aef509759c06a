"""Times one loader on one workload in this process, checks it, and prints a line of JSON.

python -m suite.cell suite.loaders.with_infeed tokens DATA

Speed is the mean over a fixed time, after the first batch and a warm-up. A slow loader makes only
part of a pass in that time, and its CPU time for a whole pass is scaled from that. The time to the
first batch leaves out imports.
"""

import argparse
import dataclasses
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import usage
from .check import Mismatch, check
from .workloads import WORKLOADS, Batch, Batches, Job, count, list_files


def endless(batches: Batches, size_of: Callable[[Batch], int] = count) -> Iterator[int]:
    """The size of each batch, pass after pass."""
    while True:
        empty = True
        for batch in batches:
            empty = False
            yield size_of(batch)
        if empty:
            raise Mismatch("A pass had no batches.")


def consume(sizes: Iterator[int], seconds: float) -> tuple[int, float]:
    """Takes batches until the time is up. Returns their records, and the time it really took."""
    records, start = 0, time.perf_counter()
    while True:
        records += next(sizes)
        if (taken := time.perf_counter() - start) >= seconds:
            return records, taken


def peak_memory(sizes: Iterator[int], seconds: float) -> int:
    """Sampled at full speed, and then with buffers filling behind a trainer that has paused."""
    family, samples = usage.Family(), []
    deadline = time.perf_counter() + seconds / 2
    while time.perf_counter() < deadline:
        consume(sizes, seconds / 40)
        samples.append(family.memory())
    for _ in range(4):
        time.sleep(seconds / 8)
        samples.append(family.memory())
    return max(samples)


def measure(
    load: Callable[[Job], Batches],
    job: Job,
    seconds: float,
    size_of: Callable[[Batch], int] = count,
    size_of_pass: int | None = None,
) -> dict[str, float]:
    """The last two are for counting something other than records."""
    start = time.perf_counter()
    sizes = endless(load(job), size_of)
    next(sizes)
    first_batch = time.perf_counter() - start
    consume(sizes, seconds / 4)
    watch = usage.Stopwatch()
    records, taken = consume(sizes, seconds)
    watch.stop()
    passes = records / (size_of_pass or job.records)
    return {
        "records_per_second": records / taken,
        "passes": passes,
        "cpu_seconds_per_pass": watch.cpu_seconds / passes,
        "others": watch.others,
        "first_batch_seconds": first_batch,
        "peak_bytes": peak_memory(sizes, seconds / 4),
    }


def find_job(data: Path, workload: str, container: str = "train") -> tuple[Job, str]:
    """The job of reading a folder that data.py wrote, and the digest if it is the check's."""
    manifest = json.loads((data / workload / "manifest.json").read_text())
    files, digest = list_files(data, workload, container), manifest.get("digest", "")
    return Job(WORKLOADS[workload], files, manifest["records"], one_pass=bool(digest)), digest


def finish(result: dict[str, Any]) -> None:
    print(json.dumps(result), flush=True)
    sys.stderr.flush()
    os._exit(0)  # Some loaders take seconds to stop, or never do. The caller ends their workers.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", help="one that has load(job)")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--container", default="train")
    parser.add_argument("--seconds", type=float, default=3, help="0 only checks")
    arguments = parser.parse_args()
    module = importlib.import_module(arguments.module)
    result: dict[str, Any] = {}
    try:
        if arguments.seconds:
            job, _ = find_job(arguments.data, arguments.workload, arguments.container)
            result = measure(module.load, job, arguments.seconds)
        # Afterwards, so that the time to the first batch is that of a fresh process.
        job, digest = find_job(arguments.data / "check", arguments.workload, arguments.container)
        # Many workers would share out so few records that none had a whole batch.
        batches = module.load(dataclasses.replace(job, cores=min(job.cores, 2)))
        if hasattr(module, "for_check"):
            batches = map(module.for_check, batches)
        check(job.workload, batches, job.records, digest)
    except Mismatch as mismatch:
        result = {"failure": f"It failed the check. {mismatch}"}
    finish(result)


if __name__ == "__main__":
    main()
