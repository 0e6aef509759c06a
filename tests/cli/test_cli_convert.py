"""infeed convert."""

import json
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cli_support import COMMAND, framed, png, put, ramp, report, run, run_on_terminal

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def records(spec):
    return [record["value"] for record in infeed.read_tfrecord(spec)]


def examples(spec):
    decoded = map(infeed.decode_example, records(spec))
    return [{name: list(values) for name, values in example.items()} for example in decoded]


def numbered(count):
    rng = random.Random(count)
    data = [b"%d " % i + b"x" * rng.randrange(200) for i in range(count)]
    with infeed.RecordWriter("in") as writer:
        for record in data:
            writer.write(record)
    return data


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("memory", ["1GB", "20kB"])
@pytest.mark.parametrize("codec", ["none", "zstd", "gzip"])
def test_shards_are_even_and_keep_the_order(codec, memory):
    data = numbered(1000)
    result = report("convert", "in", "-o", "out/train@7.rec", "-z", codec, "-m", memory)
    names = [f"train-{i:05}-of-00007.rec" for i in range(7)]
    assert sorted(os.listdir("out")) == names
    assert records(result["output"]) == data
    sizes = []
    for name, shard in zip(names, result["shards"], strict=True):
        held = records(f"out/{name}")
        assert (shard["records"], shard["bytes"]) == (len(held), os.path.getsize(f"out/{name}"))
        assert infeed.detect_compression(f"out/{name}") == codec
        sizes.append(sum(len(record) + 16 for record in held))
    assert max(sizes) - min(sizes) <= 2 * 220


def test_a_size_decides_how_many():
    numbered(1000)
    count = -(-os.path.getsize("in") // 10_000)
    assert report("convert", "in", "-o", "a", "--shard-size", "10kB")["output"] == f"a@{count}"
    assert report("convert", "in", "-o", "b@.rec")["output"] == "b@1.rec"
    assert "--max-shards" in run("convert", "in", "-o", "c@9", "--max-shards", 8, status=1)[1]


@pytest.mark.parametrize("place", [0, 2, 4])
def test_one_huge_record_leaves_no_shard_empty(place):
    data = [b"x"] * 4
    data.insert(place, b"y" * 1000)
    result = report("convert", put("in", framed(data)), "-o", "out@4")
    assert all(shard["records"] > 0 for shard in result["shards"])
    assert records("out@4") == data
    assert "empty" in report("convert", "in", "-o", "more@6")["notes"][0]


def test_a_shuffle_is_whole_and_depends_on_the_seed_alone():
    data = numbered(600)

    def shuffled(*flags):
        report("convert", "in", "-o", "out/a@3", "--shuffle", "--overwrite", *flags)
        assert len(os.listdir("out")) == 3
        return records("out/a@3")

    first = shuffled()
    assert sorted(first) == sorted(data)
    assert 250 < sum(int(record.split()[0]) for record in first[:200]) / 200 < 350
    # So little memory that some of the 64 parts are dealt out again.
    assert shuffled("-m", "2800", "-t", 1, "-z", "zstd") == first
    assert shuffled("--seed", 1) != first


def test_fields_become_features():
    rows = [{"n": 2**62, "x": 0.1, "ok": True, "s": "é", "m": [[1, 2], [3, 4]], "j": {"a": 1}}]
    put("in.jsonl", "\n".join(map(json.dumps, rows)))
    types = ["--feature", "x=float64", "--feature", "m=int64[-1,2]"]
    result = report("convert", "in.jsonl", "-o", "out", *types)
    (found,) = examples("out@1")
    assert json.loads(found.pop("j")[0]) == {"a": 1}
    assert found == {
        **{"n": [2**62], "x": [pytest.approx(0.1)], "ok": [1], "s": ["é".encode()]},
        **{"m": [1, 2, 3, 4], "m/shape": [2, 2]},
    }
    assert ["'x' was rounded" in note for note in result["notes"]] == [True]


def test_class_folders_become_labels():
    put("pets/dog/a.png", png(2, 2))
    put("pets/cat/b.png", png(3, 3))
    assert report("convert", "pets", "-o", "out", "--label", "y")["classes"] == ["cat", "dog"]
    assert examples("out@1") == [
        {"key": [b"pets/cat/b.png"], "value": [png(3, 3)], "y": [0]},
        {"key": [b"pets/dog/a.png"], "value": [png(2, 2)], "y": [1]},
    ]
    report("convert", "pets", "-o", "given", "--label", "y", "--classes", "dog,eel,cat")
    assert [example["y"] for example in examples("given@1")] == [[2], [0]]


def test_nothing_is_overwritten_unasked():
    data = numbered(20)
    report("convert", "in", "-o", "out/a@3")
    put("out/a-b-00000-of-00001", "Another set.")
    before = contents("out")
    for output in ("out/a@3", "out/a@2", "out/a"):
        assert "--overwrite" in run("convert", "in", "-o", output, status=1)[1]
        assert contents("out") == before
    report("convert", "out/a@3", "-o", "out/a@2", "--overwrite")
    assert records("out/a-0*") == data
    assert len(os.listdir("out")) == 3


@pytest.mark.parametrize("output", ["out/", ".", "a@x", "a@0", "a@-1", "s3://bucket/a"])
def test_an_output_that_names_no_shards_is_refused(output):
    assert "--output" in run("convert", put("in", framed(ramp(1))), "-o", output, status=2)[1]
    assert os.listdir() == ["in"]


def test_damage_writes_nothing_unless_it_may_be_skipped():
    put("in", framed(ramp(5))[:-1])
    assert "DataLoss" in run("convert", "in", "-o", "out/a", status=1)[1]
    assert "no records" in run("convert", put("none", b""), "-o", "out/a", status=1)[1]
    assert not os.path.exists("out")
    os.mkdir("kept")
    for output in ("kept/new/deeper/a", "new/../kept/a"):
        run("convert", "in", "-o", output, status=1)
        assert (sorted(os.listdir()), os.listdir("kept")) == (["in", "kept", "none"], [])
    result = report("convert", "in", "-o", "out/a", "--skip-errors", 1)
    assert ([error["record"] for error in result["skipped"]], records("out/a@1")) == ([4], ramp(4))


@pytest.mark.parametrize("memory", ["1GB", "50kB"])
def test_a_failed_write_leaves_the_old_shards_and_nothing_else(memory):
    report("convert", put("old", framed(ramp(3))), "-o", "out/a@2")
    before = contents("out")
    put("in.txt", "x\n" * 1000 + "y" * 40_000)
    result = subprocess.run(
        [COMMAND, "convert", "in.txt", "-o", "out/a@2", "--overwrite", "-m", memory],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (38_000, 38_000)),
    )
    assert (result.returncode, b"File too large" in result.stderr) == (1, True)
    assert contents("out") == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_shard(number):
    with open("in", "wb") as sparse:
        sparse.truncate(1 << 34)
    command = [COMMAND, "convert", "in", "--record-bytes", "1", "-o", "out/a@4", "-m", "10kB"]
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            while not any(files for _, _, files in os.walk("out")):
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(number)
            assert process.wait(60) == -number
        finally:
            process.kill()
    if number == signal.SIGKILL:
        assert [name.startswith(".") for name in os.listdir("out")] == [True]
    else:
        assert os.listdir() == ["in"]


