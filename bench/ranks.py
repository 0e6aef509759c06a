"""What sharding costs: the balance between ranks, and the start of one among very many."""

import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import infeed


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as process:
        return process.apply(function, arguments)


def uneven_files(folder: Path) -> None:
    sizes = [60_000, 200, 4000, 1, 18_000, 1000, 30_000, 100, 8000, 2000, 44_000, 600, 12_000]
    for number, records in enumerate(sizes):
        with infeed.RecordWriter(folder / f"uneven-{number}") as writer:
            for record in range(records):
                writer.write(bytes(100 + record % 1000))
    share = sum(file.stat().st_size for file in folder.glob("uneven-*")) / 8
    for shuffled in (False, True):
        most = 0
        for rank in range(8):
            dataset = infeed.read_tfrecord(folder / "uneven-*").shard(rank, 8)
            loader = infeed.Loader((dataset.shuffle(1000) if shuffled else dataset).batch(256))
            list(loader)
            most = max(most, loader.stats().bytes_read)
        print(f"8 ranks, 13 uneven files, {shuffled=}: {most / share:.3f} of a share at most")


def plan(folder: Path) -> str:
    """Starting a pass plans it."""

    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

    listed = infeed.read_fixed_length(folder / "many" / "*", 1024)
    start, before = time.perf_counter(), peak()
    loader = infeed.Loader(listed.shard(517, 1024).shuffle(1000).batch(32))
    batches = iter(loader)
    seconds = time.perf_counter() - start
    for _ in range(100):
        next(batches)
    state = len(json.dumps(loader.state_dict()))
    return f"{seconds:.3f} s, {peak() - before} MiB with 100 batches read, a state of {state} B"


def many_files(folder: Path) -> None:
    (folder / "many").mkdir()
    for number in range(100_000):
        with (folder / "many" / str(number)).open("wb") as sparse:
            sparse.truncate((1 + number % 7) << 27)
    print("One rank of 1,024 over 100,000 files of 50 TB in all:", alone(plan, folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        uneven_files(Path(scratch))
        many_files(Path(scratch))
