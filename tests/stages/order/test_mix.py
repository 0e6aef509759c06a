"""Mixtures hold their weights, and their inputs keep their own places."""

import collections
import itertools
import json
import random

import numpy as np
import pytest
from layouts import all_ids, make
from support import raises

import infeed

APART = 100_000  # An id is its input's index times this, plus its place.


def numbers(index, count):
    return infeed.from_arrays({"id": index * APART + np.arange(count)})


def shares(ids, inputs):
    return np.bincount(np.array(ids) // APART, minlength=inputs) / len(ids)


def of_input(ids, index):
    return [n % APART for n in ids if n // APART == index]


@pytest.mark.parametrize("seed", range(12))
def test_the_shares_hold_in_every_tenth_on_each_rank_and_over_all(seed):
    chance = random.Random(seed)
    sizes = [chance.choice([5, 100, 1000, 9000]) for _ in range(chance.randint(2, 4))]
    weights = np.array([chance.choice([1, 2, 7]) for _ in sizes])
    world, steps = [1, 2, 5, 32][seed % 4], 40
    ranks = []
    for rank in range(world):
        inputs = [numbers(i, size) for i, size in enumerate(sizes)]
        if seed % 3:
            ds = infeed.mix([each.shard(rank, world).shuffle(50) for each in inputs], weights)
        else:
            ds = infeed.mix(inputs, weights).shard(rank, world).shuffle(50)
        ranks.append(np.reshape(all_ids(infeed.Loader(ds.batch(100), steps=steps)), (10, -1)))
    for tenths in *ranks, np.hstack(ranks):
        for tenth in tenths:
            error = np.abs(shares(tenth, len(sizes)) - weights / weights.sum()).max()
            assert error < 4.5 * 0.5 / np.sqrt(len(tenth))


def test_nine_thousand_and_one_thousand_stay_at_half_each():
    ds = infeed.mix(
        {"large": numbers(0, 9000), "small": numbers(1, 1000)}, {"small": 1, "large": 1}
    )
    loader = infeed.Loader(ds.batch(10), steps=10_000)
    ids = all_ids(loader)
    assert all(abs(shares(tenth, 2)[0] - 0.5) < 0.02 for tenth in np.split(np.array(ids), 10))
    assert of_input(ids, 0) == [n % 9000 for n in range(len(of_input(ids, 0)))]
    stats = loader.stats()
    (mixed,) = (op.mixed for op in stats.ops if op.mixed)
    for index, (name, size) in enumerate([("large", 9000), ("small", 1000)]):
        count = len(of_input(ids, index))
        assert mixed[name] == infeed.MixInputStats(
            0.5, count, count / len(ids), (count - 1) // size
        )
    assert "Input small of Mix" in str(stats)
    assert any(key.endswith("mixed/small/repeats") for key in stats.as_dict(flat=True))


def test_the_statistics_add_up_over_passes_windows_and_repetitions():
    ds = infeed.mix([numbers(0, 90), numbers(1, 10)], [1, 1], until="all").repeat(2).shuffle(30)
    loader = infeed.Loader(ds)
    assert len(list(loader)) + len(list(loader)) == 400
    (mixed,) = (op.mixed for op in loader.stats().ops if op.mixed)
    assert mixed == {
        "0": infeed.MixInputStats(0.5, 360, 0.9, 3),
        "1": infeed.MixInputStats(0.5, 40, 0.1, 3),
    }


def test_a_pass_ends_when_each_input_has_ended_once():
    ds = infeed.mix([numbers(0, 900), numbers(1, 50).shuffle(50), numbers(2, 10**4)], [1, 1, 0])
    loader = infeed.Loader(ds)
    ids = all_ids(loader)
    small = of_input(ids, 1)
    assert of_input(ids, 0) == list(range(900)) and not of_input(ids, 2)
    trips = [small[i : i + 50] for i in range(0, len(small) - 50, 50)]
    assert all(sorted(trip) == list(range(50)) for trip in trips)
    assert len(set(map(tuple, trips))) == len(trips) > 10
    with pytest.raises(TypeError):
        len(loader)


def test_an_endless_input_makes_the_pass_endless():
    ds = infeed.mix([numbers(0, 5).repeat(), numbers(1, 5)], [1, 1])
    assert abs(shares(all_ids(ds.take(3000))[-1000:], 2)[0] - 0.5) < 0.1
    with raises("InvalidArgument", "never ends"):
        infeed.concatenate([ds, numbers(0, 1)])


def test_a_mix_of_mixes_ends_and_runs_on():
    inner = infeed.mix([numbers(0, 300), numbers(1, 20)], [1, 1])
    ds = infeed.mix([inner, numbers(2, 40)], [1, 1])
    assert set(of_input(all_ids(ds), 0)) == set(range(300))
    first = of_input(all_ids(infeed.Loader(ds, steps=5000)), 0)
    assert first == [n % 300 for n in range(len(first))]


@pytest.mark.parametrize("until", ["first", "all_seen"])
@pytest.mark.parametrize("how", ["steps", "repeat", "repeat(n)"])
def test_inputs_go_on_from_where_they_were(until, how):
    ds = infeed.mix([numbers(0, 1600), numbers(1, 130)], [1, 1], until=until).batch(8)
    if how == "steps":
        ids = all_ids(infeed.Loader(ds, steps=900))
    else:
        ids = all_ids(ds.repeat().take(900) if how == "repeat" else ds.repeat(20))
    large, small = of_input(ids, 0), of_input(ids, 1)
    assert len(large) > 1600 and large == [n % 1600 for n in range(len(large))]
    assert small == [n % 130 for n in range(len(small))]
    if how == "repeat(n)":
        trips = len(large) // 1600, len(small) // 130
        assert (sum(trips) if until == "first" else min(trips)) == 20


@pytest.mark.parametrize("until", ["all_seen", "all"])
def test_ranks_draw_independently(until):
    picks = []
    for rank in range(32):
        ds = infeed.mix([numbers(i, 32_000) for i in range(3)], [7, 2, 1], until=until)
        picks.append(np.array(all_ids(ds.shard(rank, 32).take(400).batch(400))) // APART)
    absent = np.mean((np.array(picks) != 2).all(axis=0))
    assert absent < 0.9**32 + 0.04


def test_an_input_with_fewer_records_than_ranks_reaches_each_rank(tmp_path):
    tiny = make(tmp_path, "tfrecord", [3])
    for rank in range(8):
        ds = infeed.mix([tiny, numbers(1, 800)], [1, 1]).shard(rank, 8)
        assert abs(shares(all_ids(ds), 2)[0] - 0.5) < 0.15


def test_a_named_inputs_order_follows_its_name_and_not_its_place():
    a, b, c = (numbers(i, 200).shuffle(200) for i in range(3))
    first = all_ids(infeed.mix({"a": a, "b": b}, {"a": 1, "b": 1}).take(300))
    second = all_ids(infeed.mix({"c": c, "b": b, "a": a}, [1, 1, 1]).take(600))
    assert of_input(first, 0)[:100] == of_input(second, 0)[:100] != of_input(first, 1)[:100]


def test_what_cannot_keep_its_weights_names_until():
    queue = infeed.from_queue(infeed.FIFOQueue("int64", [[]]), "id")
    with raises("InvalidArgument", "until='first'"):
        infeed.mix([queue, numbers(1, 5)], [1, 1])
    assert all_ids(infeed.mix([queue, numbers(0, 5)], [0, 1])) == list(range(5))
    ds = infeed.mix([numbers(0, 5), numbers(1, 5)], [1, 1]).batch(2, valid="valid")
    with raises("InvalidArgument", "until='all'"):
        infeed.Loader(ds, even="pad")
    once = iter([{"id": 1}])
    with raises("FailedPrecondition", "until='all'"):
        list(infeed.mix([infeed.from_iterable(lambda: once), numbers(1, 500)], [1, 1]))


def test_names_must_fit():
    with raises("InvalidArgument", r"for \['b'\], but the datasets are \['a'\]"):
        infeed.mix({"a": numbers(0, 5)}, {"b": 1})
    with raises("InvalidArgument", "have no names"):
        infeed.mix([numbers(0, 5)], {"b": 1})


def test_the_limit_of_skip_errors_is_for_each_pass_of_a_mix_that_runs_on():
    ds = infeed.mix([numbers(0, 129), numbers(0, 20)], [1, 1]).cast("id", "int8")
    assert len(list(infeed.Loader(ds.skip_errors(1), steps=3000))) == 3000
    ds = infeed.mix([numbers(0, 129), numbers(0, 20)], [1, 1]).cast("id", "int8")
    with raises("InvalidArgument", "one more than the 0"):
        list(infeed.Loader(ds.skip_errors(0), steps=3000))


def as_tokens(ds):
    return ds.map(lambda r: {"id": np.full(3, r["id"])}, fields={"id": ("int64", [-1])})


def blend(a, b, *share):
    return infeed.mix([a.shard(*share).shuffle(20), b.shard(*share).shuffle(20)], [1, 1])


# How to build it, whether the Loader has steps, and how many values a record makes.
ENDLESS = {
    "steps": (lambda a, b, *at: blend(a, b, *at).batch(4), True, 1),
    "repeat": (lambda a, b, *at: blend(a, b, *at).repeat().batch(4), False, 1),
    "endless inputs": (
        lambda a, b, *at: (
            infeed.mix([a.repeat(), b.repeat()], [1, 1], until="all").shard(*at).batch(4)
        ),
        False,
        1,
    ),
    "windows": (
        lambda a, b, *at: infeed.mix([a, b], [1, 1]).shard(*at).shuffle(30).batch(4),
        True,
        1,
    ),
    "pack": (
        lambda a, b, *at: as_tokens(blend(a, b, *at)).shuffle(9).pack("id", 10, split=True, pad=-1),
        True,
        3,
    ),
    "bucket": (
        lambda a, b, *at: as_tokens(blend(a, b, *at)).shuffle(9).bucket("id", [2], 4).shuffle(3),
        True,
        3,
    ),
    "no mix": (lambda a, b, *at: a.shard(*at).shuffle(20).repeat().shuffle(7).batch(4), False, 1),
}


def run_ranks(build, world, steps, states, has_steps):
    """Their ids, their states, and how many records each read."""
    loaders = [
        infeed.Loader(build(rank, world), steps=10**6 if has_steps else None)
        for rank in range(world)
    ]
    ids = []
    for loader in loaders:
        if states:
            loader.load_state_dict(json.loads(json.dumps(states)))
        ids += [n for n in all_ids(itertools.islice(loader, steps)) if n >= 0]
    return ids, [loader.state_dict() for loader in loaders]


@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.parametrize("seed", range(4))
def test_an_endless_mixture_loses_and_repeats_nothing_on_other_ranks(tmp_path, name, seed):
    """The large input is still in its first epoch at the last change."""
    chance, (pipeline, has_steps, values) = random.Random(seed), ENDLESS[name]
    large, small = make(tmp_path, "fixed", [2000, 1000]), numbers(1, 160)
    ids, states = [], None
    for world in [2, 8] if seed == 0 else chance.sample([1, 2, 3, 5, 8], 4):
        steps = chance.choice([0, 1, 2, 9, 25])
        part, states = run_ranks(
            lambda *at: pipeline(large, small, *at), world, steps, states, has_steps
        )
        ids += part
    assert max(collections.Counter(of_input(ids, 0)).values(), default=0) <= values
    # Each rank goes on until it has nothing left of the old ones.
    for rank in range(3):
        loader = infeed.Loader(pipeline(large, small, rank, 3), steps=10**6 if has_steps else None)
        loader.load_state_dict(states)
        ids += all_ids(itertools.islice(loader, 1500))
        assert not {"streams", "shares", "frontier"} & set(
            json.dumps(loader.state_dict()).split('"')
        )
    counts = np.bincount(of_input([n for n in ids if n >= 0], 0), minlength=3000)
    assert counts.min() >= 2 * values and counts.max() - counts.min() <= 2 * values


@pytest.mark.parametrize("name", ["steps", "repeat", "endless inputs"])
def test_each_input_finishes_its_epoch_on_the_old_shares_and_is_then_dealt_anew(name):
    (pipeline, has_steps, _), large, small = ENDLESS[name], numbers(0, 4000), numbers(1, 400)
    made = collections.Counter()

    def build(*share):
        counted = small.map(lambda r: made.update([share]) or r, fields={"id": "int64"})
        return pipeline(large, counted, *share)

    before, states = run_ranks(build, 2, 100, None, has_steps)
    after = [[], []]
    for rank in range(8):
        loader = infeed.Loader(build(rank, 8), steps=10**6 if has_steps else None, memory=1 << 14)
        loader.load_state_dict(states)
        ids = all_ids(itertools.islice(loader, 1000))
        assert abs(shares(ids, 2)[0] - 0.5) < 0.05
        after[0].append(of_input(ids, 0))
        assert made[rank, 8] < 2.5 * len(of_input(ids, 1))
        assert len(json.dumps(loader.state_dict())) < 1.3 * len(json.dumps(states[0]))
    seen = collections.Counter(of_input(before, 0))
    for ids in after[0]:
        # An eighth of the second epoch follows what was left of the first.
        left = next(n for n in range(len(ids)) if ids[n] in seen or ids[n] in ids[:n])
        assert left >= (4000 - len(of_input(before, 0))) // 8 - 10
    total = np.bincount([*of_input(before, 0), *itertools.chain(*after[0])])
    assert total.max() - total.min() <= 2


@pytest.mark.parametrize("name", ENDLESS)
def test_a_rank_that_took_over_resumes_exactly(name):
    (pipeline, has_steps, _), steps = ENDLESS[name], 10**6

    def build(*share):
        return pipeline(numbers(0, 300), numbers(1, 50), *share)

    def loader(state):
        made = infeed.Loader(build(1, 3), steps=steps if has_steps else None)
        made.load_state_dict(json.loads(json.dumps(state)))
        return made

    _, state = run_ranks(build, 2, 11, None, has_steps)
    counts = [1, 1, 1, 2, 3, 5, 8, 13, 21, 34]
    unbroken, ids = all_ids(itertools.islice(loader(state), sum(counts))), []
    for count in counts:
        resumed = loader(state)
        ids += all_ids(itertools.islice(resumed, count))
        state = resumed.state_dict()
    assert ids == unbroken
