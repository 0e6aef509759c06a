"""--tokenizer in inspect, bench and convert."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import by_name, example, put, report, run, tar, write
from support import plain
from tokenizing import saved, tiny_tokenizer

import infeed
from infeed import Feature

TEXTS = ["abc abc", "é", "aaaa b"]
IDS = [[257, 258], [0xC3, 0xA9], [260, 32, 98]]
END = 261
TOKENIZER = ["--tokenizer", "model"]


@pytest.fixture(autouse=True)
def model(tmp_path, in_tmp_path):
    (tmp_path / "model").mkdir()
    saved(tmp_path / "model", tiny_tokenizer())


def jsonl(rows):
    return put("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def folder():
    for i, text in enumerate(TEXTS):
        put(f"d/{i}.txt", text)
    return "d"


def archive():
    members = [{f"{i}.cls": b"1", f"{i}.txt": text.encode()} for i, text in enumerate(TEXTS)]
    return put("a.tar", tar(members[0] | members[1] | members[2]))


# How to write the texts, and the field that must be found.
INPUTS = {
    "lines": (lambda: put("a.txt", "\n".join(TEXTS)), "value"),
    "only string": (lambda: jsonl({"n": 1, "body": text} for text in TEXTS), "body"),
    "usual name": (lambda: jsonl({"url": "x", "text": text} for text in TEXTS), "text"),
    "examples": (lambda: write([example({"n": [1], "t": [t.encode()]}) for t in TEXTS]), "t"),
    "tar": (archive, "txt"),
    "files": (folder, "value"),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_the_text_is_found_and_tokenised(kind):
    make, field = INPUTS[kind]
    name = make()
    found = report("inspect", name, *TOKENIZER)
    assert found["tokenized"] == field
    assert [found["tokens"][key] for key in ("total", "min", "max")] == [7, 2, 3]
    assert by_name(found["features"]).keys() == by_name(report("inspect", name)["features"]).keys()
    found = report("bench", name, *TOKENIZER)
    assert (found["tokenized"], found["tokens"]) == (field, 7) and found["tokens_per_second"] > 0
    found = report("convert", name, *TOKENIZER, "--append", "<|end|>", "-o", "out@1")
    assert found["tokens"] == 10 and field not in by_name(found["features"])
    records = infeed.read_tfrecord("out@1").parse_example({"tokens": Feature("int64", [-1])})
    assert plain(list(records)) == [{"tokens": [*ids, END]} for ids in IDS]


def test_the_reports_name_the_field():
    name = jsonl({"text": text, "tokens": 0} for text in TEXTS)
    assert "7, from 'text'" in run("inspect", name, *TOKENIZER)[0]
    assert "> tokenize 'text' > batch" in run("bench", name, *TOKENIZER)[0]
    said = run("convert", name, *TOKENIZER, "-o", "out")[0]
    assert "7, from 'text'" in said and "tokens_" in said


def test_parquet():
    pq.write_table(pa.table({"id": list("abc"), "content": TEXTS}), "a.parquet")
    command = [sys.executable, "-m", "infeed", "inspect", "a.parquet", *TOKENIZER, "--json"]
    assert json.loads(subprocess.check_output(command))["tokens"]["total"] == 7


def test_it_asks_only_in_doubt():
    name = jsonl({"question": "a", "answer": text} for text in TEXTS)
    assert "'question', 'answer' may be the text" in run("inspect", name, *TOKENIZER, status=2)[1]
    assert report("inspect", name, *TOKENIZER, "--text", "answer")["tokens"]["total"] == 7
    assert "answer" in run("bench", name, *TOKENIZER, "--text", "anwser", status=1)[1]
    chats = jsonl([{"id": "a", "messages": [{"content": "b"}]}])
    assert "Give --text" in run("convert", chats, *TOKENIZER, "-o", "out", status=2)[1]
    assert "no field holds any" in run("bench", jsonl([{"n": 1}]), *TOKENIZER, status=2)[1]


def test_mistakes():
    name = put("a.txt", b"fine\nnot \xff UTF-8\n")
    assert "record 1 at offset 5" in run("convert", name, *TOKENIZER, "-o", "x", status=1)[1]
    assert report("convert", name, *TOKENIZER, "-o", "x", "--skip-errors", 1)["tokens"] == 4
    assert "nowhere" in run("inspect", name, "--tokenizer", "nowhere", status=1)[1]
    assert "no token 'eos'" in run("inspect", name, *TOKENIZER, "--append", "eos", status=2)[1]
    assert "need --tokenizer" in run("inspect", name, "--text", "value", status=2)[1]
    assert "--raw excludes" in run("bench", name, *TOKENIZER, "--raw", status=2)[1]
    steps = write([example({"text": [b"a"]}, {"steps": [[1]]})])
    assert "SequenceExamples" in run("convert", steps, *TOKENIZER, "-o", "y", status=2)[1]
