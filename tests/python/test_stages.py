"""The native stages that edit or choose records."""

import pickle

import numpy as np
import pytest
from support import column, here, plain, raises

import infeed


@pytest.fixture
def texts():
    return infeed.from_arrays({"tokens": [[], [1], [1, 2], [1, 2, 300]], "text": list("abcé")})


def test_filter_length(texts):
    assert column(texts.filter_length("tokens", 1, 2), "text") == ["b", "c"]
    assert column(texts.filter_length("tokens", max=0), "text") == ["a"]
    assert column(texts.filter_length("text", min=2), "text") == ["é"]


@pytest.mark.parametrize("fields", ["tokens", ["tokens"]])
def test_truncate(texts, fields):
    assert column(texts.truncate(fields, 2), "tokens") == [[], [1], [1, 2], [1, 2]]


def test_cast(texts):
    last = list(texts.cast("tokens", np.float16).cast("text", bytes))[-1]
    assert last["tokens"].dtype == np.float16
    assert plain(last) == {"tokens": [1, 2, 300], "text": "é".encode()}
    with raises("InvalidArgument", "300"):
        list(texts.cast("tokens", "uint8"))


def test_select_and_rename(texts):
    assert list(next(iter(texts.select("text", "tokens")))) == ["text", "tokens"]
    swapped = texts.rename({"text": "tokens", "tokens": "text"}).select("tokens")
    assert next(iter(pickle.loads(pickle.dumps(swapped)))) == {"tokens": "a"}


@pytest.mark.parametrize(
    ("stage", "arguments"),
    [
        ("filter_length", ["absent"]),
        ("filter_length", ["tokens", 3, 2]),
        ("truncate", ["text", 1]),
        ("truncate", ["tokens", -1]),
        ("cast", ["text", "int32"]),
        ("select", ["absent"]),
        ("select", []),
        ("rename", [{"text": "tokens"}]),
        ("split", [[]]),
        ("split", [[1, float("nan")]]),
        ("repeat", [-1]),
        ("take", [-1]),
        ("skip", [-1]),
        ("skip_errors", [-1]),
    ],
)
def test_a_mistake_is_reported_when_the_dataset_is_built(texts, stage, arguments):
    with raises("InvalidArgument", f"test_stages.py:{here() + 1}"):
        getattr(texts, stage)(*arguments)


def test_repeat_take_and_skip(ids):
    assert column(ids(3).repeat(2), "id") == [0, 1, 2] * 2
    assert column(ids(3).repeat().skip(2).take(5), "id") == [2, 0, 1, 2, 0]
    assert list(ids(3).repeat(0)) == list(ids(3).take(0)) == list(ids(3).skip(4)) == []


def test_each_repetition_is_shuffled_anew(ids):
    order = column(ids(40).shuffle(40).repeat(2), "id")
    assert order[:40] != order[40:] and sorted(order[:40]) == sorted(order[40:])


def test_an_empty_file_repeated_for_ever_is_named(write):
    with pytest.raises(infeed.Error, match="nothing-here"):
        list(infeed.read_tfrecord(write([], "nothing-here")).repeat())


@pytest.mark.parametrize("shuffled_first", [False, True])
def test_split_gives_the_same_disjoint_sets_in_every_epoch(ids, shuffled_first):
    if shuffled_first:
        parts = ids(1000).shuffle(100).split([0.8, 0.2])
    else:
        parts = [part.shuffle(100) for part in ids(1000).split([0.8, 0.2])]
    loaders = [infeed.Loader(pickle.loads(pickle.dumps(part))) for part in parts]
    epochs = [[sorted(column(loader, "id")) for loader in loaders] for _ in range(5)]
    assert epochs == epochs[:1] * 5
    train, test = epochs[0]
    assert sorted(train + test) == list(range(1000)) and 150 < len(test) < 250


RECORD_BYTES = 12 + 8 + 4


@pytest.fixture
def damaged(write):
    """Ten records, with this byte of the fifth flipped."""

    def damaged(byte):
        path = write([b"record %d" % n for n in range(10)])
        contents = bytearray(path.read_bytes())
        contents[4 * RECORD_BYTES + byte] ^= 0x40
        path.write_bytes(contents)
        return path

    return damaged


@pytest.mark.parametrize("byte", [14, 0], ids=["payload", "length"])
def test_skip_errors_drops_a_damaged_record_and_lists_it(damaged, byte):
    path = damaged(byte)
    place = str(path), 4, 4 * RECORD_BYTES
    records = iter(infeed.read_tfrecord(path))
    assert len([next(records) for _ in range(4)]) == 4
    with raises("DataLoss") as caught:
        next(records)
    assert (caught.value.file, caught.value.record, caught.value.offset) == place

    loader = infeed.Loader(infeed.read_tfrecord(path).skip_errors(1))
    for _ in range(2):  # The limit is per epoch.
        assert column(loader, "value") == [b"record %d" % n for n in range(10) if n != 4]
        (skipped,) = loader.skipped()
        assert (skipped.error.file, skipped.error.record, skipped.error.offset) == place
        assert (skipped.error.code, skipped.end_offset) == ("DataLoss", 5 * RECORD_BYTES)


@pytest.mark.parametrize("at", range(4))
def test_a_payload_of_eight_bytes_is_not_taken_for_a_header(write, at):
    payloads = [n.to_bytes(8, "little") for n in (0, 8, 20, 2**40)]
    path = write(payloads)
    contents = bytearray(path.read_bytes())
    contents[at * RECORD_BYTES + 1] ^= 1
    path.write_bytes(contents)
    ds = infeed.read_tfrecord(path, compression="none").skip_errors(1)
    assert column(ds, "value") == payloads[:at] + payloads[at + 1 :]


def test_skipped_shows_no_read_ahead(damaged):
    loader = infeed.Loader(infeed.read_tfrecord(damaged(14)).skip_errors(1))
    assert [len(loader.skipped()) for _ in loader] == [0] * 4 + [1] * 5


def test_damage_beyond_the_limit_is_raised(damaged):
    with raises("DataLoss", "one more than the 1"):
        list(infeed.read_tfrecord([damaged(14)] * 2).skip_errors(1))


def test_skip_errors_must_come_before_batching(ids):
    with raises("InvalidArgument", "before"):
        ids(4).batch(2).skip_errors(1)
