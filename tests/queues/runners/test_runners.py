import itertools
import os
import threading

import numpy as np
import pytest
from support import drain, plain, raises

import infeed


def numbers(capacity=2):
    return infeed.FIFOQueue("int64", [[]], capacity)


def values(queue):
    return [element[0] for element in plain(drain(queue.dequeue))]


@pytest.fixture
def files(tmp_path):
    for size in range(1, 9):
        (tmp_path / f"{size}.bin").write_bytes(bytes([size]) * size)
    return tmp_path / "*.bin"


def test_the_classic_program(files):
    reader, queue = infeed.WholeFileReader(), infeed.PaddingFIFOQueue("uint8", [[None]], 4)
    with infeed.Coordinator() as coordinator:
        names = infeed.filename_producer(files, epochs=2).start(coordinator)
        producers = [lambda: np.frombuffer(reader.read(names)[1], np.uint8)] * 3
        infeed.QueueRunner(queue, producers).start(coordinator)
        batches = drain(lambda: queue.dequeue_up_to(5, lengths=True))
        coordinator.join()
        assert not coordinator.should_stop()
    assert [len(lengths) for _, lengths in batches] == [5, 5, 5, 1]
    assert all(plain(rows.sum(axis=1)) == plain(lengths**2) for rows, lengths in batches)
    assert sorted(n for _, lengths in batches for n in lengths) == sorted([*range(1, 9)] * 2)


def test_filename_order(files):
    def order(**options):
        with infeed.Coordinator() as coordinator:
            names = infeed.filename_producer(files, **options).start(coordinator)
            return list(map(os.fsdecode, names.dequeue_many(16)[0]))

    assert order(shuffle=False, capacity=1) == infeed.matching_files(files) * 2
    assert order(seed=1) == order(seed=1) != order(seed=2)
    with raises("NotFound"):
        infeed.filename_producer(f"{files}x")


def test_each_producer_has_a_thread_of_its_own():
    barrier = threading.Barrier(5, timeout=60)

    def produce():
        yield barrier.wait()

    with infeed.Coordinator() as coordinator:
        queue = infeed.QueueRunner(numbers(), [produce() for _ in range(5)]).start(coordinator)
        assert sorted(values(queue)) == list(range(5))


@pytest.mark.parametrize("relays", [0, 2])
def test_the_consumer_gets_six_records_and_then_the_producers_error(relays):
    error = KeyError("seventh")

    def produce():
        yield from range(6)
        raise error

    coordinator = infeed.Coordinator()
    idle = infeed.QueueRunner(numbers(), [numbers().dequeue]).start(coordinator)
    queue = infeed.QueueRunner(numbers(capacity=9), [produce()]).start(coordinator)
    for _ in range(relays):
        queue = infeed.QueueRunner(numbers(), [queue.dequeue]).start(coordinator)
    assert coordinator.wait_for_stop()
    assert [int(queue.dequeue()[0]) for _ in range(6)] == list(range(6))
    for call in queue.dequeue, coordinator.join, idle.dequeue:
        with pytest.raises(KeyError) as caught:
            call()
        assert caught.value is error


def test_one_producers_error_ends_the_others_of_its_runner():
    coordinator = infeed.Coordinator()
    producers = [numbers().dequeue, itertools.count(), [0.5]]
    queue = infeed.QueueRunner(numbers(), producers).start(coordinator)
    with raises("InvalidArgument", "0.5"):
        values(queue)


def test_a_stop_wakes_producers_that_wait_for_room_or_for_input():
    coordinator = infeed.Coordinator()
    full = infeed.QueueRunner(numbers(), [itertools.count()]).start(coordinator)
    empty = infeed.QueueRunner(numbers(), [numbers().dequeue]).start(coordinator)
    assert not coordinator.wait_for_stop(0)
    with raises("DeadlineExceeded", "2 producers"):
        coordinator.join(timeout=0.01)
    coordinator.request_stop()
    coordinator.join()
    assert full.is_closed() and values(empty) == []
    with raises("Cancelled"):
        numbers().dequeue(stop=coordinator.stop_token)
    assert values(infeed.QueueRunner(numbers(), [[1]]).start(coordinator)) == []


def test_a_stop_with_an_error():
    with pytest.raises(KeyError, match="first"), infeed.Coordinator() as coordinator:
        queue = infeed.QueueRunner(numbers(), [itertools.count()]).start(coordinator)
        coordinator.request_stop(KeyError("first"))
        coordinator.request_stop(KeyError("second"))
        with pytest.raises(KeyError, match="first"):
            values(queue)


def test_producers_end_quietly_if_the_consumer_closes_the_queue():
    coordinator = infeed.Coordinator()
    queue = infeed.QueueRunner(numbers(), [itertools.count(), numbers().dequeue]).start(coordinator)
    queue.close(cancel_pending_enqueues=True)
    coordinator.join()
    assert not coordinator.should_stop()


def test_a_dropped_coordinator_does_not_look_like_the_end_of_data():
    queue = infeed.QueueRunner(numbers(), [itertools.count()]).start(infeed.Coordinator())
    with raises("Cancelled", "dropped"):
        values(queue)


def test_misuse():
    with pytest.raises(TypeError, match="producers must be a list"):
        infeed.QueueRunner(numbers(), lambda: 1)
    with raises("InvalidArgument", "at least one"):
        infeed.QueueRunner(numbers(), [])
    runner = infeed.QueueRunner(numbers(), [[1]])
    with infeed.Coordinator() as coordinator, raises("FailedPrecondition", "started"):
        assert runner.start(coordinator) is runner.queue
        runner.start(coordinator)
