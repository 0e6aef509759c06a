import asyncio
import math
import os
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import here, plain, raises

import infeed


def through(dtype, value):
    queue = infeed.FIFOQueue([dtype])
    queue.enqueue((value,))
    return queue.dequeue()[0]


def numbers(capacity=-1):
    return infeed.FIFOQueue("int64", [[]], capacity)


def test_padding():
    queue = infeed.PaddingFIFOQueue(
        ["int32", "string", float], [[None], [-1], []], padding_values=[-1, "?", 0]
    )
    assert queue.dtypes == ("int32", "bytes", "float64")
    assert queue.shapes == ((-1,), (-1,), ())
    queue.enqueue(([1, 2], [], 0.5))
    queue.enqueue_many(([[3]], [["a"]], [1]))
    assert repr(queue) == f"<{queue.name} ['int32', 'bytes', 'float64'], open, holding 2>"
    assert plain(queue.dequeue_many(2, lengths=True)) == (
        [[1, 2], [3, -1]],
        [[b"?"], [b"a"]],
        [0.5, 1],
        [2, 1],
        [0, 1],
    )


def test_without_shapes_elements_leave_one_at_a_time():
    queue = infeed.PaddingFIFOQueue(["int8"], None)
    queue.enqueue(1)
    queue.enqueue(np.ones((2, 1)))
    assert queue.shapes is None
    with raises("InvalidArgument", "one at a time"):
        queue.dequeue_many(2)
    assert plain([queue.dequeue(), queue.dequeue()]) == [(1,), ([[1], [1]],)]


def test_priority():
    queue = infeed.PriorityQueue([str], [[]])
    queue.enqueue_many(([2, 1, 2], ["b", "a", "c"]))
    assert plain(queue.dequeue_many(3)) == ([1, 2, 2], ["a", "b", "c"])


