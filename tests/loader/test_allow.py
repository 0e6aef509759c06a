"""What `load_state_dict(allow=)` accepts and refuses. test_changed_runs.py has the long runs."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from layouts import LAYOUTS, all_ids, make
from support import raises

import infeed

APART = 100_000  # An id is its input's index times this, plus its place.


def numbers(index, count=1000):
    return infeed.from_arrays({"id": index * APART + np.arange(count)})


def mixture(weights, batch=4, steps=100, **options):
    inputs = {name: numbers("abcd".index(name)) for name in weights}
    return infeed.Loader(infeed.mix(inputs, weights, **options).batch(batch), steps=steps)


def after(loader, steps):
    """The ids of so many steps, and the state then."""
    ids = all_ids(itertools.islice(loader, steps))
    return ids, json.loads(json.dumps(loader.state_dict()))


def of_input(ids, index):
    return [n % APART for n in ids if n // APART == index]


@pytest.mark.parametrize(
    ("changes", "needed"),
    [
        ({"weights": {"a": 1, "b": 3}}, ["weights"]),
        ({"weights": {"a": 1, "b": 2, "c": 1}}, ["inputs"]),
        ({"weights": {"b": 1}}, ["inputs"]),
        ({"weights": {"b": 1, "a": 1}}, ["inputs"]),
        ({"steps": 200}, ["steps"]),
        ({"batch": 3}, ["batch"]),
        ({"weights": {"a": 2, "b": 1}, "steps": 50, "batch": 8}, ["weights", "steps", "batch"]),
    ],
)
def test_a_refusal_names_the_allow_that_serves(changes, needed):
    before, state = after(mixture({"a": 1, "b": 1}), 10)
    loader = mixture(**{"weights": {"a": 1, "b": 1}, **changes})
    others = {"weights", "inputs", "steps", "batch"} - {needed[-1]}
    for allow in (), others:
        with raises("FailedPrecondition", "step .* was .* but here is") as caught:
            loader.load_state_dict(state, allow)
        assert f"allow={needed}" in str(caught.value)
    loader.load_state_dict(state, needed)
    batches = list(loader)
    assert len(batches) == changes.get("steps", 100) - 10
    assert {len(batch["id"]) for batch in batches} == {changes.get("batch", 4)}
    for index in range(3):
        ids = of_input(before + all_ids(batches), index)
        assert ids == list(range(len(ids)))


def test_what_no_allow_serves():
    everything = "weights", "inputs", "steps", "batch"
    _, state = after(mixture({"a": 1, "b": 1}), 10)

    def refusal(ds, match, steps=100, state=state):
        with raises("FailedPrecondition", match) as caught:
            infeed.Loader(ds.batch(4), steps=steps).load_state_dict(state, everything)
        assert "allow=" not in str(caught.value)

    a, b, c = (numbers(index) for index in range(3))
    refusal(infeed.mix({"a": a, "b": b}, [1, 2], seed=1), "seed=0.*seed=1")
    refusal(infeed.mix({"a": a, "b": c}, [1, 2]), "other data: step 2")
    refusal(infeed.mix({"a": a, "b": b.shuffle(9)}, [1, 2]), "absent, but here is 'Shuffle")
    refusal(infeed.mix({"c": a, "d": b}, [1, 2]), "None of its inputs is left")
    refusal(infeed.mix([a, b], [1, 2]), "names in both or neither")
    refusal(infeed.mix({"a": a, "b": b}, [1, 1]), "after step 10 .* only 9", steps=9)
    refusal(infeed.mix({"a": a, "b": b}, [1, 1]), "both runs need steps", steps=None)

    _, state = after(infeed.Loader(infeed.mix([a, a, b], [1, 1, 1]).batch(4), steps=100), 10)
    refusal(infeed.mix([a, b], [1, 1]), "not clear which are new or gone", state=state)
    refusal(infeed.mix([a, a, b.shuffle(9)], [1, 1, 1]), "Shuffle", state=state)
    with raises("InvalidArgument", "allow.* is 'seed'"):
        mixture({"a": 1}).load_state_dict(state, ["seed"])


def test_a_mix_that_every_rank_reads_whole_cannot_change():
    def loader(weights):
        ds = infeed.mix([numbers(0).take(500), numbers(1)], weights).shard(0, 2)
        return infeed.Loader(ds.batch(2), steps=50)

    with pytest.warns(match="reads all of"):
        _, state = after(loader([1, 1]), 5)
    with raises("FailedPrecondition", "Every rank reads all of this mix"):
        loader([1, 2]).load_state_dict(state, "weights")


@pytest.mark.parametrize("then", ["split", "best fit", "shuffle"])
def test_the_new_shares_hold_at_once_and_batches_stay_full(then):
    def loader(weights):
        rows = [[np.full(size, 1 + i)] * 500 for i, size in enumerate([3, 30])]
        ds = infeed.mix([infeed.from_arrays({"ids": each}) for each in rows], weights, by="ids")
        ds = ds.shuffle(20) if then == "shuffle" else ds
        rows = ds.pack("ids", 100, split=then != "best fit", window=20)
        return infeed.Loader(rows.batch(4), steps=400)

    first = loader([9, 1])
    list(itertools.islice(first, 200))
    second = loader([1, 3])
    second.load_state_dict(first.state_dict(), "weights")
    tokens = np.array([batch["ids"] for batch in second])
    assert tokens.shape == (200, 4, 100)
    assert then == "best fit" or tokens.all()
    for tenth in np.split(tokens, 10):
        assert abs((tenth == 2).sum() / (tenth > 0).sum() - 0.75) < 0.015
    (mixed,) = (op.mixed for op in second.stats().ops if op.mixed)
    assert abs(mixed["1"].share - 0.75) < 0.002


def test_steps_can_be_given_to_a_run_that_had_none():
    before, state = after(mixture({"a": 1, "b": 1}, steps=None), 10)
    loader = mixture({"a": 1, "b": 1}, steps=30)
    loader.load_state_dict(state, "steps")
    assert before + all_ids(loader) == all_ids(mixture({"a": 1, "b": 1}, steps=40))


def test_a_pass_that_waited_only_for_a_removed_input_ends():
    inputs = {"a": numbers(0, 10), "b": numbers(1, 1000)}
    _, state = after(infeed.Loader(infeed.mix(inputs, [1, 1]).batch(10)), 9)
    loader = infeed.Loader(infeed.mix({"a": inputs["a"]}, [1]).batch(10))
    loader.load_state_dict(state, "inputs")
    assert (all_ids(loader), all_ids(loader)) == ([], list(range(10)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_input_of_any_format_can_be_removed(tmp_path, layout):
    gone = make(tmp_path, layout, [20, 20]).select("id")
    before, state = after(infeed.Loader(infeed.mix([gone, numbers(1)], [1, 1]).batch(4)), 5)
    loader = infeed.Loader(infeed.mix([numbers(1)], [1]).batch(4))
    loader.load_state_dict(state, "inputs")
    assert of_input(before + all_ids(loader), 1) == list(range(1000))


@pytest.mark.parametrize("name", ["a.parquet", "a.json", "a.npy"])
def test_so_can_one_of_tables_or_tokens_within_a_concatenate(tmp_path, name):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text('[{"id": 1}]')
    np.save(tmp_path / "a.npy", np.ones((2, 2), np.uint16))
    read = {"a.parquet": infeed.read_parquet, "a.json": infeed.read_json}.get(
        name, infeed.read_tokens
    )
    gone = infeed.concatenate([read(tmp_path / name).map(lambda _: {"id": 0})] * 2)
    before, state = after(infeed.Loader(infeed.mix([numbers(1), gone], [1, 1]).batch(4)), 5)
    loader = infeed.Loader(infeed.mix([numbers(1)], [1]).batch(4))
    loader.load_state_dict(state, "inputs")
    assert of_input(before + all_ids(loader), 1) == list(range(1000))


def test_other_contents_are_noticed_beside_a_removed_input(tmp_path):
    def loader(names):
        inputs = {name: infeed.read_lines(tmp_path / name) for name in names}
        return infeed.Loader(infeed.mix(inputs, [1] * len(names)))

    for name in "ab":
        (tmp_path / name).write_text(f"{name}\n" * 9000)
    state = loader("ab").state_dict()
    loader("b").load_state_dict(state, "inputs")
    (tmp_path / "b").write_text("c\n" * 9000)
    with raises("FailedPrecondition", "other contents"):
        loader("b").load_state_dict(state, "inputs")


@pytest.mark.parametrize("kind", ["lines", "parquet"])
@pytest.mark.parametrize("counts", [(2, 300), (300, 2)])
def test_an_input_keeps_its_order_though_that_depends_on_the_number_of_inputs(
    tmp_path, kind, counts
):
    if kind == "lines":
        large = make(tmp_path, "jsonl", [100] * 20).select("id")
    else:
        table = pa.table({"id": np.arange(2000), "text": ["x" * 3000] * 2000})
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=100, use_dictionary=False)
        large = infeed.read_parquet(tmp_path / "a.parquet").select("id")

    def loader(count):
        others = {f"input {i}": numbers(1, 5) for i in range(1, count)}
        weights = [1] + [0.01 / count] * len(others)
        ds = infeed.mix({"large": large.shuffle(10), **others}, weights)
        return infeed.Loader(ds.batch(100), steps=22)

    orders = [of_input(all_ids(loader(count)), 0)[:2000] for count in counts]
    assert orders[0] != orders[1], "This no longer tests anything."
    ids, state = after(loader(counts[0]), 7)
    for allow in "inputs", ():
        resumed = loader(counts[1])
        resumed.load_state_dict(state, allow)
        more, state = after(resumed, 7)
        ids += more
    assert of_input(ids, 0)[:2000] == orders[0]


@pytest.mark.parametrize("world", [1, 2])
def test_a_mix_within_a_mix_changes_too(world):
    def loader(inner, rank=0, world=1):
        def part(index):
            return numbers(index, 400).shard(rank, world)

        code = infeed.mix([part(index) for index in inner], list(inner.values()))
        both = infeed.mix([part(0), code.map_many(dict, 7)], [1, 2])  # It holds rows, in order.
        return infeed.Loader(both.map_many(dict, 9).batch(4), steps=999)

    ids, state = after(loader({1: 1, 2: 1}), 5)
    states = [state]
    for inner, steps in ({3: 1, 1: 3, 2: 1}, 1), ({3: 1, 2: 1, 1: 1}, 100):
        loaders = [loader(inner, rank, world) for rank in range(world)]
        for each in loaders:
            each.load_state_dict(states, "inputs")
        parts, states = zip(*(after(each, steps) for each in loaders), strict=True)
        ids += itertools.chain(*parts)
    assert len(ids) == len(set(ids))
    assert all(set(of_input(ids, index)) >= set(range(15)) for index in range(4))


def test_under_concatenate_the_weights_can_change_but_not_the_inputs():
    def loader(weights):
        ds = infeed.mix([numbers(i, 50) for i in range(len(weights))], weights, until="all")
        return infeed.Loader(infeed.concatenate([ds, numbers(9, 50)]).shuffle(20).batch(5))

    before, state = after(loader([1, 1]), 6)
    resumed = loader([1, 9])
    resumed.load_state_dict(state, "weights")
    assert sorted(before + all_ids(resumed)) == sorted(all_ids(loader([1, 1])))
    with raises("FailedPrecondition", "if it is an input of concatenate"):
        loader([1, 1, 1]).load_state_dict(state, "inputs")


def test_the_state_does_not_grow_with_the_number_of_changes():
    sizes, state = [], None
    for change in range(20):
        ds = infeed.mix([numbers(0), numbers(1)], [1, 10 + change]).shuffle(10).batch(4)
        loader = infeed.Loader(ds, steps=1000)
        if state:
            loader.load_state_dict(state, "weights")
        _, state = after(loader, 4)
        sizes.append(len(json.dumps(state)))
    assert max(sizes) < 1200


@pytest.mark.parametrize(("before", "after"), [(1, 2), (3, 1), (2, 3)])
@pytest.mark.parametrize("shifts_first", [True, False])
def test_batches_stay_full_on_another_number_of_ranks(before, after, shifts_first):
    """The rest of the record that each old rank had cut makes a padded row, but no short batch."""

    def loaders(world):
        rows = infeed.from_arrays({"ids": np.arange(1, 1101).reshape(100, 11)})
        for rank in range(world):
            ds = infeed.mix([rows.shard(rank, world)], [1], by="ids").pack("ids", 4, split=True)
            if shifts_first:
                ds = ds.next_token("ids").batch(2, drop_remainder=True)
            else:
                ds = ds.batch(2).next_token("ids")
            yield infeed.Loader(ds, steps=99)

    old = list(loaders(before))
    for loader in old:
        next(iter(loader))
    batches = []
    for loader in loaders(after):
        loader.load_state_dict([each.state_dict() for each in old])
        batches += [next(iter(loader))["targets"]]
        loader.load_state_dict(loader.state_dict())
        batches += [batch["targets"] for batch in itertools.islice(loader, 3)]
    assert {batch.shape for batch in batches} == {(2, 3)}
    rests = [row for batch in batches for row in batch.tolist() if row[-1] == -100]
    assert [row[0] % 11 for row in rests] == [10] * before
