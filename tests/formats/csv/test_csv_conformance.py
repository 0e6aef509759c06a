"""TensorFlow's DecodeCSV cases, with each step's records as the lines of a file."""

import json

import numpy as np
import pytest
from support import ROOT, column, raises

import infeed
from infeed import Feature

SUITE = ROOT / "tests/conformance/csv.jsonl"

# Columns are chosen by name, and a line break in a record is two records in a file.
NO_COUNTERPART = {
    "record/select_unsorted",
    "record/select_repeated",
    "record/select_negative",
    "record/select_count_differs",
    "record/newline_after_delimiter",
}
# What a file gives instead: each column's values, or None for an error.
DIFFERENCES = {
    "record/empty_record_one_column": [[]],
    "record/empty_record_two_columns": [[], []],
    "record/binary_string": None,  # It begins with a NUL, so it needs an encoding.
    "record/trailing_newline": [[1], [b"a"]],
    "record/trailing_cr": [[1], [2]],
    "record/quote_inside_unquoted": [[b'a"b']],
    "record/space_before_quote": [[b"a"], [b' "b"']],
    "record/space_after_quote": [[b"a"], [b"b"]],
    "record/select_bad_quote_before": [[2]],
    "record/select_uneven_records": None,
}


def values(tensor):
    if tensor["dtype"] == "string":
        return list(map(bytes.fromhex, tensor["values"]))
    return [float(value) if isinstance(value, str) else value for value in tensor["values"]]


def feature(default):
    given = values(default)
    return Feature(default["dtype"], default=given[0] if len(given) == 1 else given or None)


def replay(step, path):
    path.write_bytes(b"".join(record + b"\n" for record in values(step["records"])))
    chosen = step.get("select_cols")
    defaults = step["record_defaults"]
    names = [f"column_{i}" for i in chosen or range(len(defaults))]
    ds = infeed.read_csv(
        path,
        dict(zip(names, map(feature, defaults), strict=True)),
        columns=names if chosen else None,
        header=False,
        separator=step.get("field_delim", ","),
        quoting=step.get("use_quote_delim", True),
        missing=step.get("na_value", []),
        decimal=".",
    )
    records = list(ds)
    return [column(records, name) for name in names]


def test_the_suite(tmp_path):
    cases = {case["name"]: case for case in map(json.loads, SUITE.read_text().splitlines())}
    assert set(cases) > NO_COUNTERPART | set(DIFFERENCES)
    for name in sorted(set(cases) - NO_COUNTERPART):
        for step in cases[name]["steps"]:
            outputs = step["expect"].get("outputs")
            expected = outputs and [values(output) for output in outputs]
            if name in DIFFERENCES:
                assert DIFFERENCES[name] != expected
                expected = DIFFERENCES[name]
            elif values(step["records"]) == [b" "]:  # A blank line.
                expected = [[]]
            print(name, step)
            if expected is None:
                with raises(step["expect"].get("error", "InvalidArgument")):
                    replay(step, tmp_path / "case")
            else:
                np.testing.assert_equal(replay(step, tmp_path / "case"), expected)


def test_a_header_must_be_told_from_a_count(tmp_path):
    with pytest.raises(TypeError, match="header must be True or False"):
        infeed.read_csv(tmp_path, header=0)
