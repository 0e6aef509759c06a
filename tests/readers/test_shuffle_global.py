"""The global shuffle, and the index that it reads through."""

import collections
import os
import subprocess
import sys

import numpy as np
import pytest
from layouts import LAYOUTS, all_ids, make, read_examples, run, tfrecord
from support import raises

import infeed


@pytest.mark.parametrize("count", [0, 1, 2, 65_536, 65_537])
def test_each_record_comes_once(tmp_path, count):
    (tmp_path / "ids").write_bytes(np.arange(count).tobytes())
    ds = infeed.read_fixed_length(tmp_path / "ids", 8).decode_raw("value", "int64", [])
    ids = run(ds.rename({"value": "id"}).shuffle_global().batch(4096))
    assert sorted(ids) == list(range(count))
    if count > 2:
        assert abs(np.corrcoef(ids, range(count))[0, 1]) < 0.02
        assert abs(np.corrcoef(ids[1:], ids[:-1])[0, 1]) < 0.02


def test_all_orders_of_a_few_records_are_about_as_likely():
    loader = infeed.Loader(infeed.from_arrays({"id": np.arange(3)}).shuffle_global().batch(3))
    counts = collections.Counter(tuple(all_ids(loader)) for _ in range(600))
    assert len(counts) == 6 and min(counts.values()) > 65


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_gives_the_same_order(tmp_path, layout):
    ds = make(tmp_path, layout, [400, 0, 1, 299], most=2000).shuffle_global(seed=5)
    reference = infeed.from_arrays({"id": np.arange(700)}).shuffle_global(seed=5)
    assert run(ds, threads=1) == run(reference) != run(ds, epoch=1) == run(reference, epoch=1)


def test_files_need_no_index(tmp_path, index_folder):
    for n in range(30):
        (tmp_path / f"{n:02}").write_text(str(n))
    values = [int(r["value"]) for r in infeed.read_files(tmp_path / "*").shuffle_global()]
    assert values != sorted(values) == list(range(30))
    assert not index_folder.exists()


