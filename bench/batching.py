"""Measures bucket, batch_by_length and pack against plain batch.

    python bench/batching.py FOLDER

FOLDER holds TFRecord files named train-*, of Examples with a list `tokens` (none of them 0, and at
most 2,048) and an integer `label`.

Each stage follows shuffle(10_000) and parse_example. Packs are 2,048 long, and "indexed" adds
positions, segments and cumulative lengths. A resume is timed from a new Loader to its first batch,
at 90% of a pass. `batch` is the fastest because it pads each record straight after parsing it,
while the record is in the CPU's cache. A stage with a window has to fetch it from memory.
"""

import argparse
import json
import statistics
import time
import timeit
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import median_seconds

import infeed
from infeed import Feature


def pipelines(folder: Path) -> dict[str, infeed.Dataset]:
    """By name; the first is the baseline."""
    shuffled = infeed.read_tfrecord(folder / "train-*").shuffle(10_000, seed=1)
    tokens = {"tokens": Feature("int64", shape=[-1])}
    labelled = shuffled.parse_example({**tokens, "label": Feature("int64")})
    alone = shuffled.parse_example(tokens)
    return {
        "batch(256)": labelled.batch(256),
        "bucket": labelled.bucket("tokens", [32, 64, 96, 128, 192, 256, 384], 256),
        "batch_by_length(16384)": labelled.batch_by_length("tokens", 16_384),
        "pack(split=False)": alone.pack("tokens", 2048, split=False).batch(16),
        "pack(split=True)": alone.pack("tokens", 2048, split=True).batch(16),
        "pack(split=False), indexed": alone.pack(
            "tokens", 2048, split=False, positions="p", segments="s", cumulative_lengths="c"
        ).batch(16),
    }


def survey(dataset: infeed.Dataset) -> tuple[float, list[dict[str, Any]], float]:
    """The share of padding, the state after each batch, and the seconds that one takes."""
    loader = infeed.Loader(dataset)
    real = total = 0
    states, seconds = [], []
    for batch in loader:
        real += int(np.count_nonzero(batch["tokens"]))
        total += batch["tokens"].size
        states.append(loader.state_dict())
        if len(states) % 20 == 1:
            seconds.append(timeit.timeit(loader.state_dict, number=10) / 10)
    return 1 - real / total, states, statistics.median(seconds)


def time_resume(dataset: infeed.Dataset, state: dict[str, Any]) -> float:
    """Seconds from a new Loader to its first batch."""
    start = time.perf_counter()
    loader = infeed.Loader(dataset)
    loader.load_state_dict(state)
    next(iter(loader))
    return time.perf_counter() - start


def rates(loaders: dict[str, infeed.Loader], passes: int) -> dict[str, float]:
    """Median records per second."""
    seconds = median_seconds(
        {name: partial(deque, each, 0) for name, each in loaders.items()}, passes
    )
    return {
        name: each.stats().records_read / (1 + passes) / seconds[name]
        for name, each in loaders.items()
    }


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--passes", type=int, default=7)
    arguments = parser.parse_args()
    datasets = pipelines(arguments.folder)
    loaders = {name: infeed.Loader(dataset) for name, dataset in datasets.items()}
    speeds = rates(loaders, arguments.passes)
    baseline = next(iter(speeds.values()))
    print(
        "| Stage | Records/s | Of `batch` | Driver's share | Padding | Largest state "
        "| `state_dict` | Resume at 10% | At 90% |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    )
    for name, dataset in datasets.items():
        padding, states, save = survey(dataset)
        early, late = (
            statistics.median(time_resume(dataset, states[int(len(states) * at)]) for _ in range(9))
            for at in (0.1, 0.9)
        )
        print(
            f"| `{name}` | {speeds[name]:,.0f} | {speeds[name] / baseline:.0%} "
            f"| {loaders[name].stats().driver_share:.1%} | {padding:.2%} "
            f"| {max(len(json.dumps(state)) for state in states):,} B | {save * 1e6:.0f} µs "
            f"| {early * 1e3:.1f} ms | {late * 1e3:.1f} ms |"
        )


if __name__ == "__main__":
    main()
