"""The infeed command, on files that an encoder of the tests' own writes."""

import gzip
import json
import math
import os
import pty
import random
import re
import shlex
import subprocess
import zlib
from pathlib import Path

import pytest
from cli_support import (
    COMMAND,
    CORPUS,
    ROOT,
    by_name,
    example,
    framed,
    ramp,
    report,
    run,
    run_on_terminal,
    write,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")


# Usage


def test_version_is_the_projects():
    version = re.search(r"\bversion: '(.+)'", (ROOT / "meson.build").read_text())[1]
    assert run("--version")[0] == f"infeed {version}\n"


@pytest.mark.parametrize("command", ["bench", "convert", "graph", "index", "inspect", "verify"])
def test_the_manual_has_every_option(command):
    assert command in run("--help")[0]
    options = set(re.findall(r"--[a-z-]+", run(command, "--help")[0]))
    assert "--json" in options
    manual = (ROOT / "docs/cli.md").read_text() + (ROOT / "docs/formats.md").read_text()
    assert options <= set(re.findall(r"--[a-z-]+", manual))


def test_the_manuals_commands_run(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    manual = (ROOT / "docs/cli.md").read_text()
    commands = re.findall(r"^\$ infeed ((?!graph)\w+ build-demo.*)", manual, re.MULTILINE)
    assert commands
    os.makedirs("build-demo/shards")
    for shard in range(16):
        write(ramp(3), f"build-demo/shards/train-{shard:05}-of-00016")
    for command in commands:
        assert "record" in run(*shlex.split(command))[0]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("", "bench"),
        ("bnech data", "bnech"),
        ("bench", "FILES"),
        ("bench data --batch-size 0", "--batch-size"),
        ("bench data --batch-size many", "many"),
        ("bench data --shuffle -1", "--shuffle"),
        ("bench data --threads 0", "--threads"),
        ("bench data --passes 99999999999999999999", "--passes"),
        ("bench data --memory 0", "--memory"),
        ("bench data --memory -1MB", "--memory"),
        ("bench data --memory 3parsecs", "--memory"),
        ("inspect data --limit 0", "--limit"),
        ("inspect data --limit 1.5", "--limit"),
        ("inspect data --format xml", "tfrecord, tar"),
        ("inspect data --separator ab", "--separator"),
        ("inspect data --feature a", "--feature"),
        ("inspect data --feature a=int64[", "--feature"),
        ("inspect data --feature a=int64[,]", "--feature"),
        ("verify data --max-record-bytes nan", "--max-record-bytes"),
        ("convert data", "--output"),
        ("convert data -o out --seed 3", "--shuffle"),
    ],
)
def test_bad_usage_is_named(args, named):
    out, err = run(*args.split(), status=2)
    assert out == ""
    assert named in err


@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_a_missing_shard_is_named_before_any_reading(command):
    write(ramp(2), "data-00000-of-00002")
    out, err = run(command, "data@2", status=1)
    assert out == ""
    assert "NotFound" in err
    assert "data-00001-of-00002" in err


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [COMMAND, "inspect", write(ramp(2))], stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 1
    assert b"standard output" in result.stderr


# inspect


def test_inspect_gives_types_presence_and_lengths():
    write(
        [example({"tokens": [1] * n, "weight": [0.5]}) for n in range(1, 100)]
        + [example({"tokens": [1] * 100, "weight": None, "late": [b"ab", b"cdef"]})]
    )
    result = report("inspect", "data")
    assert (result["payload"], result["records"]) == ("Example", 100)
    late, tokens, weight = result["features"]
    assert (late["type"], late["present"], late["string_bytes"]["mean"]) == ("bytes", 1, 3)
    assert (weight["type"], weight["present"], weight["without_kind"]) == ("float32", 100, 1)
    assert tokens["length"] == {
        **{"count": 100, "total": 5050, "min": 1, "max": 100},
        **{"mean": 50.5, "p50": 50, "p90": 90, "p99": 99},
    }
    text = run("inspect", "data")[0]
    assert re.search(r"^format +TFRecord of Examples$", text, re.MULTILINE)
    assert re.search(r"^tokens +int64 +100% +- +1 to 100 \(mean 50.5, p50 50,", text, re.MULTILINE)
    assert re.search(r"^late +bytes +1.0% ", text, re.MULTILINE)


def test_percentiles_of_long_records_are_close():
    rng = random.Random(1)
    sizes = sorted(rng.randrange(1000, 9000) for _ in range(50))
    found = report("inspect", write(b"\xff" * n for n in sizes))["record_bytes"]
    assert (found["min"], found["max"], found["total"]) == (sizes[0], sizes[-1], sum(sizes))
    for percent in (50, 90, 99):
        exact = sizes[math.ceil(len(sizes) * percent / 100) - 1]
        assert exact * 0.998 <= found[f"p{percent}"] <= exact


