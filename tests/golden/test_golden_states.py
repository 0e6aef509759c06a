"""States saved by earlier builds continue as they did then, on the same data in another place."""

import itertools
import json

import golden_states
import pytest
from support import plain

import infeed

GOLDEN = json.loads(golden_states.FILE.read_text())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    golden_states.write_data(folder)
    return golden_states.cases(folder)


def test_every_case_is_recorded(cases):
    assert set(GOLDEN) == set(cases)


@pytest.mark.parametrize("name", GOLDEN)
def test_a_golden_state(cases, name):
    (ds, steps), state, following = cases[name], GOLDEN[name]["state"], GOLDEN[name]["following"]
    assert golden_states.following(golden_states.resume(ds, steps, state)) == following
    assert golden_states.run_to_the_saving_point(ds, steps).state_dict() == state

    unbroken = infeed.Loader(ds, steps=steps)
    list(unbroken)
    rest = itertools.islice(unbroken, golden_states.BEFORE_SAVING, None)
    assert plain(list(rest))[: golden_states.AFTER_SAVING] == following[0]
