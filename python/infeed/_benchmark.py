"""Measuring any loader as `infeed bench` measures this one."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from infeed import _arguments as check
from infeed import _core
from infeed._batch_size import record_counter
from infeed._dataset import Dataset
from infeed._error import invalid
from infeed._loader import Loader


@dataclasses.dataclass(frozen=True)
class BenchmarkResult:
    """What `benchmark` measured. It prints as `infeed bench` does.

    Attributes:
        records: In all the batches.
        batches: Elements that the iterable gave.
        passes_completed: Passes that reached their end.
        limited: Whether `max_batches` or `max_seconds` ended the run.
        seconds: Of the whole run, with the start and the steps.
        records_per_second: Over `seconds`.
        batches_per_second: Likewise.
        first_batch_ms: From the start until the first batch came.
        latency_p50_ms: The median wait for a later batch, to within 1%.
        latency_p90_ms: The 90th percentile.
        latency_p99_ms: The 99th.
        latency_max_ms: The longest.
        step_ms: As given.
        wait_share: Of the time after the first batch, what went on waiting: from 0 to 1.
        cpu_seconds: Of this process and its descendants.
        start_memory_bytes: What they had resident at the start. What they share counts once.
        peak_memory_bytes: The most that they had.
        processes: The most that were seen at once, with this one.
    """

    records: int
    batches: int
    passes_completed: int
    limited: bool
    seconds: float
    records_per_second: float
    batches_per_second: float
    first_batch_ms: float
    latency_p50_ms: float
    latency_p90_ms: float
    latency_p99_ms: float
    latency_max_ms: float
    step_ms: float
    wait_share: float
    cpu_seconds: float
    start_memory_bytes: int
    peak_memory_bytes: int
    processes: int
    _text: str = dataclasses.field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """The attributes, which are also keys of `infeed bench --json`."""
        return {name: value for name, value in vars(self).items() if name != "_text"}

    def __str__(self) -> str:
        return self._text


def benchmark(
    batches: Iterable[Any],
    *,
    step_ms: float = 0,
    passes: int = 1,
    max_batches: int | None = None,
    max_seconds: float | None = 10,
    records: int | Callable[[Any], int] | None = None,
) -> BenchmarkResult:
    """Loops over anything that gives batches, and measures it.

    CPU time and memory are those of the whole process and its descendants, such as a DataLoader's
    workers, so measure one thing at a time. Nothing is read beyond what is counted.

    Args:
        batches: A Loader, a Dataset, a torch DataLoader, a tf.data dataset, a generator, or any
            other iterable. Each pass is a `for` loop over it, so a Loader moves on by an epoch.
        step_ms: Sleeps this long after each batch, as if a GPU were training on it.
        passes: Loops over it. An iterator can give only one.
        max_batches: Ends the run after so many.
        max_seconds: Ends it this long after the first batch, so that an endless loader ends.
        records: The records in each batch, or a function that tells them from the batch. By
            default it is the first dimension that the batch's arrays share, or else a DataLoader's
            `batch_size`, or else 1. Pass it for time-major batches, for unbatched arrays, and for
            lists of up to seven records' arrays, which look like a batch's fields.
    """
    if isinstance(batches, str | bytes) or not (
        isinstance(batches, Iterable) or hasattr(batches, "__getitem__")
    ):
        raise check.wrong_type("batches", "an iterable of batches", batches)
    step_ms, passes = check.number("step_ms", step_ms), check.integer("passes", passes)
    if passes > 1 and isinstance(batches, Iterator):
        raise invalid(f"passes is {passes}, but a {type(batches).__name__} can be read only once.")
    count = record_counter(batches, records)
    timer = _core.BenchmarkTimer(
        step_ms,
        passes,
        check.optional("max_batches", max_batches, check.integer),
        check.optional("max_seconds", max_seconds, check.number),
    )
    try:
        source = Loader(batches) if isinstance(batches, Dataset) else batches
        while True:
            # Named, so that a loader's workers are still there for the last sample.
            iterator = iter(source)
            if not (_time_pass(iterator, timer, count, step_ms / 1000) and timer.end_pass()):
                break
    finally:
        figures, text = timer.finish()
    return BenchmarkResult(**json.loads(figures), _text=text.rstrip())


def _time_pass(
    iterator: Iterator[Any], timer: _core.BenchmarkTimer, count: Callable[[Any], int], step: float
) -> bool:
    """False if a limit ended it."""
    while True:
        try:
            batch = next(iterator)  # Not `for`: some loaders start again on each iter().
        except StopIteration:
            return True
        timer.begin_step()
        if step:
            time.sleep(step)
        if not timer.end_step(count(batch)):
            return False


def default_threads() -> int:
    """The threads that a Loader made now would use: this process's share of the cores.

    It follows CPU affinity, cgroup quotas and the number of ranks on this host.
    """
    return _core.default_threads()
