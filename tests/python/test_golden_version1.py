"""A state of format version 1 finishes its trip through the data as it would have."""

import json

import golden_version1
import pytest

import infeed

pytestmark = pytest.mark.filterwarnings("ignore:Several ranks")
GOLDEN = json.loads(golden_version1.FILE.read_text())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version1")
    golden_version1.write_data(folder)
    return golden_version1.cases(folder)


def resumed(case, state):
    make, steps, *_ = case
    loader = infeed.Loader(make(), steps=steps)
    loader.load_state_dict(state)
    return loader


def test_every_case_is_recorded(cases):
    assert set(GOLDEN) == set(cases)


@pytest.mark.parametrize("name", GOLDEN)
def test_the_trip_under_way_is_finished_in_its_order(cases, name):
    if name.startswith("parquet"):
        pytest.importorskip("pyarrow")
    loader = resumed(cases[name], GOLDEN[name]["state"])
    assert golden_version1.following(loader, cases[name][-1]) == GOLDEN[name]["following"]
