"""Passes, steps, lengths and resuming."""

import itertools
import json

import pytest
from support import column, raises

import infeed


def resumed(ds, loader, **options):
    state = json.loads(json.dumps(loader.state_dict()))
    fresh = infeed.Loader(ds, **options)
    fresh.load_state_dict(state)
    assert fresh.state_dict() == state
    return fresh


def passes(loader, count):
    return [column(loader, "id") for _ in range(count)]


def test_three_epochs_differ_and_repeat_on_a_rerun(ids):
    ds = ids(100).map(lambda record: record).shuffle(30, seed=7)
    orders = passes(infeed.Loader(ds), 3)
    assert len(set(map(tuple, orders))) == 3
    assert orders == passes(infeed.Loader(ds), 3)


def test_saving_at_the_edges_of_a_pass(ids):
    ds = ids(20).shuffle(8).filter(lambda record: record["id"] != 3).batch(4)
    unbroken = passes(infeed.Loader(ds), 3)
    loader = infeed.Loader(ds)
    assert passes(resumed(ds, loader), 2) == unbroken[:2]
    batches = iter(loader)
    assert column(itertools.islice(batches, 5), "id") == unbroken[0]
    assert passes(resumed(ds, loader), 2) == [[], unbroken[1]]
    assert list(batches) == []
    assert passes(resumed(ds, loader), 2) == unbroken[1:]


def test_resuming_with_three_batches_left(ids):
    ds = ids(128).shuffle(16).batch(2)
    loader = infeed.Loader(ds)
    list(itertools.islice(loader, 61))
    assert list(map(len, passes(resumed(ds, loader), 3))) == [3, 64, 64]


def test_resuming_at_every_position(write):
    sizes = []
    for payload in 3000, 9000:  # Both are read in as many pieces as any file is.
        path = write([{"id": n, "payload": b"x" * payload} for n in range(200)])
        ds = infeed.read_tfrecord(path).shuffle(50).parse_example({"id": infeed.Feature("int64")})
        order, loader = column(ds, "id"), infeed.Loader(ds)
        for given, _ in enumerate(loader, 1):
            assert column(resumed(ds, loader), "id") == order[given:]
            sizes.append(len(json.dumps(loader.state_dict())))
    assert max(sizes[200:]) < max(sizes[:200]) + 16  # Offsets have more digits.


def test_steps_cut_passes_from_one_stream(ids):
    ds = ids(10).shuffle(10).batch(4)
    stream = [batch for epoch in passes(infeed.Loader(ds), 4) for batch in epoch]
    loader = infeed.Loader(ds, steps=4)
    assert len(loader) == 4
    assert column(itertools.islice(loader, 3), "id") == stream[:3]
    loader = resumed(ds, loader, steps=4)
    assert passes(loader, 3) == [stream[3:4], stream[4:8], stream[8:12]]
    assert loader.epoch == 3
    with raises("FailedPrecondition", "steps"):
        resumed(ds, loader, steps=5)


def test_steps_that_cannot_be_made(ids):
    with raises("InvalidArgument", "steps"):
        infeed.Loader(ids(4), steps=0)
    with raises("FailedPrecondition", "No element"):
        list(infeed.Loader(ids(4).take(0), steps=1))


def test_len_is_exact_or_a_type_error(ids):
    ten = infeed.from_arrays({"id": range(10)})
    for ds in (
        ten.take(0),
        ten.shuffle(4).map(lambda record: record).batch(4),
        ten.batch(4, drop_remainder=True).repeat(3),
        ten.repeat().skip(3).take(25),
        infeed.mix([ten, infeed.concatenate([ten, ten])], [1, 2], until="all"),
    ):
        loader = infeed.Loader(ds)
        assert loader
        assert len(loader) == sum(1 for _ in loader)
    for ds in ids(10), ten.filter(len), ten.split([1])[0], ten.repeat():
        loader = infeed.Loader(ds)
        with pytest.raises(TypeError, match="steps="):
            len(loader)
        assert loader
    assert len(list(infeed.Loader(ids(10)))) == 10
