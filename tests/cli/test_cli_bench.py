"""What `infeed bench` measures beyond rates. test_cli.py has its pipelines."""

import json
import mmap
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from cli_support import ramp, report, run, write

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def is_on_tmpfs(path):
    return subprocess.check_output(["stat", "-f", "-c", "%T", path]).strip() == b"tmpfs"


def test_it_has_the_figures_and_lines_of_the_function():
    flags = "bench", write(ramp(10)), "-b", 2, "--step-ms", 1.5
    ours = infeed.benchmark(range(5), step_ms=1.5)
    result = report(*flags)
    assert {key: type(result[key]) for key in ours.as_dict()} == {
        key: type(value) for key, value in ours.as_dict().items()
    }
    assert result["step_ms"] == 1.5
    assert result["seconds"] * (1 - result["wait_share"]) >= 5 * 0.0015
    assert 0 < result["latency_p50_ms"] <= result["latency_p99_ms"] <= result["latency_max_ms"]
    text = run(*flags)[0]
    for line in str(ours).splitlines():
        assert f"\n{line[:13]}" in text


def test_a_limit_ends_a_run():
    flags = "bench", write(ramp(10)), "-b", 4, "--passes", 10**9
    result = report(*flags, "--max-batches", 4)
    assert (result["records"], result["passes_completed"], result["limited"]) == (14, 1, True)
    assert report(*flags, "--max-seconds", 0.01)["limited"]


def test_a_sweep_makes_a_run_for_each_number_of_threads(monkeypatch):
    result = report("bench", write(ramp(10)), "-t", "1,3,2", "-p", 2)
    runs = [(run["threads"], run["records"], run["bytes_read"]) for run in result["runs"]]
    assert runs == [(threads, 20, 2 * os.path.getsize("data")) for threads in (1, 3, 2)]
    assert result["runs"][-1].items() <= result.items()
    text = run("bench", "data", "-t", "1,2", "--step-ms", 1)[0]
    assert re.search(r"^threads .* waited\n1 .* 1\.00 .*%\n2 ", text, re.MULTILINE)
    most = infeed.default_threads()
    counts = [run["threads"] for run in report("bench", "data", "--sweep")["runs"]]
    assert counts == [2**n for n in range(13) if 2**n < most] + [most]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "100000")
    assert report("bench", "data")["threads"] == 1


def test_it_shows_each_op():
    text = run("bench", write(ramp(10)))[0]
    assert re.search(r"^op +records .*\nReadTFRecord\S* +10 ", text, re.MULTILINE)
    assert report("bench", "data")["stats"]["records_read"] == 10


@pytest.mark.serial
def test_it_shows_the_verdict():
    flags = "bench", write(ramp(10)), "--passes", 500  # So that no single delay decides it.
    text = run(*flags)[0]
    assert "The loop is input-bound" in text and ".cc" not in text
    assert "The loop is input-bound" in report(*flags)["stats"]["verdict"]["text"]
    assert "The loop is not input-bound" in run("bench", "data", "-b", 5, "--step-ms", 400)[0]


def test_it_writes_a_trace_and_a_report():
    run("bench", write(ramp(10)), "--trace", "out/trace.json", "--report", "out/report.html")
    events = json.loads(Path("out/trace.json").read_text())["traceEvents"]
    assert any(event["name"].startswith("Batch") for event in events)
    page = Path("out/report.html").read_text()
    assert "<svg" in page and ".cc:" not in page + json.dumps(events)
    assert "which is an input" in run("bench", "data", "--trace", "./data", status=2)[1]
    text, complaint = run("bench", "data", "--report", "data/report.html", status=1)
    assert "10 records" in text and "data" in complaint


def test_an_error_ends_a_sweep():
    Path("data").write_bytes(Path(write(ramp(300))).read_bytes()[:-3])
    result = report("bench", "data", "-t", "1,2", "--cold", status=1)
    assert (len(result["runs"]), result["error"]["code"]) == (1, "DataLoss")


def test_cold_drops_a_file_that_was_just_written():
    if is_on_tmpfs("."):
        pytest.skip("The temporary folder is in memory.")
    assert report("bench", write(ramp(300)))["cold"] is None
    result = report("bench", "data", "--cold", "-p", 2)
    assert (result["cold"]["evicted"], result["records"], result["notes"]) == (True, 600, [])
    assert ", cold\n" in run("bench", "data", "--cold")[0]


def test_cold_says_what_stayed_in_memory():
    with open(write(ramp(300)), "rb") as file, mmap.mmap(file.fileno(), 0, prot=1) as held:
        size = len(held[:])
        result = report("bench", "data", "--cold")
    assert (result["cold"]["evicted"], result["cold"]["cached_bytes"]) == (False, size)
    assert "The run was not cold" in result["notes"][0]


def test_cold_says_that_tmpfs_is_not():
    if not os.access("/dev/shm", os.W_OK) or not is_on_tmpfs("/dev/shm"):
        pytest.skip("There is no tmpfs to write in.")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        text = run("bench", write(ramp(300), f"{folder}/data"), "--cold")[0]
    assert "not known to be cold" in text and "tmpfs" in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-t", "1,0"], "--threads: '0'"),
        (["-t", "1,,2"], "--threads: ''"),
        (["-t", ""], "--threads"),
        (["--sweep", "-t", 2], "--sweep excludes"),
        (["--trace", "a", "--report", "./a"], "a file each"),
        (["--step-ms", "nan"], "--step-ms: 'nan'"),
        (["--step-ms", "5ms"], "--step-ms: '5ms'"),
        (["--step-ms=-1"], "--step-ms: '-1'"),
        (["--max-seconds", 0], "--max-seconds: '0'"),
        (["--feature", "a=str", "--feature", "a=int64"], "--feature is given twice for 'a'"),
        (["--default", "a=1", "--default", "a=2"], "--default is given twice for 'a'"),
    ],
)
def test_bad_flags_are_named(flags, words):
    assert words in run("bench", "data", *flags, status=2)[1]
