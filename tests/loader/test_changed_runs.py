"""Seeded runs whose weights, inputs, steps, batch size and ranks change at checkpoints.

The model is a set. Every token is unique, also among the trips through its corpus, so a run is
right if it gives no token twice, and in the end all that a plain loop over each corpus would.
"""

import collections
import dataclasses
import functools
import itertools
import json
import random

import numpy as np
import pytest

import infeed

DOCUMENTS = 72
NAMES = "abcde"

# Each gives rows for `batch`, or batches of its own.
AFTER_THE_MIX = {
    "nothing": lambda ds: ds,
    "split": lambda ds: ds.pack("ids", 7, split=True),
    "filter, split": lambda ds: ds.filter_length("ids", min=1).pack("ids", 7, split=True),
    "best fit": lambda ds: ds.pack("ids", 16, split=False, window=9),
    "shuffle": lambda ds: ds.shuffle(8, seed=2),
    "shuffle, split": lambda ds: ds.shuffle(5).pack("ids", 7, split=True),
    "split, shuffle": lambda ds: ds.pack("ids", 7, split=True).shuffle(4),
    "bucket": lambda ds: ds.bucket(["ids"], [4, 9], [3, 2, 2], max_wait=12),
    "by length": lambda ds: ds.batch_by_length(["ids"], 30, window=8),
}
HOLD_ONE_RECORD = "nothing", "split", "filter, split"


def stamp(record, rng):
    return {"ids": record["ids"] + (int(rng.integers(1, 1 << 30)) << 24)}


@functools.cache
def documents(name):
    index = NAMES.index(name)
    lengths = np.random.default_rng(index).integers(0, [4, 16, 9, 13, 6][index], DOCUMENTS)
    rows = [(index << 20) + (n << 8) + np.arange(size) for n, size in enumerate(lengths)]
    return infeed.from_arrays({"ids": rows})


def corpus(name, rank=0, world=1):
    ds = documents(name).random_map(stamp, fields={"ids": ("int64", [None])})
    return ds.shard(rank, world) if name in "ad" else ds.shard(rank, world).shuffle(6)


def corpus_of(token):
    return NAMES[token >> 20 & 15]


def tokens_in(batches):
    return [token for batch in batches for token in batch["ids"].ravel().tolist() if token]


@functools.cache
def first_trip(name, place, repeats):
    """The tokens of a corpus, as the input of that name, or else at that place, has them."""
    inputs = {name: corpus(name)} if place is None else [corpus(name)] * (place + 1)
    weights = [0] * (place or 0) + [1]
    return set(tokens_in(infeed.mix(inputs, weights, until="all_seen" if repeats else "all")))


@dataclasses.dataclass(frozen=True)
class Run:
    after: str
    by: str | None
    named: bool
    steps: int | None
    weights: dict
    world: int = 1
    batch: int = 2

    def loader(self, rank):
        inputs = {name: corpus(name, rank, self.world) for name in self.weights}
        ds = infeed.mix(
            inputs if self.named else list(inputs.values()),
            list(self.weights.values()),
            until="all_seen" if self.steps else "all",
            by=self.by,
        )
        ds = AFTER_THE_MIX[self.after](ds)
        if self.after not in ("bucket", "by length"):
            ds = ds.batch(self.batch)
        return infeed.Loader(ds, threads=1 + rank % 2, steps=self.steps)

    def resumed(self, states, allow=()):
        loaders = [self.loader(rank) for rank in range(self.world)]
        for loader in loaders:
            loader.load_state_dict(json.loads(json.dumps(states)), allow)
        return loaders


def changed(run, chance, unused):
    """The run with some of everything changed, and what must be allowed for that."""
    weights, allow = dict(run.weights), set()
    if chance.random() < 0.6:
        weights = {name: chance.choice([0, 1, 2, 5]) for name in weights}
        allow.add("weights")
    if chance.random() < 0.4 and unused:
        weights = {unused.pop(): 2, **weights}
        allow.add("inputs")
    removable = [name for name in run.weights if name != "a"]
    if chance.random() < 0.4 and removable:
        del weights[chance.choice(removable)]
        allow.add("inputs")
    weights["a"] = weights["a"] or 1
    run = dataclasses.replace(run, weights=weights)
    if chance.random() < 0.3 and run.steps:
        run = dataclasses.replace(run, steps=run.steps + 100)
        allow.add("steps")
    if chance.random() < 0.3:
        run = dataclasses.replace(run, batch=chance.randint(1, 3))
        allow.add("batch")
    if chance.random() < 0.4:
        run = dataclasses.replace(run, world=chance.randint(1, 3))
    return run, allow


