"""How a Loader reaches the Loaders of the other ranks."""

import atexit
import contextlib
import ctypes
import datetime
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from infeed import _arguments as check
from infeed._error import Error, invalid
from infeed._launcher import distributed
from infeed._threads import start_thread

Even: TypeAlias = Literal["stop", "pad"]
AllReduce: TypeAlias = Callable[[npt.NDArray[np.int64]], Any]

_SIGNAL_INTERVAL = datetime.timedelta(milliseconds=50)


def reducer(
    all_reduce: AllReduce | None, world: int, group: Any
) -> Callable[[list[int]], list[int]]:
    """The all-reduce in the form that the extension takes. `group` is the shard's, or None."""
    if all_reduce is None:
        return _TorchReducer(world, group)
    if not callable(all_reduce):
        raise check.wrong_type("all_reduce", "a function", all_reduce)

    def reduce(values: list[int]) -> list[int]:
        array = np.array(values, np.int64)
        returned = all_reduce(array)
        result = array if returned is None else np.asarray(returned)
        if result.shape != array.shape or result.dtype.kind != "i":
            raise invalid(
                f"all_reduce was given {array.size} integers, but returned "
                f"{result.dtype}{list(result.shape)}. It must return their maxima over all ranks."
            )
        maxima: list[int] = result.tolist()
        return maxima

    return reduce


def checkpoint_call() -> str | None:
    """What torch.distributed.checkpoint is doing, if it is the caller: "save" or "load".

    It keeps one rank's copy of each value, and loads only the keys that it is shown, yet gives
    state_dict() no sign that it is the caller.
    """
    package = "torch.distributed.checkpoint"
    calls = {f"{package}.state_dict_saver": "save", f"{package}.state_dict_loader": "load"}
    frame = sys._getframe().f_back if package in sys.modules else None
    while frame is not None and frame.f_globals.get("__name__") not in calls:
        frame = frame.f_back
    return None if frame is None else calls[frame.f_globals["__name__"]]


class _TorchReducer:
    """Reduces on a gloo group of its own, which is made on first use."""

    def __init__(self, world: int, members: Any) -> None:
        self._world = world
        self._members = members
        self._group: _Group | None = None

    def __call__(self, values: list[int]) -> list[int]:
        dist = distributed()
        if dist is None or dist.get_world_size(self._members) == 1:
            if self._world == 1:
                return values
            raise Error(
                "FailedPrecondition",
                f"The Dataset is sharded {self._world} ways, but there is no way to reach the "
                "other ranks. Call torch.distributed.init_process_group() in each, or give the "
                "Loader all_reduce=. With JAX, call jax.distributed.initialize() before you make "
                "the Loader.",
            )
        if self._group is None or not self._group.belongs_to(dist):
            self._group = _Group(dist, self._members)
            weakref.finalize(self, self._group.close).atexit = False
        try:
            return self._group.reduce(values)
        except RuntimeError as error:
            raise Error(
                "Unavailable",
                f"Another rank has died, or has not reached this step in time. {error}",
            ) from error


class _Group:
    """A gloo group. Ctrl-C can interrupt its waits, and the next call then resumes them."""

    def __init__(self, dist: Any, members: Any) -> None:
        self._dist = dist
        self._ranks = None if members is None else dist.get_process_group_ranks(members)
        self._parent = weakref.ref(dist.group.WORLD)
        self._pid = os.getpid()
        self._made: Any = None  # The group, or why there is none.
        self._pending: tuple[list[int], Any, Any] | None = None
        self._maker = start_thread("infeed-group", self._make)

    def belongs_to(self, dist: Any) -> bool:
        return self._parent() is dist.group.WORLD

    def _make(self) -> None:
        try:
            self._made = self._dist.new_group(
                self._ranks,
                backend="gloo",
                timeout=_timeout(self._parent()),
                use_local_synchronization=self._ranks is not None,
            )
        except Exception as error:
            self._made = error

    def reduce(self, values: list[int]) -> list[int]:
        while self._made is None:
            self._maker.join(_SIGNAL_INTERVAL.total_seconds())
        if isinstance(self._made, Exception):
            raise Error(
                "Unavailable",
                "The gloo group through which the Loaders reach each other could not be set up: "
                f"{str(self._made).rstrip('. ')}. If that is a timeout or a lost connection, look "
                "for an earlier error on another rank. Otherwise set GLOO_SOCKET_IFNAME to a "
                "network interface that joins the hosts, or give the Loader all_reduce=.",
            ) from self._made
        if self._pending is not None and self._pending[0] != values:
            self._finish(*self._pending[1:])
        if self._pending is None:
            torch = sys.modules["torch"]
            tensor = torch.tensor(values, dtype=torch.int64, device="cpu")
            work = self._dist.all_reduce(tensor, self._dist.ReduceOp.MAX, self._made, async_op=True)
            self._pending = values, tensor, work
        return self._finish(*self._pending[1:])

    def _finish(self, tensor: Any, work: Any) -> list[int]:
        try:
            while not work.is_completed():
                with contextlib.suppress(RuntimeError):  # A real failure is raised below.
                    work.wait(_SIGNAL_INTERVAL)
        except BaseException:
            atexit.register(self.close)
            raise
        self._pending = None
        work.wait()
        maxima: list[int] = tensor.tolist()
        return maxima

    def close(self) -> None:
        if os.getpid() != self._pid or self._pending is not None:
            # Freeing it would wait for a peer, or for threads that a fork left behind.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._made))
        elif isinstance(self._made, self._dist.ProcessGroup) and distributed():
            with contextlib.suppress(ValueError):  # It was destroyed with its parent.
                self._dist.destroy_process_group(self._made)


def _timeout(group: Any) -> datetime.timedelta | None:
    """What init_process_group() was given, for which PyTorch has no public accessor."""
    try:
        timeout: datetime.timedelta = group._get_backend(group._device_types[0]).options._timeout
    except (AttributeError, IndexError, RuntimeError):
        return None
    return timeout
