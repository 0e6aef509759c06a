"""Changing the number of ranks while a stage holds records of an input's next trip.

The corpora are tiny, so that most windows span the end of a trip. Every token is unique, also among
the trips, so a run is right if it gives none twice, and in the end all that one rank alone gives.
"""

import functools
import itertools
import json
import random

import numpy as np
import pytest
from support import raises

import infeed

SIZES = {"a": 7, "b": 5, "c": 9, "d": 6}
IDS = {"ids": ("int64", [None])}


def halves(record):
    return [{"ids": part} for part in np.array_split(record["ids"], 2)]


HOLDERS = {
    "shuffle": lambda ds: ds.shuffle(8, seed=2),
    "split": lambda ds: ds.pack("ids", 3, split=True),
    "best fit": lambda ds: ds.pack("ids", 16, split=False, window=9),
    "bucket": lambda ds: ds.bucket(["ids"], [4, 6], [3, 2, 2], max_wait=12),
    "by length": lambda ds: ds.batch_by_length(["ids"], 20, window=8),
    "flat_map": lambda ds: ds.flat_map(halves, fields=IDS),
    "map_many": lambda ds: ds.map_many(lambda group: {"ids": group["ids"][::-1]}, 5, fields=IDS),
    "two shuffles": lambda ds: ds.shuffle(7).shuffle(4),
    "shuffle, split": lambda ds: ds.shuffle(5).pack("ids", 3, split=True),
    "split, shuffle": lambda ds: ds.pack("ids", 3, split=True).shuffle(6),
}


def stamp(record, rng):
    return {"ids": record["ids"] + (int(rng.integers(1, 1 << 40)) << 16)}


def corpus(name, at):
    index = list(SIZES).index(name)
    rows = [(index << 12) + (n << 4) + np.arange(2 + n * 3 % 7) for n in range(SIZES[name])]
    return infeed.from_arrays({"ids": rows}).random_map(stamp, fields=IDS).shard(*at)


def mix(inputs, **options):
    return infeed.mix(inputs, [1 + ord(name[0]) % 3 for name in inputs], **options)


def corpora(names, at):
    return {name: corpus(name, at) for name in names}


def with_own_windows(names, at):
    return mix({name: corpus(name, at).repeat().shuffle(4) for name in names})


def nested(names, at):
    inner = mix(corpora(names[1:], at)).shuffle(3)
    return mix({"inner": inner, names[0]: corpus(names[0], at)})


# Each is endless under steps=.
CYCLES = {
    "repeat": lambda names, at: corpus("a", at).repeat(),
    "mix": lambda names, at: mix(corpora(names, at)),
    "mix by length": lambda names, at: mix(corpora(names, at), by="ids"),
    "inputs with windows": with_own_windows,
    "nested": nested,
}


def start(build, world, states=None, allow=()):
    loaders = [infeed.Loader(build((rank, world)), steps=10**6, threads=1) for rank in range(world)]
    for loader in loaders if states else []:
        loader.load_state_dict(json.loads(json.dumps(states)), allow)
    return loaders


def tokens_in(loader, steps):
    rows = itertools.islice(loader, steps)
    return [token for row in rows for token in row["ids"].ravel().tolist() if token]


@functools.cache
def early_tokens(cycle):
    return set(tokens_in(start(functools.partial(CYCLES[cycle], "abc"), 1)[0], 70))


def play(cycle, holder, seed):
    chance = random.Random(f"{cycle} {holder} {seed}")
    names, given, states, world = "abc", [], None, 0

    def build(at):
        return HOLDERS[holder](CYCLES[cycle](names, at))

    for _ in range(5):
        world = chance.choice([each for each in (1, 2, 3) if each != world])
        # The inputs of a mix are numbered anew.
        names = chance.choice(["abc", "acb"] if cycle == "nested" else ["abc", "cab", "bca"])
        loaders = start(build, world, states, "inputs")
        for loader in loaders:
            given += tokens_in(loader, chance.choice([0, 1, 2, 3, 5, 9, 14]))
        states = [loader.state_dict() for loader in loaders]
    passes = [iter(loader) for loader in start(build, chance.randint(1, 3), states)]
    for turn in range(100):
        given += [token for each in passes for token in tokens_in(each, 20)]
        if turn > 1 and early_tokens(cycle) <= set(given):
            break
    assert len(given) == len(set(given)), "Tokens were repeated."
    assert early_tokens(cycle) <= set(given), "Tokens were lost."


@pytest.mark.parametrize(
    "cycle, holder",
    [(cycle, holder) for i, cycle in enumerate(CYCLES) for holder in list(HOLDERS)[i % 2 :: 2]],
)
def test_nothing_is_repeated_or_lost(cycle, holder):
    play(cycle, holder, 0)


def shuffled_repeat(at):
    return corpus("a", at).repeat().shuffle(3)


def state_after(build, steps):
    (loader,) = start(build, 1)
    tokens_in(loader, steps)
    return loader.state_dict()


def test_only_a_window_that_begins_a_trip_says_so():
    begun = [state_after(shuffled_repeat, steps)["position"].get("begun") for steps in (4, 7, 10)]
    assert begun == [None, [0, 2], None]
    finite = infeed.Loader(mix(corpora("abc", (0, 1))).shuffle(30))
    next(iter(finite))
    assert "begun" not in finite.state_dict()["position"]


@pytest.mark.parametrize("damage", [[0], [0, -1], [1, 0, 2], [5, 2], [-1, 2]])
def test_damage_is_refused(damage):
    state = state_after(shuffled_repeat, 7)
    state["position"]["begun"] = damage
    with raises("InvalidArgument", "damaged"):
        start(shuffled_repeat, 2, [state])


@pytest.mark.parametrize("steps", [9, 17, 33])
def test_a_whole_mix_can_be_removed_from_before_the_input_that_is_held(steps):
    def build(weights, at):
        inputs = {"inner": mix(corpora("bc", at)), "a": corpus("a", at), "d": corpus("d", at)}
        chosen = {name: inputs[name] for name in weights}
        return infeed.mix(chosen, list(weights.values())).shuffle(8)

    (loader,) = start(functools.partial(build, {"inner": 0, "a": 1, "d": 1}), 1)
    given = tokens_in(loader, steps)
    for each in start(
        functools.partial(build, {"d": 1, "a": 1}), 2, [loader.state_dict()], "inputs"
    ):
        given += tokens_in(each, 40)
    assert len(given) == len(set(given))
