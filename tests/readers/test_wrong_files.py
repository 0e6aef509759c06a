"""What cannot be the data never arrives as records, and is named for what it is."""

import gzip
import io
import struct
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import png, run, tar
from support import column, raises

import infeed

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 5000\n"
STORE_ERROR = b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'
PAGE = b"<!DOCTYPE html>\n<html>\n<body>Sign in</body>\n</html>\n"
TOKENS = np.arange(1000, 1512, dtype=np.uint16)
LLM_C = struct.pack("<3i", 20240520, 1, len(TOKENS)).ljust(1024, b"\0") + TOKENS.tobytes()
IDX = struct.pack(">2i", 0x801, 1024) + TOKENS.tobytes()


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def zip_of(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.csv", "a\n1\n")


NPY = saved(lambda buffer: np.save(buffer, TOKENS))
OTHERS = {
    "a Git LFS pointer": POINTER,
    "a store's error message": STORE_ERROR,
    "a tar archive": tar({"a.txt": b"A"}),
    "a Parquet file": saved(lambda buffer: pq.write_table(pa.table({"a": [1]}), buffer)),
    "a .npy array": NPY,
    "a zip archive": saved(zip_of),
    "a JPEG image": b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(100),
    "an llm.c shard": LLM_C,
}
READERS = {
    "lines": (infeed.read_lines, b"a\n"),
    "csv": (infeed.read_csv, b"a,b\n1,2\n"),
    "jsonl": (infeed.read_jsonl, b'{"a": 1}\n'),
    "tfrecord": (infeed.read_tfrecord, b""),
    "tar": (infeed.read_tar, tar({"b.txt": b"B"})),
    "fixed": (lambda files: infeed.read_fixed_length(files, 1), b"ab"),
}


@pytest.fixture
def put(tmp_path):
    def put(name, contents):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        return path

    return put


@pytest.mark.parametrize("title", OTHERS)
@pytest.mark.parametrize("reader", READERS)
def test_a_file_in_the_wrong_reader_is_named(put, reader, title):
    read, good = READERS[reader]
    files = [put("0", good), put("1", OTHERS[title])]
    if (reader, title) == ("tar", "a tar archive"):
        assert column(read(files), "txt") == [b"B", b"A"]
        return
    for dataset in lambda: read(files), lambda: read(files[1]), lambda: read(files).shuffle(9):
        with pytest.raises(infeed.Error, match=f"is {title}") as caught:
            list(dataset())
        assert str(files[1]) in str(caught.value)


@pytest.mark.parametrize("title", sorted(OTHERS.keys() - {"a Parquet file"}))
def test_so_is_one_in_place_of_parquet(put, tmp_path, title):
    put("a.parquet", OTHERS["a Parquet file"]), put("b.parquet", OTHERS[title])
    with raises("DataLoss", f"b.parquet' cannot be read as Parquet: it is {title}"):
        infeed.read_parquet(tmp_path)


@pytest.mark.parametrize("reader", ["lines", "csv", "jsonl", "tar"])
def test_so_is_one_that_is_compressed(put, write, reader):
    records = write([b"abc"] * 9, compression="gzip")
    with raises("DataLoss", "is a TFRecord file.*read_tfrecord"):
        list(READERS[reader][0](records))


def test_text_of_another_kind(put):
    with raises("DataLoss", "is JSON Lines.*read_jsonl"):
        infeed.read_csv(put("a", b'{"a": 1, "b": 2}\n' * 3))
    for read in infeed.read_csv, infeed.read_jsonl, infeed.read_tfrecord:
        with raises("DataLoss", "is a web page"):
            list(read(put("b", PAGE)))
    with raises("DataLoss", "is a web page"):
        list(infeed.read_lines(put("c.txt.gz", PAGE)))
    assert column(infeed.read_lines(put("d.txt", PAGE)), "value") == PAGE.splitlines()


@pytest.mark.parametrize(
    "word", ["GIF89a", "ID3,ID4", "BMW", "OggS", "RIFF and WAVE", "PAR1", "%PDF-1.4"]
)
def test_text_may_begin_with_any_word(put, word):
    path = put("words", f"{word}\nnext\n".encode())
    assert column(infeed.read_lines(path), "value") == [word.encode(), b"next"]
    assert len(list(infeed.read_fixed_length(path, 1))) == path.stat().st_size


def test_a_pointer_among_whole_files_is_damage(put, tmp_path):
    put("a.txt", b"A"), put("b.txt", POINTER)
    with raises("DataLoss", "b.txt.*Git LFS pointer.*git lfs pull"):
        list(infeed.read_files(tmp_path))
    loader = infeed.Loader(infeed.read_files(tmp_path).skip_errors(1))
    assert (column(loader, "value"), len(loader.skipped())) == ([b"A"], 1)


def test_sniffing_can_be_turned_off(put):
    path = put("pointer", POINTER)
    assert column(infeed.read_lines(path, sniff=False), "value") == POINTER.splitlines()
    assert column(infeed.read_files(path, sniff=False), "value") == [POINTER]
    assert column(infeed.read_fixed_length(put("a", NPY), len(NPY), sniff=False), "value") == [NPY]
    assert "Git LFS" in run("verify", path, status=1)[0]
    run("verify", path, "--no-sniff")


@pytest.mark.parametrize(("contents", "header"), [(NPY, 128), (LLM_C, 1024), (IDX, 8)])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_header_is_not_data(put, contents, header, compression):
    path = put("shard", gzip.compress(contents) if compression == "gzip" else contents)
    for given in 0, header - 2:
        with raises("InvalidArgument", f"header_bytes={header}"):
            infeed.read_fixed_length(path, 2, header_bytes=given, compression=compression)
    records = infeed.read_fixed_length(path, 1024, header_bytes=header, compression=compression)
    assert column(records, "value") == [TOKENS.tobytes()]


def test_compressed_bytes_are_not_records(put):
    for path in put("labels.gz", gzip.compress(IDX)), put("labels.zz", zlib.compress(IDX)):
        with raises("InvalidArgument", "data, and not bare records.*compression='auto'"):
            infeed.read_fixed_length(path, 1, header_bytes=8)


def test_a_late_file_with_a_header_gives_no_record_in_any_order(put):
    files = [put("0", bytes(1024)), put("1", NPY)]
    records = infeed.read_fixed_length(files, 128)
    for dataset in records.shuffle_global(), records.shuffle(4), records.shard(1, 2):
        with raises("InvalidArgument", "npy array"):
            for record in dataset.skip_errors(99):
                assert record["value"] == bytes(128)


def test_tokens_may_begin_like_a_weak_signature(put):
    for first in b"\0\0\x08\x01\0\0\0\x07", b"\xff\xfb\1\0", b"\x78\x9c\1\0", b"\x1f\x8b\1\0":
        contents = first + TOKENS.tobytes()
        records = infeed.read_fixed_length(put("tokens", contents), 2)
        assert b"".join(column(records, "value")) == contents


def test_an_empty_archive_or_compressed_file_is_unfinished(put, tmp_path):
    put("a.tar", tar({"a.txt": b"A"})), put("b.tar", b""), put("c.tgz", gzip.compress(b""))
    for name in "b.tar", "c.tgz":
        shards = infeed.read_tar([tmp_path / "a.tar", tmp_path / name])
        for dataset in shards, shards.shuffle(3), shards.shuffle_global():
            with pytest.raises(infeed.Error, match=f"{name}.*is empty"):
                list(dataset)
    assert "is empty" in run("verify", tmp_path / "[ab].tar", status=1)[0]
    with raises("DataLoss", "d.jsonl.gz' is empty"):
        infeed.read_lines([put("d.jsonl", b""), put("d.jsonl.gz", b"")])


@pytest.mark.parametrize("zeros", [2 << 20, 9 << 20])
def test_an_archive_that_ends_in_zeros_is_unfinished(put, zeros):
    whole = tar({f"{i}.txt": b"A" for i in range(10)})
    shard = infeed.read_tar(put("a.tar", whole[:5120] + bytes(zeros)))
    for dataset in shard, shard.shuffle(3), shard.shuffle_global():
        with raises("DataLoss", "bytes are zeros"):
            list(dataset)
        loader = infeed.Loader(dataset.skip_errors(1))
        assert (len(list(loader)), len(loader.skipped())) == (5, 1)
    assert len(list(infeed.read_tar(put("b.tar", whole.ljust(1 << 20, b"\0"))))) == 10


def test_webdataset_metadata_is_no_sample(put):
    members = {"__meta__/info.json": b"{}", "__index__": b"", "a.txt": b"A", "__b__/c.txt": b"C"}
    assert column(infeed.read_tar(put("a.tar", tar(members))), "txt") == [b"A", b"C"]


@pytest.mark.parametrize("zeros", [1, 700, 10240, 200_000])
def test_zeros_after_the_last_frame_are_padding(put, zeros):
    packed = gzip.compress(tar({"a.txt": b"A"})) + bytes(zeros)
    assert column(infeed.read_tar(put("a.tgz", packed)), "txt") == [b"A"]
    with raises("DataLoss"):
        list(infeed.read_tar(put("b.tgz", packed + b"\1")))


def test_verify_decodes_every_image_that_a_run_would(put, tmp_path):
    for name in "a.png", "b.png", "no_extension":
        put(name, png(8, 8))
    put("a.txt", b"A caption")
    assert "1 of the files" in "".join(run("verify", tmp_path))
    put("d.heic", b"\0\0\0\x18ftypheic" + bytes(50)), put("e", png(8, 8)[:40])
    report, _ = run("verify", tmp_path, status=1)
    assert "looks like a HEIC image" in report
    assert str(tmp_path / "e") in report
