"""Resuming on another number of ranks."""

import collections
import itertools
import json
import random

import numpy as np
import pytest
from layouts import LAYOUTS, all_ids, make
from support import raises

import infeed

pytestmark = pytest.mark.filterwarnings("ignore:Several ranks", "ignore:Each of the")
EXTRA = range(10_000, 10_040)


def with_tokens(ds):
    """A record's tokens are all its id, so that each can be counted."""
    return ds.map(
        lambda record: {"id": np.full(record["id"] % 5 + 1, record["id"])},
        fields={"id": ("int64", [-1])},
    )


def mixed(ds, rank, world):
    other = infeed.from_arrays({"id": np.array(EXTRA)})
    return infeed.mix([ds, other], [3, 1], 2, "all").shard(rank, world).shuffle(11).batch(4)


def each_once(ids):
    return list(ids)


def as_tokens(ids):
    return [n for n in ids for _ in range(n % 5 + 1)]


# How to build it for a rank, and what an epoch holds.
PIPELINES = [
    (lambda ds, *at: ds.shard(*at), each_once),
    (lambda ds, *at: ds.shard(*at).shuffle(20, seed=1).batch(3), each_once),
    (lambda ds, *at: ds.shuffle_global().shard(*at).batch(3), each_once),
    (lambda ds, *at: ds.shuffle_global().shard(*at).shuffle(7).batch(3), each_once),
    (lambda ds, *at: ds.take(10**6).shard(*at).batch(3), each_once),
    (lambda ds, *at: ds.shard(*at).shuffle(9).repeat(2).batch(5), lambda ids: [*ids, *ids]),
    (
        lambda ds, *at: ds.shard(*at).shuffle(9).filter(lambda r: r["id"] % 3).batch(2),
        lambda ids: [n for n in ids if n % 3],
    ),
    (mixed, lambda ids: [*ids, *EXTRA]),
    (
        lambda ds, *at: with_tokens(ds.shard(*at).shuffle(9)).pack("id", 7, split=True, pad=-1),
        as_tokens,
    ),
    (
        lambda ds, *at: with_tokens(ds.shard(*at)).batch_by_length("id", 12, window=30, pad=-1),
        as_tokens,
    ),
]


def start(build, world, states=None, **options):
    loaders = [infeed.Loader(build(rank, world), **options) for rank in range(world)]
    for loader in loaders if states else []:
        loader.load_state_dict(json.loads(json.dumps(states)))
    return loaders


def advance(loaders, steps):
    """The ids of up to that many steps on each rank, and then the states."""
    ids = [all_ids(itertools.islice(loader, steps)) for loader in loaders]
    return [n for part in ids for n in part if n >= 0], [loader.state_dict() for loader in loaders]


