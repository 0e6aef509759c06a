"""queues.jsonl: seeded sequences of steps."""

import functools
import random

from .handles import PADDING, PRIORITY, QUEUE_KINDS, SHUFFLE, Queue, Shapes
from .suite import Case, Suite
from .tensors import ALL_TYPES, tensor


def _random_shapes(rng: random.Random, kind: str, count: int) -> Shapes:
    if kind == PADDING:
        ranks = rng.choices(range(5), weights=(1, 5, 4, 2, 1), k=count)
        return [rng.choices((-1, 0, 1, 2), weights=(16, 1, 4, 4), k=rank) for rank in ranks]
    if kind != PRIORITY and rng.random() < 0.15:
        return []
    return [rng.choice(([], [], [], [1], [2], [0], [2, 2], [1, 2, 1])) for _ in range(count)]


def _random_sequence(kind: str, case: Case) -> None:
    """Steps that seldom block and that keep clear of the known quirks."""
    rng = case.rng
    types = rng.choices(ALL_TYPES + ("string", "int32", "float32") * 2, k=rng.choice((1, 1, 2, 3)))
    shapes = _random_shapes(rng, kind, len(types))
    capacity = rng.choice((-1, 3, 5, 8))
    minimum = rng.randint(0, 2) if kind == SHUFFLE else None
    queue = Queue(case, kind, types, shapes, capacity, min_after_dequeue=minimum)
    length, closed = rng.randint(8, 13), False
    while len(case.steps) < length:
        size, n = queue.current_size(), rng.choice((0, 1, 2, 2, 3, 3, 4))
        room = 99 if capacity < 0 or closed else capacity - size
        ready = 99 if closed else max(0, size - (minimum or 0))
        may_block = len(case.steps) == length - 1 and rng.random() < 0.2
        loses = kind == PRIORITY and closed and 0 < size < n
        late = len(case.steps) > length // 2
        choices = (
            (1 if closed else 8, room >= 1 or may_block, queue.put),
            (0.5 if closed else 4, room >= n or may_block, lambda n=n: queue.put_many(n)),
            (1, ready >= 1 or may_block, queue.dequeue),
            (4 if n else 0.5, ready >= n or may_block, lambda n=n: queue.dequeue_many(n)),
            (
                4 if n else 0.5,
                (ready >= n or may_block) and not loses,
                lambda n=n: queue.dequeue_up_to(n),
            ),
            (1, True, queue.size),
            (0.3, True, queue.is_closed),
            (0.5, True, lambda: queue.enqueue(*queue.element(), tensor("bool", True))),
            (3, late and not closed, lambda: queue.close(rng.random() < 0.5)),
        )
        weights = [weight * allowed for weight, allowed, _ in choices]
        rng.choices(choices, weights)[0][2]()
        closed = case.peek("is_closed", queue=queue.name)
    if shapes and queue.current_size() > 1:
        if not closed:
            queue.close()
        queue.dequeue_up_to(queue.current_size() + (kind != PRIORITY))
    queue.drain()


def seeded(suite: Suite) -> None:
    for label, count in {"fifo": 25, "padding": 76, "shuffle": 18, "priority": 18}.items():
        suite.random_cases(label, count, functools.partial(_random_sequence, QUEUE_KINDS[label]))
