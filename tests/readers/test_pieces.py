"""Plain files that are read in pieces."""

import itertools
import struct

import pytest
from layouts import LAYOUTS, all_ids, make, run
from support import raises

import infeed

MIB = 1 << 20


def values(ds):
    return [record["value"] for record in infeed.Loader(ds)]


@pytest.mark.parametrize("layout", ["tfrecord", "lines", "jsonl", "csv", "tar"])
def test_a_large_file_is_read_in_order_and_resumed_anywhere(tmp_path, layout):
    ds = make(tmp_path, layout, [1200, 3], most=20_000)
    assert (tmp_path / "part-0").stat().st_size > 10 * MIB
    loader = infeed.Loader(ds.batch(100))
    batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    assert all_ids(batches) == list(range(1203))
    assert loader.stats().files_completed == 2
    for done in 3, 5, 11:
        loader.load_state_dict(states[done - 1])
        assert all_ids(loader) == list(range(done * 100, 1203))


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"zstd", "gzip"}))
def test_a_shuffle_mixes_one_sorted_file(tmp_path, layout):
    ids = run(make(tmp_path, layout, [3200], most=400).shuffle(100))
    assert sorted(ids) == list(range(3200))
    assert len({n // 400 for n in ids[:100]}) == 8


def test_compressed_files_among_plain_ones_are_read_once(tmp_path, write):
    records = [b"%d" % n + bytes(range(n % 250)) * 8 for n in range(3000)]
    noise = [bytes((n * i * i + i) % 251 for i in range(999)) for n in range(251)]
    files = [write(records, "plain"), write(noise, "packed", "gzip")]
    ds = infeed.read_tfrecord(files)
    shares = [values(ds.shard(rank, 7).shuffle(5)) for rank in range(7)]
    assert sorted(itertools.chain(*shares)) == sorted(records + noise)


def test_records_of_eight_bytes_are_not_taken_for_headers(write):
    records = [struct.pack("<q", n % 64) for n in range(640)]
    ds = infeed.read_tfrecord(write(records))
    for world in 7, 61, 199:
        assert [v for rank in range(world) for v in values(ds.shard(rank, world))] == records


def test_files_inside_records_are_read_in_order_and_never_in_silence(write):
    inner = write([b"%05d" % n * 100 for n in range(2500)], "inner").read_bytes()
    records = [inner] * 11
    file = write(records)
    assert values(infeed.read_tfrecord(file)) == records
    with raises("FailedPrecondition", "only looks like a record's start. Set split_files"):
        values(infeed.read_tfrecord(file).shard(0, 2))
    whole = infeed.read_tfrecord(file, split_files=False)
    assert values(whole.shuffle(3)) == records


def test_small_files_inside_records_are_told_apart(write):
    records = [write([b"%d" % n] * 20, "inner").read_bytes() for n in range(100)]
    ds = infeed.read_tfrecord(write(records))
    assert [v for rank in range(9) for v in values(ds.shard(rank, 9))] == records


@pytest.mark.parametrize("place", [0, 50])  # In a length, and in a payload.
def test_damage_next_to_a_cut_is_reported_once_with_its_number(write, place):
    records = [b"%03d" % n * 28 for n in range(40)]
    file = write(records)
    sound = file.read_bytes()
    for victim in range(8, 23):
        damaged = bytearray(sound)
        damaged[victim * 100 + place] ^= 1
        file.write_bytes(damaged)
        got, skipped = [], []
        for rank in range(3):
            loader = infeed.Loader(infeed.read_tfrecord(file).shard(rank, 3).skip_errors(1))
            got += [record["value"] for record in loader]
            skipped += [(s.error.record, s.error.offset, s.end_offset) for s in loader.skipped()]
        assert got == records[:victim] + records[victim + 1 :]
        assert skipped == [(victim, victim * 100, victim * 100 + 100)]


def test_an_error_deep_in_a_large_file_names_its_record(write):
    file = write([bytes(9984)] * 1200)
    with file.open("r+b") as out:
        out.seek(1000 * 10_000 + 20)
        out.write(b"!")
    seen = 0
    with raises("DataLoss", "record 1000 at offset 10000000"):
        for _ in infeed.Loader(infeed.read_tfrecord(file)):
            seen += 1
    assert seen == 1000


def test_a_cut_tail_is_reported_by_exactly_one_rank(write):
    file = write([b"x" * 84] * 10)
    file.write_bytes(file.read_bytes()[:-30])
    loaders = [
        infeed.Loader(infeed.read_tfrecord(file).shard(rank, 20).skip_errors(1))
        for rank in range(20)
    ]
    assert sum(len(list(loader)) for loader in loaders) == 9
    assert sum(len(loader.skipped()) for loader in loaders) == 1


def test_a_split_and_random_numbers_do_not_depend_on_the_cuts(tmp_path):
    ds = make(tmp_path, "tfrecord", [2000]).split([1, 1])[0]
    ds = ds.random_map(lambda record, rng: {"id": record["id"] * 100 + rng.integers(100)})
    expected = run(ds)
    assert sorted(run(ds.shuffle(10))) == expected
    assert sorted(run(ds.shuffle_global())) == expected
    assert [n for rank in range(3) for n in run(ds.shard(rank, 3))] == expected


def test_resuming_after_a_file_whose_header_is_damaged(tmp_path):
    for n in range(20):
        (tmp_path / f"{n:02}").write_bytes(b"h" if n % 6 == 0 else b"head%02d%02d" % (n, n + 50))
    ds = infeed.read_fixed_length(tmp_path / "*", 2, header_bytes=4).skip_errors(4).shuffle(3)
    loader = infeed.Loader(ds)
    order, states = zip(*((record, loader.state_dict()) for record in loader), strict=True)
    for given, state in enumerate(states, 1):
        loader.load_state_dict(state)
        assert tuple(loader) == order[given:]
