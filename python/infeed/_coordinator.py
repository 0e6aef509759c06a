"""Stopping and joining the threads that fill queues."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import Self

from infeed import _arguments as check
from infeed._error import Error
from infeed._queue import Queue
from infeed._threads import start_thread
from infeed._wait import StopToken, seconds


class CoordinatorState:
    """The part of a Coordinator that its threads hold, so that the rest can be collected."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.error: BaseException | None = None
        self.stopped = False
        self.running = 0
        self.token = StopToken()
        self._runners: list[tuple[Queue, StopToken]] = []
        self._process = os.getpid()

    def inherited(self) -> bool:
        """Whether this is a forked child, where the threads do not exist."""
        return self._process != os.getpid()

    def start(self, queue: Queue, stop: StopToken, jobs: list[Callable[[], None]]) -> None:
        """Runs each job on a thread. A stop closes `queue` and requests `stop`."""
        with self.changed:
            self._runners.append((queue, stop))
            if self.stopped:
                self.stop(None)
            for job in jobs:
                start_thread(f"infeed-{queue.name}", self._run, job)
                self.running += 1

    def _run(self, job: Callable[[], None]) -> None:
        try:
            job()
        finally:
            with self.changed:
                self.running -= 1
                self.changed.notify_all()

    def report(self, error: BaseException | None) -> None:
        """Makes `should_stop` true, and keeps the first error."""
        with self.changed:
            if self.error is None:
                self.error = error
            self.token.request_stop()
            self.changed.notify_all()

    def stop(self, error: BaseException | None) -> None:
        """Reports as `report` does, and closes every runner's queue."""
        if self.inherited():
            return
        with self.changed:
            self.stopped = True
            self.report(error)
            for queue, stop in self._runners:
                queue.close(cancel_pending_enqueues=True, error=self.error)
                stop.request_stop()


class Coordinator:
    """Runs QueueRunners, and stops them together.

    As a context manager it stops and joins at the end of the block. If it is dropped instead,
    it closes the queues that are still being filled with a Cancelled error.

    A producer's error closes its own runner's queue, and other runners go on until `join` or
    `request_stop`, so that those which read that queue work through it and pass the error on.
    """

    def __init__(self) -> None:
        self._state = CoordinatorState()
        weakref.finalize(self, _abandon, self._state).atexit = False

    @property
    def stop_token(self) -> StopToken:
        """For `stop=` in waits of your own: requested once `should_stop`."""
        return self._state.token

    def request_stop(self, error: BaseException | None = None) -> None:
        """Closes the runners' queues, cancelling pending enqueues.

        With an error, their consumers and `join` raise it. The first error stays.
        """
        self._state.stop(check.optional("error", error, check.exception))

    def should_stop(self) -> bool:
        """Whether a stop was requested, or a producer has failed."""
        return self._state.inherited() or self._state.token.stop_requested()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Waits until `should_stop`. False if `timeout` seconds pass first."""
        if self.should_stop():
            return True
        with self._state.changed:
            return self._state.changed.wait_for(self.should_stop, seconds(timeout))

    def join(self, timeout: float | None = None) -> None:
        """Waits until every producer has ended, then raises the first error, if any.

        After an error it stops them all. After `timeout` seconds it raises DeadlineExceeded.
        """
        state, start, limit = self._own_state(), time.monotonic(), seconds(timeout)
        with state.changed:
            state.changed.wait_for(lambda: state.running == 0 or self.should_stop(), limit)
            if self.should_stop():
                state.stop(None)
            left = None if limit is None else start + limit - time.monotonic()
            if not state.changed.wait_for(lambda: state.running == 0, left):
                message = f"{state.running} producers are still running after {timeout} s."
                raise Error("DeadlineExceeded", message) from state.error
        if state.error is not None:
            raise state.error

    def _own_state(self) -> CoordinatorState:
        if self._state.inherited():
            raise Error(
                "FailedPrecondition",
                "This Coordinator was made before a fork(), and its threads stayed with the "
                "parent. Make a new one.",
            )
        return self._state

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.request_stop()
        # A producer may be stuck in its own code, and Ctrl-C must not wait for it.
        if self._state.inherited() or not isinstance(error, Exception | None):
            return
        self.join()


def _abandon(state: CoordinatorState) -> None:
    if state.running > 0 and not state.stopped:
        state.stop(Error("Cancelled", "The Coordinator was dropped while its producers ran."))
