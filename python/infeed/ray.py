"""A Loader whose costly work is done by the actors of a Ray cluster."""

from collections.abc import Mapping
from typing import Any

from infeed import _arguments as check
from infeed import _core, _loader
from infeed._arguments import Held
from infeed._dataset import Dataset
from infeed._error import Error, invalid
from infeed._worker_setup import Chain
from infeed._workers import start_workers

try:
    from infeed._actors import ActorPool, check_connected, job_bytes
except ModuleNotFoundError as error:
    if error.name != "ray":
        raise
    raise Error(
        "FailedPrecondition", "infeed.ray needs Ray. Run: pip install 'infeed[ray]'"
    ) from None

__all__ = ["Loader"]

_MAX_WORKERS = 1024


class Loader(_loader.Loader):
    """An `infeed.Loader` whose decoding, augmenting, tokenizing and callbacks run on Ray actors.

    Its batches and states are those of a local Loader whose callbacks have `processes`. This
    process reads the files, decides the order, and runs `normalize` and the stages after it. So
    the actors need no access to the files, and one that is lost costs only time. They start with
    the first pass, and end with the Loader. Their folder, variables and modules are those of Ray's
    `runtime_env`.

    Each actor has at most two jobs under way. All jobs together take at most a quarter of `memory`
    and of the smallest node's object store, so Ray spills nothing. Less memory makes smaller jobs,
    on which Ray spends more time. `decode_audio` of a span of a file that `read_file` names stays
    in this process: store each span as a clip of its own.

    Args:
        dataset: What to run.
        workers: How many actors. Each takes one of the cluster's CPUs.
        actor_options: For Ray's `options()`, such as `resources` or `label_selector` to choose
            the nodes. By default the actors are spread over all.
        options: Those of `infeed.Loader`. `memory` also bounds the bytes that are on their way,
            and is by default at least 256 MiB for each actor.
    """

    def __init__(
        self,
        dataset: Dataset,
        workers: int,
        *,
        actor_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._workers = check.integer("workers", workers)
        if not 1 <= self._workers <= _MAX_WORKERS:
            raise invalid(f"workers is {workers}, but must be from 1 to {_MAX_WORKERS}.")
        self._actor_options = check.by_name("actor_options", actor_options, lambda _, value: value)
        if self._actor_options.get("max_concurrency", 1) != 1:
            raise invalid("An actor makes one call at a time. Raise workers, not max_concurrency.")
        check_connected()
        super().__init__(dataset, **options)

    def _functions(self) -> tuple[Held, ...]:
        return (*super()._functions(), Held())  # Its threads call Ray, whatever the Dataset has.

    def _start_workers(self) -> None:
        def start_actors(chains: list[Chain]) -> _core.Workers:
            pool = ActorPool(chains, self._workers, self._actor_options)
            return _core.remote_workers(pool.run, self._workers, job_bytes(self._workers))

        start_workers(self._native, self._dataset._native, self._memory, start_actors)
