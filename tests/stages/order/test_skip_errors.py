"""skip_errors, on damaged TFRecord files."""

import pytest
from support import column, raises

import infeed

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