def test_random_shuffle():
    def order(**seeds):
        queue = infeed.RandomShuffleQueue("int64", [[]], min_after_dequeue=45, **seeds)
        queue.enqueue_many(np.arange(50))
        assert queue.try_dequeue_many(6) is None
        queue.close()
        return plain(queue.dequeue_many(50)[0])

    assert sorted(order()) == list(range(50))
    assert order(seed=1) == order(seed=1) != order(seed=1, seed2=1)


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16, *map(np.dtype, "bhilBHILefd")])
def test_every_number_type(dtype):
    array = np.arange(6).astype(dtype).reshape(2, 3).T
    for value in array, array.astype(float).tolist(), array.astype(ml_dtypes.bfloat16):
        result = through(dtype, value)
        assert (result.dtype, result.tolist()) == (array.dtype, array.tolist())
    assert through(dtype, np.zeros((0, 2))).shape == (0, 2)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("uint64", [2**64 - 1, 0], [2**64 - 1, 0]),
        ("int64", [2**62 + 1, 2.0], [2**62 + 1, 2]),
        ("int64", np.float64(-(2**63)), -(2**63)),
        ("int16", np.array([1], ">i4"), [1]),
        ("float32", 0.1, np.float32(0.1).item()),
        ("float16", [-math.inf, 2049], [-math.inf, 2048]),
        ("float64", 2**70, 2.0**70),
        ("bytes", [["é", b"\0"]], [["é".encode(), b"\0"]]),
        ("bytes", np.array([b"a", b"bc"]), [b"a", b"bc"]),
        ("str", os.fsdecode(b"\xff"), os.fsdecode(b"\xff")),
    ],
)
def test_conversions(dtype, value, expected):
    assert plain(through(dtype, value)) == expected


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", 0.5),
        ("int64", np.array([0, 0.5, 1])),
        ("int64", np.float64([2**63])),
        ("int64", np.array([1, math.nan])),
        ("int64", math.inf),
        ("int64", "1"),
        ("int64", None),
        ("int64", np.datetime64(1, "ns")),
        ("int64", np.ma.array([1, 2], mask=[0, 1])),
        ("int64", [[1], []]),
        ("uint8", np.int8(-1)),
        ("bool", 2),
        ("float16", 70000),
        ("bfloat16", 1e39),
        ("float64", 10**400),
        ("float64", 1j),
        ("bytes", 1),
        ("bytes", [[b"a"], []]),
        ("bytes", "\ud800"),
        ("str", b"a"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_value_that_would_change_is_refused(dtype, value):
    with raises("InvalidArgument", "Component 0.*FIFOQueue.*test_queues.py"):
        through(dtype, value)


@given(st.integers(-(2**65), 2**65) | st.integers(-300, 300), st.sampled_from("bhilBHIL"))
def test_an_integer_arrives_exactly_or_not_at_all(number, code):
    if np.iinfo(code).min <= number <= np.iinfo(code).max:
        assert plain(through(np.dtype(code), [number, 0])) == [number, 0]
    else:
        with raises("InvalidArgument", str(number)):
            through(np.dtype(code), [number, 0])


def test_input_is_copied_and_output_is_writable():
    queue, array = numbers(), np.arange(3)
    queue.enqueue_many(array)
    array[:] = 9
    queue.dequeue()[0][...] = 7
    assert plain(queue.dequeue_many(2)) == ([1, 2],)


def test_errors_name_the_line_that_made_the_queue():
    queue, line = infeed.FIFOQueue(["int64", "int64"], [[], [2]]), here()
    with raises("InvalidArgument", f"2 components, but was given 1.*{__file__}:{line}"):
        queue.enqueue(1)
    with raises("InvalidArgument", rf"\[2\], but has \[3\].*{__file__}:{line}"):
        queue.enqueue((1, [1, 2, 3]))
    with raises("InvalidArgument", "timeout"):
        queue.dequeue(timeout=math.nan)


def test_a_closed_queue_drains_and_is_then_out_of_range():
    queue = numbers()
    queue.enqueue_many([[1, 2, 3]])
    queue.close()
    assert queue.is_closed()
    for enqueue in queue.enqueue, queue.try_enqueue:
        with raises("Cancelled"):
            enqueue(4)
    for dequeue_many in queue.dequeue_many, queue.try_dequeue_many:
        with raises("OutOfRange", "only 3"):
            dequeue_many(4)
    assert plain(queue.dequeue_up_to(4, timeout=math.inf)) == ([1, 2, 3],)
    for dequeue in queue.dequeue, queue.try_dequeue, lambda: queue.try_dequeue_up_to(1):
        with raises("OutOfRange"):
            dequeue()


def test_forms_that_never_wait():
    queue = numbers(capacity=3)
    assert queue.try_dequeue() is queue.try_dequeue_up_to(2) is None
    assert queue.try_enqueue(1)
    assert not queue.try_enqueue_many([[2, 3, 4]])
    assert queue.try_enqueue_many([[2, 3]])
    assert not queue.try_enqueue(4)
    assert plain([queue.try_dequeue(), queue.try_dequeue_many(3)]) == [(1,), None]
    assert plain(queue.try_dequeue_up_to(3)) == ([2, 3],)


def test_giving_up_leaves_the_queue_as_it_was():
    queue, stop = numbers(capacity=2), infeed.StopToken()
    queue.enqueue(1)
    with raises("DeadlineExceeded"):
        queue.dequeue_many(2, timeout=0.01)
    with raises("DeadlineExceeded"):
        queue.enqueue_many([[2, 3]], timeout=0)
    with ThreadPoolExecutor() as pool, raises("Cancelled", "stopped"):
        waiting = pool.submit(queue.dequeue_many, 2, stop=stop)
        while queue.size() > 0:
            time.sleep(0.001)
        stop.request_stop()
        waiting.result()
    assert stop.stop_requested()
    assert plain(queue.try_dequeue_up_to(5)) == ([1],)


def test_cancelling_wakes_both_sides():
    full, empty = numbers(capacity=1), numbers()
    with ThreadPoolExecutor() as pool:
        waits = pool.submit(full.enqueue_many, [[1, 2]]), pool.submit(empty.dequeue)
        while full.size() == 0:
            time.sleep(0.001)
        for queue in full, empty:
            queue.close(cancel_pending_enqueues=True)
    assert [wait.exception().code for wait in waits] == ["Cancelled", "OutOfRange"]


def test_an_error_reaches_consumers_as_itself():
    class MineError(Exception):
        pass

    queue, error = numbers(), MineError()
    queue.enqueue(1)
    queue.close(error=error)
    queue.close(error=KeyError("second"))
    assert plain(queue.dequeue()) == (1,)
    depths = set()
    for _ in range(3):
        with pytest.raises(MineError) as caught:
            queue.dequeue_up_to(2)
        assert caught.value is error
        depths.add(len(caught.traceback))
    assert len(depths) == 1
    error.__traceback__, alive = None, weakref.ref(error)
    del queue, error, caught
    assert alive() is None


def test_many_producers_and_consumers():
    queue = numbers(capacity=4)
    with ThreadPoolExecutor(8) as pool:
        taken = [pool.submit(lambda: [int(queue.dequeue()[0]) for _ in range(250)]) for _ in "abcd"]
        list(pool.map(queue.enqueue, range(1000)))
    assert sorted(n for part in taken for n in part.result()) == list(range(1000))


def test_sharing():
    shared = {"container": "queue-tests", "shared_name": "q"}
    infeed.FIFOQueue("int64", **shared).enqueue(5)
    queue = infeed.FIFOQueue("int64", **shared)
    assert queue.size() == 1
    assert infeed.list_container("queue-tests") == ["q"]
    with raises("InvalidArgument", "int64.*float32"):
        infeed.FIFOQueue("float32", **shared)
    infeed.reset_container("queue-tests")
    assert queue.is_closed()
    assert infeed.list_container("queue-tests") == []


def test_asyncio():
    queue = infeed.PaddingFIFOQueue("int64", [[None]], capacity=1)

    async def produce():
        await queue.async_enqueue([[1]])
        await queue.async_enqueue_many([[[2, 2], [3, 3]]])
        await asyncio.to_thread(queue.enqueue, [[4]])
        await queue.async_close()

    async def main():
        producer = asyncio.create_task(produce())
        assert plain(await queue.async_dequeue_many(2, lengths=True)) == ([[1, 0], [2, 2]], [1, 2])
        assert plain(await queue.async_dequeue()) == ([3, 3],)
        assert plain(await queue.async_dequeue_up_to(9)) == ([[4]],)
        with raises("OutOfRange"):
            await queue.async_dequeue()
        with raises("Cancelled"):
            await queue.async_enqueue([[5]])
        await producer

    asyncio.run(main())


@pytest.mark.parametrize("present", [[1], [1, 2]], ids=["waiting", "finished"])
def test_a_cancelled_task_loses_nothing(present):
    queue = numbers()

    async def main():
        task = asyncio.create_task(queue.async_dequeue_many(2))
        await asyncio.sleep(0)
        queue.enqueue_many([present])
        assert queue.size() == 0
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert plain(queue.try_dequeue_up_to(9)) == (present,)
