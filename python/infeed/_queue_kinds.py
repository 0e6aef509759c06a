"""TensorFlow's four queues, and the containers through which they and readers are shared."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import DTypeLike, Scalar, ShapeLike
from infeed._queue import Queue

DTypes: TypeAlias = Sequence[DTypeLike] | DTypeLike
Shapes: TypeAlias = Iterable[ShapeLike] | None


def _make(
    kind: str,
    dtypes: Any,
    shapes: Shapes,
    capacity: int,
    container: str,
    shared_name: str,
    **more: Any,
) -> _core.Queue:
    listed = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    attrs = {
        "shapes": check.listed("shapes", () if shapes is None else shapes, check.shape),
        "capacity": check.integer("capacity", capacity),
        "container": check.text("container", container),
        "shared_name": check.text("shared_name", shared_name),
    }
    return _core.make_queue(kind, list(map(check.dtype, listed)), attrs | more, check.caller())


class FIFOQueue(Queue):
    """First in, first out. `Queue` describes the methods.

    Args:
        dtypes: One per component: a number type, "bytes" (or "string"), "str" or "json".
        shapes: One per component. Without them elements may have any shapes, but leave only one
            at a time.
        capacity: The most elements held; negative means no limit.
        container: Where `shared_name` is looked up; empty for the default container.
        shared_name: If given, everyone in the process who asks for this name gets the same
            queue, until `reset_container`. Asking with other attributes is an InvalidArgument.
    """

    def __init__(
        self,
        dtypes: DTypes,
        shapes: Shapes = None,
        capacity: int = -1,
        container: str = "",
        shared_name: str = "",
    ) -> None:
        self._hold(_make("FIFOQueue", dtypes, shapes, capacity, container, shared_name))


class PaddingFIFOQueue(Queue):
    """A `FIFOQueue` whose sizes of None or -1 vary, and are padded to a batch's largest.

    `padding_values` has one value per component, in place of zeros and empty strings.
    """

    def __init__(
        self,
        dtypes: DTypes,
        shapes: Shapes,
        capacity: int = -1,
        container: str = "",
        shared_name: str = "",
        *,
        padding_values: Iterable[Scalar] | None = None,
    ) -> None:
        values = () if padding_values is None else padding_values
        more = {"padding_values": check.listed("padding_values", values, check.scalar)}
        self._hold(
            _make("PaddingFIFOQueue", dtypes, shapes, capacity, container, shared_name, **more)
        )


class PriorityQueue(Queue):
    """Lowest priority first, and equal ones in order of arrival; otherwise a `FIFOQueue`.

    Elements begin with an int64 scalar, the priority, which the arguments leave out.
    """

    def __init__(
        self,
        dtypes: DTypes,
        shapes: Shapes = None,
        capacity: int = -1,
        container: str = "",
        shared_name: str = "",
    ) -> None:
        self._hold(_make("PriorityQueue", dtypes, shapes, capacity, container, shared_name))


class RandomShuffleQueue(Queue):
    """Any of the elements held, with equal chances; otherwise a `FIFOQueue`.

    `min_after_dequeue` elements stay behind until it is closed. If `seed` and `seed2` are both
    0, the order differs from run to run.
    """

    def __init__(
        self,
        dtypes: DTypes,
        shapes: Shapes = None,
        capacity: int = -1,
        container: str = "",
        shared_name: str = "",
        *,
        min_after_dequeue: int = 0,
        seed: int = 0,
        seed2: int = 0,
    ) -> None:
        more = check.integers(min_after_dequeue=min_after_dequeue, seed=seed, seed2=seed2)
        self._hold(
            _make("RandomShuffleQueue", dtypes, shapes, capacity, container, shared_name, **more)
        )


def reset_container(container: str = "") -> None:
    """Forgets a container's queues and readers, and closes the queues so that waits end."""
    _core.reset_container(check.text("container", container))


def list_container(container: str = "") -> list[str]:
    """The shared names in a container, sorted."""
    return _core.list_container(check.text("container", container))
