"""Large TFRecords in the page cache are read only when their batch is filled. That never shows."""

import itertools
import os
import random
from pathlib import Path

import pytest
from support import raises

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAMES = ["part0", "part1", "part2"]
SIZES = [70_000, 0, 65_536, 300, 65_535, 150_000, 90_000, 80_000]
ORDERS = {
    "in-order": lambda data: data,
    "shuffle": lambda data: data.shuffle(9),
    "shard": lambda data: data.shard(1, 2).shuffle(5),
    "repeat": lambda data: data.shuffle(30).repeat(2),
}


@pytest.fixture
def records():
    rng = random.Random(1)
    values = {name: [rng.randbytes(size) for size in SIZES * 2] for name in NAMES}
    for name in NAMES:
        with infeed.RecordWriter(name) as writer:
            for value in values[name]:
                writer.write(value)
    return values


def leave_the_page_cache(name):
    with open(name, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def outcome(dataset, cold=(), state=None, **options):
    """The batches, and the error's message if one ends them."""
    for name in NAMES:
        leave_the_page_cache(name) if name in cold else Path(name).read_bytes()
    loader, batches = infeed.Loader(dataset, **options), []
    if state:
        loader.load_state_dict(state)
    try:
        batches.extend(batch["value"] for batch in loader)
    except infeed.Error as error:
        return batches, error.message
    return batches, None


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


def spoil(name, offset):
    data = bytearray(Path(name).read_bytes())
    data[offset] ^= 1
    Path(name).write_bytes(data)


@pytest.mark.parametrize("order", ORDERS)
def test_batches_hold_the_records_that_come_one_by_one(records, order):
    dataset = ORDERS[order](infeed.read_tfrecord(NAMES))
    alone = [record["value"] for record in infeed.Loader(dataset)]
    assert set(alone) <= set(flat(records.values())) and len(alone) > 10
    for cold, memory in itertools.product([(), NAMES[:1], NAMES], [None, 8 << 20]):
        batches, error = outcome(dataset.batch(7), cold, memory=memory)
        assert (flat(batches), error) == (alone, None)


def test_a_window_of_cached_records_is_not_read(records):
    with open(NAMES[0], "rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except OSError:
            pytest.skip("This file system cannot tell what is cached.")
    large = random.Random(2).randbytes(200_000)
    with infeed.RecordWriter("large") as writer:
        for _ in range(200):
            writer.write(large)
    dataset = infeed.read_tfrecord("large", split_files=False).shuffle(200).batch(1)
    loader = infeed.Loader(dataset.take(1), threads=1)
    assert [batch["value"] for batch in loader] == [[large]]
    stats = loader.stats()
    assert stats.records_read == 200
    assert len(large) < stats.bytes_read < 50 * len(large)


def test_records_of_mixed_sizes_are_read_about_once():
    with infeed.RecordWriter("mixed") as writer:
        for size in [100, 70_000, 70_000, 70_000] * 40:
            writer.write(bytes([7]) * size)
    loader = infeed.Loader(infeed.read_tfrecord("mixed").batch(8))
    assert sum(len(batch["value"]) for batch in loader) == 160
    assert 1 <= loader.stats().bytes_read / os.path.getsize("mixed") < 1.1


@pytest.mark.parametrize("order", ["in-order", "shuffle"])
def test_damage_ends_the_pass_at_the_same_place_cached_or_not(records, order):
    offset = sum(size + 16 for size in SIZES[:5])
    spoil("part1", offset + 1000)
    dataset = ORDERS[order](infeed.read_tfrecord(NAMES)).batch(4)
    batches, error = outcome(dataset)
    assert "checksum" in error and "'part1'" in error and str(offset) in error.replace(",", "")
    assert set(flat(batches)) < set(flat(records.values()))
    if order == "in-order":
        assert flat(batches) == records["part0"] + records["part1"][:5]
    assert outcome(dataset, NAMES) == (batches, error)
    assert outcome(dataset, threads=1, memory=4 << 20) == (batches, error)


def test_damage_is_skipped_as_usual(records):
    spoil("part1", 1000)
    batches, error = outcome(infeed.read_tfrecord(NAMES).shuffle(9).skip_errors(1).batch(4))
    del records["part1"][0]
    assert (sorted(flat(batches)), error) == (sorted(flat(records.values())), None)


def test_a_file_that_is_cut_short_gives_what_precedes_the_cut(records):
    os.truncate("part0", sum(size + 16 for size in SIZES[:6]) - 2)
    batches, error = outcome(infeed.read_tfrecord(NAMES).batch(4))
    assert flat(batches) == records["part0"][:5]
    assert "The file ends" in error


def test_every_state_resumes_cached_or_not(records):
    dataset = infeed.read_tfrecord(NAMES).shuffle(11).batch(5)
    loader = infeed.Loader(dataset)
    seen = [(batch["value"], loader.state_dict()) for batch in loader]
    for taken, (_, state) in enumerate(seen[:-1], 1):
        rest = [batch for batch, _ in seen[taken:]]
        assert outcome(dataset, NAMES if taken % 2 else (), state) == (rest, None)


@pytest.mark.parametrize("change", ["shrinks", "is overwritten"])
def test_a_file_that_changes_after_its_headers_were_read_is_an_error(records, change):
    for name in NAMES:
        os.utime(name, (1e9, 1e9))
    loader = infeed.Loader(infeed.read_tfrecord(NAMES).shuffle(99).repeat(9).batch(1), threads=1)
    running, known = iter(loader), set(flat(records.values()))
    next(running)
    for name in NAMES:
        os.truncate(name, 100) if change == "shrinks" else spoil(name, 1000)
    with raises("FailedPrecondition", "'part"):
        for batch in running:
            assert batch["value"][0] in known


def test_a_window_counts_in_full_under_a_limit_on_memory(records):
    dataset = infeed.read_tfrecord(NAMES).shuffle(99).batch(2)
    for cold in (), NAMES:
        assert "needs more than the Loader's memory" in outcome(dataset, cold, memory=1 << 20)[1]
