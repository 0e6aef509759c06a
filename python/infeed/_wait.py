"""When a blocking call gives up."""

import math
import numbers
import threading
from typing import TypeAlias

from infeed import _arguments as check
from infeed import _core
from infeed._error import invalid

Limits: TypeAlias = tuple[int | None, _core.StopSource | None]

_FOREVER_SECONDS = 1e9


class StopToken:
    """Lets one thread cancel the waits of others, which pass it as `stop=`."""

    def __init__(self) -> None:
        self._native = _core.StopSource()

    def request_stop(self) -> None:
        """Has calls that wait, now or later, raise Cancelled and leave their queue as it was."""
        self._native.request_stop()

    def stop_requested(self) -> bool:
        """Whether `request_stop` has been called."""
        return self._native.stop_requested()


class _ThreadDefault(threading.local):
    stop: StopToken | None = None


# A producer's thread has its runner's token here, for calls that name none.
thread_default = _ThreadDefault()


def seconds(timeout: float | None) -> float | None:
    """A valid timeout, or None for no limit."""
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real):
        raise check.wrong_type("timeout", "a number of seconds", timeout)
    if math.isnan(timeout) or timeout < 0:
        raise invalid(f"timeout is {timeout}, but must be None or at least 0.")
    return float(timeout) if timeout < _FOREVER_SECONDS else None


def limits(timeout: float | None, stop: StopToken | None) -> Limits:
    """The arguments `timeout` and `stop`, as the extension takes them."""
    if stop is None:
        stop = thread_default.stop
    elif not isinstance(stop, StopToken):
        raise check.wrong_type("stop", "a StopToken", stop)
    limit = seconds(timeout)
    return None if limit is None else round(limit * 1e9), None if stop is None else stop._native
