"""An error names options in Python's terms, and the command words the same ones as flags."""

import gzip
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import ROOT, put, run, tar

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# The file's name and contents, Python's source, the command's flags, and what each then says.
CASES = [
    ("a.csv", b"1,2\n3,4\n", infeed.read_csv, "", "Give header=False or", "Give --no-header or"),
    ("a.csv", b"1,2\n3,4\n", infeed.read_csv, "", "header=True if", "and --header if"),
    ("a.csv", b"a,b\n\xe9,x\n", infeed.read_csv, "", "as encoding='cp1252'", "--encoding='cp1252'"),
    (
        "a.csv",
        b"a,b\nx,1\nx,2\nx\n",
        infeed.read_csv,
        "",
        "give separator, skip_lines or names.",
        "give --separator, --skip-lines or --names.",
    ),
    (
        "a.jsonl",
        b'{"a": 1}\n{"a": null}\n',
        lambda name: infeed.read_jsonl(name, {"a": infeed.Feature("int64")}),
        "--feature a=int64",
        "Give it a feature that has a default,",
        "Give it a --feature and a --default,",
    ),
    (
        "a.tar",
        tar({"0.txt": b"", "0.cls": b"", "1.txt": b""}),
        infeed.read_tar,
        "",
        "in `defaults`, or drop such samples with skip_errors.",
        "in --default, or drop such samples with `infeed convert --skip-errors`.",
    ),
    (
        "a.bin",
        b"12345",
        lambda name: infeed.read_fixed_length(name, 4),
        "--record-bytes 4",
        "and compression, or set remainder to 'drop'.",
        "and --compression, or set --drop-remainder.",
    ),
    (
        "a.bin",
        gzip.compress(b"1234", mtime=0),
        lambda name: infeed.read_fixed_length(name, 4),
        "--record-bytes 4",
        "Give compression='auto', and",
        "Give --compression=auto, and",
    ),
]


@pytest.mark.parametrize(("name", "contents", "source", "flags", "in_python", "in_command"), CASES)
def test_each_has_its_own_terms(name, contents, source, flags, in_python, in_command):
    put(name, contents)
    with pytest.raises(infeed.Error) as caught:
        list(source(name))
    assert in_python in caught.value.message and "\\x0" not in str(caught.value)
    said = run("convert", name, "-o", "out", *flags.split(), status=1)[1]
    assert in_command in said and "made at" not in said and "\\x0" not in said


def test_an_error_that_quotes_another_keeps_its_options():
    put("a.csv", b"a,b\nx,1\nx,2\nx\nx\n")
    said = run("convert", "a.csv", "-o", "out", "--skip-errors", 1, status=1)[1]
    assert "--skip-lines or --names. That is one more than the 1" in said


def test_names_and_data_are_not_reworded():
    put("my skip_lines.csv", b"a,b\nx,1\nx,2\nx,3\nx, header=False \x01trim\x02x\x03\n")
    said = run("convert", "my skip_lines.csv", "-o", "out", status=1)[1]
    assert "'my skip_lines.csv'" in said and r" header=False \x01trim\x02x\x03'" in said


@pytest.mark.parametrize(
    ("flags", "advice"),
    [([], "for it in --default, or"), (["--default", "c=1"], "--default names 'c'")],
    ids=["raised in Python", "passed through Python"],
)
def test_parquet(flags, advice):
    pq.write_table(pa.table({"a": [1], "b": [2]}), "0.parquet")
    pq.write_table(pa.table({"a": [1]} if not flags else {"a": [1], "b": [2]}), "1.parquet")
    command = [sys.executable, "-m", "infeed", "convert", "?.parquet", "-o", "out", *flags]
    assert advice in subprocess.run(command, capture_output=True, text=True).stderr


def test_each_marked_option_has_a_flag():
    sources = "".join(file.read_text() for file in ROOT.glob("src/**/*.[ch]*"))
    marks = re.findall(r'\bOption\("([^"]*)"(?:,\s*"([^"]*)")?\)', sources)
    settings = {(setting or words).strip("`") for words, setting in marks}
    other = dict(
        re.findall(r'\{"(\w+)", "(.*)"\}', next(ROOT.glob("cli/**/messages.cc")).read_text())
    )
    advised = set()
    for name, _, value in (setting.partition("=") for setting in settings):
        flag = ("--no-" if value == "False" else "--") + name.replace("_", "-")
        advised.update(re.findall(r"--[a-z-]+", other.get(name, flag)))
    helps = "".join(run(command, "--help")[0] for command in ("bench", "convert", "verify"))
    assert len(advised) > 20 and advised - set(re.findall(r"--[a-z-]+", helps)) == set()
