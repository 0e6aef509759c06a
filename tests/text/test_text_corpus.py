"""CSV, JSON Lines and text that other projects wrote, against what Python read from them."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest
from support import CORPUS, plain, raises

import infeed
from infeed import Feature


def files(kind):
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{CORPUS} is absent"))]
    lines = map(json.loads, (CORPUS / "manifest.jsonl").read_text().splitlines())
    return [pytest.param(f, id=Path(f["path"]).name) for f in lines if f["format"] == kind]


def digest(parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()


@pytest.mark.parametrize("file", files("csv"))
def test_csv(file):
    path, expected = CORPUS / file["path"], file["expected"]
    if "ragged" in path.name:
        with raises("InvalidArgument", "Line 2, column 4: The row has 4 cells.*has 3 columns"):
            list(infeed.read_csv(path))
        return
    header = expected.get("first_row") or expected["rows"][0]
    inferred = infeed.read_csv(path, skip_empty_rows=False)
    assert list(inferred.fields) == list(filter(None, header))
    assert len(list(inferred)) == expected["row_count"] - 1
    ds = infeed.read_csv(path, dict.fromkeys(header, Feature("str", default="")))
    rows = [header, *(list(row.values()) for row in ds)]
    assert rows[-1] == (expected.get("last_row") or expected["rows"][-1])
    assert digest(cell.encode() for row in rows for cell in row) == expected["payload_sha256"]


@pytest.mark.parametrize("file", files("jsonl"))
def test_jsonl(file):
    path, expected = CORPUS / file["path"], file["expected"]
    data = path.read_bytes()
    lines = (gzip.decompress(data) if expected["compression"] == "gzip" else data).splitlines()
    assert len(lines) == expected["row_count"]
    absent = dict.fromkeys(expected["keys"])
    assert plain(list(infeed.read_jsonl(path))) == [absent | json.loads(line) for line in lines]


@pytest.mark.parametrize("file", files("text"))
def test_text(file):
    expected = file["expected"]
    lines = [record["value"] for record in infeed.read_lines(CORPUS / file["path"])]
    assert (len(lines), lines.count(b"")) == (expected["lines"], expected["empty_lines"])
    assert digest(lines) == expected["payload_sha256"]
