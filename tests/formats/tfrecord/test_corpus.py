"""TFRecord files that other projects wrote, against what TensorFlow read from them."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import pytest
from support import CORPUS

import infeed
from infeed import Feature

DTYPES = {"int64": "int64", "float": "float32", "bytes": "bytes", None: "int64"}


def files(*payloads):
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{CORPUS} is absent"))]
    lines = map(json.loads, (CORPUS / "manifest.jsonl").read_text().splitlines())
    found = [line for line in lines if line["format"] == "tfrecord" and line["payload"] in payloads]
    assert found
    return [pytest.param(line, id=Path(line["path"]).name) for line in found]


def features(expected):
    return {name: Feature(DTYPES[about["kind"]], [-1]) for name, about in expected.items()}


def check_values(rows, about):
    values = [value for row in rows for value in row]
    assert len(values) == about["values"]
    if about["kind"] == "int64":
        assert sum(map(int, values)) == about["int_sum"]
    elif about["kind"] == "float":
        total = math.fsum(filter(math.isfinite, values))
        assert total == pytest.approx(about["float_sum"], rel=1e-12)
    elif about["kind"] == "bytes":
        assert sum(map(len, values)) == about["total_bytes"]


@pytest.mark.parametrize("file", files("Example", "SequenceExample", "other"))
def test_records(file):
    path, expected = CORPUS / file["path"], file["expected"]
    records = [record["value"] for record in infeed.read_tfrecord(path)]
    assert infeed.detect_compression(path) == expected["compression"]
    assert len(records) == expected["records"]
    assert hashlib.sha256(b"".join(records)).hexdigest() == expected["payload_sha256"]


@pytest.mark.parametrize("file", files("Example"))
def test_examples(file):
    ds, expected = infeed.read_tfrecord(CORPUS / file["path"]), file["expected"]["features"]
    parsed = list(ds.parse_example(features(expected)))
    decoded = [infeed.decode_example(record["value"]) for record in ds]
    assert set().union(*decoded) == set(expected)
    for name, about in expected.items():
        check_values([record[name] for record in parsed], about)
        present = [record[name] for record in decoded if name in record]
        check_values([values for values in present if values is not None], about)
        assert sum(values is None for values in present) == about.get("without_kind", 0)


@pytest.mark.parametrize("file", files("SequenceExample"))
def test_sequence_examples(file):
    context, sequences = file["expected"]["context"], file["expected"]["feature_lists"]
    ds = infeed.read_tfrecord(CORPUS / file["path"]).parse_sequence_example(
        features(context),
        features(sequences),
        step_lengths={name: f"{name}/lengths" for name in sequences},
    )
    records = list(ds)
    assert len(records) == file["expected"]["records"]
    for name, about in context.items():
        check_values([record[name] for record in records], about)
    for name, about in sequences.items():
        steps = [step for record in records for step in record[name]]
        lengths = np.concatenate([record[f"{name}/lengths"] for record in records])
        assert len(steps) == about["steps"]
        check_values([step[:length] for step, length in zip(steps, lengths, strict=True)], about)
