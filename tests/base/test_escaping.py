"""Whatever names and files hold, what is said about them is safe to print."""

import os
import warnings

import pytest
from cli_support import put, run

import infeed
from infeed import Feature

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAME = "é\x9b\u202e\u2066\x1b"
SHOWN = r"é\xc2\x9b\xe2\x80\xae\xe2\x81\xa6\x1b"
# With a byte that is not UTF-8.
FILE, FILE_SHOWN = NAME + "\udcff", SHOWN + r"\xff"


def check(text, shown):
    assert shown in text
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize(
    ("fail", "shown"),
    [
        (lambda: infeed.read_lines(FILE), FILE_SHOWN),
        (lambda: list(infeed.read_tfrecord(put(FILE, b"x" * 99))), FILE_SHOWN),
        (lambda: infeed.read_jsonl(put("a", b"\xc3(\x80")), r"\xc3(\x80"),
        (lambda: list(infeed.read_csv(put("a", b"n\n\xff"), {"n": Feature("int8")})), r"\xff"),
        (lambda: infeed.from_arrays({NAME: [1]}).select("x"), SHOWN),
        (lambda: infeed.read_parquet(put(FILE, b"x" * 99)), "é"),
    ],
)
def test_errors(fail, shown):
    with pytest.raises(infeed.Error) as caught:
        fail()
    check(str(caught.value), shown)
    check(caught.value.message, shown)


def test_an_error_that_python_words_is_escaped_alike():
    check(str(infeed.Error("NotFound", FILE + "\ud83d")), FILE_SHOWN + r"\xed\xa0\xbd")


def test_control_characters_are_never_taken_for_the_marks_around_an_option():
    assert infeed.Error("DataLoss", "a\x01b\x02c\x03d").message == r"a\x01b\x02c\x03d"


def test_skipped_records_keep_a_name_that_opens():
    loader = infeed.Loader(infeed.read_jsonl(put(FILE, '{"a": 1}\n{')).skip_errors(1))
    list(loader)
    (skipped,) = loader.skipped()
    check(str(skipped.error), FILE_SHOWN)
    assert os.path.exists(skipped.error.file)


def test_warnings():
    ds = infeed.read_lines(put(FILE, "a\nb\n"), split_files=False).shard(0, 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(ds)
    check(str(caught[0].message), FILE_SHOWN)


def test_statistics_and_reports():
    ds = infeed.read_jsonl(put(FILE, '{"é\x9b\u202e\u2066\\u001b": [1]}')).batch(1)
    loader = infeed.Loader(ds, trace=True)
    list(loader)
    check(repr(ds), SHOWN)
    check(loader.stats().ops[0].data, FILE_SHOWN)
    check(str(loader.stats()), "ReadJsonl")
    for text in loader.report_html(), loader.trace_json():
        assert text.isascii() and "&#8238;" not in text and "\\u202e" not in text


@pytest.mark.parametrize("command", ["inspect", "verify", "bench", "convert -o out", "index"])
def test_the_command(command):
    put(FILE, f"{NAME},n\n0.1,1\n0.1,1\n")
    check("".join(run(*command.split(), FILE, "-f", "csv")), "2")
    check("".join(run(*command.split(), FILE, "-f", "csv", "--columns", "x", status=1)), SHOWN)
