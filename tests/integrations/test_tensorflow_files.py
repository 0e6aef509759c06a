"""TensorFlow reads the files and Examples that we write, and we read those that it writes."""

import zlib

import numpy as np
import pytest
import tensorflow as tf

import infeed
from infeed import Feature

codecs = pytest.mark.parametrize(
    ("ours", "theirs"), [("none", ""), ("gzip", "GZIP"), ("zlib", "ZLIB")]
)


@pytest.fixture(scope="module")
def records():
    random = np.random.default_rng(0)
    return [b"", *(random.bytes(size) for size in random.integers(0, 9000, 400)), bytes(600_000)]


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(1)
    return [
        {
            "tokens": random.integers(-(2**63), 2**63, n % 7 + 1) >> n,
            "weights": random.normal(size=3).astype(np.float32),
            "name": f"é{n}".encode(),
        }
        for n in range(50)
    ]


def their_example(row):
    example = tf.train.Example()
    example.features.feature["tokens"].int64_list.value.extend(row["tokens"])
    example.features.feature["weights"].float_list.value.extend(row["weights"])
    example.features.feature["name"].bytes_list.value.append(row["name"])
    return example


def gzip_frames(data):
    frames = 0
    while data:
        frame = zlib.decompressobj(wbits=31)
        frame.decompress(data)
        data, frames = frame.unused_data, frames + 1
    return frames


@codecs
@pytest.mark.parametrize("empty", [False, True])
def test_tensorflow_reads_our_files(tmp_path, records, ours, theirs, empty):
    path, records = tmp_path / "data", [] if empty else records
    with infeed.RecordWriter(path, ours) as writer:
        for record in records:
            writer.write(record)
    if ours == "gzip" and not empty:
        assert gzip_frames(path.read_bytes()) > 5
    assert list(tf.data.TFRecordDataset(str(path), theirs).as_numpy_iterator()) == records


@codecs
def test_we_read_tensorflows_files(tmp_path, records, ours, theirs):
    path = tmp_path / "data"
    with tf.io.TFRecordWriter(str(path), theirs) as writer:
        for record in records:
            writer.write(record)
    assert infeed.detect_compression(path) == ours
    assert [record["value"] for record in infeed.read_tfrecord(path)] == records


def test_tensorflow_parses_our_examples(rows):
    for row in rows:
        assert tf.train.Example.FromString(infeed.encode_example(row)) == their_example(row)


def test_padded_batches_match_tf_data(tmp_path, rows):
    path = str(tmp_path / "data")
    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            writer.write(their_example(row).SerializeToString())
    their_features = {
        "tokens": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "weights": tf.io.FixedLenFeature([3], tf.float32),
        "name": tf.io.FixedLenFeature([], tf.string),
    }
    our_features = {
        "tokens": Feature("int64", [-1]),
        "weights": Feature("float32", [3]),
        "name": Feature("bytes"),
    }
    theirs = tf.data.TFRecordDataset(path).map(
        lambda record: tf.io.parse_single_example(record, their_features)
    )
    ours = list(infeed.read_tfrecord(path).parse_example(our_features).batch(4))
    assert len(ours) == 13
    for our, their in zip(ours, theirs.padded_batch(4).as_numpy_iterator(), strict=True):
        np.testing.assert_array_equal(our["tokens"], their["tokens"], strict=True)
        np.testing.assert_array_equal(our["weights"], their["weights"], strict=True)
        assert our["name"] == their["name"].tolist()


def test_sequence_examples_both_ways():
    theirs = tf.train.SequenceExample()
    theirs.context.feature["id"].int64_list.value.append(-7)
    for step in [0.5, 1.5], [2.5]:
        theirs.feature_lists.feature_list["steps"].feature.add().float_list.value.extend(step)
    ours = infeed.encode_sequence_example({"id": -7}, {"steps": [[0.5, 1.5], [2.5]]})
    assert tf.train.SequenceExample.FromString(ours) == theirs

    context, sequences = infeed.decode_sequence_example(theirs.SerializeToString())
    assert context["id"].tolist() == [-7]
    assert [step.tolist() for step in sequences["steps"]] == [[0.5, 1.5], [2.5]]
