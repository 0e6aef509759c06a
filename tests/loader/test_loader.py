import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import column, raises

import infeed


def test_each_pass_is_the_next_epoch(ids):
    ds = ids(100).shuffle(30, seed=7)
    loader = infeed.Loader(ds)
    orders = [column(loader, "id") for _ in range(3)]
    assert loader.epoch == 3
    assert all(sorted(order) == list(range(100)) for order in orders)
    assert len(set(map(tuple, orders))) == 3

    rerun = infeed.Loader(ds)
    for _ in rerun:
        break
    assert column(rerun, "id") == orders[1]
    rerun.set_epoch(0)
    assert column(rerun, "id") == orders[0]


def test_options_do_not_change_the_output(ids):
    ds = ids(3000).shuffle(500, seed=1).batch(7)
    expected = column(ds, "id")
    for options in {"threads": 1}, {"threads": 2}, {"threads": 8, "memory": 4 << 20}:
        assert column(infeed.Loader(ds, **options), "id") == expected


def test_resume_at_every_position(ids):
    ds = ids(60).shuffle(25, seed=3).batch(4)
    loader = infeed.Loader(ds)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(batch["id"].tolist())
        states.append(json.loads(json.dumps(loader.state_dict())))
    next_epoch = column(loader, "id")
    for done, state in enumerate(states):
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(state)
        resumed.set_epoch(0)
        assert resumed.state_dict() == state
        assert column(resumed, "id") == batches[done:]
        assert column(resumed, "id") == next_epoch


def test_a_wrong_state_is_refused_and_the_pass_goes_on(ids):
    loader = infeed.Loader(ids(8).batch(2))
    running = iter(loader)
    next(running)
    with raises("FailedPrecondition", "another pipeline"):
        loader.load_state_dict(infeed.Loader(ids(8).batch(3)).state_dict())
    for state in {}, {"epoch": object()}:
        with raises("InvalidArgument", "not a Loader's state"):
            loader.load_state_dict(state)
    assert column(running, "id") == [[2, 3], [4, 5], [6, 7]]


@pytest.mark.parametrize(
    "abandon", [iter, lambda it: it.set_epoch(5), lambda it: it.load_state_dict(it.state_dict())]
)
def test_an_abandoned_iterator_raises(ids, abandon):
    loader = infeed.Loader(ids(8))
    old = iter(loader)
    next(old)
    abandon(loader)
    with raises("FailedPrecondition", "abandoned"):
        next(old)
    assert column(loader, "id")[-7:] == list(range(1, 8))


def test_a_finished_iterator_stays_finished(ids):
    loader = infeed.Loader(ids(4))
    old = iter(loader)
    assert len(list(old)) == 4
    new = iter(loader)
    assert list(old) == []
    assert len(list(new)) == 4


def test_threads_share_an_iterator(ids):
    running = iter(infeed.Loader(ids(4000).batch(2)))
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(column, [running] * 3, ["id"] * 3)
    assert sorted(itertools.chain(*parts)) == [[n, n + 1] for n in range(0, 4000, 2)]


def test_damage_comes_after_the_good_records(write):
    path = write([b"%04d" % n for n in range(10)])
    damaged = bytearray(path.read_bytes())
    damaged[4 * 20 + 12] ^= 1
    path.write_bytes(damaged)
    loader = infeed.Loader(infeed.read_tfrecord(path).batch(3))
    running = iter(loader)
    assert [len(next(running)["value"]) for _ in range(2)] == [3, 1]
    for _ in range(2):  # It never turns into the end of the data.
        with raises("DataLoss") as caught:
            next(running)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.file, error.record, error.offset) == ("DataLoss", str(path), 4, 80)
    assert str(error) == str(caught.value) == f"DataLoss: {error.message}"
    assert loader.state_dict()["epoch"] == 0


def test_stats(write):
    path = write([b"abcd"] * 10)
    loader = infeed.Loader(infeed.read_tfrecord(path).batch(4))
    assert len(list(loader)) == 3
    stats = loader.stats()
    assert (stats.elements, stats.records_read, stats.files_completed) == (3, 10, 1)
    assert stats.bytes_read == path.stat().st_size


def test_bad_arguments(ids):
    with raises("InvalidArgument", "threads"):
        infeed.Loader(ids(4), threads=0)
    with raises("InvalidArgument", "memory"):
        infeed.Loader(ids(4), memory=-1)
    with pytest.raises(TypeError, match="must be a Dataset"):
        infeed.Loader([1, 2])
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(infeed.Loader(ids(4)))
