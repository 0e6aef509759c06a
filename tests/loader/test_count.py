"""`Loader.count` reads a pass by itself, and then `len` works."""

import concurrent.futures
import itertools
import os
import signal
import threading

import numpy as np
import pytest
from support import plain, raises

import infeed


def documents(count=200):
    lengths = np.random.default_rng(0).integers(1, 9, count)
    return infeed.from_arrays({"ids": [np.full(n, i) for i, n in enumerate(lengths)]})


def packed(ds):
    return ds.shuffle(100).pack("ids", 9, split=False, window=4)


def test_counting_moves_nothing():
    ds = packed(documents()).batch(2)
    whole, loader = plain(list(ds)), infeed.Loader(ds)
    with pytest.raises(TypeError, match=r"count\(\)"):
        len(loader)
    batches = iter(loader)
    first, state = next(batches), loader.state_dict()
    assert loader.count(remaining=True) == len(whole) - 1
    assert loader.count() == len(loader) == len(whole)
    assert (loader.state_dict(), loader.stats().elements) == (state, 1)
    assert plain([first, *batches]) == whole
    assert loader.stats().records_read <= 200


def test_each_epoch_has_a_count_of_its_own():
    loader = infeed.Loader(packed(documents()))
    counts = [loader.count(epoch) for epoch in range(4)]
    assert len(set(counts)) > 1
    for count in counts:
        assert len(loader) == loader.count() == count == sum(1 for _ in loader)
    assert len(loader) == counts[-1]
    with raises("InvalidArgument", "no epoch -1"):
        loader.count(-1)


def test_nothing_is_read_that_is_known():
    calls = []
    ds = documents().map(lambda record: calls.append(1) or record)
    assert infeed.Loader(ds.batch(8)).count() == 25
    assert infeed.Loader(ds.repeat(), steps=7).count() == 7
    assert not calls
    loader = infeed.Loader(ds.filter_length("ids", min=3))
    assert loader.count() == loader.count(5) < 200 == len(calls)


def test_what_cannot_be_counted_is_refused():
    ds = documents()
    for endless in packed(ds.repeat()), infeed.mix([ds, ds.repeat()], [1, 1]).filter_length("ids"):
        with raises("FailedPrecondition", "never ends.*steps="):
            infeed.Loader(endless).count()
    queue = infeed.FIFOQueue(["int64"], [[]])
    with raises("FailedPrecondition", "would use it up"):
        infeed.Loader(infeed.from_queue(queue, ["id"])).count()


def test_damage_is_an_error_with_its_place_unless_it_is_skipped(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n{\n{"n": 2}\n')
    ds = infeed.read_jsonl(tmp_path / "a.jsonl")
    with pytest.raises(infeed.Error, match=r"a\.jsonl.*Line 2"):
        infeed.Loader(ds).count()
    loader = infeed.Loader(ds.skip_errors(1))
    assert (loader.count(), loader.skipped()) == (2, [])


def test_ctrl_c_stops_the_count_of_an_endless_iterator():
    def records():
        os.kill(os.getpid(), signal.SIGINT)
        return ({"n": n} for n in itertools.count())

    with pytest.raises(KeyboardInterrupt):
        infeed.Loader(infeed.from_iterable(records)).count()


def on_ranks(world, run):
    barrier, sent = threading.Barrier(world, timeout=60), [None] * world

    def start(rank):
        def all_reduce(values):
            sent[rank] = values
            barrier.wait()
            maxima = np.max(sent, axis=0)
            barrier.wait()
            return maxima

        return run(rank, all_reduce)

    with concurrent.futures.ThreadPoolExecutor(world) as pool:
        return list(pool.map(start, range(world)))


@pytest.mark.parametrize(("even", "agreed"), [("stop", min), ("pad", max)])
def test_ranks_that_end_evenly_agree_on_the_count(even, agreed):
    shares = [packed(documents().shard(rank, 3)).batch(2, valid="valid") for rank in range(3)]
    own = [infeed.Loader(ds).count() for ds in shares]
    assert len(set(own)) > 1

    def run(rank, all_reduce):
        loader = infeed.Loader(shares[rank], even=even, all_reduce=all_reduce)
        steps = len(list(itertools.islice(loader, loader.count())))  # As a trainer does.
        return steps, len(loader), loader.stats().elements_left

    length = agreed(own)
    assert on_ranks(3, run) == [(length, length, max(count - length, 0)) for count in own]


def test_a_rank_that_fails_to_count_does_not_leave_the_others_waiting():
    def run(rank, all_reduce):
        ds = documents().shard(rank, 2).filter(lambda record: bool(1 / rank))
        with pytest.raises((ZeroDivisionError, infeed.Error)) as caught:
            infeed.Loader(ds, even="stop", all_reduce=all_reduce).count()
        return getattr(caught.value, "code", None)

    assert on_ranks(2, run) == [None, "Aborted"]
