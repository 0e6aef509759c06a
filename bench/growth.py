"""How time, bytes read and memory grow when a job is ten times as large along one axis.

python bench/growth.py FOLDER [AXIS...]

Each job runs in a process of its own, from building the Dataset to its last batch, with the
files in the page cache. The files are made in FOLDER, where they take about 4 GB.

Two axes can outgrow the job. A mix of 1,000 sources reads in smaller blocks than one of 100,
and each row comes from another place in memory. Very large records cost more per byte, and several
are held at once. With bad rows, a local file is read up to four more times, however many they are,
to number their records and lines.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from growth_jobs import AXES

import infeed

MIB = 1 << 20


def from_proc(file: str, name: str) -> int:
    found = re.search(rf"{name}:\s+(\d+)", Path("/proc/self", file).read_text())
    assert found
    return int(found[1])


def bytes_read(server: str, remote: bool) -> int:
    if not remote:
        return from_proc("io", "rchar")
    with urllib.request.urlopen(f"{server}/sent") as answer:
        return int(answer.read())


def measure(name: str, size: int, folder: Path, server: str) -> dict[str, float]:
    """In the child."""
    axis = AXES[name]
    before = bytes_read(server, axis.remote)
    threads = descriptors = 0
    start = looked = time.perf_counter()
    dataset = axis.build(f"{server}/0/0" if axis.remote else str(folder), size)
    first = None
    for _ in infeed.Loader(dataset):
        now = time.perf_counter()
        if first is None or now - looked > 0.05:
            first, looked = first or now - start, now
            threads = max(threads, from_proc("status", "Threads"))
            descriptors = max(descriptors, len(os.listdir("/proc/self/fd")))
    return {
        "seconds": time.perf_counter() - start,
        "first": first or 0,
        "read": (bytes_read(server, axis.remote) - before) / MIB,
        "memory": from_proc("status", "VmHWM") / 1024,
        "threads": threads,
        "descriptors": descriptors,
    }


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [sys.executable, str(Path(__file__).with_name("slow_server.py")), str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{process.stdout.readline().strip()}"
        finally:
            process.kill()


def median_run(name: str, size: int, folder: Path, server: str, runs: int) -> dict[str, float]:
    made = folder / f".made-{name}-{size}"
    if not made.exists():
        AXES[name].make(folder, size)
        made.touch()
    command = [sys.executable, __file__, str(folder), name, "--child", str(size), server]
    results = [json.loads(subprocess.check_output(command)) for _ in range(runs)]
    return {key: statistics.median(result[key] for result in results) for key in results[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=", ".join(AXES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.child:
        print(json.dumps(measure(args.axes[0], int(args.child[0]), args.folder, args.child[1])))
        return
    args.folder.mkdir(parents=True, exist_ok=True)
    print("| Axis | Size | Seconds | First batch | MiB read | Peak MiB | Threads | Descriptors |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with serving(args.folder) as server:
        for name in args.axes or AXES:
            axis = AXES[name]
            one = None
            for size in axis.size, 10 * axis.size:
                run = median_run(name, size, args.folder, server, args.runs)
                growth = {key: f" ({run[key] / one[key]:.1f}x)" if one else "" for key in run}
                print(
                    f"| {'' if one else axis.title} | {size:,} "
                    f"| {run['seconds']:.2f}{growth['seconds']} | {run['first']:.2f} "
                    f"| {run['read']:,.1f}{growth['read']} | {run['memory']:,.0f} "
                    f"| {run['threads']:.0f} | {run['descriptors']:.0f} |",
                    flush=True,
                )
                one = run


if __name__ == "__main__":
    main()
