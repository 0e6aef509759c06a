"""What can be done with a queue of any kind."""

from typing import Any, Self, TypeAlias

from infeed import _arguments as check
from infeed import _core
from infeed._error import Error, invalid
from infeed._frameworks import device_name
from infeed._graph import GraphOpCreation
from infeed._tensors import Packed, pack
from infeed._wait import StopToken, limits

Element: TypeAlias = tuple[Any, ...]
_Batch: TypeAlias = tuple[int, bool, str, int]
_NO_BATCH = 1, False, "cpu", 8 << 30  # For the calls that do not stack elements.


def _batch(n: int, lengths: bool, device: object, max_bytes: int) -> _Batch:
    limit = check.integer("max_batch_bytes", max_bytes)
    return check.integer("n", n), bool(lengths), device_name(device), limit


class Queue:
    """The base of the four queues, which hold tuples of tensors.

    An element goes in as a tuple or list with one value per component; for a single component, a
    value that is neither will do. Values are copied, and converted to the queue's dtypes if that
    changes them by no more than a float's rounding. Elements come out as tuples of NumPy arrays,
    with strings as bytes or str in a list per axis.

    Any number of threads may call it, and waiting calls are served in order. A call gives up with
    DeadlineExceeded after `timeout` seconds, with Cancelled at `stop`, or at Ctrl-C, and then
    leaves the queue as it was. The `try_` forms never wait. The `async_` forms are for asyncio:
    they park no thread, and give up when their task is cancelled.

    Enqueueing to a closed queue is a Cancelled. Dequeueing from one that has too few elements
    left is an OutOfRange, or the error that it was closed with.
    """

    def __init__(self) -> None:
        raise TypeError("Make one of the kinds of queue, such as infeed.FIFOQueue.")

    def _hold(self, native: _core.Queue) -> Self:
        self._native = native
        self._dtypes = tuple(native.dtypes())
        self._ranks = [len(shape) for shape in native.shapes()] or [0] * len(self._dtypes)
        return self

    @property
    def dtypes(self) -> tuple[str, ...]:
        """One per component."""
        return self._dtypes

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...] | None:
        """One per component, with -1 where a size varies; or None."""
        return tuple(map(tuple, self._native.shapes())) or None

    @property
    def name(self) -> str:
        """The op's name, such as "FIFOQueue_1"."""
        return self._native.name()

    @property
    def creation(self) -> GraphOpCreation:
        """The record of the op's creation."""
        return GraphOpCreation.parse(self._native.creation())

    def size(self) -> int:
        """How many elements it holds, leaving out those that a waiting dequeue has claimed."""
        return self._native.size()

    def is_closed(self) -> bool:
        """Whether it refuses new elements."""
        return self._native.is_closed()

    def enqueue(
        self, element: Any, *, timeout: float | None = None, stop: StopToken | None = None
    ) -> None:
        """Adds one element, waiting for room."""
        self._native.enqueue(self._pack(element), limits(timeout, stop))

    def enqueue_many(
        self, elements: Any, *, timeout: float | None = None, stop: StopToken | None = None
    ) -> None:
        """Cuts each component along its first axis, and adds the elements as room appears.

        On giving up it takes them all back. If a consumer already has one, it succeeds instead,
        and the rest enter beyond the capacity.
        """
        self._native.enqueue_many(self._pack(elements, stacked=True), limits(timeout, stop))

    def dequeue(self, *, timeout: float | None = None, stop: StopToken | None = None) -> Element:
        """Removes one element, waiting for it."""
        return self._unless_drained(self._native.dequeue(limits(timeout, stop)))

    def dequeue_many(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
        timeout: float | None = None,
        stop: StopToken | None = None,
    ) -> Element:
        """Removes exactly `n` elements, and stacks them. The queue needs `shapes`.

        With `lengths`, an int64 array follows the components for each one whose shape varies:
        its true sizes, as [n], or [n, k] for k variable axes. With `device="cuda:0"`, numbers are
        padded on that GPU, and come as `DeviceArray`s. A batch that would take over
        `max_batch_bytes` is a ResourceExhausted, and its elements stay in the queue.
        """
        batch = _batch(n, lengths, device, max_batch_bytes)
        return self._unless_drained(self._native.dequeue_many(*batch, limits(timeout, stop)))

    def dequeue_up_to(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
        timeout: float | None = None,
        stop: StopToken | None = None,
    ) -> Element:
        """Like `dequeue_many`, but a closed queue gives its last few."""
        batch = _batch(n, lengths, device, max_batch_bytes)
        return self._unless_drained(self._native.dequeue_up_to(*batch, limits(timeout, stop)))

    def close(
        self,
        cancel_pending_enqueues: bool = False,
        *,
        error: BaseException | None = None,
        timeout: float | None = None,
        stop: StopToken | None = None,
    ) -> None:
        """Refuses new elements, after waiting for earlier enqueues unless it cancels them.

        With `error` it cancels them, and consumers get the elements that remain and then that
        very exception. The first error stays. Without cancelling, closing twice is a Cancelled.
        """
        if error is None:
            self._native.close(bool(cancel_pending_enqueues), limits(timeout, stop))
        else:
            self._native.close_with_error(check.exception("error", error))

    def try_enqueue(self, element: Any) -> bool:
        """`enqueue`, or False if it would wait."""
        return self._native.try_enqueue(self._pack(element))

    def try_enqueue_many(self, elements: Any) -> bool:
        """`enqueue_many`, or False, with none added, if it would wait."""
        return self._native.try_enqueue_many(self._pack(elements, stacked=True))

    def try_dequeue(self) -> Element | None:
        """`dequeue`, or None if it would wait."""
        closed = self.is_closed()
        return self._unless_drained_since(closed, self._native.try_dequeue())

    def try_dequeue_many(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
    ) -> Element | None:
        """`dequeue_many`, or None if it would wait."""
        closed = self.is_closed()
        batch = self._native.try_dequeue_many(*_batch(n, lengths, device, max_batch_bytes))
        return self._unless_drained_since(closed, batch)

    def try_dequeue_up_to(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
    ) -> Element | None:
        """Whatever is there now, up to `n` elements, stacked; or None."""
        closed = self.is_closed()
        batch = self._native.try_dequeue_up_to(*_batch(n, lengths, device, max_batch_bytes))
        return self._unless_drained_since(closed, batch)

    async def async_enqueue(self, element: Any) -> None:
        """`enqueue`, awaited."""
        await self._call(_core.Method.ENQUEUE, self._pack(element))

    async def async_enqueue_many(self, elements: Any) -> None:
        """`enqueue_many`, awaited."""
        await self._call(_core.Method.ENQUEUE_MANY, self._pack(elements, stacked=True))

    async def async_dequeue(self) -> Element:
        """`dequeue`, awaited."""
        return self._unless_drained(await self._call(_core.Method.DEQUEUE, []))

    async def async_dequeue_many(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
    ) -> Element:
        """`dequeue_many`, awaited."""
        batch = _batch(n, lengths, device, max_batch_bytes)
        return self._unless_drained(await self._call(_core.Method.DEQUEUE_MANY, [], batch))

    async def async_dequeue_up_to(
        self,
        n: int,
        *,
        lengths: bool = False,
        device: object = "cpu",
        max_batch_bytes: int = 8 << 30,
    ) -> Element:
        """`dequeue_up_to`, awaited."""
        batch = _batch(n, lengths, device, max_batch_bytes)
        return self._unless_drained(await self._call(_core.Method.DEQUEUE_UP_TO, [], batch))

    async def async_close(self) -> None:
        """`close` without cancelling, awaited. The other ways to close never wait."""
        await self._call(_core.Method.CLOSE, [])

    async def _call(
        self, method: _core.Method, elements: list[Packed], batch: _Batch = _NO_BATCH
    ) -> Element | None:
        import asyncio  # Here, because it is slow to import and few need it.

        loop, finished = asyncio.get_running_loop(), asyncio.Event()
        call = _core.PendingCall(self._native, method, elements, *batch)
        loop.add_reader(call.fileno(), finished.set)
        try:
            await finished.wait()
            return call.take()
        finally:
            loop.remove_reader(call.fileno())
            call.abandon()

    def _pack(self, element: Any, stacked: bool = False) -> list[Packed]:
        values = element if isinstance(element, tuple | list) else (element,)
        if len(values) != len(self._dtypes):
            raise self._annotate(
                invalid(
                    f"The queue takes {len(self._dtypes)} components, but was given {len(values)}."
                )
            )
        try:
            return [
                pack(f"Component {i}", values[i], dtype, self._ranks[i] + stacked)
                for i, dtype in enumerate(self._dtypes)
            ]
        except Error as error:
            raise self._annotate(error) from None

    def _annotate(self, error: Error) -> Error:
        at = self.creation.stack_trace()[-1]
        return Error(error.code, f"{error.message} [{self.name}, made at {at.file}:{at.line}]")

    def _unless_drained(self, taken: Element | None) -> Element:
        if taken is None:
            left = f"The queue is closed, and has only {self.size()} elements left."
            raise self._annotate(Error("OutOfRange", left))
        return taken

    # `closed` must be from before the attempt, or elements could have come in between.
    def _unless_drained_since(self, closed: bool, taken: Element | None) -> Element | None:
        return self._unless_drained(taken) if closed else taken

    def __repr__(self) -> str:
        state = "closed" if self.is_closed() else "open"
        return f"<{self.name} {list(self.dtypes)}, {state}, holding {self.size()}>"
