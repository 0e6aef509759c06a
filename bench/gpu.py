"""The kernel against a copy on the GPU, transfers against a pinned copy, and a DataLoader.

python bench/gpu.py
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RNG = np.random.default_rng(0)


def make_frames(count: int) -> list[Any]:
    return [RNG.random((RNG.integers(100, 1601), 80), np.float32) for _ in range(count)]


def make_images(count: int) -> Any:
    return RNG.integers(0, 256, (count, 224, 224, 3), np.uint8)


def normalized(images: Any) -> infeed.Dataset:
    return infeed.from_arrays({"x": images}).normalize("x", MEAN, STD, "CHW")


def copy_seconds(to: Any, source: Any) -> float:
    times = []
    for _ in range(10):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(5):
            to.copy_(source, non_blocking=True)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 5e3)
    return float(statistics.median(times))


def measure_kernel(name: str, rows: Any, dataset: infeed.Dataset, device: str) -> None:
    """PyTorch's profiler times all work on the GPU, and so ours."""
    loader = infeed.Loader(dataset.batch(len(rows)).repeat(12), framework="torch", device=device)
    bytes_in = sum(row.nbytes for row in rows)
    bytes_out = max(batch["x"].nbytes for batch in loader)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in loader:
            pass
        torch.cuda.synchronize()

    def seconds(words: str) -> float:
        times = [e.time_range.elapsed_us() for e in profile.events() if words in e.name]
        if not times:
            raise SystemExit(f"The profiler saw no {words}.")
        return float(statistics.median(times)) / 1e6

    # A copy of half as many bytes reads and writes as much as the kernel does.
    half = torch.empty((bytes_in + bytes_out) // 2, dtype=torch.uint8, device=device)
    pinned = torch.empty(bytes_in, dtype=torch.uint8, pin_memory=True)
    kernel = copy_seconds(torch.empty_like(half), half) / seconds("InfeedFill")
    transfer = copy_seconds(pinned.to(device), pinned) / seconds("Memcpy HtoD")
    print(
        f"{name:24}{bytes_out / 1e6:6.0f} MB   kernel {kernel:4.0%} of a device copy   "
        f"transfer {transfer:4.0%} of a pinned copy",
        flush=True,
    )


def measure_kernels(device: str) -> None:
    frames, images = make_frames(256), make_images(256)
    tokens = [RNG.integers(0, 50_000, RNG.integers(1, 4097), np.uint16) for _ in range(4096)]
    for name, rows, dataset in (
        ("frames, padded", frames, infeed.from_arrays({"x": frames})),
        ("tokens, to int64", tokens, infeed.from_arrays({"x": tokens}).cast("x", "int64")),
        ("images, to float32", images, normalized(images)),
        ("images, to bfloat16", images, normalized(images).cast("x", "bfloat16")),
    ):
        measure_kernel(name, rows, dataset, device)


def rate(batches: Iterable[Any], finish: Callable[[Any], Any], device: str) -> float:
    """Records per second until the device has them ready, after a pass to warm up."""
    rates = []
    for _ in range(4):
        start = time.perf_counter()
        records = sum(len(finish(batch)) for batch in batches)
        if device != "cpu":
            torch.cuda.synchronize()
        rates.append(records / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def against_data_loader(device: str, records: int) -> None:
    """From memory. The DataLoader also sends images as bytes, and has its best worker count."""
    frames, images = make_frames(records), make_images(records)
    mean, std = (torch.tensor(v, device=device).view(3, 1, 1) for v in (MEAN, STD))

    def move(batch: Any) -> Any:
        return batch.to(device, non_blocking=True)

    def move_and_normalize(batch: Any) -> Any:
        planar = move(batch).permute(0, 3, 1, 2)
        floats = planar.to(torch.float32, memory_format=torch.contiguous_format)
        return floats.div_(255).sub_(mean).div_(std)

    pad = functools.partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    cores = len(os.sched_getaffinity(0))
    for name, rows, dataset, size, collate, finish in (
        ("frames", frames, infeed.from_arrays({"x": frames}), 32, pad, move),
        ("images", images, normalized(images), 64, None, move_and_normalize),
    ):
        loader = infeed.Loader(dataset.batch(size), framework="torch", device=device)
        ours = rate(loader, lambda batch: batch["x"], device)
        theirs = {}
        for workers in sorted({0, min(cores, 4), min(cores, 8), min(cores, 16)}):
            peer = torch.utils.data.DataLoader(
                [torch.from_numpy(row) for row in rows],
                size,
                collate_fn=collate,
                num_workers=workers,
                persistent_workers=workers > 0,
                # From Python 3.14 the default would pickle each tensor, with a file of its own.
                multiprocessing_context="fork" if workers > 0 else None,
                pin_memory=device != "cpu",
            )
            theirs[workers] = rate(peer, finish, device)
        best, workers = max((speed, workers) for workers, speed in theirs.items())
        print(
            f"{name:8}infeed {ours:9,.0f} records/s   DataLoader {best:9,.0f} "
            f"with {workers} workers   {ours / best:.1f}x",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="with cpu, only against the DataLoader")
    parser.add_argument("--records", type=int, default=8192)
    arguments = parser.parse_args()
    against_data_loader(arguments.device, arguments.records)
    if arguments.device != "cpu":
        torch.cuda.set_device(arguments.device)
        print(torch.cuda.get_device_name())
        measure_kernels(arguments.device)


if __name__ == "__main__":
    main()