def play(seed):
    """Checks one run, and returns how many of its changes were made and refused."""
    chance = random.Random(seed)
    after = list(AFTER_THE_MIX)[seed % len(AFTER_THE_MIX)]
    by, steps = chance.choice(["ids", "ids", None]), chance.choice([1000, 1000, None])
    run = Run(after, by, chance.random() < 0.6, steps, {"a": 1, "b": 3, "c": 2})
    run = dataclasses.replace(run, world=chance.choice([1, 1, 2]))
    places, unused = {"a": 0, "b": 1, "c": 2}, ["e", "d"]
    loaders = [run.loader(rank) for rank in range(run.world)]
    given, outcomes = [], collections.Counter()
    for _ in range(4):
        count = chance.choice([0, 1, 1, 2, 4])
        for loader in loaders:
            given += tokens_in(itertools.islice(loader, count)) if count else []
        states = [loader.state_dict() for loader in loaders]
        if any(state["epoch"] for state in states):
            return outcomes  # A rank's share has ended, and would miss an input that is added.
        new, allow = changed(run, chance, unused)
        try:
            loaders = new.resumed(states, allow)
            for loader in loaders:
                loader.peek()
        except infeed.Error as error:
            if error.code == "OutOfRange":
                return outcomes
            reason = "removed" if "has been removed" in str(error) else "shared"
            assert reason == "removed" or "ranks are sharing out" in str(error), error
            assert reason == "shared" or after not in HOLD_ONE_RECORD, error
            outcomes[reason] += 1
            loaders = run.resumed(states)
            continue
        for name in new.weights.keys() - run.weights.keys():
            places[name] = max(places[each] for each in run.weights) + 1
        run = new
        outcomes["made"] += 1

    wanted = set()
    for name, weight in run.weights.items():
        if weight:
            wanted |= first_trip(name, None if run.named else places[name], bool(run.steps))
    passes = [iter(loader) for loader in loaders]
    for _ in range(60):
        given += tokens_in(batch for each in passes for batch in itertools.islice(each, 15))
        if run.steps and wanted <= set(given):
            break
    assert not wanted - set(given), "Tokens were lost."
    assert len(given) == len(set(given)), "Tokens were repeated."
    return outcomes


@pytest.mark.parametrize("seed", range(54))
def test_nothing_is_repeated_or_lost(seed):
    assert play(seed).total() > 0


@pytest.mark.parametrize("after", AFTER_THE_MIX)
@pytest.mark.parametrize("by", ["ids", None])
def test_a_changed_run_itself_resumes_exactly(after, by):
    run = Run(after, by, True, 1000, {"a": 1, "b": 3, "c": 2})
    loader = run.loader(0)
    for weights in {"e": 4, "c": 1, "a": 2, "b": 0}, {"e": 1, "c": 5, "a": 1, "b": 1}:
        next(iter(loader))
        run = dataclasses.replace(run, weights=weights)
        (loader,) = run.resumed([loader.state_dict()], "inputs" if not weights["b"] else "weights")
    states, batches = [loader.state_dict()], []
    for batch in itertools.islice(loader, 16):
        batches.append(batch["ids"].tolist())
        states.append(loader.state_dict())
    for at in range(0, 12, 2):
        (again,) = run.resumed([states[at]])
        assert again.state_dict() == states[at]
        assert [each["ids"].tolist() for each in itertools.islice(again, 4)] == batches[at:][:4]


@pytest.mark.parametrize("after", AFTER_THE_MIX)
@pytest.mark.parametrize("by", ["ids", None])
def test_any_input_can_be_removed_after_a_while_with_no_weight(after, by):
    run = Run(after, by, True, 1000, {"a": 1, "b": 3, "c": 2})
    loader = run.loader(0)
    given = tokens_in(itertools.islice(loader, 3))
    for weights, steps in ({"a": 1, "b": 0, "c": 2}, 20), ({"a": 1, "c": 2}, 150):
        run = dataclasses.replace(run, weights=weights)
        (loader,) = run.resumed([loader.state_dict()], ["weights", "inputs"])
        given += (last := tokens_in(itertools.islice(loader, steps)))
    assert {corpus_of(token) for token in last} == {"a", "c"}
    assert len(given) == len(set(given))
    assert set(given) >= first_trip("a", None, True) | first_trip("c", None, True)
