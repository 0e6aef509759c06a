"""Where 0.1.0 guessed what text meant, its states load once an option says it."""

import json
from pathlib import Path

import pytest
from support import plain, raises

import infeed
from infeed import Feature

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# Each was saved by 0.1.0 after one record of the file "f", read with no options.
STATES = Path(__file__).with_name("golden_version1_text.json")
TEXT = Feature("str", default="")
CASES = {
    "lines": (infeed.read_lines, "a\nb\nc\n".encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "jsonl": (infeed.read_jsonl, '{"a":1}\n{"a":2}'.encode("utf-32-be"), {"encoding": "utf-32-be"}),
    "csv": (infeed.read_csv, "a\n1\n2\n".encode("utf-16-be"), {"encoding": "utf-16-be"}),
    "thousands": (infeed.read_csv, b'a\n7\n"1,158"\n', {"thousands": ","}),
    "header": (infeed.read_csv, b"a.jpg,x\nb.jpg,y\nc.jpg,z\n", {"header": True}),
    "mistakes": (
        infeed.read_csv,
        b"a,b\n1,-\n-,2\n",
        {"features": {"a": TEXT, "b": TEXT}, "columns": "*"},
    ),
    "separators": (infeed.read_csv, b"a,b\nx,y\n,\nz,w\n", {"skip_empty_rows": False}),
}


def resumed(name, options):
    read, data, _ = CASES[name]
    Path("f").write_bytes(data)
    ds = read("f", **options)
    loader = infeed.Loader(ds)
    loader.load_state_dict(json.loads(STATES.read_text())[name])
    return ds, loader


@pytest.mark.parametrize("name", CASES)
def test_a_state_loads_after_its_upgrade_step(name):
    ds, loader = resumed(name, CASES[name][2])
    rest = plain(list(loader))
    assert rest and rest == plain(list(ds))[1:]


def test_but_not_with_an_option_that_moves_the_records():
    with raises("FailedPrecondition", "encoding=cp1252"):
        resumed("lines", {"encoding": "cp1252"})
    with raises("FailedPrecondition", "skip_empty_rows=False"):
        resumed("separators", {})
