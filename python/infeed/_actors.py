"""The Ray actors of one Loader. They keep no state, so any of them can take any job."""

import atexit
import dataclasses
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, OutOfMemoryError, RayActorError

from infeed import _arguments as check
from infeed import _core
from infeed._error import Error
from infeed._worker_setup import Chain, Worker, pickle_chains
from infeed._workers import WORKER_VARIABLES

# One runs while the next waits. As Workers::kJobsPerWorker.
_JOBS_PER_ACTOR = 2
_MAX_JOB_BYTES = 32 << 20
# A waiting thread looks this often at whether its pass has been abandoned.
_TICK_SECONDS = 0.05
# How long it waits while there is no actor at all. An autoscaler can take minutes.
_PLACING_SECONDS = 600
_WARNING_SECONDS = 10
# An actor that is this long on a job that nobody waits for is replaced.
_ABANDONED_SECONDS = 5

_LOSSES = RayActorError, ObjectLostError, OutOfMemoryError


class InfeedWorker:
    """The actor. Ray's dashboard shows this name."""

    def __init__(self, version: str, chains: bytes) -> None:
        if version != _core.__version__:
            raise Error(
                "FailedPrecondition",
                f"The trainer has infeed {version}, but this node has {_core.__version__}.",
            )
        self._worker = Worker(lambda: ray.cloudpickle.loads(chains))

    def ping(self) -> None:
        """Returns once it has started."""

    def run(self, request: Any) -> Any:
        """The reply to a job."""
        return self._worker.runner.run(request)


@dataclasses.dataclass(eq=False)
class _Actor:
    handle: Any
    # A ping that it has yet to answer: as it starts, and after an abandoned job.
    pending: Any
    due: float = math.inf
    jobs: int = 0


def check_connected() -> None:
    """Any call into Ray would otherwise start a cluster of its own."""
    if not ray.is_initialized():
        raise Error(
            "FailedPrecondition",
            "This process is not connected to a Ray cluster. Call ray.init(address='auto') first, "
            "and ray.shutdown() only after the last batch.",
        )


def job_bytes(actors: int) -> int:
    """The most that a job and its reply may have. All must fit easily into any node's store."""
    stores = [each["Resources"].get("object_store_memory") for each in ray.nodes() if each["Alive"]]
    room = min(filter(None, stores), default=0) / 4 / (_JOBS_PER_ACTOR * actors)
    return int(min(room or _MAX_JOB_BYTES, _MAX_JOB_BYTES))


