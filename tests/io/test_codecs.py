"""xz, bzip2 and lz4, as other libraries write them."""

import itertools
import json
import lzma
import random
import struct

import pytest
from cli_support import framed, put, report, run, tar
from remote_support import sealed, server
from support import column, raises
from token_files import CODECS

import infeed

__all__ = ["sealed", "server"]
pytestmark = pytest.mark.usefixtures("in_tmp_path")
each_codec = pytest.mark.parametrize("codec", CODECS)

# Several blocks in each codec.
LINES = [b"%d %s" % (n, random.Random(n).randbytes(n % 90).hex().encode()) for n in range(3000)]
TEXT = b"".join(line + b"\n" for line in LINES)
EXTENSIONS = {"xz": "xz", "bzip2": "bz2", "lz4": "lz4"}


def values(dataset, **options):
    return [v for batch in infeed.Loader(dataset.batch(500), **options) for v in batch["value"]]


def in_streams(codec, size):
    return b"".join(CODECS[codec](TEXT[at : at + size]) for at in range(0, len(TEXT), size))


@each_codec
def test_every_source_reads_it(codec):
    def packed(contents):
        return put(f"file{len(contents)}", CODECS[codec](contents))

    assert values(infeed.read_lines(packed(TEXT))) == LINES
    assert values(infeed.read_lines(packed(TEXT), compression=codec), memory=1 << 16) == LINES
    assert values(infeed.read_lines(packed(b""))) == []
    assert values(infeed.read_lines(packed("é\n".encode("utf-16")))) == ["é".encode()]
    assert values(infeed.read_tfrecord(packed(framed(LINES[:9])))) == LINES[:9]
    assert values(infeed.read_files(packed(TEXT), compression="auto")) == [TEXT]
    assert values(infeed.read_fixed_length(packed(b"abcd"), 4, compression=codec)) == [b"abcd"]
    assert column(infeed.read_tar(packed(tar({"a.txt": b"A"}))), "txt") == [b"A"]
    assert column(infeed.read_csv(packed(b"a,b\n1,2\n")), "b") == [2]
    assert column(infeed.read_jsonl(packed(b'{"a": 3}\n')), "a") == [3]
    assert column(infeed.read_json(packed(b'[{"a": 4}]')), "a") == [4]
    with raises("DataLoss", f"given as 'gzip', but the file's is '{codec}'"):
        values(infeed.read_lines(packed(TEXT), compression="gzip"))
    with raises("InvalidArgument", f"is {codec} data.*compression='auto'"):
        infeed.read_fixed_length(packed(TEXT), 4)
    with raises("DataLoss", "is empty"):
        infeed.read_lines(put(f"empty.{EXTENSIONS[codec]}", b""))
    with raises("InvalidArgument", "must be none, gzip, zlib or zstd"):
        infeed.RecordWriter("out", codec)


@each_codec
def test_every_stream_is_read_and_can_be_reached(codec):
    empty = CODECS[codec](b"")
    put("a", empty + in_streams(codec, 20_000) + empty + bytes(512))
    assert values(infeed.read_lines("a")) == LINES
    assert len(set(values(infeed.read_lines("a").shuffle_global().take(60))) & set(LINES)) == 60


def test_what_may_lie_between_streams():
    xz, lz4 = CODECS["xz"](b"a\n"), CODECS["lz4"](b"a\n")
    skippable = struct.pack("<2I", 0x184D2A53, 30) + bytes(30)
    for contents in xz + bytes(200_000) + xz, skippable + lz4 + skippable + lz4:
        assert values(infeed.read_lines(put("a", contents))) == [b"a", b"a"]
    with raises("Unimplemented", "legacy format"):
        values(infeed.read_lines(put("a", b"\x02\x21\x4c\x18\3\0\0\0\x20a\n")))
    assert values(infeed.read_lines(put("a", b"BZh9 is text\n"))) == [b"BZh9 is text"]


@each_codec
@pytest.mark.parametrize("stream_bytes", [50_000, len(TEXT)])
def test_resuming_and_urls(codec, stream_bytes, server):
    contents = in_streams(codec, stream_bytes)
    for name in put("a", contents), server.put("a", contents):
        batches = infeed.read_lines(name).batch(100)
        first, second = infeed.Loader(batches), infeed.Loader(batches)
        lines = column(itertools.islice(first, 21), "value")
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert list(itertools.chain(*lines, *column(second, "value"))) == LINES


@each_codec
def test_no_cut_goes_unnoticed(codec):
    contents = CODECS[codec](b"one\ntwo\n")
    names = [put(f"{size}", contents[:size]) for size in range(4, len(contents))]
    loader = infeed.Loader(infeed.read_lines(names).skip_errors(len(names)))
    assert set(column(loader, "value")) <= {b"one", b"two"}
    assert [f"{codec} stream is cut short" in str(s) for s in loader.skipped()] == [True] * len(
        names
    )


@each_codec
def test_all_that_precedes_damage_is_read_with_any_buffers(codec):
    contents = CODECS[codec](TEXT)
    for damaged, message, fewest in [
        (contents[: len(contents) * 9 // 10], "is cut short at byte", 1500),
        (contents + b"other bytes follow it", "is damaged near byte.*begins there", 3000),
        (contents[:-4] + b"\x7f" * 4, "is damaged near byte", 3000),
    ]:
        dataset = infeed.read_lines(put("a", damaged))
        with raises("DataLoss", f"'a', record.* The {codec} stream {message}"):
            values(dataset)
        kept = values(dataset.skip_errors(1))
        assert kept == LINES[: len(kept)] and len(kept) >= fewest
        assert values(dataset.skip_errors(1), memory=1 << 16) == kept


def test_a_scrambled_bzip2_block_gives_no_record():
    contents = bytearray(CODECS["bzip2"](TEXT))
    contents[16] ^= 1  # Where its text begins among the sorted rotations.
    loader = infeed.Loader(infeed.read_lines(put("a", bytes(contents))).skip_errors(1))
    assert (column(loader, "value"), len(loader.skipped())) == ([], 1)


def test_a_bzip2_block_of_long_runs():
    name = put("a", CODECS["bzip2"](b"a" * 4_500_000 + b"\nb"))
    assert list(map(len, values(infeed.read_lines(name)))) == [4_500_000, 1]


def test_an_xz_dictionary_is_limited():
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 4 << 20}]
    put("a", CODECS["xz"](b"a\n" * 5000) + lzma.compress(b"b\n", filters=filters))
    assert len(values(infeed.read_lines("a", max_window_bytes=4 << 20))) == 5001
    with raises(
        "ResourceExhausted", "record 5000.* xz block .* limit of 1048576.*max_window_bytes"
    ):
        values(infeed.read_lines("a", max_window_bytes=1 << 20))


@each_codec
def test_the_command(codec):
    name = put(f"a.csv.{EXTENSIONS[codec]}", CODECS[codec](b"a\n1\n2\n"))
    found = report("inspect", name)
    assert (found["format"], found["files"][0]["compression"]) == ("csv", codec)
    assert report("convert", name, "--compression", codec, "-o", "out")["records"] == 2
    assert "cut short" in run("verify", put("b.txt", CODECS[codec](TEXT)[:-3]), status=1)[0]
    assert "gzip, zlib or zstd" in run("convert", name, "-o", "x", "-z", codec, status=2)[1]
