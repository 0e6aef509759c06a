"""A state of format version 1 finishes its trip through the data as it would have."""

import itertools
import json

import golden_orders
import golden_states
import golden_version1
import numpy as np
import pytest
from golden_orders import RECORDS
from layouts import all_ids
from support import raises

import infeed

pytestmark = pytest.mark.filterwarnings("ignore:Several ranks")
GOLDEN = json.loads(golden_version1.FILE.read_text())
STATES = json.loads(golden_version1.STATES.read_text())
RANKS = json.loads(golden_version1.RANKS.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version1")
    golden_version1.write_data(folder)
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    return golden_version1.cases(folder)


@pytest.fixture(scope="module")
def small_cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    golden_states.write_data(folder)
    return golden_states.cases(folder)


def resumed(case, state):
    make, steps, *_ = case
    loader = infeed.Loader(make(), steps=steps)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def test_every_case_is_recorded(cases, folder):
    assert set(GOLDEN) == set(cases)
    assert set(RANKS) == set(golden_version1.cases_of_ranks(folder))


@pytest.mark.parametrize("name", GOLDEN)
def test_the_trip_under_way_is_finished_in_its_order(cases, name):
    loader = resumed(cases[name], GOLDEN[name]["state"])
    assert golden_version1.following(loader, cases[name][-1]) == GOLDEN[name]["following"]


@pytest.mark.parametrize("name", GOLDEN)
def test_a_state_of_version_2_records_a_trip_of_the_old_kind(cases, name):
    """Saving and loading again and again changes nothing, also beyond the old trip."""
    case, state = cases[name], GOLDEN[name]["state"]
    counts = [0, 1, 2, 11, 60, 250, 1000, 4500]
    unbroken = golden_version1.following(resumed(case, state), sum(counts))
    elements = []
    for count in counts:
        loader = resumed(case, state)
        part = list(itertools.islice(loader, count))
        elements += part
        state = loader.state_dict()
        assert state["version"] == 2
        if len(part) < count:
            break
    assert golden_orders.digest(elements) == unbroken


@pytest.mark.parametrize("name", STATES)
def test_every_stage_finishes_its_pass(small_cases, name):
    loader = golden_states.resume(*small_cases[name], STATES[name]["state"])
    assert golden_states.following(loader)[0] == STATES[name]["following"][0]


@pytest.mark.parametrize("name", RANKS)
def test_other_ranks_finish_the_epoch(folder, name):
    make = golden_version1.cases_of_ranks(folder)[name]
    assert golden_version1.rests_on_other_ranks(make, RANKS[name]["states"]) == RANKS[name]["rests"]


@pytest.mark.parametrize(
    ("name", "ahead"), [("steps", RECORDS - 120), ("repeat", RECORDS - 120), ("first window", None)]
)
def test_later_trips_have_the_new_order(cases, name, ahead):
    make, steps, before, _ = cases[name]
    loader, fresh = resumed(cases[name], GOLDEN[name]["state"]), infeed.Loader(make(), steps=steps)
    if ahead is None:
        list(loader)
        fresh.set_epoch(1)
        assert all_ids(loader) == all_ids(fresh)
    else:
        later = all_ids(itertools.islice(loader, ahead, ahead + RECORDS))
        assert later == all_ids(itertools.islice(fresh, before + ahead, before + ahead + RECORDS))


@pytest.mark.parametrize("name", ["a window of two trips", "endless mix"])
def test_an_endless_run_does_not_stay_in_the_old_order(cases, name):
    loader = resumed(cases[name], GOLDEN[name]["state"])
    assert "rules" in json.dumps(loader.state_dict())
    ids = np.array(all_ids(itertools.islice(loader, 5 * RECORDS)))
    assert "rules" not in json.dumps(loader.state_dict())
    assert np.ptp(np.bincount(ids)) <= 3


def test_a_window_of_two_trips_repeats_nothing_on_other_ranks():
    """Version 1 wrote these states after the records 3 and 6."""
    steps = "FromArrays(records=8, sample=2df00b04e5ab64d4, 'id': int64[])", "Shard()", "Repeat()"
    common = {"format": "infeed.Loader", "version": 1, "epoch": 0, "world": 2}
    common["pipeline"] = [*steps, "Shuffle(window=6, seed=0)"]
    window = {"given": [1], "inputs": [{}], "size": [6]}
    states = [
        {**common, "rank": rank, "position": {**window, "hash": [saved]}}
        for rank, saved in enumerate([231457053638309, 26643232802920])
    ]
    ds = infeed.from_arrays({"id": np.arange(8)}).shard(0, 1).repeat().shuffle(6)
    loader = infeed.Loader(ds)
    loader.load_state_dict(states)
    ids = [3, 6, *(int(record["id"]) for record in itertools.islice(loader, 22))]
    assert np.bincount(ids).tolist() == [3] * 8


def test_a_changed_default_names_the_argument_that_continues_the_run(folder):
    ids = golden_orders.sources(folder)["tfrecord"]
    with raises("FailedPrecondition", r"by=infeed\.POSITION"):
        infeed.Loader(ids.shuffle(50).split([3, 1], 2)[1]).load_state_dict(GOLDEN["split"]["state"])
    mixed = infeed.mix([ids.shuffle(30), ids.take(500)], [1, 1], 3)
    with raises("FailedPrecondition", 'until="all"'):
        infeed.Loader(mixed).load_state_dict(GOLDEN["mix"]["state"])


def test_so_does_a_filter_that_measured_something_else(folder):
    spectra = infeed.from_arrays({"x": [np.ones((4, 1 + n % 7)) for n in range(20)]})
    lists = infeed.read_jsonl(folder / "lists")
    texts = infeed.read_jsonl(folder / "lists", {"tokens": infeed.Feature("json")}, columns="*")
    for unchanged, upgraded, field, count in (
        (spectra, spectra, "x", 20),
        (lists, texts, "tokens", 9),
    ):
        loader = infeed.Loader(upgraded.filter_length(field, max=5, axis=0))
        state = loader.state_dict() | {"version": 1}
        state["pipeline"][-1] = state["pipeline"][-1].replace(", axis=0", "")
        with raises("FailedPrecondition", "filter_length axis=0"):
            infeed.Loader(unchanged.filter_length(field, max=5)).load_state_dict(state)
        loader.load_state_dict(state)
        assert len(list(loader)) == count


def test_an_upgrade_excuses_no_other_change(folder):
    rows = [[n] * (n % 7 + 1) for n in range(60)]
    pairs = infeed.from_arrays({"id": np.arange(60), "input_ids": rows, "labels": rows})
    other = pairs.batch(5, pad={"input_ids": 9, "labels": -100}).select("id", "input_ids")
    with raises("FailedPrecondition", "size=4"):
        infeed.Loader(other).load_state_dict(GOLDEN["batch"]["state"])


def test_ranks_that_had_no_shard_share_what_is_left(folder, cases):
    ids, state = golden_orders.sources(folder)["tfrecord"], GOLDEN["no shard"]["state"]
    parts = []
    for rank, saved in enumerate([state, [state] * 3, [state]]):
        loader = infeed.Loader(ids.shard(rank, 3).shuffle(50))
        loader.load_state_dict(saved)
        parts += all_ids(loader)
    assert sorted(parts) == sorted(all_ids(resumed(cases["no shard"], state)))