@pytest.mark.parametrize("seed", range(80))
def test_nothing_is_lost_or_repeated_over_any_sequence_of_worlds(tmp_path, seed):
    rng = random.Random(seed)
    counts = [rng.choice([1, 2, 9, 40, 150]) for _ in range(rng.randint(1, 5))] + [0]
    ds = make(tmp_path, list(LAYOUTS)[seed // 10], counts, most=rng.choice([0, 1500]))
    pipeline, expected = PIPELINES[seed % 10]
    expected = sorted(expected(range(sum(counts))))
    got, states = [], None
    for steps in [rng.choice([0, 1, 2, 5, 17]) for _ in range(3)] + [None]:
        world = rng.randint(1, 5)
        loaders = start(lambda *at: pipeline(ds, *at), world, states)
        # A rank that has finished the epoch sits out the rest of it.
        ids, _ = advance([loader for loader in loaders if loader.epoch == 0], steps)
        states = [loader.state_dict() for loader in loaders]
        rng.shuffle(states)
        got += ids
    assert sorted(got) == expected
    assert sorted(advance(loaders, None)[0]) == expected


def test_the_new_ranks_get_about_equal_steps_and_resume_exactly(tmp_path):
    ds = make(tmp_path, "tfrecord", [900])

    def build(rank, world):
        return ds.shard(rank, world).shuffle(50).batch(3)

    _, states = advance(start(build, 3), 10)
    for world in 2, 7:
        rests = [all_ids(loader) for loader in start(build, world, states)]
        assert all(abs(len(rest) - 810 / world) <= 15 for rest in rests)
        _, later = advance(start(build, world, states), 20)
        for rank, loader in enumerate(start(build, world)):
            loader.load_state_dict(later[rank])
            assert loader.state_dict() == later[rank]
            rest = all_ids(loader)
            assert rest and rest == rests[rank][-len(rest) :] and len(rests[rank]) - len(rest) > 55


def test_with_steps_every_round_that_was_begun_is_finished(tmp_path):
    ds = make(tmp_path, "tfrecord", [40])

    def build(rank, world):
        uneven = ds.shard(rank, world).filter(lambda r: r["id"] < 20 or r["id"] % 2)
        return uneven.random_map(lambda r, rng: {"id": rng.integers(1 << 40) * 100 + r["id"]})

    ids, states = advance(start(build, 2, steps=25), None)
    assert states[0]["round"] != states[1]["round"]
    loaders = start(build, 3, states, steps=25)
    for _ in range(8):
        ids += advance(loaders, None)[0]
    assert len(set(ids)) == len(ids)
    for epoch in range(5):
        alone = infeed.Loader(build(0, 1))
        alone.set_epoch(epoch)
        assert set(all_ids(alone)) <= set(ids)


def test_endless_streams_all_go_on(tmp_path):
    ds = make(tmp_path, "fixed", [60])

    def build(rank, world):
        return ds.shard(rank, world).shuffle(5).repeat()

    ids, states = advance(start(build, 3), 7)
    for _ in range(2):
        more, states = advance(start(build, 1, states), 3 * 13 if len(ids) < 60 else 60)
        ids += more
    assert collections.Counter(ids) == dict.fromkeys(range(60), 2)


def test_states_that_do_not_fit_are_refused(ids):
    ds = ids(40)
    _, states = advance(start(lambda *at: ds.shard(*at).batch(2), 3), 2)
    loader = infeed.Loader(ds.shard(0, 3).batch(2))
    with raises("FailedPrecondition", "that of rank 1 of 3, but this is rank 0 of 3"):
        loader.load_state_dict(states[1])
    for wrong in states[:2], [states[0], *states], [*states[:2], states[0]]:
        with raises("FailedPrecondition", "Each rank's state is needed once"):
            loader.load_state_dict(wrong)
    with raises("FailedPrecondition", "another pipeline"):
        infeed.Loader(ds.shard(0, 3).batch(4)).load_state_dict(states)
    with raises("FailedPrecondition", "other data"):
        infeed.Loader(ds.shard(0, 2).batch(2)).load_state_dict(
            advance(start(lambda *at: infeed.from_arrays({"id": [1]}).shard(*at), 3), 0)[1]
        )

    (alone,) = start(lambda *at: ds.shard(*at).batch(2), 1, states)
    state = alone.state_dict()
    for index in range(6):
        damaged = json.loads(json.dumps(state))
        damaged["position"]["streams"][index] = -1
        with raises("InvalidArgument", "damaged"):
            alone.load_state_dict(damaged)


def test_the_middle_of_a_later_epoch_is_restored_in_new_processes(tmp_path, run_script):
    ds = make(tmp_path, "tfrecord", [30, 30])
    loaders = start(lambda *at: ds.shard(*at).shuffle(8, seed=3), 2)
    for _ in range(3):
        advance(loaders, None)
    passes = [iter(loader) for loader in loaders]
    for each in passes:
        next(each)
    states = json.dumps([loader.state_dict() for loader in loaders])
    code = """
        import json, sys, infeed
        ds = infeed.read_tfrecord(sys.argv[1]).parse_example({"id": infeed.Feature("int64")})
        loader = infeed.Loader(ds.shard(int(sys.argv[2]), 2).shuffle(8, seed=3))
        loader.load_state_dict(json.loads(sys.argv[3]))
        print(loader.epoch, [int(record["id"]) for record in loader])
    """
    for rank, rest in enumerate(passes):
        assert run_script(code, tmp_path / "part-*", rank, states) == f"3 {all_ids(rest)}"


def test_a_batch_may_change_size_only_where_nothing_counts_batches(tmp_path):
    ds = make(tmp_path, "tfrecord", [300])

    def build(rank, world):
        return ds.shard(rank, world).shuffle(20).batch(24 // world).map(dict)

    first, states = advance(start(build, 2), 3)
    assert sorted(first + advance(start(build, 3, states), None)[0]) == list(range(300))
    with raises("FailedPrecondition", "size of a batch must stay"):
        start(build, 4, advance(start(build, 3, states), 2)[1])
    for counting in (
        lambda rank, world: build(rank, world).take(99),
        lambda rank, world: build(rank, world).map_many(dict, 4),
        lambda rank, world: ds.batch(24 // world).shard(rank, world),
    ):
        with raises("FailedPrecondition", "another pipeline"):
            start(counting, 3, advance(start(counting, 2), 1)[1])


def test_ranks_in_different_epochs_repeat_none(tmp_path):
    ds = make(tmp_path, "fixed", [20])
    loaders = start(lambda *at: ds.shard(*at), 2)
    ids = advance(loaders[1:], None)[0]
    more, states = advance(loaders, 3)
    (alone,) = start(lambda *at: ds.shard(*at), 1, states)
    while alone.epoch < 3:
        more += all_ids(alone)
    assert collections.Counter(ids + more) == dict.fromkeys(range(20), 3)


def test_sharing_a_stream_that_no_cycle_can_take_over_warns(ids):
    def build(rank, world):
        return infeed.concatenate([ids(4), ids(9).repeat()]).shard(rank, world)

    with pytest.warns(match="may never end"):
        advance(start(build, 4, advance(start(build, 1), 2)[1]), 1)
