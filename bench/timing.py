"""Timing for the benchmarks that compare several ways in one process."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Name = TypeVar("Name")


def median_seconds(ways: Mapping[Name, Callable[[], object]], passes: int) -> dict[Name, float]:
    """After a pass to warm up. The ways take turns, so that noise falls on all alike."""
    seconds: dict[Name, list[float]] = {name: [] for name in ways}
    for _ in range(1 + passes):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