class ActorPool:
    """Hands each job to the least busy actor, and replaces those that are lost. Thread-safe."""

    def __init__(self, chains: list[Chain], count: int, options: Mapping[str, Any]) -> None:
        check_connected()
        given = dict(options.get("runtime_env") or {})
        variables = {name: os.environ.get(name, text) for name, text in WORKER_VARIABLES.items()}
        given["env_vars"] = {**variables, **given.get("env_vars", {})}
        # Naming a strategy also keeps them out of the trainer's own placement group.
        defaults = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
        self._class = ray.remote(InfeedWorker).options(
            **{**defaults, **options, "runtime_env": given}
        )
        self._chains = ray.put(pickle_chains(chains))
        self._changed = threading.Condition()
        self._failed_starts = 0  # Since the latest one that succeeded.
        self._closed = self._warned = False
        self._actors = [self._start() for _ in range(count)]
        _pools.add(self)
        atexit.unregister(_close_pools)
        atexit.register(_close_pools)  # Now, so that it runs before Ray's own.

    def run(self, request: Any, alone: bool, stopped: Callable[[], bool]) -> Any:
        """The reply, or a str that says how the actor was lost. For the Loader's threads."""
        share = _JOBS_PER_ACTOR if alone else 1
        try:
            actor = self._take(share, stopped)
            try:
                while alone and not self._answers(actor, stopped):
                    actor = self._take(share, stopped)
                return self._await(actor.handle.run.remote(request), stopped)
            except _LOSSES as loss:
                self._replace(actor)
                return f"Ray says: {' '.join(str(loss).split())}"
            except Error:
                self._abandon(actor)
                raise
            finally:
                with self._changed:
                    actor.jobs -= share
                    self._changed.notify_all()
        except SystemExit:  # That is how ray.shutdown() ends a wait.
            raise Error("FailedPrecondition", "Ray was shut down during a pass.") from None

    def close(self) -> None:
        """Returns once no thread is inside Ray, or soon."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not any(each.jobs for each in self._actors), 1)

    def _start(self) -> _Actor:
        handle = self._class.remote(_core.__version__, self._chains)
        return _Actor(handle, handle.ping.remote())

    def _abandon(self, actor: _Actor) -> None:
        """It gets no other job until it has finished this one."""
        with self._changed:
            if not self._closed and ray.is_initialized():
                actor.pending = actor.handle.ping.remote()
                actor.due = time.monotonic() + _ABANDONED_SECONDS

    def _check(self, stopped: Callable[[], bool]) -> None:
        if stopped() or self._closed:
            raise Error("Cancelled", "The pass was abandoned.")
        check_connected()

    def _await(self, reference: Any, stopped: Callable[[], bool]) -> Any:
        while True:
            try:
                return ray.get(reference, timeout=4 * _TICK_SECONDS)
            except GetTimeoutError:
                self._check(stopped)

    def _answers(self, actor: _Actor, stopped: Callable[[], bool]) -> bool:
        """False if it was lost while it was idle, which is no record's fault."""
        try:
            self._await(actor.handle.ping.remote(), stopped)
        except _LOSSES:
            self._replace(actor)
            return False
        return True

    def _take(self, share: int, stopped: Callable[[], bool]) -> _Actor:
        """Waits for an actor that has started, and has room for so many more jobs."""
        began = time.monotonic()
        with self._changed:
            while True:
                self._check(stopped)
                self._notice_pings()
                started = [each for each in self._actors if each.pending is None]
                best = min(started, key=lambda each: each.jobs, default=None)
                if best and best.jobs + share <= _JOBS_PER_ACTOR:
                    best.jobs += share
                    return best
                if started:
                    began = time.monotonic()
                else:
                    self._check_placing(time.monotonic() - began)
                self._changed.wait(_TICK_SECONDS)

    def _check_placing(self, waited: float) -> None:
        if waited < (_PLACING_SECONDS if self._warned else _WARNING_SECONDS):
            return
        message = (
            f"Ray has started no actor in {waited:.0f} s. Each needs a CPU that nothing else has "
            "reserved, as another Loader's actors do even while it is idle. The cluster has "
            f"{ray.available_resources().get('CPU', 0):g} free. To share CPUs, give "
            "actor_options={'num_cpus': 0}."
        )
        if self._warned:
            raise Error("Unavailable", message)
        self._warned = True
        check.warn(message)

    def _notice_pings(self) -> None:
        pending = {each.pending: each for each in self._actors if each.pending is not None}
        if not pending:
            return
        for reference in ray.wait(list(pending), num_returns=len(pending), timeout=0)[0]:
            try:
                ray.get(reference)
            except _LOSSES as loss:
                self._failed_starts += 1
                too_often = self._failed_starts > 2 * len(self._actors) + 8
                if too_often or getattr(loss, "actor_init_failed", False):
                    raise Error(
                        "FailedPrecondition",
                        f"An actor cannot start. Each node needs this release of infeed. {loss}",
                    ) from None
                self._replace(pending[reference])
            else:
                pending[reference].pending = None
                self._failed_starts = 0
        for actor in pending.values():
            if actor.pending is not None and time.monotonic() > actor.due:
                self._replace(actor)

    def _replace(self, actor: _Actor) -> None:
        with self._changed:
            if actor in self._actors and not self._closed:
                check_connected()
                ray.kill(actor.handle)  # It may only be out of reach.
                self._actors[self._actors.index(actor)] = self._start()


_pools: "weakref.WeakSet[ActorPool]" = weakref.WeakSet()


def _close_pools() -> None:
    for pool in list(_pools):
        pool.close()
