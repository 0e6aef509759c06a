"""Streams tar shards over HTTP, with and without latency and a rate limit per connection.

The comparison with webdataset needs that package, PyTorch and the curl command.
"""

import argparse
import importlib
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from suite.containers import add_member

import infeed

SAMPLE_BYTES = 110_000  # As a photograph in ImageNet has.
SAMPLES_PER_SHARD = 600
BATCH = 64


def write_shards(folder: Path, count: int) -> None:
    rng = random.Random(0)
    with tarfile.open(folder / "000.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for i in range(SAMPLES_PER_SHARD):
            image = rng.randbytes(rng.randrange(SAMPLE_BYTES // 2, SAMPLE_BYTES * 3 // 2))
            for extension, data in [("cls", b"%d" % i), ("jpg", image)]:
                add_member(tar, f"{i:06}.{extension}", data)
    for shard in range(1, count):
        (folder / f"{shard:03}.tar").hardlink_to(folder / "000.tar")


def rate(open_batches: Callable[[], Iterable[list[bytes]]], shards: int) -> float:
    """Megabytes of images a second, from naming the shards to the last batch."""
    start = time.perf_counter()
    sizes = [len(image) for batch in open_batches() for image in batch]
    seconds = time.perf_counter() - start
    if len(sizes) != shards * SAMPLES_PER_SHARD:
        raise RuntimeError(f"{len(sizes)} samples arrived.")
    return sum(sizes) / seconds / 1e6


def spec(base: str, shards: int) -> str:
    return f"{base}/{{000..{shards - 1:03}}}.tar"


def infeed_rate(base: str, shards: int, shuffle: bool, memory: int | None) -> float:
    def batches() -> Iterable[list[bytes]]:
        dataset = infeed.read_tar(spec(base, shards))
        dataset = dataset.shuffle(200) if shuffle else dataset
        return (batch["jpg"] for batch in infeed.Loader(dataset.batch(BATCH), memory=memory))

    return rate(batches, shards)


def webdataset_rate(base: str, shards: int, workers: int) -> float:
    webdataset: Any = importlib.import_module("webdataset")
    data: Any = importlib.import_module("torch.utils.data")

    def batches() -> Iterable[list[bytes]]:
        dataset = webdataset.WebDataset(spec(base, shards), shardshuffle=False)
        batched = dataset.to_tuple("jpg", "cls").batched(BATCH)
        return (batch[0] for batch in data.DataLoader(batched, None, num_workers=workers))

    return rate(batches, shards)


def report_resume(root: str) -> None:
    dataset = infeed.read_tar(f"{root}/0/0/000.tar").batch(10)
    loader = infeed.Loader(dataset)
    states = [loader.state_dict() for _ in loader]
    loader.load_state_dict(states[len(states) * 9 // 10 - 1])
    before = int(infeed.read_file(f"{root}/sent"))
    list(loader)
    share = (int(infeed.read_file(f"{root}/sent")) - before) / infeed.expand_files(
        f"{root}/0/0/000.tar"
    )[0].size
    print(f"resuming at 90% of a shard downloads {share:.0%} of it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=64, help="of 66 MB each")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--memory", type=int, help="the Loader's, in bytes")
    parser.add_argument("--workers", type=int, nargs="*", default=[], help="for webdataset")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_shards(Path(folder), options.shards)
        command = [sys.executable, str(Path(__file__).with_name("slow_server.py")), folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout is not None
                root = f"http://127.0.0.1:{int(server.stdout.readline())}"
                free, slow = f"{root}/0/0", f"{root}/0.03/50e6"
                for order in ["in order", "shuffled"] if options.runs else []:
                    runs = [
                        [
                            infeed_rate(base, options.shards, order == "shuffled", options.memory)
                            for base in (free, slow)
                        ]
                        for _ in range(options.runs)
                    ]
                    without, limited = map(statistics.median, zip(*runs, strict=True))
                    print(
                        f"infeed, {order}: {without:.0f} MB/s with no limits, "
                        f"{limited:.0f} MB/s with them ({limited / without:.0%})"
                    )
                report_resume(root)
                for workers in options.workers:
                    # Whole shards for each worker, so that none finishes alone.
                    shards = max(min(options.shards // workers, 2), 1) * workers
                    speed = webdataset_rate(slow, shards, workers)
                    print(f"webdataset, {workers} workers: {speed:.0f} MB/s with the limits")
            finally:
                server.kill()


if __name__ == "__main__":
    main()
