"""Shorthands for writing queue and reader steps."""

import json
from collections.abc import Sequence
from typing import Any

from .suite import Case
from .tensors import Json, random_shape, random_tensor, strings, tensor, unstack

FIFO, PADDING = "FIFOQueue", "PaddingFIFOQueue"
SHUFFLE, PRIORITY = "RandomShuffleQueue", "PriorityQueue"
QUEUE_KINDS = {"fifo": FIFO, "padding": PADDING, "shuffle": SHUFFLE, "priority": PRIORITY}
IDENTITY, WHOLE_FILE, TEXT = "IdentityReader", "WholeFileReader", "TextLineReader"
FIXED, TFRECORD = "FixedLengthRecordReader", "TFRecordReader"

Shapes = Sequence[Sequence[int] | None]


class Queue:
    """A queue handle. `put` and `put_many` make up elements that fit the queue."""

    def __init__(
        self,
        case: Case,
        kind: str,
        types: Sequence[str] = ("int32",),
        shapes: Shapes = ((),),
        capacity: int = 10,
        name: str = "q",
        **attributes: Any,
    ) -> None:
        self.case, self.kind, self.name = case, kind, name
        self.types, self.shapes = types, shapes
        self._priorities = case.rng.sample(range(-99, 100), 199)
        self._dequeued: list[list[Json]] = []
        created = self._step(
            "create_queue", kind=kind, types=types, shapes=shapes, capacity=capacity, **attributes
        )
        self.exists = "outputs" in created

    def _step(self, op: str, **arguments: Any) -> Json:
        return self.case.step(op, queue=self.name, **arguments)

    def _make_up(self, batch: list[int]) -> list[Json]:
        rng = self.case.rng
        # Shuffled elements share one shape, or the order would show in the shapes.
        free_shape = [2] if self.kind == SHUFFLE else [-1] * rng.randint(0, 2)
        shapes = self.shapes or [free_shape] * len(self.types)
        components = [
            random_tensor(rng, dtype, batch + random_shape(rng, shape or []))
            for dtype, shape in zip(self.types, shapes, strict=False)
        ]
        if self.kind == PRIORITY:  # Distinct, as the order of ties is unspecified.
            priorities = [self._priorities.pop() for _ in range(batch[0] if batch else 1)]
            components.insert(0, tensor("int64", priorities, batch))
        return components

    def element(self) -> list[Json]:
        return self._make_up([])

    def put(self, background: str | None = None) -> Json:
        return self.enqueue(*self.element(), background=background)

    def put_many(self, count: int, background: str | None = None) -> Json:
        return self.enqueue_many(*self._make_up([count]), background=background)

    def enqueue(self, *components: Json, background: str | None = None) -> Json:
        return self._step("enqueue", components=components, background=background)

    def enqueue_many(self, *components: Json, background: str | None = None) -> Json:
        return self._step("enqueue_many", components=components, background=background)

    def _take(self, op: str, n: int | None, background: str | None) -> Json:
        return self._hide_order(self._step(op, n=n, background=background), n is not None)

    def _hide_order(self, expect: Json, batched: bool) -> Json:
        """Moves shuffled values out of `expect`, to be listed by `all_dequeued`."""
        outputs = expect.get("outputs")
        if self.kind == SHUFFLE and outputs:
            rows = zip(*map(unstack, outputs), strict=False) if batched else [outputs]
            self._dequeued += [list(row) for row in rows]
            expect["outputs"] = [{"dtype": out["dtype"], "shape": out["shape"]} for out in outputs]
        return expect

    def dequeue(self, background: str | None = None) -> Json:
        return self._take("dequeue", None, background)

    def dequeue_many(self, n: int, background: str | None = None) -> Json:
        return self._take("dequeue_many", n, background)

    def dequeue_up_to(self, n: int, background: str | None = None) -> Json:
        return self._take("dequeue_up_to", n, background)

    def wait(self, task: str, batched: bool = True) -> Json:
        return self._hide_order(self.case.step("await", task=task), batched)

    def size(self) -> Json:
        return self._step("size")

    def is_closed(self) -> Json:
        return self._step("is_closed")

    def close(self, cancel: bool = False, background: str | None = None) -> Json:
        return self._step("close", cancel_pending_enqueues=cancel, background=background)

    def current_size(self) -> int:
        return self.case.peek("size", queue=self.name)

    def drain(self) -> None:
        """Closes the queue and dequeues until that fails."""
        if not self.case.peek("is_closed", queue=self.name):
            self.close()
        while "outputs" in self.dequeue():
            pass
        if self.kind == SHUFFLE:
            expect = {"multiset": sorted(self._dequeued, key=json.dumps)}
            self.case.steps.append({"op": "all_dequeued", "queue": self.name, "expect": expect})


def work_queue(case: Case, names: Sequence[str], close: bool = True, name: str = "q") -> Queue:
    """A FIFOQueue holding file names."""
    queue = Queue(case, FIFO, ["string"], capacity=-1, name=name)
    if names:
        queue.enqueue_many(strings(names))
    if close:
        queue.close()
    return queue


class Reader:
    """A reader handle that records both counters after every read."""

    def __init__(self, case: Case, kind: str, name: str = "r", **attributes: Any) -> None:
        self.case, self.name = case, name
        self.exists = "outputs" in self._step("create_reader", kind=kind, **attributes)

    def _step(self, op: str, **arguments: Any) -> Json:
        return self.case.step(op, reader=self.name, **arguments)

    def counters(self) -> None:
        self._step("num_records_produced")
        self._step("num_work_units_completed")

    def read(self, queue: Queue, n: int | None = None) -> Json:
        """`read`, or `read_up_to` when `n` is given."""
        expect = self._step("read" if n is None else "read_up_to", queue=queue.name, n=n)
        self.counters()
        return expect

    def drain(self, queue: Queue, n: int | None = None, errors: int = 1) -> None:
        """Reads until `errors` reads have failed."""
        while errors:
            errors -= "error" in self.read(queue, n)

    def reset(self) -> None:
        self._step("reset")
        self.counters()

    def serialize(self) -> Json | None:
        return self._step("serialize_state").get("outputs", [None])[0]

    def restore(self, state: Json) -> None:
        self._step("restore_state", state=state)
        self.counters()
