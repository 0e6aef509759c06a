import os
import threading

import pytest
from support import column, raises

import infeed


def test_sharded_names(tmp_path):
    assert infeed.sharded_filename("train", 3, 16) == "train-00003-of-00016"
    assert infeed.sharded_filespec(tmp_path / "a", 16) == f"{tmp_path}/a-?????-of-00016"
    with raises("InvalidArgument", "num_shards.*32-bit"):
        infeed.sharded_filespec("train", 2**31)


def test_files_are_listed_in_order(tmp_path):
    names = [infeed.sharded_filename(tmp_path / "x", i, 3) for i in range(3)]
    for size, name in enumerate(reversed(names)):
        infeed.write_file(name, b"." * size)
    assert infeed.matching_files(infeed.sharded_filespec(tmp_path / "x", 3)) == names
    times = [str(os.stat(name).st_mtime_ns) for name in names]
    listed = list(map(infeed.FileInfo, names, [2, 1, 0], times))
    assert infeed.expand_files(tmp_path / "x@3") == listed
    assert [file.name for file in infeed.expand_files(iter(names[::-1]))] == names[::-1]
    assert infeed.matching_files(tmp_path / "y*") == []


def test_missing_files_are_named_before_any_reading(tmp_path):
    infeed.write_file(tmp_path / "x-00000-of-00002", b"")
    with raises("NotFound", "x-00001-of-00002"):
        infeed.read_tfrecord(tmp_path / "x@2")
    with raises("NotFound", r"nothing\*"):
        infeed.read_files(tmp_path / "nothing*")
    with raises("NotFound", "absent"):
        infeed.read_file(tmp_path / "absent")


def test_bad_file_arguments():
    with pytest.raises(TypeError, match="sorted"):
        infeed.read_files({"a", "b"})
    with pytest.raises(TypeError, match="files must be a path"):
        infeed.read_files(7)
    with raises("InvalidArgument", "null"):
        infeed.read_file("a\0b")


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path])
def test_every_kind_of_path(tmp_path, spell):
    path = tmp_path / "new folder" / "é"
    infeed.write_file(spell(path), memoryview(b"\0\xff"))
    assert infeed.read_file(spell(path)) == b"\0\xff"
    assert column(infeed.read_files([spell(path)]), "value") == [b"\0\xff"]


def test_names_that_are_not_utf8_survive(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    path.write_bytes(b"not a record file")
    assert infeed.matching_files(tmp_path / "*") == [str(path)]
    (record,) = infeed.read_files(tmp_path / "*")
    assert os.fsdecode(record["key"]) == str(path)
    with raises("DataLoss") as caught:
        list(infeed.read_tfrecord(path))
    assert caught.value.file == str(path)
    assert rf"{tmp_path}/caf\xe9" in str(caught.value)


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib", "zstd"])
def test_written_records_are_read_back(write, compression):
    records = [b"", bytearray(b"one"), os.urandom(300_000), memoryview(b"last")]
    path = write(records, "misleading.gz", compression)
    assert infeed.detect_compression(path) == compression
    assert column(infeed.read_tfrecord(path), "value") == records
    assert column(infeed.read_tfrecord(path, compression=compression), "value") == records


def test_a_wrong_compression_names_the_real_one(write):
    with pytest.raises(infeed.Error, match="zstd"):
        list(infeed.read_tfrecord(write([b"x"], compression="zstd"), compression="gzip"))


def test_a_file_appears_only_when_closed(tmp_path):
    writer = infeed.RecordWriter(tmp_path / "out")
    writer.write(b"x")
    with pytest.raises(TypeError, match="record must be bytes, not str"):
        writer.write("x")
    assert not (tmp_path / "out").exists()
    writer.close()
    writer.close()
    assert os.listdir(tmp_path) == ["out"]
    with raises("FailedPrecondition", "closed"):
        writer.write(b"late")


def test_an_exception_publishes_nothing(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyError), infeed.RecordWriter(tmp_path / "out") as writer:
        writer.write(b"new")
        raise KeyError
    with raises("FailedPrecondition", "left no file"):
        writer.close()
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out").read_bytes() == b"old"


def test_a_forgotten_writer_warns(tmp_path):
    with pytest.warns(RuntimeWarning, match="never closed"):
        infeed.RecordWriter(tmp_path / "out").write(b"x")
    assert os.listdir(tmp_path) == []


def test_threads_share_a_writer(tmp_path):
    records = [bytes([n]) * 5000 for n in range(200)]
    with infeed.RecordWriter(tmp_path / "out") as writer:
        threads = [
            threading.Thread(target=lambda part=records[i::4]: list(map(writer.write, part)))
            for i in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(column(infeed.read_tfrecord(tmp_path / "out"), "value")) == records


def test_thousands_of_files_keep_their_order_and_sizes(tmp_path):
    sizes = {f"{tmp_path}/{folder}/{i:04}": i % 7 for folder in ("a-b", "a") for i in range(1100)}
    for name, size in sizes.items():
        os.makedirs(os.path.dirname(name), exist_ok=True)
        with open(name, "wb") as file:
            file.write(bytes(size))

    def listed(specs):
        return [(file.name, file.size) for file in infeed.expand_files(specs)]

    assert listed(tmp_path / "*/*") == listed(tmp_path / "**") == list(sizes.items())
    scattered = sorted(sizes, key=lambda name: name[-4:])
    assert listed(scattered) == [(name, sizes[name]) for name in scattered]
    assert len(infeed.Loader(infeed.read_files([*sizes, tmp_path / "a"]))) == 3300
    with raises("NotFound", "a/first"):
        listed([*sizes, f"{tmp_path}/a/first", *sizes, f"{tmp_path}/a/second"])
    with raises("InvalidArgument", "null character"):
        listed([*sizes, "a\0b"])
