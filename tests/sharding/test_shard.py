"""Dealing records to ranks."""

import itertools
import warnings

import numpy as np
import pytest
from layouts import LAYOUTS, make, run
from support import raises

import infeed


def shares(ds, world, then=lambda ds: ds, epoch=0):
    return [run(then(ds.shard(rank, world)), epoch) for rank in range(world)]


def joined(parts):
    return sorted(itertools.chain(*parts))


@pytest.mark.filterwarnings("ignore:Several ranks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_file_is_shared_about_equally(tmp_path, layout):
    parts = shares(make(tmp_path, layout, [100], most=10), 4)
    assert joined(parts) == list(range(100))
    assert all(20 <= len(part) <= 30 for part in parts)


def test_no_rank_reads_much_more_than_its_share(tmp_path):
    counts = [3000, 10, 200, 0, 900, 50, 1500, 5, 400, 100, 2200, 30, 600]
    ds = make(tmp_path, "tfrecord", counts, most=8000)
    total = sum(file.stat().st_size for file in tmp_path.iterdir())
    for then in (lambda ds: ds), (lambda ds: ds.shuffle(100)):
        for rank in range(8):
            loader = infeed.Loader(then(ds.shard(rank, 8)).batch(100))
            list(loader)
            assert total / 8 * 0.95 < loader.stats().bytes_read < total / 8 * 1.2


def test_a_shuffle_deals_afresh_in_each_epoch(tmp_path):
    ds = make(tmp_path, "tfrecord", [4000])
    epochs = [shares(ds, 3, lambda ds: ds.shuffle(10), epoch) for epoch in range(2)]
    assert joined(epochs[0]) == joined(epochs[1]) == list(range(4000))
    assert set(epochs[0][0]) != set(epochs[1][0])


def test_equal_compressed_files_are_dealt_whole_and_others_warn_once(tmp_path):
    ds = make(tmp_path, "gzip", [100] * 6, most=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [len(part) for part in shares(ds, 3, lambda ds: ds.shuffle(5))] == [200] * 3
    loader = infeed.Loader(ds.shard(0, 4))
    with pytest.warns(match="read all of .*part-1.* store it uncompressed") as caught:
        list(loader), list(loader)
    assert len(caught) == 1


def test_lengths_are_exact_where_sizes_tell(tmp_path):
    for n in range(11):
        (tmp_path / f"whole-{n}").write_text("x" * n * n)
    sources = [
        make(tmp_path, "fixed", [700, 0, 301]),
        infeed.read_files(tmp_path / "whole-*"),
        infeed.from_arrays({"id": np.arange(10)}),
    ]
    for ds, rank in itertools.product(sources, range(3)):
        for each in ds.shard(rank, 3).shuffle(5), ds.shuffle_global().repeat(2).shard(rank, 3):
            loader = infeed.Loader(each)
            assert len(loader) == len(list(loader)) == len(list(loader))
    with pytest.raises(TypeError):
        len(infeed.Loader(make(tmp_path, "lines", [5]).shard(0, 2)))


def test_a_shard_reaches_the_sources_through_other_stages(tmp_path):
    files = make(tmp_path, "tfrecord", [50, 7])
    arrays = infeed.from_arrays({"id": np.arange(57, 70)})
    for ds in infeed.concatenate([files, arrays]), infeed.mix([files, arrays], [1, 1], until="all"):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            parts = shares(ds.filter(lambda record: record["id"] % 2).skip_errors(1), 3)
        assert joined(parts) == list(range(1, 70, 2))


def test_what_cannot_be_divided_is_read_by_all_with_advice(ids):
    with pytest.warns(match=r"put shard\(\) before take"):
        assert shares(ids(20).take(7), 2) == [[0, 2, 4, 6], [1, 3, 5]]
    with pytest.warns(match="have the source give only this rank's records"):
        ds = infeed.from_iterable(lambda: ({"id": n} for n in range(5)))
        assert shares(ds, 2) == [[0, 2, 4], [1, 3]]


def test_mistakes_are_refused(ids):
    ds = ids(8)
    for rank, world, message in (2, 2, "from 0 to 1"), (-1, 2, "rank is -1"), (0, 0, "world is 0"):
        with raises("InvalidArgument", message):
            ds.shard(rank, world)
    with raises("InvalidArgument", "must come before shuffle"):
        ds.shuffle(4).select("id").shard(0, 2)
    with raises("InvalidArgument", "sharded already"):
        ds.shard(0, 2).shard(0, 2)
    with raises("InvalidArgument", "would lose records"):
        infeed.from_queue(infeed.FIFOQueue(["int64"]), "id").shard(0, 2)
    with raises("InvalidArgument", "rank 1 of 3, but another.* rank 0 of 2"):
        infeed.Loader(infeed.concatenate([ds.shard(0, 2), ds.shard(1, 3)]))


def test_ranks_may_shuffle_with_different_seeds(tmp_path):
    files = make(tmp_path, "tfrecord", [900, 300], most=3000)
    for ds in files, infeed.from_arrays({"id": np.arange(1200)}):
        parts = [run(ds.shard(rank, 4).shuffle(1, seed=rank)) for rank in range(4)]
        assert joined(parts) == list(range(1200))
        assert run(ds.shard(0, 4).shuffle(1, seed=5)) != parts[0]


def test_a_rank_with_nothing_to_repeat_is_told_why(ids):
    with raises("FailedPrecondition", "to this rank, as happens if it has fewer records"):
        next(iter(ids(1).repeat().shard(1, 3)))
