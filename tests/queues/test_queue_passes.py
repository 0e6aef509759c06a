"""What a pass has read ahead of a queue, and has not handed out, goes back."""

import itertools

import numpy as np
import pytest
from layouts import all_ids
from support import raises

import infeed

RECORDS = 2000


@pytest.fixture
def queue():
    """A record's tokens are all its id."""
    queue = infeed.PaddingFIFOQueue("int64", [[-1]])
    for n in range(RECORDS):
        queue.enqueue(np.full(n % 5 + 1, n))
    queue.close()
    return queue


def ids_of(elements):
    return [n for n, _ in itertools.groupby(all_ids(elements)) if n >= 0]


def test_each_pass_of_a_take_goes_on_with_the_next_record(queue):
    ds = infeed.from_queue(queue, "id").take(50)
    loader = infeed.Loader(ds)
    assert [ids_of(loader) for _ in range(3)] == [list(range(n, n + 50)) for n in (0, 50, 100)]
    assert ids_of(ds) == list(range(150, 200))
    assert ids_of(ds.repeat(2)) == list(range(200, 300))
    assert queue.size() == RECORDS - 300
    assert ids_of(infeed.Loader(ds, steps=120)) == list(range(300, 420))


@pytest.mark.parametrize(
    "join",
    [
        lambda ds: infeed.concatenate([ds.take(50), ds.take(70)]),
        lambda ds: infeed.mix([ds.take(50), ds.take(70)], [1, 1], until="all"),
        lambda ds: ds.shuffle(16).take(120).take(500),
    ],
)
def test_a_take_puts_back_nothing_that_another_has_passed_on(queue, join):
    # The batch keeps every record under way until the last take has ended.
    (batch,) = join(infeed.from_queue(queue, "id")).batch(500, pad=-1)
    rest = ids_of(infeed.from_queue(queue, "id"))
    assert sorted(batch["id"][:, 0].tolist() + rest) == list(range(RECORDS))


PIPELINES = {
    "records": lambda ds: ds,
    "batch": lambda ds: ds.map(dict).batch(7, pad=-1),
    "take": lambda ds: ds.shuffle(64).batch(3, pad=-1).take(5),
    "shuffle": lambda ds: ds.shuffle(64).batch(7, pad=-1),
    "shuffled batches": lambda ds: ds.batch(3, pad=-1).shuffle(10),
    "bucket": lambda ds: ds.bucket("id", [2, 4], 6, pad=-1),
    "batch_by_length": lambda ds: ds.shuffle(30).batch_by_length("id", 20, 100, pad=-1),
    "pack": lambda ds: ds.pack("id", 12, split=False, window=50, pad=-1).batch(2).shuffle(4),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_the_next_pass_gives_what_an_abandoned_one_had_read(queue, name):
    loader = infeed.Loader(PIPELINES[name](infeed.from_queue(queue, "id")))
    ids = [n for steps in (1, 5, 0, 23, 2) for n in ids_of(itertools.islice(loader, steps))]
    while rest := ids_of(loader):
        ids += rest
    assert (ids if name in ("records", "batch") else sorted(ids)) == list(range(RECORDS))


def test_with_no_next_pass_they_are_in_the_queue(queue):
    loader = infeed.Loader(infeed.from_queue(queue, "id").filter_length("id", max=2))
    assert ids_of(itertools.islice(loader, 3)) == [0, 1, 5]
    del loader
    assert queue.size() == RECORDS - 6 and queue.dequeue()[0][0] == 6


def test_a_record_that_a_pack_has_cut_comes_again_whole(queue):
    loader = infeed.Loader(infeed.from_queue(queue, "id").pack("id", 4, split=True))
    assert all_ids(itertools.islice(loader, 1)) == [0, 1, 1, 2]
    assert all_ids(itertools.islice(loader, 1)) == [2, 2, 2, 3]


def test_a_record_that_a_pack_has_truncated_does_not_come_again(queue):
    ds = infeed.from_queue(queue, "id").pack("id", 1, split=False, window=9, too_long="truncate")
    loader = infeed.Loader(ds)
    assert [all_ids(itertools.islice(loader, 3)) for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]


def test_what_was_dropped_and_counted_stays_dropped(queue):
    loader = infeed.Loader(infeed.from_queue(queue, "id").batch(300, drop_remainder=True))
    assert len(list(loader)) == 6
    assert (loader.stats().records_dropped, queue.size()) == (200, 0)


def test_a_record_that_fails_does_not_come_again(queue):
    loader = infeed.Loader(infeed.from_queue(queue, "id").take(200).cast("id", "int8"))
    with raises("InvalidArgument", "record 128"):
        list(loader)
    with raises("InvalidArgument", "129"):
        list(loader)


def test_peek_leaves_the_record_in_the_queue(queue):
    loader = infeed.Loader(infeed.from_queue(queue, "id"))
    assert loader.peek()["id"].tolist() == [0] and queue.size() == RECORDS
    assert next(iter(loader))["id"].tolist() == [0]
    with raises("FailedPrecondition", "before a pass"):
        loader.peek()
