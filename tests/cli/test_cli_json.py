"""The command on files that hold one JSON list."""

import gzip
import json

import pytest
from cli_support import ROOT, by_name, put, report, run
from support import plain

import infeed
from infeed import Feature

pytestmark = pytest.mark.usefixtures("in_tmp_path")

REAL = ROOT.parent / "shared/field/torchtitan_sft.json"
OBJECTS = [
    {"id": i, "text": f'é], {{"{i}\\', "ids": [i, 7], "turns": [{"say": "}" * i}]}
    for i in range(30)
]
FEATURES = {
    "id": Feature("int64"),
    "text": Feature("str"),
    "ids": Feature("int64", [-1]),
    "turns": Feature("json"),
}
PRETTY = json.dumps(OBJECTS, indent=2)
SAVED = {
    "one line": json.dumps(OBJECTS, separators=(",", ":")),
    "indented": PRETTY + "\n",
    "a line each": "[\n" + ",\n".join(map(json.dumps, OBJECTS)) + "\n]",
    "windows": "\ufeff" + PRETTY.replace("\n", "\r\n"),
    "utf-16": PRETTY.encode("utf-16"),
    "gzip": gzip.compress(PRETTY.encode()),
}


def converted(name, features, *flags):
    shards = report("convert", name, "-o", "out", *flags)["output"]
    return plain(list(infeed.read_tfrecord(shards).parse_example(features)))


@pytest.mark.parametrize("name", ["a.json", "a"])
@pytest.mark.parametrize("way", SAVED)
def test_each_object_is_a_record(way, name):
    assert converted(put(name, SAVED[way]), FEATURES) == OBJECTS
    for result in report("inspect", name), report("verify", name):
        assert (result["format"], result["records"]) == ("json", 30)


@pytest.mark.skipif(not REAL.exists(), reason=f"{REAL} is absent")
def test_a_real_file():
    features = {"question": Feature("str"), "answer": Feature("str")}
    assert converted(REAL, features) == json.loads(REAL.read_text())


def test_a_list_is_streamed_and_takes_the_flags_of_json_lines():
    objects = [{"id": i, "meta": {"text": '\\"' * (i % 700)}} for i in range(6000)]
    put("a.json", json.dumps(objects))  # A line of 8 MB.
    flags = "--max-line-bytes", 4096, "--columns", "meta.text", "--feature", "meta.text=str"
    found = converted("a.json", {"meta.text": Feature("str")}, *flags)
    assert found == [{"meta.text": each["meta"]["text"]} for each in objects]


def test_a_list_may_be_empty():
    put("a.json", " [ ]\n")
    put("b.json", PRETTY)
    assert converted("*.json", FEATURES) == OBJECTS


def test_no_cut_goes_unnoticed():
    text = '[{"a": "x\\""} , {"a": "y"}\n]'
    names = [put(f"{size}.json", text[:size]) for size in range(len(text))]
    found = report("inspect", "-f", "json", *names, status=1)["files"]
    assert [file["error"]["code"] for file in found] == ["DataLoss"] * len(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PRETTY + PRETTY, "More text follows"),
        (PRETTY[:-1], "ends before its JSON list does"),
        (json.dumps({"data": OBJECTS}, indent=2), "should hold one JSON list"),
        (json.dumps(["a", "b"], indent=2), "must be one JSON object"),
        ('[\n{"a": 1},\n{"a":\n tru}]', "Line 4: The JSON is malformed"),
        ('[{"a": 1}, {"a": 2} {"a": 3}]', "Line 1: The JSON is malformed"),
    ],
    ids=["joined", "cut", "under a key", "strings", "value", "comma"],
)
def test_other_json_is_never_taken_for_lines(text, message):
    put("a.json", text)
    assert message in run("convert", "a.json", "-o", "out", status=1)[1]
    assert message in "".join(run("verify", "a.json", status=1))
    assert message in run("inspect", "a.json", status=1)[1]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_under_a_key(indent):
    put("a.json", json.dumps({"version": 1, "data": OBJECTS}, indent=indent))
    found = report("inspect", "a.json", "--key", "data")
    assert (found["format"], found["records"]) == ("json", len(OBJECTS))
    assert "Give --key=data." in run("inspect", "a.json", "-f", "json", status=1)[1]


def test_json_lines_may_be_named_json():
    found = report("inspect", put("a.json", '{"a": 1}\n{"a": 2}\n'))
    assert (found["format"], list(by_name(found["features"]))) == ("jsonl", ["a"])