def test_compression_is_found_per_file_from_content():
    data = framed(ramp(3))
    Path("a.gz").write_bytes(data)
    Path("b.zst").write_bytes(gzip.compress(data))
    Path("c").write_bytes(zlib.compress(data))
    files = report("inspect", "*")["files"]
    assert [(f["name"], f["compression"], f["records"]) for f in files] == [
        ("a.gz", "none", 3),
        ("b.zst", "gzip", 3),
        ("c", "zlib", 3),
    ]
    assert "gzip (1 file), none (1 file), zlib (1 file)" in run("inspect", "*")[0]


@pytest.mark.parametrize(
    ("limit", "records", "limited"), [(2, 2, True), (3, 3, True), (6, 6, False), (7, 6, False)]
)
def test_limit(limit, records, limited):
    result = report("inspect", write(ramp(3), "a"), write(ramp(3), "b"), "--limit", limit)
    assert (result["records"], result["limited"]) == (records, limited)


def test_endless_feature_names_are_counted_and_not_kept():
    write(example({f"{i}.{j}": [1] for j in range(101)}) for i in range(100))
    result = report("inspect", "data")
    assert (len(result["features"]), result["untracked_features"]) == (10_000, 100)


def test_inspect_goes_on_after_a_damaged_file():
    Path("a").write_bytes(framed(ramp(5))[:-1])
    Path("b").write_text("This is not a TFRecord file.\n")
    write(ramp(3), "c")
    a, b, c = report("inspect", "*", status=1)["files"]
    assert (a["format"], a["records"], a["error"]["record"]) == ("tfrecord", 4, 4)
    assert (b["format"], b["records"], b["error"]["code"]) == (None, 0, "DataLoss")
    assert (c["records"], c["error"]) == (3, None)
    out, err = run("inspect", "*", status=1)
    assert "7, with 2 files not read to the end" in out
    assert err.count("DataLoss") == 2


# bench


def test_bench_counts_and_rates():
    write(ramp(10))
    result = report("bench", "data", "-b", 4, "--passes", 3, "--threads", 2, "--memory", "8MiB")
    assert (result["records"], result["batches"], result["memory"]) == (30, 9, 8 << 20)
    assert result["bytes_read"] == 3 * os.path.getsize("data")
    assert result["padding_share"] == pytest.approx(1 - 55 / (4 * 4 + 4 * 8 + 2 * 10))
    seconds = result["seconds"]
    assert result["records_per_second"] == pytest.approx(30 / seconds)
    assert result["batches_per_second"] == pytest.approx(9 / seconds)
    assert result["megabytes_per_second"] == pytest.approx(result["bytes_read"] / 1e6 / seconds)
    assert result["peak_memory_bytes"] > 1 << 20
    text = run("bench", "data", "-b", 4)[0]
    for label in ("records/s", "MB/s", "batches/s", "peak memory"):
        assert re.search(rf"^{label} +\d", text, re.MULTILINE)
    assert "19.1% of the values" in text


def test_a_shuffle_of_sorted_lengths_costs_padding():
    write(ramp(100))
    plain = report("bench", "data", "-b", 10)
    shuffled = report("bench", "data", "-b", 10, "--shuffle", 100)
    assert shuffled["records"] == 100
    assert shuffled["padding_share"] > 2 * plain["padding_share"]


def test_padding_of_sequences_counts_both_axes():
    write([example({}, {"s": [[1], [1, 2, 3]]}), example({}, {"s": [[1, 2]]}), example({})])
    result = report("bench", "data")
    assert result["sequences"] == [{"name": "s", "type": "int64"}]
    assert result["padding_share"] == pytest.approx(1 - 6 / (3 * 2 * 3))


def test_bench_takes_irregular_features():
    first = {"a": [1], "a_length": [2], "value": [b"x"], "none": None, "both": [1], "": [1]}
    write([example(first, {"a": [[1]], "s": [None, [1.0]]}), example({"a": None, "both": [1.0]})])
    result = report("bench", "data")
    assert result["records"] == 2
    assert list(by_name(result["features"])) == ["a", "a_length", "value"]
    assert list(by_name(result["sequences"])) == ["s"]
    assert [note.split("'")[1] for note in result["notes"]] == ["", "both", "none", "a"]


@pytest.mark.parametrize(
    ("last", "parsed"),
    [
        (example({"a": [1, 2, 3], "new": [1.0]}), ["a"]),
        (example({}), ["a"]),
        (example({"a": [b"another type"]}), []),
        (b"\xff not an Example", []),
    ],
)
def test_bench_takes_surprises_beyond_the_sample(last, parsed):
    Path("data").write_bytes(framed([example({"a": [1]})]) * 5000 + framed([last]))
    result = report("bench", "data")
    assert (result["records"], list(by_name(result["features"]))) == (5001, parsed)
    assert any("5000" in note for note in result["notes"]) == (not parsed)


@pytest.mark.parametrize("record", [b"plain text", b"hi", b"\xff\xfe"])
def test_other_payloads_are_batched_as_bytes(record):
    write([record] * 5)
    assert report("inspect", "data")["payload"] == "other"
    assert "batch 2 as bytes" in run("bench", "data", "-b", 2)[0]
    assert report("bench", "data", "-b", 2)["batches"] == 3


def test_raw_does_not_parse():
    result = report("bench", write(ramp(5)), "--raw")
    assert (result["records"], result["features"], result["padding_share"]) == (5, [], 0)


