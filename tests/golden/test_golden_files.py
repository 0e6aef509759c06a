"""Files of an earlier build are still read, and those of a later release are not misread."""

import shutil

import golden_files as golden
import pytest
from support import column, drain, raises

import infeed


@pytest.fixture(autouse=True)
def data(tmp_path, in_tmp_path):
    golden.copy_data(tmp_path)


@pytest.mark.parametrize("codec", golden.CODECS)
def test_record_files(codec):
    file = f"records.{codec}"
    assert infeed.detect_compression(file) == codec
    records = column(infeed.read_tfrecord(file), "value")
    assert records == list(map(infeed.encode_example, golden.examples(codec)))


def test_a_plain_record_file_is_written_as_it_was(tmp_path):
    golden.write_records(tmp_path / "again.none")
    assert infeed.read_file("again.none") == infeed.read_file("records.none")


@pytest.fixture
def indexes(tmp_path):
    shutil.copytree(golden.FOLDER / "indexes", tmp_path, dirs_exist_ok=True)
    return {file: file.read_bytes() for file in tmp_path.glob(".infeed-*.index")}


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_an_index_is_found_and_used(indexes, index_folder, codec):
    ds = golden.ids(f"records.{codec}")
    assert sorted(column(ds.shuffle_global(), "id")) == list(range(40))
    assert not index_folder.exists()
    assert infeed.build_index(ds).files_indexed == 0


def test_an_index_of_a_later_version_is_built_again(indexes):
    for file, contents in indexes.items():
        file.write_bytes(contents[:8] + b"\2" + contents[9:])
    for codec in "none", "zstd":
        assert infeed.build_index(golden.ids(f"records.{codec}")).files_indexed == 1
    assert {file: file.read_bytes() for file in indexes} == indexes


@pytest.mark.parametrize("name", [*golden.CODECS, "lines", "fixed"])
def test_a_reader_state(name):
    (unbroken, file), (resumed, _) = golden.readers()[name], golden.readers()[name]
    state = (golden.FOLDER / "reader_states" / name).read_bytes()
    queue, no_names = golden.queue_of(file), golden.queue_of()
    golden.read_before_saving(name, unbroken, queue)
    assert unbroken.serialize_state() == state
    resumed.restore_state(state)
    rest = drain(lambda: unbroken.read(queue))
    assert rest
    assert drain(lambda: resumed.read(no_names)) == rest


def test_a_reader_state_of_a_later_version_is_refused():
    state = (golden.FOLDER / "reader_states" / "none").read_bytes()
    with raises("InvalidArgument", "version 2, but this release reads only 1"):
        infeed.TFRecordReader().restore_state(state + bytes([11 << 3, 2]))


def test_a_cache_is_used_and_that_of_a_later_version_left_alone(tmp_path):
    cache = shutil.copytree(golden.FOLDER / "cache", tmp_path / "cache")
    assert golden.read_through_cache(cache) == (golden.REMOTE_BYTES, 0)
    later = (cache / "infeed-blocks-1").rename(cache / "infeed-blocks-2")
    files = sorted(later.rglob("*"))
    assert golden.read_through_cache(cache) == (golden.REMOTE_BYTES, 1)
    assert sorted(later.rglob("*")) == files


def test_a_graph_dump():
    dump = infeed.read_graph_dump(golden.FOLDER / "dump")
    assert (dump.ops, dump.frames) == golden.graph()


def test_a_graph_dump_of_a_later_version_is_refused(tmp_path, write):
    (metadata,) = shutil.copytree(golden.FOLDER / "dump", tmp_path / "dump").glob("*.metadata")
    (event,) = column(infeed.read_tfrecord(metadata), "value")
    write([event.replace(b"debug.Event:1", b"debug.Event:2")], metadata)
    with raises("FailedPrecondition", "version 'debug.Event:2', but this release reads only"):
        infeed.read_graph_dump("dump")
