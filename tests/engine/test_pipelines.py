"""Random pipelines against a plain model, against other settings, and against being resumed."""

import json
import random
import re

import pytest
from pipelines import Composer
from support import plain

import infeed
from infeed import _core

END = "The end of a pass"
EPOCHS = 3


def events(loader):
    while loader.epoch < EPOCHS:
        yield from map(plain, loader)
        yield END


def settings(ds, chance):
    # A window must fit the budget.
    windows = any(re.search("Shuffle|Bucket|ByLength|Pack", op.op_type) for op in ds.graph())
    memory = chance.choice([None, 2**16 if windows else 1, 2**20 if windows else 1000])
    return {"threads": chance.choice([1, 2, 5]), "memory": memory}


def with_resumes(ds, chance, every, **options):
    """The events of a run that keeps moving to a new Loader, at random points."""
    seen, loader = [], infeed.Loader(ds, **options)
    while loader.epoch < EPOCHS:
        for event in events(loader):
            seen.append(event)
            if chance.random() * every < 1:
                break
        state = json.dumps(loader.state_dict())
        loader = infeed.Loader(ds, **settings(ds, chance), **options)
        loader.load_state_dict(json.loads(state))
        assert json.dumps(loader.state_dict()) == state
    return seen


@pytest.mark.filterwarnings("ignore:skip.. after shuffle")
@pytest.mark.parametrize("seed", range(80))
def test_a_random_pipeline(seed, tmp_path):
    chance = random.Random(seed)
    pipeline = Composer(chance, tmp_path).pipeline()
    ds, first = pipeline.ds, pipeline.output
    loader = infeed.Loader(ds)
    unbroken = list(events(loader))
    assert unbroken[: len(first) + 1] == [*first, END], ds
    try:
        length = len(loader)
    except TypeError:
        length = None
    assert length is None or len(unbroken) == (length + 1) * EPOCHS, ds

    assert list(events(infeed.Loader(ds, **settings(ds, chance)))) == unbroken, ds
    every = len(unbroken) / 12
    assert with_resumes(ds, chance, every) == unbroken, ds

    stream = [event for event in unbroken if event != END]
    if all(a != END or b != END for a, b in zip([END, *unbroken], unbroken, strict=False)):
        steps = chance.randint(1, len(stream) // EPOCHS)
        expected = [e for n in range(EPOCHS) for e in (*stream[n * steps :][:steps], END)]
        if any(given.get("until", "all") != "all" for _, _, given, _ in _core.calls(ds._native)):
            expected = list(events(infeed.Loader(ds, steps=steps)))  # Its inputs go on.
        assert with_resumes(ds, chance, steps / 3, steps=steps) == expected, ds
