"""The command on files of tokens."""

import numpy as np
import pytest
from cli_support import by_name, put, report, run
from support import column
from token_files import llm_c, megatron, write_megatron

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

DOCUMENTS = [[[1, 2, 3]], [[4], [5, 6]], [[7]]]


def written(name):
    features = {"tokens": infeed.Feature("int64", [-1])}
    return column(infeed.read_tfrecord(name).parse_example(features), "tokens")


@pytest.mark.parametrize("name", ["d/a", "d/a.bin", "d/a.idx", "d/a.*", "d"])
def test_megatrons_pair_is_found_by_any_name(name):
    put("d/README.md", "About the corpus"), write_megatron("d/a", DOCUMENTS)
    found = report("inspect", name)
    assert (found["format"], found["records"], found["tokens"]["total"]) == ("tokens", 3, 7)
    assert [file["name"] for file in found["files"]] == ["d/a.bin"]
    assert report("verify", name)["records"] == 3


def test_flat_files_are_read_to_their_last_token():
    put("a.bin", llm_c(range(5000))), np.save("b.npy", np.arange(10))
    put("c", np.uint16(range(9)).tobytes())
    assert "5,000" in run("inspect", "a.bin")[0]
    assert by_name(report("inspect", "a.bin")["features"])["tokens"]["length"]["max"] == 4096
    assert report("inspect", "b.npy")["format"] == "files"
    assert report("inspect", "b.npy", "-f", "tokens")["tokens"]["total"] == 10
    assert report("inspect", "b.npy", "--length", 4, "--tail", "drop")["tokens"]["total"] == 8
    assert report("inspect", "c", "--dtype", "uint16")["tokens"]["total"] == 9
    assert "--dtype" in run("inspect", "c", status=1)[1]
    assert "give --dtype" in run("inspect", "c", "--length", 4, status=1)[1]
    assert "--length is not for" in run("inspect", "c", "-f", "csv", "--length", 4, status=2)[1]


def test_bench_counts_tokens():
    put("a.bin", llm_c(range(5000)))
    for flags, tokens in ([], 5000), (["--length", 64, "--tail", "drop", "--shuffle-global"], 4992):
        found = report("bench", "a.bin", *flags)
        assert found["tokens"] == tokens
        assert found["tokens_per_second"] == pytest.approx(tokens / found["seconds"])
    assert "tokens/s" in run("bench", "a.bin")[0]
    assert report("bench", put("a.txt", "text\n"))["tokens"] is None


def test_convert():
    run("convert", write_megatron("a", DOCUMENTS), "-o", "documents@1")
    assert written("documents@1") == [[1, 2, 3], [4, 5, 6], [7]]
    assert "Give --length" in run("convert", put("b.bin", llm_c(range(6))), "-o", "x", status=1)[1]
    run("convert", "b.bin", "--length", 3, "--overlap", 1, "-o", "windows@1")
    assert written("windows@1") == [[0, 1, 2], [2, 3, 4], [4, 5]]


def test_verify_lists_each_bad_file_and_document():
    data, index = megatron(DOCUMENTS)
    put("a.bin", data[:-2]), put("a.idx", index)
    put("b.bin", data), put("b.idx", index[:38] + b"\x09" + index[39:])
    write_megatron("c", DOCUMENTS)
    found = report("verify", "*", status=1)
    assert [(e["file"], e["record"]) for e in found["errors"]] == [("a.idx", None), ("b.bin", 1)]
    assert found["records"] == 5
    assert "is cut short" in run("verify", put("d.bin", llm_c([1, 2])[:-1]), status=1)[0]