def test_a_terminal_sees_both_phases():
    numbered(10)
    frames = run_on_terminal("convert", "in", "-o", "out")[1].split("\r\x1b[K")
    assert (frames[1].split()[-1], frames[-2].split()[-1], frames[-1]) == ("reading", "writing", "")


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        (["out/a-00000-of-00002"], "deleted unread"),
        (["link/a-00001-of-00002"], "deleted unread"),
        (["in", "out/a@2"], "in them already"),
        (["out", "--format", "files"], "not read as TFRecord"),
    ],
)
def test_overwriting_the_input_neither_loses_nor_repeats_records(inputs, problem):
    numbered(20)
    report("convert", "in", "-o", "out/a@2")
    os.symlink("out", "link")
    before = contents("out")
    assert problem in run("convert", *inputs, "-o", "out/a@3", "--overwrite", status=1)[1]
    assert contents("out") == before


@pytest.mark.parametrize("value", ["20240101123", "1e300"])
def test_float32_spoils_no_number_unasked(value):
    put("in.csv", f"id,n\n,1\n{value},2\n")
    error = run("convert", "in.csv", "-o", "out", status=1)[1]
    assert "record 1" in error and "'id'" in error and "--round" in error
    assert "'id'" in report("convert", "in.csv", "-o", "out", "--round")["notes"][0]


def test_a_feature_hides_no_late_key_or_column():
    put("in.jsonl", '{"a": 1}\n' * 10_001 + '{"a": 1, "late": 2}\n')
    put("1.csv", "a\n1\n")
    put("2.csv", "a,late\n1,2\n")
    typed = ["--feature", "a=float32"]
    named = ["--feature", "late=int64", "--default", "late=0", "--overwrite"]
    for files in ("in.jsonl", "*.csv"):
        assert "'late'" in run("convert", files, "-o", "no", *typed, status=1)[1]
        report("convert", files, "-o", "out", *typed, *named)
        assert infeed.decode_example(records("out@1")[-1])["late"].tolist() == [2]


def test_a_dot_is_part_of_a_key_or_a_path():
    put("in.jsonl", '{"a.b": 1, "a": {"b": 2}, "m": {"n": 3}}')
    report("convert", "in.jsonl", "-o", "keys", "--feature", "m=json")
    assert examples("keys@1")[0]["a.b"] == [1]
    put("in.jsonl", '{"m": {"n": 3}}')
    result = report("convert", "in.jsonl", "-o", "paths", "--feature", "m.n=int64")
    assert examples("paths@1")[0]["m.n"] == [3]
    assert "left out" in result["notes"][0]


def test_the_reported_types_give_the_rows_back():
    rows = [{"n": -(2**63), "s": "", "j": "text"}, {"n": 0, "s": "\0é", "j": None}]
    put("in.jsonl", "\n".join(map(json.dumps, rows)))
    result = report("convert", "in.jsonl", "-o", "out")
    features = {f["name"]: infeed.Feature(f["type"]) for f in result["features"]}
    assert list(infeed.read_tfrecord("out@1").parse_example(features)) == rows


@pytest.mark.parametrize(
    "name", ["c.tar", "new/c@4.PARQUET", "c.tar@4", "c@.jsonl.gz", "c.csv@2.gz", "c.npy", "c.xz"]
)
def test_a_name_that_promises_another_format_is_refused(name):
    put("in.txt", "a\n")
    assert "only TFRecord" in run("convert", "in.txt", "-o", name, "-z", "gzip", status=2)[1]
    assert os.listdir() == ["in.txt"]


def test_so_is_one_that_promises_another_codec():
    put("in.txt", "a\n")
    for codec in "none", "zstd":
        refusal = run("convert", "in.txt", "-o", "c@1.tfrecord.gz", "-z", codec, status=2)[1]
        assert "--compress gzip" in refusal
    assert report("convert", "in.txt", "-o", "a.tar/v1.2@1.gz", "-z", "gzip")["records"] == 1
