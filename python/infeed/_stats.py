"""What a Loader has done, and what limits it."""

import dataclasses
import json
from typing import Any, Literal


@dataclasses.dataclass(frozen=True)
class MixInputStats:
    """One input of a mix, over all passes.

    It leaves out read-ahead, but includes the window of a later stage that is being given out.

    Attributes:
        weight: As a share of all weights.
        records: That it gave.
        share: Of all inputs' records, or with `by` of their length.
        repeats: How often it has started again.
        length: With `by`: that field's, over all its records.
    """

    weight: float
    records: int
    share: float
    repeats: int
    length: int = 0


@dataclasses.dataclass(frozen=True)
class OpStats:
    """One op's totals over all passes. They include read-ahead.

    Attributes:
        name: As in errors: "Batch", "Batch_1", ...
        kind: A "source" of files or arrays, a "queue", a "callback", or any other "stage".
        location: The file and line that made it.
        inputs: The names of the ops that feed it.
        data: What a source reads.
        concurrency: A callback's.
        workers: The processes or Ray actors that run it.
        records: That it gave. After batching, they are batches.
        bytes: Roughly, of those in memory.
        tasks: Finished. An op that is fused into another has none.
        cpu_seconds: On all threads.
        driver_seconds: The part of that on the driver thread.
        worker_seconds: CPU time on `workers`, which is no part of that.
        blocked_seconds: Summed over its tasks: asleep for storage or workers, or inside a callback.
        lock_seconds: Likewise, for the GIL before a run of calls.
        awaited_seconds: How long the next op asked for its output in vain while a thread was
            idle. None for an op that is fused into another.
        buffer_fill: From 0 to 1: how much of its look-ahead was ready when it was asked for.
        padding_share: Of the values that it wrote for fields of variable size.
        done_by: If its work is done in one pass with a later op's: that op, whose `cpu_seconds`
            include it.
        mixed: For a mix, its inputs by name, or by index if they have none.
    """

    name: str
    kind: Literal["source", "stage", "callback", "queue"]
    location: str
    inputs: list[str]
    data: str
    concurrency: int
    workers: int
    records: int
    bytes: int
    tasks: int
    cpu_seconds: float
    driver_seconds: float
    worker_seconds: float
    blocked_seconds: float
    lock_seconds: float
    awaited_seconds: float | None
    buffer_fill: float | None
    padding_share: float | None
    done_by: str
    mixed: dict[str, MixInputStats]


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What holds the training loop back.

    Attributes:
        input_bound: Whether the loop waits enough for a faster pipeline to help.
        limit: The loop's own work ("consumer"), an "op", "storage", the "driver" thread or other
            "ranks". It is "unknown" until something has been handed out.
        op: For "op", "storage" and "driver": the name of the culprit.
        text: Some sentences, whose wording may change.
    """

    input_bound: bool
    limit: Literal["unknown", "consumer", "op", "storage", "driver", "ranks"]
    op: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True, repr=False)
class LoaderStats:
    """Totals over all passes. Those about reading include read-ahead.

    It prints as a table that ends in the verdict.

    Attributes:
        elements: Records or batches handed out.
        records_read: Records read from files.
        records_dropped: Left out by `drop_remainder`, `too_long` or `even`, or empty in `pack`.
        bytes_read: As stored, before decompression.
        files_completed: Files read to their end.
        wait_seconds: Time that the loop spent waiting for an element.
        elements_left: Records or batches of this rank that `even="stop"` left out.
        records_left: The rows in those.
        padding_batches: Those of `elements` that `even="pad"` added.
        loop_seconds: From each pass's start to its end, or to its latest element.
        first_wait_seconds: The part of the wait for the first element after a start or a restore.
        ranks_wait_seconds: The part of the wait inside the all-reduce of `even`.
        wait_share: The wait over `loop_seconds`, from 0 to 1.
        threads: How many work at once.
        cpu_seconds: Of all tasks, and the driver.
        driver_seconds: The driver's serial part of that: deciding, not the tasks it helps with.
        driver_share: That over `cpu_seconds`.
        padding_share: Over all ops that pad, or None if none has.
        ops: Each comes after its inputs.
        verdict: What limits the loop.
    """

    elements: int
    records_read: int
    records_dropped: int
    bytes_read: int
    files_completed: int
    wait_seconds: float
    elements_left: int
    records_left: int
    padding_batches: int
    loop_seconds: float
    first_wait_seconds: float
    ranks_wait_seconds: float
    wait_share: float
    threads: int
    cpu_seconds: float
    driver_seconds: float
    driver_share: float
    padding_share: float | None
    ops: list[OpStats]
    verdict: Verdict
    _table: str

    def as_dict(self, flat: bool = False) -> dict[str, Any]:
        """The same figures, fit for JSON, with "ops" keyed by name.

        Args:
            flat: Gives only the numbers, under keys such as "ops/Batch/cpu_seconds".
        """
        figures = dataclasses.asdict(self)
        del figures["_table"]
        figures["ops"] = {op.pop("name"): op for op in figures["ops"]}
        return _numbers(figures, "") if flat else figures

    def __repr__(self) -> str:
        return self._table


def parse_stats(text: str, table: str) -> LoaderStats:
    """From the two forms that the library gives."""
    figures = json.loads(text)
    for op in figures["ops"].values():
        op["mixed"] = {name: MixInputStats(**each) for name, each in op["mixed"].items()}
    figures["ops"] = [OpStats(name, **op) for name, op in figures["ops"].items()]
    figures["verdict"] = Verdict(**figures["verdict"])
    return LoaderStats(**figures, _table=table.rstrip())


def _numbers(figures: dict[str, Any], prefix: str) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for key, value in figures.items():
        if isinstance(value, dict):
            numbers |= _numbers(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            numbers[prefix + key] = int(value) if isinstance(value, bool) else value
    return numbers
