"""What reading Parquet holds: memory, threads and descriptors."""

import gc
import itertools
import os

import numpy as np
import pytest
from parquet_tables import pa, save
from support import column, plain

import infeed
from infeed._parquet_table import ParquetTable, _footers

MIB = 1 << 20


@pytest.fixture
def decodes(monkeypatch):
    """Lists the row groups as they are opened."""
    opened, open_group = [], ParquetTable.open
    monkeypatch.setattr(
        ParquetTable, "open", lambda s, *at: opened.append(at) or open_group(s, *at)
    )
    return opened


def claim_row_bytes(monkeypatch, size):
    """Has the footers claim larger rows than the files have, so that small files will do."""
    monkeypatch.setattr(
        ParquetTable, "_sizes", lambda _, __, groups: [group.num_rows * size for group in groups]
    )


def ids_of(ds, **options):
    return np.concatenate([batch["id"] for batch in infeed.Loader(ds, **options)]).tolist()


def most_arrow_bytes(loader):
    before = pa.total_allocated_bytes()
    return max(pa.total_allocated_bytes() - before for _ in loader)


@pytest.mark.parametrize("groups", [3, 8, 45])
def test_row_groups_of_images_are_decoded_once_and_one_at_a_time(
    tmp_path, monkeypatch, decodes, groups
):
    claim_row_bytes(monkeypatch, 100_000)
    path = save(tmp_path / "a", {"id": np.arange(1000 * groups)}, row_group_size=1000)
    order = ids_of(infeed.read_parquet(path).shuffle(1).batch(500))
    assert sorted(order) == list(range(1000 * groups)) and len(decodes) == groups
    places = [np.flatnonzero(np.array(order) // 1000 == group) for group in range(groups)]
    assert max(sum(p[0] <= start[0] <= p[-1] for p in places) for start in places) == 1
    assert np.ptp(order[:100]) > 700


@pytest.mark.filterwarnings("ignore:Row groups")
@pytest.mark.parametrize("groups", [2, 60])
def test_what_does_not_fit_is_decoded_again_in_the_same_order(
    tmp_path, monkeypatch, decodes, groups
):
    claim_row_bytes(monkeypatch, 100_000 if groups == 2 else 25_000)
    rows = range(100 * 60)
    columns = {
        "id": [None if n % 97 == 5 else n for n in rows],
        "words": [[str(n)] * (n % 3) for n in rows],
        "meta": [{"n": n} for n in rows],
    }
    path = save(tmp_path / "a", columns, row_group_size=len(rows) // groups)
    source = infeed.read_parquet(path).skip_errors(100)
    ds = infeed.mix([source.shuffle(7, seed) for seed in range(3)], [1] * 3, until="all").batch(500)
    expected = plain(list(infeed.Loader(ds, memory=1 << 40)))
    assert len(decodes) == 3 * groups
    loader = infeed.Loader(ds, memory=MIB)
    assert plain(list(itertools.islice(loader, 9))) == expected[:9]
    loader.load_state_dict(loader.state_dict())
    assert plain(list(loader)) == expected[9:]
    assert len(decodes) > 9 * groups
    kept = sorted(n for n in rows if n % 97 != 5)
    assert sorted(meta["n"] for batch in expected for meta in batch["meta"]) == sorted(kept * 3)


def test_much_decoding_again_is_pointed_out(tmp_path, monkeypatch):
    claim_row_bytes(monkeypatch, 100_000)
    ds = infeed.read_parquet(save(tmp_path / "a", {"id": np.arange(1000)})).shuffle(1)
    with pytest.warns(UserWarning, match=r"decoded about \d+ times each.*more memory"):
        list(infeed.mix([ds] * 100, [1] * 100).take(100))


def counts():
    """Of threads and of descriptors."""
    return np.array([len(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd")])


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_sources_of_a_mix_share_threads_and_descriptors(tmp_path, shuffled):
    # Each is long enough to be decoded as it is read, and so to stay open.
    path = save(tmp_path / "a", {"id": np.arange(1_000_000) // 1000}, row_group_size=100_000)
    ds = infeed.read_parquet(path)
    ds = infeed.mix([ds.shuffle(2) if shuffled else ds] * 100, [1] * 100).batch(1000)
    before = counts()
    batches = iter(infeed.Loader(ds.take(5), threads=2, memory=1 << 30))
    threads, descriptors = np.max([counts() - before for _ in batches], axis=0)
    assert threads < 10 and descriptors < 40


def test_a_file_that_is_opened_for_each_read_is_read_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("infeed._parquet_table._MAX_DESCRIPTORS", 0)
    ds = infeed.read_parquet(save(tmp_path / "a", {"id": np.arange(100_000)})).batch(10_000)
    assert ids_of(ds) == list(range(100_000))
    save(tmp_path / "a", {"id": np.arange(100_001)})
    with pytest.raises(infeed.Error, match="first seen"):
        list(ds)


def test_the_sources_of_a_mix_share_the_memory_for_row_groups(tmp_path):
    blobs = np.random.default_rng(0).bytes(2 * MIB)
    path = save(tmp_path / "a", {"x": [blobs[i : i + 2048] for i in range(0, 2 * MIB, 2048)]})
    ds = infeed.mix([infeed.read_parquet(path).shuffle(4)] * 60, [1] * 60).batch(60).take(10)
    assert most_arrow_bytes(infeed.Loader(ds, threads=2, memory=16 * MIB)) < 32 * MIB


def test_a_window_of_labels_does_not_keep_the_images(tmp_path):
    columns = {"image": [bytes([n % 256]) * 100_000 for n in range(100)], "id": range(100)}
    path = save(tmp_path / "a", columns, use_dictionary=False, row_group_size=10)
    ds = infeed.read_parquet([path] * 20).select("id").shuffle(2000).batch(100)
    assert most_arrow_bytes(infeed.Loader(ds, threads=2, memory=16 * MIB)) < 16 * MIB


def test_footers_go_with_their_dataset(tmp_path):
    before = set(_footers._kept)
    dataset = infeed.read_parquet(save(tmp_path / "a.parquet", {"id": range(9)}))
    [key] = set(_footers._kept) - before
    del dataset
    gc.collect()
    assert key not in _footers._kept


def test_repeated_values_that_footers_hide_are_found_out(tmp_path, decodes):
    """Sixteen row groups of 10 MB seem to fit, and are planned again once one is decoded."""
    columns = {"image": [bytes(50_000)] * 200, "id": range(200)}
    ds = infeed.read_parquet([save(tmp_path / "a", columns)] * 16).shuffle(4).select("id").batch(64)
    expected = ids_of(ds, memory=1 << 30)
    assert len(decodes) == 16
    assert ids_of(ds, memory=16 * MIB) == expected and len(decodes) > 3 * 16


def test_a_wide_table_comes_in_batches_of_many_rows(tmp_path, monkeypatch):
    """Each batch costs something for every column, so their number must not grow with those."""
    sizes, batches = [], ParquetTable._batches
    monkeypatch.setattr(
        ParquetTable, "_batches", lambda *a: (sizes.append(len(b)) or b for b in batches(*a))
    )
    names = [f"c{i}" for i in range(3000)]
    path = save(tmp_path / "a", {name: np.arange(200) + i for i, name in enumerate(names)})
    ds = infeed.read_parquet(path, names[::-1], defaults=dict.fromkeys(names, 0))
    both = infeed.concatenate([ds, ds.select(*names)]).batch(400)
    assert column(both, "c2999") == [list(range(2999, 3199)) * 2]
    assert len(sizes) <= 4
