"""With `by`, a mix's weights are shares of a field's length."""

import itertools
import json
import pickle
import random

import numpy as np
import pytest
from support import plain, raises

import infeed


def corpus(index, lengths):
    """Each token is the corpus's index."""
    rows = [np.full(length, index) for length in lengths]
    return infeed.from_arrays({"ids": rows, "doc": np.arange(len(rows))})


def lengths_near(mean, count, seed=0):
    return np.random.default_rng(seed).integers(mean // 2, mean * 3 // 2 + 1, count)


def tokens_of(elements):
    return np.concatenate([element["ids"].ravel() for element in elements])


def worst_tenth(tokens, weights):
    wanted = np.array(weights) / sum(weights)
    return max(
        np.abs(np.bincount(tenth, minlength=len(weights)) / len(tenth) - wanted).max()
        for tenth in np.array_split(tokens, 10)
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_shares_hold_in_every_tenth_though_lengths_differ_a_hundredfold(seed):
    chance = random.Random(seed)
    weights = [chance.choice([1, 2, 7]) for _ in range(3)]
    world = [1, 1, 1, 2][seed]
    short = lengths_near(10, 3000, seed) * (np.arange(3000) % 3 > 0)  # A third are empty.
    lengths = short, lengths_near(1000, 40, seed), lengths_near(100, 700, seed)
    for rank in range(world):
        inputs = [corpus(i, each).shard(rank, world).shuffle(50) for i, each in enumerate(lengths)]
        ds = infeed.mix(inputs, weights, seed, by="ids").select("ids").pack("ids", 1000, split=True)
        assert worst_tenth(tokens_of(infeed.Loader(ds.batch(8), steps=200)), weights) < 0.01


@pytest.mark.parametrize("until", ["all_seen", "all", "first"])
def test_each_input_is_always_within_a_record_of_its_share(until):
    lengths = [lengths_near(8, 900), lengths_near(300, 40), lengths_near(30, 50)]
    weights = np.array([5, 4, 1])
    ds = infeed.mix([corpus(*each) for each in enumerate(lengths)], weights, 3, until, "ids")
    totals, counts = np.zeros(3), np.zeros(3, int)
    sizes, longest = np.array([len(n) for n in lengths]), np.array([max(n) for n in lengths])
    for record in ds:
        index = record["ids"][0]
        assert record["doc"] == counts[index] % sizes[index]
        totals[index] += len(record["ids"])
        counts[index] += 1
        going = counts < sizes if until == "all" else np.ones(3, bool)
        earliest, latest = ((totals + sign * longest) / weights for sign in (-1, 1))
        assert not going.any() or earliest[going].max() <= latest[going].min()
    if until == "all":
        assert counts.tolist() == sizes.tolist()
    else:
        assert (counts / sizes).max() == 1 if until == "first" else (counts / sizes).min() == 1


def test_the_errors_of_many_ranks_cancel():
    """Each gives a few records only, so a rare input must not get the first turn on all."""
    inputs = [corpus(0, [100] * 400), corpus(1, [100] * 400)]
    ds = infeed.mix(inputs, [0.95, 0.05], by="ids")
    tokens = np.concatenate([tokens_of(ds.shard(rank, 100).take(4)) for rank in range(100)])
    assert 0.02 < tokens.mean() < 0.08


@pytest.mark.parametrize("until", ["all_seen", "all", "first"])
@pytest.mark.parametrize("steps", [None, 150])
def test_the_order_is_fixed_and_resumes_anywhere(until, steps):
    inputs = {
        "short": corpus(0, lengths_near(4, 90) * (np.arange(90) % 4 > 0)).shuffle(20),
        "long": corpus(1, lengths_near(60, 9)),
        "idle": corpus(2, [5]),
    }
    ds = infeed.mix(inputs, [2, 3, 0], until=until, by="ids", source="from")
    loader = infeed.Loader(ds, threads=1, steps=steps)
    records, states = zip(*((plain(each), loader.state_dict()) for each in loader), strict=True)
    assert max(len(json.dumps(state)) for state in states) < 1200
    other = infeed.Loader(pickle.loads(pickle.dumps(ds)), threads=3, memory=30_000, steps=steps)
    assert [(plain(each), other.state_dict()) for each in other] == list(
        zip(records, states, strict=True)
    )
    for at in range(0, len(records), 7):
        other.load_state_dict(states[at])
        assert plain(list(other)) == list(records[at + 1 :])


def test_failed_rows_count_for_nothing(tmp_path):
    lines = ['{"ids": [0, 0, 0, 0]}', "damaged", '{"ids": "text"}'] * 100
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    damaged = infeed.read_jsonl(tmp_path / "a.jsonl", {"ids": infeed.Feature("int64", [None])})
    ds = infeed.mix([damaged, corpus(1, [8] * 50).select("ids")], [1, 1], until="all", by="ids")
    loader = infeed.Loader(ds.skip_errors(200))
    assert worst_tenth(tokens_of(loader), [1, 1]) <= 0.1
    assert len(loader.skipped()) == 200
    with pytest.raises(infeed.Error, match=r"a\.jsonl.*Line 2"):
        list(ds)


def test_an_input_with_no_tokens_is_an_error_and_does_not_starve_the_others():
    inputs = [corpus(0, [3] * 9), corpus(1, [0, 0])]
    with raises("FailedPrecondition", "all empty or damaged, so the mix cannot keep its weights"):
        list(infeed.mix(inputs, [1, 1], by="ids"))
    assert len(list(infeed.mix(inputs, [1, 1], until="all", by="ids"))) == 11


def test_bytes_of_text_and_fields_of_a_callback_are_counted():
    texts = [infeed.from_arrays({"text": [text] * 60}) for text in ("a", "bbbbbb")]
    for inputs in texts, [each.map(lambda record: record) for each in texts]:
        records = itertools.islice(infeed.mix(inputs, [1, 1], by="text"), 70)
        assert sum(len(record["text"]) == 1 for record in records) == 60


def test_the_statistics_give_shares_of_the_length():
    ds = infeed.mix({"a": corpus(0, [2] * 30), "b": corpus(1, [20])}, [1, 1], until="all", by="ids")
    loader = infeed.Loader(ds)
    assert len(list(loader)) + len(list(loader)) == 62
    (mixed,) = (op.mixed for op in loader.stats().ops if op.mixed)
    assert mixed["a"] == infeed.MixInputStats(0.5, 60, 0.75, 1, length=120)
    assert "of the length" in str(loader.stats())


def test_a_field_with_no_length_is_refused():
    ds = corpus(0, [1, 2])
    with raises("InvalidArgument", "'doc'.* has no length"):
        infeed.mix([ds], [1], by="doc")
    with raises("InvalidArgument", "'tokens'"):
        infeed.mix([ds], [1], by="tokens")
    with raises("InvalidArgument", "Mix before batching"):
        infeed.mix([ds.batch(2)], [1], by="ids")
    with raises("InvalidArgument", "'tokens'"):
        list(infeed.mix([ds.map(lambda record: record)], [1], by="tokens"))
