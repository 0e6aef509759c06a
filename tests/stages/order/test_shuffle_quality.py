"""What a statistician would ask of a shuffle, for every source that can be entered in the middle.

The data is sorted: a record's id is its place, and its label the tenth that it lies in.
"""

import itertools
import json
import random
import warnings

import numpy as np
import pytest
from layouts import LAYOUTS, all_ids, make, run
from support import raises

import infeed

RECORDS = 6400
SOURCES = ["tfrecord", "lines", "jsonl", "csv", "tar", "fixed", "parquet", "files", "arrays"]


def parquet(folder, counts, **options):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    folder.mkdir(exist_ok=True)
    for i, ids in enumerate(np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])):
        pq.write_table(pa.table({"id": ids}), folder / f"{i:04}.parquet", **options)
    return infeed.read_parquet(folder)


def source(folder, kind, files, records=RECORDS, most=60):
    counts = [len(part) for part in np.array_split(np.arange(records), files)]
    if kind == "parquet":
        return parquet(folder, counts)
    if kind == "arrays":
        return infeed.from_arrays({"id": np.arange(records)})
    if kind == "files":
        for n in range(records):
            (folder / f"{n:04}").write_bytes(np.int64(n).tobytes())
        ds = infeed.read_files(folder).decode_raw("value", "int64", ())
        return ds.select("value").rename({"value": "id"})
    return make(folder, kind, counts, most)


def epoch_of(ds, epoch=0, seed=0, world=1, window=64):
    """Each rank's ids."""
    ranks = (ds.shard(rank, world).shuffle(window, seed).batch(4096) for rank in range(world))
    return [run(rank, epoch) for rank in ranks]


def places(ranks):
    """By id, how far into its rank's epoch a record came, from 0 to 1."""
    found = np.full(sum(map(len, ranks)), np.nan)
    for ids in ranks:
        found[ids] = np.arange(len(ids)) / len(ids)
    assert not np.isnan(found).any()
    return found


def correlation(orders):
    """The mean size of that between any two."""
    return np.abs(np.corrcoef(orders)[np.triu_indices(len(orders), 1)]).mean()


def coverage(epochs):
    """The share of the records that some epoch has in its first tenth."""
    return np.mean(np.min(epochs, axis=0) < 0.1)