def test_a_window_beyond_the_memory_is_an_error():
    Path("data").write_bytes(framed([b"\xff" * 1000]) * 3000)
    assert "ResourceExhausted" in run("bench", "data", "-s", 3000, "-m", "1MB", status=1)[1]


# Both


@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_an_empty_file_has_no_records(command):
    assert report(command, write([]))["records"] == 0
    assert "nan" not in run(command, "data")[0]


@pytest.mark.parametrize("command", ["bench", "inspect"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_damage_is_reported_with_what_came_before(command, compress):
    data = bytearray(framed(ramp(10)))
    offset = len(framed(ramp(4)))
    data[offset + 15] ^= 1
    Path("data").write_bytes(compress(data))
    out, err = run(command, "data", "--json", status=1)
    result = json.loads(out)
    error = (result if command == "bench" else result["files"][0])["error"]
    assert result["records"] == 4
    assert [error[key] for key in ("code", "file", "record", "offset")] == [
        *("DataLoss", "data", 4, offset)
    ]
    assert err == f"infeed: DataLoss: {error['message']}\n"
    assert err.endswith("does not match.\n")


@pytest.mark.parametrize(
    ("name", "shown", "in_json"),
    [
        (b"a\x1b[2J\n", r"a\x1b[2J\x0a", "a\x1b[2J\n"),
        (b"a\xff\xc3", r"a\xff\xc3", r"a\xff\xc3"),
        (b"a\xc0\x9b\xed\xa0\x80", r"a\xc0\x9b\xed\xa0\x80", r"a\xc0\x9b\xed\xa0\x80"),
        ("a\x9b\u202e".encode(), r"a\xc2\x9b\xe2\x80\xae", "a\x9b\u202e"),
        ("größe→😀".encode(), "größe→😀", "größe→😀"),
    ],
)
def test_names_from_files_are_escaped(name, shown, in_json):
    path = os.fsdecode(name)
    Path(path).write_bytes(framed([example({name: None, b"_" + name: [1]})]) + b"cut")
    for command in ("bench", "inspect"):
        out, err = run(command, path, status=1)
        assert shown in out
        assert err.count("\n") == 1
        assert (out + err).replace("\n", "").isprintable()
        out = run(command, path, "--json", status=1)[0]
        assert out.isascii()
        assert "_" + in_json in by_name(json.loads(out)["features"])


@pytest.mark.parametrize("command", ["bench", "inspect"])
@pytest.mark.parametrize("columns", [20, 80])
def test_a_terminal_gets_a_progress_bar_that_fits_and_is_erased(command, columns):
    out, sent = run_on_terminal(command, write(ramp(5)), "--json", columns=columns)
    assert json.loads(out)["records"] == 5
    before, *frames, after = sent.split("\r\x1b[K")
    assert before == after == ""
    assert frames
    assert all(re.match(r"\[[#.]{10}", frame) and len(frame) < columns for frame in frames)


def test_the_progress_bar_advances():
    ours, theirs = pty.openpty()
    args = [COMMAND, "bench", write(ramp(5)), "--passes", "1000000000"]
    with subprocess.Popen(args, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        sent = b""
        try:
            while not re.search(rb"% +[1-9][\d,]* records", sent):
                sent += os.read(ours, 4096)
            assert process.poll() is None
        finally:
            process.kill()
            os.close(ours)


def test_a_dumb_terminal_gets_no_progress_bar():
    assert run_on_terminal("bench", write(ramp(5)), term="dumb")[1] == ""


# Files that other projects wrote


def corpus_tfrecords():
    manifest = CORPUS / "manifest.jsonl"
    if not manifest.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"There is no {manifest}."))]
    entries = map(json.loads, manifest.read_text().splitlines())
    return [pytest.param(e, id=e["path"]) for e in entries if e["format"] == "tfrecord"]


def as_in_manifest(feature):
    def total(key):
        return (feature.get(key) or {}).get("total", 0)

    return {
        "kind": "float" if feature["type"] == "float32" else feature["type"],
        "values": total("length"),
        "total_bytes": total("string_bytes"),
        "steps": total("steps"),
        "without_kind": feature["without_kind"],
    }


@pytest.mark.parametrize("entry", corpus_tfrecords())
def test_corpus_matches_its_manifest(entry):
    path, expected = CORPUS / entry["path"], entry["expected"]
    inspected, benched = report("inspect", path), report("bench", path)
    assert inspected["files"][0]["compression"] == expected["compression"]
    assert inspected["payload"] == entry["payload"]
    assert inspected["records"] == benched["records"] == expected["records"]
    for group, wanted in [
        ("features", expected.get("features", expected.get("context", {}))),
        ("sequences", expected.get("feature_lists", {})),
    ]:
        assert by_name(inspected[group]).keys() == wanted.keys()
        for name, feature in by_name(inspected[group]).items():
            found = as_in_manifest(feature)
            assert found == {key: wanted[name].get(key, 0) for key in found}
        assert by_name(benched[group]).keys() == {name for name in wanted if wanted[name]["kind"]}
