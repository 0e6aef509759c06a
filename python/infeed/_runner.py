"""Keeping queues filled in the background."""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import Files
from infeed._coordinator import Coordinator, CoordinatorState
from infeed._error import Error, invalid
from infeed._queue import Queue
from infeed._wait import StopToken, thread_default

Producer: TypeAlias = Callable[[], Any] | Iterable[Any]


def _has_code(error: BaseException, code: str) -> bool:
    return isinstance(error, Error) and error.code == code


def _as_function(name: str, producer: Producer) -> Callable[[], Any]:
    if callable(producer):
        return producer
    if not isinstance(producer, Iterable):
        raise check.wrong_type(name, "a function or an iterable", producer)
    return iter(producer).__next__


class QueueRunner:
    """Fills one queue from producers, each on a thread of its own.

    The last producer to end closes the queue, and all end quietly if someone else closes it. If
    one raises, the others deliver what they have made, and the queue is closed with that error.
    A stop cancels a producer's waits on queues and readers.

    Args:
        queue: The queue to fill.
        producers: Each is an iterable of elements, or a function that returns the next one until
            it raises StopIteration or OutOfRange, such as `lambda: reader.read(filenames)`.
    """

    def __init__(self, queue: Queue, producers: Iterable[Producer]) -> None:
        check.instance("queue", queue, Queue, "a queue")
        functions = check.listed("producers", producers, _as_function)
        if not functions:
            raise invalid("A QueueRunner needs at least one producer.")
        self._prepare(queue, [functools.partial(self._feed, function) for function in functions])

    def _prepare(self, queue: Queue, jobs: list[Callable[[], None]]) -> None:
        self._queue = queue
        self._jobs = jobs
        self._running = len(jobs)
        self._error: BaseException | None = None
        self._stop = StopToken()
        self._lock = threading.Lock()

    @property
    def queue(self) -> Queue:
        """The queue that it fills."""
        return self._queue

    def start(self, coordinator: Coordinator) -> Queue:
        """Starts the producers, once only, and returns the queue. Keep the coordinator."""
        check.instance("coordinator", coordinator, Coordinator)
        state = coordinator._own_state()
        with self._lock:
            jobs, self._jobs = self._jobs, []
        if not jobs:
            raise Error("FailedPrecondition", "This QueueRunner has been started already.")
        state.start(self._queue, self._stop, [functools.partial(self._run, j, state) for j in jobs])
        return self._queue

    def _feed(self, produce: Callable[[], Any]) -> None:
        thread_default.stop = self._stop
        never = StopToken()  # What has been made is delivered, unless the queue is closed.
        while not self._stop.stop_requested():
            try:
                element = produce()
            except (StopIteration, Error) as error:
                cancelled = _has_code(error, "Cancelled") and self._stop.stop_requested()
                if isinstance(error, StopIteration) or _has_code(error, "OutOfRange") or cancelled:
                    return
                raise
            try:
                self._queue.enqueue(element, stop=never)
            except Error as error:
                if error.code != "Cancelled":
                    raise
                self._stop.request_stop()

    def _run(self, job: Callable[[], None], state: CoordinatorState) -> None:
        try:
            job()
        except BaseException as error:
            with self._lock:
                if self._error is None:
                    self._error = error
            self._stop.request_stop()
            state.report(error)
        with self._lock:
            self._running -= 1
            if self._running > 0:
                return
        try:
            self._queue.close(error=self._error)
        except Error as error:
            if error.code != "Cancelled":  # Cancelled means that it was closed already.
                raise


def filename_producer(
    files: Files,
    *,
    epochs: int | None = None,
    shuffle: bool = True,
    seed: int = 0,
    capacity: int = 32,
) -> QueueRunner:
    """A runner with a new queue, which it fills with the names of `files`, as bytes.

    Args:
        files: As in `expand_files`. They are listed now.
        epochs: How many times each name is given; by default, for ever.
        shuffle: Permute the names, differently in every epoch.
        seed: Fixes those orders.
        capacity: Of the queue.
    """
    native = _core.filename_producer(
        check.paths(files),
        check.optional("epochs", epochs, check.integer),
        bool(shuffle),
        check.seed(seed),
        check.integer("capacity", capacity),
        check.caller(),
    )
    runner = object.__new__(QueueRunner)
    runner._prepare(object.__new__(Queue)._hold(native.queue()), [native.run])
    return runner
