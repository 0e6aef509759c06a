import gzip
import os
import pickle

import pytest
from support import column, drain, raises

import infeed


def names(*paths):
    queue = infeed.FIFOQueue("string")
    queue.enqueue_many([paths])
    queue.close()
    return queue


def read_all(reader, *paths):
    queue = names(*paths)
    return drain(lambda: reader.read(queue))


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    infeed.write_file("t", b"head\r\none\ntwo")
    return "t"


def test_each_reader(text, write):
    assert read_all(infeed.IdentityReader(), "absent") == [(b"absent", b"absent")]
    assert read_all(infeed.WholeFileReader(), text) == [(b"t", b"head\r\none\ntwo")]
    assert read_all(infeed.TextLineReader(1), text) == [(b"t:2", b"one"), (b"t:3", b"two")]
    fixed = infeed.FixedLengthRecordReader(3, header_bytes=2, footer_bytes=1, hop_bytes=4)
    assert read_all(fixed, text) == [(b"t:0", b"ad\r"), (b"t:1", b"one")]
    write([b"a", b"b"], "r", "gzip")
    for reader in infeed.TFRecordReader(), infeed.TFRecordReader("GZIP"):
        assert read_all(reader, "r") == [(b"r:0", b"a"), (b"r:17", b"b")]
    infeed.write_file("z", gzip.compress(b"ab"))
    assert read_all(infeed.FixedLengthRecordReader(2, encoding="gzip"), "z") == [(b"z:0", b"ab")]


def test_counts_and_state(text):
    reader, queue = infeed.TextLineReader(), names(text)
    assert reader.read_up_to(queue, 2) == ([b"t:1", b"t:2"], [b"head", b"one"])
    resumed = infeed.TextLineReader()
    resumed.restore_state(reader.serialize_state())
    assert read_all(resumed) == [(b"t:3", b"two")]
    assert (resumed.num_records_produced(), resumed.num_work_units_completed()) == (3, 1)
    reader.reset()
    assert reader.num_records_produced() == 0
    with raises("OutOfRange"):
        reader.read_up_to(queue, 2)
    with raises("InvalidArgument"):
        reader.restore_state(b"\xff")


def test_a_missing_file_raises_once(tmp_path):
    present = tmp_path / os.fsdecode(b"\xff")
    present.write_bytes(b"x")
    reader, queue = infeed.WholeFileReader(), names(tmp_path / "absent", present)
    with raises("NotFound", "absent.*WholeFileReader.*test_readers.py"):
        reader.read(queue)
    assert reader.read(queue) == (os.fsencode(present), b"x")


def test_waiting_for_a_name():
    with raises("DeadlineExceeded"):
        infeed.IdentityReader().read(infeed.FIFOQueue("bytes"), timeout=0.01)
    with pytest.raises(TypeError, match="queue of file names"):
        infeed.IdentityReader().read(["a"])


def test_sharing(text):
    shared = {"container": "reader-tests", "shared_name": "lines"}
    queue = names(text)
    assert [infeed.TextLineReader(**shared).read(queue)[1] for _ in "ab"] == [b"head", b"one"]
    with raises("InvalidArgument", "skip_header_lines"):
        infeed.TextLineReader(1, **shared)
    assert infeed.IdentityReader(name="mine", container="reader-tests").name == "mine"
    infeed.reset_container("reader-tests")


def test_read_lines(text):
    infeed.write_file("z", gzip.compress(b"\xef\xbb\xbfthree\n"))
    ds = pickle.loads(pickle.dumps(infeed.read_lines([text, "z"])))
    assert column(ds, "value") == [b"head", b"one", b"two", b"three"]


def test_read_fixed_length(text):
    ds = infeed.read_fixed_length(text, 4, header_bytes=2, footer_bytes=3)
    assert column(ds, "value") == [b"ad\r\n", b"one\n"]
    assert column(infeed.read_fixed_length(text, 6, "drop"), "value") == [b"head\r\n", b"one\ntw"]
    with raises("DataLoss") as caught:
        list(infeed.read_fixed_length(text, 6))
    assert (caught.value.record, caught.value.offset) == (2, 12)
    with raises("InvalidArgument", "remainder"):
        infeed.read_fixed_length(text, 6, "keep")
