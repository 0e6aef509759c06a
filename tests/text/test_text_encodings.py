"""A byte-order mark or `encoding=` decides how text is read, and nothing is guessed."""

import gzip

import pytest
from cli_support import put, report, run
from support import column, raises

import infeed
from infeed import Feature

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SOURCES = {
    "lines": (
        infeed.read_lines,
        "中文\né\n",
        [{"value": "中文".encode()}, {"value": "é".encode()}],
    ),
    "csv": (infeed.read_csv, "名\n中文\né\n", [{"名": "中文"}, {"名": "é"}]),
    "jsonl": (infeed.read_jsonl, '{"a": "中文"}\n{"a": "é"}', [{"a": "中文"}, {"a": "é"}]),
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("kind", SOURCES)
def test_wide_text_needs_a_mark_or_its_encoding(kind, encoding, compress):
    read, text, expected = SOURCES[kind]
    put("bare", compress(text.encode(encoding)))
    with raises("InvalidArgument", "'bare'.*byte-order mark.*encoding="):
        list(read("bare"))
    assert list(read("bare", encoding=encoding)) == expected
    put("marked", compress(("\ufeff" + text).encode(encoding)))
    assert list(read("marked")) == list(read("marked", encoding="cp1252")) == expected


@pytest.mark.parametrize(
    "encoding", ["cp932", "euc_jp", "euc_jisx0213", "euc_kr", "iso2022_jp", "gbk", "utf-7"]
)
def test_lines_are_converted(encoding):
    put("a", "中文\n".encode(encoding))
    assert column(infeed.read_lines("a", encoding=encoding), "value") == ["中文".encode()]


def test_skipping_lines_does_not_hide_wide_text():
    with raises("InvalidArgument", "encoding="):
        infeed.read_csv(put("a", "Title\na,b\nx,y\n".encode("utf-16-be")), skip_lines=1)


def test_lines_keep_nuls():
    assert column(infeed.read_lines(put("a", b"ab\0c\xff\n")), "value") == [b"ab\0c\xff"]
    assert column(infeed.read_lines(put("b", b"ab\0\n"), encoding="utf8"), "value") == [b"ab\0"]


def test_the_command_takes_an_encoding_for_lines():
    put("a.txt", "é\nb\n".encode("utf-16-le"))
    assert "--encoding=" in run("inspect", "a.txt", status=1)[1]
    shards = report("convert", "a.txt", "--encoding", "utf-16-le", "-o", "out")["output"]
    examples = infeed.read_tfrecord(shards).parse_example({"value": Feature("str")})
    assert column(examples, "value") == ["é", "b"]