def test_the_global_batch_is_the_same_on_any_number_of_ranks(tmp_path):
    ds = make(tmp_path, "tfrecord", [70, 33]).shuffle_global(seed=1)

    def loaders(world):
        return [infeed.Loader(ds.shard(rank, world).batch(12 // world)) for rank in range(world)]

    def steps(ranks, count):
        passes = [iter(loader) for loader in ranks]
        return [set(all_ids(map(next, passes))) for _ in range(count)]

    expected = steps(loaders(1), 9)
    assert steps(loaders(3), 9) == expected
    states, got = None, []
    for world in 4, 6, 2:
        ranks = loaders(world)
        for loader in ranks if states else []:
            loader.load_state_dict(states)
        got += steps(ranks, 3)
        states = [loader.state_dict() for loader in ranks]
    assert got == expected


def test_the_index_is_small_kept_and_rebuilt_when_stale_or_damaged(tmp_path, index_folder):
    file = tmp_path / "data"
    tfrecord(file, range(1000), 50)
    assert sorted(run(read_examples(file).shuffle_global())) == list(range(1000))
    assert list(tmp_path.iterdir()) == [file]
    (index,) = index_folder.glob("*.index")
    sound = index.read_bytes()
    assert len(sound) <= 8 * 1000
    written = index.stat().st_mtime_ns
    run(read_examples(file).shuffle_global())
    assert index.stat().st_mtime_ns == written

    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in (0, 8, 16, 33, 999)]
    for damaged in b"", sound[:-1], sound + b"\0", *flipped:
        index.write_bytes(damaged)
        assert sorted(run(read_examples(file).shuffle_global())) == list(range(1000))
        assert index.read_bytes() == sound

    ds = read_examples(file).shuffle_global()
    before, size = run(ds), file.stat().st_size
    tfrecord(file, reversed(range(1000)), 50)
    os.utime(file, (1, 1))
    assert file.stat().st_size == size
    assert run(read_examples(file).shuffle_global()) == [999 - n for n in before]


def test_an_index_built_beforehand_lies_beside_the_data_and_moves_with_it(tmp_path):
    (tmp_path / "a").mkdir()
    summary = infeed.build_index(make(tmp_path / "a", "tfrecord", [5, 6]))
    assert (summary.files, summary.files_indexed, summary.records) == (2, 2, 11)
    (tmp_path / "a").rename(tmp_path / "b")
    assert infeed.build_index(read_examples(tmp_path / "b" / "*")).files_indexed == 0


def test_with_nowhere_to_keep_the_index_it_works_and_warns(tmp_path, monkeypatch):
    ds = make(tmp_path, "tfrecord", [9])
    monkeypatch.setenv("INFEED_INDEX_DIR", str(tmp_path / "part-0" / "not a folder"))
    with pytest.warns(match="could not be kept.*INFEED_INDEX_DIR"):
        assert sorted(run(ds.shuffle_global())) == list(range(9))


def test_ranks_may_race_to_build_it(tmp_path, index_folder):
    (tmp_path / "data").write_text("".join(f"{n}\n" for n in range(20_000)))
    code = (
        "import sys, infeed\n"
        "ds = infeed.read_lines(sys.argv[1]).shuffle_global().shard(int(sys.argv[2]), 3)\n"
        "for batch in ds.batch(1000): print(b' '.join(batch['value']).decode())"
    )
    command = [sys.executable, "-c", code, tmp_path / "data"]
    ranks = [subprocess.Popen([*command, str(r)], stdout=subprocess.PIPE) for r in range(3)]
    ids = [int(word) for rank in ranks for word in rank.communicate()[0].split()]
    assert sorted(ids) == list(range(20_000))
    assert sorted(file.suffix for file in index_folder.iterdir()) == [".index", ".lock"]


def test_damage_is_met_in_its_turn(write):
    file = write([b"%03d" % n * 28 for n in range(20)])
    damaged = bytearray(file.read_bytes()[:-5])
    damaged[300] ^= 1
    damaged[750] ^= 1
    file.write_bytes(damaged)
    ds = infeed.read_tfrecord(file).shuffle_global()
    with raises("DataLoss", r"record (3|7|19) at offset \d+00"):
        list(ds)
    loader = infeed.Loader(ds.skip_errors(3))
    assert len(list(loader)) == 17
    assert sorted(each.error.offset for each in loader.skipped()) == [300, 700, 1900]


def test_what_cannot_be_permuted_is_refused_with_the_remedy(tmp_path, ids):
    with raises("FailedPrecondition", "part-0.*infeed convert"):
        run(make(tmp_path, "gzip", [1200], most=10_000).shuffle_global())
    for ds, name in (ids(8).shard(0, 2), "shard"), (ids(8).batch(2), "batch"):
        with raises("InvalidArgument", f"must come before {name}"):
            ds.shuffle_global()
    with raises("InvalidArgument", r"Use shuffle\(\)"):
        infeed.from_iterable(list).shuffle_global()


def test_the_global_batch_stays_the_same_through_repetitions(tmp_path):
    ds = make(tmp_path, "tfrecord", [21]).shuffle_global().repeat()
    states, got = None, []
    for world in 4, 1, 8, 2:
        ranks = [infeed.Loader(ds.shard(rank, world).batch(8 // world)) for rank in range(world)]
        for loader in ranks if states else []:
            loader.load_state_dict(states)
        passes = [iter(loader) for loader in ranks]
        got += [sorted(all_ids(map(next, passes))) for _ in range(5)]
        states = [loader.state_dict() for loader in ranks]
    assert got == [sorted(batch["id"]) for batch in ds.batch(8).take(20)]


def test_a_wrong_compression_does_not_spoil_the_index(write):
    file = write([b"%d" % n for n in range(50)])
    with raises("DataLoss"):
        list(infeed.read_tfrecord(file, compression="gzip").shuffle_global())
    assert len(list(infeed.read_tfrecord(file).shuffle_global())) == 50


def test_build_index_copies_a_cached_index_beside_the_data(tmp_path):
    ds = make(tmp_path, "tfrecord", [5])
    run(ds.shuffle_global())
    assert infeed.build_index(ds).files_indexed == 0
    assert len(list(tmp_path.glob(".infeed-*.index"))) == 1