def labels_per_batch(ranks, size=128):
    labels = [np.array(ids) * 10 // sum(map(len, ranks)) for ids in ranks]
    return np.mean(
        [len(set(part[i : i + size])) for part in labels for i in range(0, len(part) - size, size)]
    )


def layouts():
    """Every source with one file and with 16, and with a seeded choice of files and ranks."""
    chance = random.Random(0)
    for kind in SOURCES:
        yield kind, 1, 1
        if kind not in ("files", "arrays"):
            yield kind, 16, 4
            yield kind, chance.choice([2, 3, 20, 50]), chance.choice([1, 2, 7])
    yield from [("tfrecord", 1000, 1), ("fixed", 1000, 3), ("parquet", 300, 1), ("csv", 200, 1)]
    yield from [("tfrecord", 1, 32), ("parquet", 1, 32), ("jsonl", 100, 32), ("arrays", 1, 32)]


@pytest.mark.parametrize(("kind", "files", "world"), list(layouts()))
def test_the_order_changes_with_epoch_and_seed_and_mixes_sorted_data(tmp_path, kind, files, world):
    # Ranks are dealt pieces of at least 32 KiB, so each kind has about as many bytes.
    records = {"files": 1000, "fixed": 2 * RECORDS}.get(kind, RECORDS)
    ds = source(tmp_path, kind, files, records, 600 if world > 1 else 60)
    slow = kind in ("lines", "tar") or files * world > 900 or world > 4
    ranks = [epoch_of(ds, epoch, world=world, window=32) for epoch in range(8 if slow else 20)]
    epochs = [places(each) for each in ranks]
    seeds = [places(epoch_of(ds, seed=seed, world=world, window=32)) for seed in range(1, 4)]
    assert correlation(epochs) < 0.2
    assert correlation([epochs[0], *seeds]) < 0.2
    assert coverage(epochs) > 0.85 * (1 - 0.9 ** len(epochs))
    # With many ranks, a share is only a few pieces, and the ranks together hold the labels.
    if world <= 4 and not (kind == "parquet" and files > 1 and world > 1):
        assert labels_per_batch(ranks[0]) > (8.5 if world == 1 else 6)


@pytest.mark.parametrize("kind", ["tfrecord", "fixed", "parquet", "arrays"])
def test_a_records_rank_follows_the_epoch_and_never_the_seed(tmp_path, kind):
    ds = source(tmp_path, kind, 1)
    first, other_seed, second = (
        [set(ids) for ids in epoch_of(ds, epoch, seed, world=4)]
        for epoch, seed in [(0, 0), (0, 1), (1, 0)]
    )
    assert first == other_seed
    assert np.mean([len(a & b) / len(a) for a, b in zip(first, second, strict=True)]) < 0.6


@pytest.mark.parametrize("files", [1, 16])
def test_files_of_twenty_megabytes_with_a_window_of_ten_thousand(tmp_path, files):
    rows = np.zeros((200_000, 13), np.int64)
    rows[:, 0] = np.arange(len(rows))
    for i, part in enumerate(np.array_split(rows, files)):
        part.tofile(tmp_path / f"{i:02}")
    ds = infeed.read_fixed_length(tmp_path / "*", 104).decode_raw("value", "int64")
    ds = ds.truncate("value", 1).rename({"value": "id"})
    for world in 1, 4:
        epochs = [places(epoch_of(ds, epoch, world=world, window=10_000)) for epoch in range(20)]
        assert correlation(epochs) < 0.2 and coverage(epochs) > 0.75


def test_one_sorted_row_group_mixes_and_is_dealt_like_a_plain_file(tmp_path):
    ds = parquet(tmp_path, [200_000])
    assert labels_per_batch(epoch_of(ds, window=10_000)) > 9.9
    assert labels_per_batch(epoch_of(ds, world=4, window=10_000)) > 9.5


def count_decodes(monkeypatch, scale=1):
    """Lists the row groups as they are opened. Their footers claim `scale` times their size."""
    from infeed._parquet_table import ParquetTable

    opened, open_group, sizes = [], ParquetTable.open, ParquetTable._sizes
    monkeypatch.setattr(
        ParquetTable, "open", lambda s, *at: opened.append(at) or open_group(s, *at)
    )
    monkeypatch.setattr(ParquetTable, "_sizes", lambda *a: [n * scale for n in sizes(*a)])
    return opened


@pytest.mark.parametrize("groups", [1, 5, 40, 200])
def test_an_ordinary_row_group_is_decoded_once_whatever_the_memory(tmp_path, monkeypatch, groups):
    opened = count_decodes(monkeypatch)
    ds = parquet(tmp_path, [20_000], row_group_size=20_000 // groups).shuffle(10).batch(500)
    order = run(ds)
    assert sorted(opened) == [(0, group) for group in range(groups)]
    assert run(ds, memory=2000, threads=1) == order and len(opened) == 2 * groups


def test_a_larger_row_group_is_held_in_parts_that_each_span_it(tmp_path, monkeypatch):
    opened = count_decodes(monkeypatch, scale=7000)
    ds = parquet(tmp_path, [20_000]).shuffle(64).batch(64)
    order = run(ds)
    assert 2 <= len(opened) <= 8 and sorted(order) == list(range(20_000))
    assert labels_per_batch([order]) > 8.5
    assert_resumes(ds, [1, 100, 250])


def assert_resumes(ds, steps):
    loader = infeed.Loader(ds)
    whole = [all_ids([element]) for element in loader]
    for step in steps:
        loader.set_epoch(0)
        list(itertools.islice(loader, step))
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert [all_ids([element]) for element in resumed] == whole[step:]


def classes(folder, kinds, count=600):
    """A source for each class, whose ids follow those of the one before."""
    parts = []
    for label, kind in enumerate(kinds):
        ids = range(label * count, (label + 1) * count)
        if kind == "arrays":
            parts.append(infeed.from_arrays({"id": np.array(ids)}))
        else:
            write, read = LAYOUTS[kind]
            write(folder / f"class-{label}", ids, 10 + 40 * (label % 7))
            parts.append(read(folder / f"class-{label}").select("id"))
    return parts


@pytest.mark.parametrize(
    ("kinds", "count"),
    [
        (["tfrecord"] * 10, 600),
        (["tfrecord", "arrays", "jsonl", "fixed", "csv"] * 2, 600),
        (["tfrecord"] * 100, 60),
    ],
)
@pytest.mark.parametrize("world", [1, 3])
def test_a_shuffle_mixes_the_inputs_of_a_concatenate(tmp_path, kinds, count, world):
    ds = infeed.concatenate(classes(tmp_path, kinds, count))
    ranks = [epoch_of(ds, epoch, world=world) for epoch in range(5)]
    assert labels_per_batch(ranks[0]) > 9
    assert correlation([places(each) for each in ranks]) < 0.2
    assert_resumes(ds.shuffle(64).batch(16), [1, 57, 300])


def test_a_small_input_of_a_concatenate_is_spread_over_the_epoch():
    small, large = (infeed.from_arrays({"id": np.arange(*at)}) for at in [(300,), (300, 9000)])
    found = places(epoch_of(infeed.concatenate([small, large])))
    assert np.histogram(found[:300], 5, (0, 1))[0].min() > 30


def test_a_shuffle_reaches_the_inputs_of_a_mix(tmp_path):
    ds = infeed.mix(classes(tmp_path, ["tfrecord", "jsonl"], 3000), [1, 1], until="all")
    epochs = [places(epoch_of(ds, epoch)) for epoch in range(20)]
    assert correlation(epochs) < 0.2 and coverage(epochs) > 0.75


CUTS = {
    "skip": (lambda ds: ds.skip(100), slice(100, None)),
    "take": (lambda ds: ds.take(5000), slice(5000)),
    "both": (lambda ds: ds.take(6000).skip(100).take(5000), slice(100, 5100)),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("kind", ["tfrecord", "fixed", "csv", "parquet", "arrays"])
def test_a_shuffle_reaches_past_skip_and_take_which_keep_their_records(tmp_path, kind, cut):
    (apply, kept), ds = CUTS[cut], source(tmp_path, kind, 3)
    shuffled = apply(ds).shuffle(64).batch(64)
    orders = [run(shuffled, epoch) for epoch in range(8)]
    assert all(sorted(order) == list(range(RECORDS))[kept] for order in orders)
    assert correlation([np.argsort(order) for order in orders]) < 0.2
    assert_resumes(shuffled, [1, 40])


@pytest.mark.parametrize("kind", [*LAYOUTS, "parquet", "files", "arrays"])
@pytest.mark.filterwarnings("ignore:Several ranks")
def test_each_rank_skips_and_takes_the_same_records_under_a_shuffle(tmp_path, kind):
    ds = source(tmp_path, kind, 2, 600).filter(lambda record: record["id"] % 7)
    for rank in range(3):
        cut = infeed.concatenate([ds, infeed.from_arrays({"id": np.arange(900, 990)})])
        cut = cut.shard(rank, 3).skip(20).take(170)
        for repeated in cut.shuffle(8), cut.shuffle(8).repeat().take(340):
            assert set(run(repeated, 1)) == set(run(cut))


def test_a_take_under_a_shuffle_does_not_read_the_rest(tmp_path):
    loader = infeed.Loader(make(tmp_path, "tfrecord", [30_000] * 2).take(500).shuffle(10))
    list(loader)
    before = loader.stats().records_read
    list(loader)
    assert loader.stats().records_read - before == 500


def test_finding_the_records_of_a_take_calls_no_map():
    calls = []
    ds = infeed.from_arrays({"id": np.arange(300)}).map(lambda r: calls.append(r["id"]) or r)
    assert sorted(all_ids(ds.take(300).shuffle(10))) == sorted(calls) == list(range(300))


def test_damage_before_a_skip_is_reported_once(ids, tmp_path):
    ds = ids(400)
    with open(tmp_path / "ids400/ids0", "r+b") as file:
        file.seek(14)
        file.write(b"x")
    ds = infeed.read_tfrecord(tmp_path / "ids400/*").parse_example({"id": infeed.Feature("int64")})
    loader = infeed.Loader(ds.skip_errors(1).skip(10).shuffle(5))
    assert sorted(all_ids(loader)) == list(range(11, 400)) and len(loader.skipped()) == 1
    with raises("DataLoss"):
        list(ds.skip(10).shuffle(5))


def test_a_skip_that_cannot_have_both_is_refused(ids):
    twice = ids(40).flat_map(lambda record: [record, record])
    with raises("InvalidArgument", "use split"):
        twice.skip(3).shuffle(10)
    assert len(list(twice.skip(3, allow_shuffled=True).shuffle(10))) == 77


def test_skip_after_a_random_order_is_refused_and_take_is_not(ids):
    ds = ids(40)
    for shuffled in ds.shuffle(8).select("id"), ds.shuffle_global(), infeed.mix([ds, ds], [1, 1]):
        with raises("InvalidArgument", "not held out. Use split"):
            shuffled.skip(10)
        assert len(list(shuffled.take(10))) == 10
    assert len(list(ds.shuffle(8).skip(10, allow_shuffled=True))) == 30


def test_a_new_loader_in_each_epoch_is_warned_of(ids):
    for again in lambda ds: infeed.Loader(ds), lambda ds: ds.batch(4):
        ds = ids(40).shuffle(8)
        list(again(ds))
        with pytest.warns(UserWarning, match="repeats the order"):
            list(again(ds))


def test_a_look_a_chosen_epoch_and_one_loader_are_not(ids):
    ds = ids(40).shuffle(8)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        next(iter(ds))
        loader = infeed.Loader(ds)
        assert all_ids(loader) != all_ids(loader)
        assert run(ds) == run(ds)
        assert len(list(ds.take(20))) == 20
