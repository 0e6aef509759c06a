"""read_arrow and from_sequence, against what the `datasets` library gives."""

import io
import itertools
import os
import pickle

import numpy as np
import PIL.Image
import pytest
import soundfile
from support import column, plain, raises

import infeed

os.environ["HF_DATASETS_OFFLINE"] = "1"


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    datasets.disable_progress_bars()
    return datasets


@pytest.fixture
def table(datasets):
    numbers = range(60)
    features = {
        "id": datasets.Value("int32"),
        "text": datasets.Value("string"),
        "note": datasets.Value("string"),
        "score": datasets.Value("float64"),
        "tokens": datasets.List(datasets.Value("int32")),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "grid": datasets.Array2D((2, 2), "int16"),
        "meta": {"lang": datasets.Value("string")},
    }
    columns = {
        "id": list(numbers),
        "text": [f"text {n}" for n in numbers],
        "note": [None if n % 4 == 0 else "fine" for n in numbers],
        "score": [n / 3 for n in numbers],
        "tokens": [[n] * (n % 5 + 1) for n in numbers],
        "label": ["cat", "dog", "dog"] * 20,
        "grid": [[[n, 1], [2, 3]] for n in numbers],
        "meta": [{"lang": "en"}] * 60,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def in_blocks(dataset):
    ds = infeed.from_sequence(dataset)
    assert ds.graph()[0].op_type == "FromArrowTable"
    return ds


def test_every_selection_of_rows(datasets, table):
    table.save_to_disk("saved", num_shards=3)
    for whole in table, datasets.load_from_disk("saved"):
        for chosen in [
            whole,
            whole.select(range(7, 33)),
            whole.select([5, 5, 59, 0]),
            whole.shuffle(seed=1).shard(3, 1),
            whole.filter(lambda row: row["id"] % 3 == 0),
            whole.filter(lambda row: False),
            whole.train_test_split(0.25, seed=2)["test"],
            whole.sort("text").rename_column("text", "words").remove_columns("score"),
            whole.with_format(columns=["text", "id"]),
            datasets.concatenate_datasets([whole.shuffle(seed=3), whole.select(range(4))]),
        ]:
            ds = in_blocks(chosen)
            assert len(ds) == len(chosen)
            assert plain(list(ds)) == list(chosen)
            assert plain(list(pickle.loads(pickle.dumps(ds)))) == list(chosen)


def test_nulls_count_only_in_the_selected_rows(table):
    assert in_blocks(table).fields["note"].dtype == "json"
    assert in_blocks(table.filter(lambda row: row["note"])).fields["note"].dtype == "str"


def test_a_list_may_hold_nulls(datasets):
    lists = datasets.Dataset.from_dict({"items": [[1, None], [2]]})
    assert column(in_blocks(lists), "items") == [[1, None], [2]]
    assert in_blocks(lists.select([1])).fields["items"].dtype == "int64"


def test_it_shuffles_shards_and_resumes(table):
    def loader(chosen, rank):
        return infeed.Loader(in_blocks(chosen).shuffle_global(seed=1).shard(rank, 2))

    chosen, seen = table.select(range(59, 0, -2)), []
    for rank in range(2):
        stopped, resumed = loader(chosen, rank), loader(chosen, rank)
        seen += column(itertools.islice(stopped, 4), "id")
        resumed.load_state_dict(stopped.state_dict())
        seen += column(resumed, "id")
    assert sorted(seen) == list(range(1, 60, 2)) != seen
    with raises("FailedPrecondition"):
        loader(table.select(range(58, -1, -2)), 1).load_state_dict(stopped.state_dict())


# What an earlier build saved, and then gave. They must not be recorded again.
GOLDEN_STATE = {
    "epoch": 0,
    "format": "infeed.Loader",
    "pipeline": [
        "FromArrowTable(records=10, fields=a73ce8a0c21f4658, "
        "sample=7b893adcae423ac3, selection=c4d7ecd837aa7bf0)",
        "ShuffleGlobal(seed=1)",
    ],
    "position": {"reach": [2], "records": [2], "start": [0]},
    "version": 2,
}
GOLDEN_REST = [35, 41, 5, 17, 59, 53, 11, 23]


def test_a_golden_state(table):
    loader = infeed.Loader(in_blocks(table.select(range(59, 0, -6))).shuffle_global(seed=1))
    loader.load_state_dict(GOLDEN_STATE)
    assert column(loader, "id") == GOLDEN_REST


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_the_tensor_formats(table, kind):
    formatted = table.with_format(kind, ["id", "score", "tokens", "label", "grid"])
    for row, wanted in zip(in_blocks(formatted), formatted.__getitems__(range(60)), strict=True):
        assert row.keys() == wanted.keys()
        for name, value in wanted.items():
            np.testing.assert_array_equal(row[name], np.asarray(value), strict=True)


def test_what_only_datasets_can_apply(datasets, table):
    class Doubled(datasets.Dataset):
        def __getitem__(self, index):
            return {"id": 2 * super().__getitem__(index)["id"]}

    doubled = table.with_transform(lambda rows: {"id": [2 * n for n in rows["id"]]})
    for dataset in doubled, Doubled(table.data):
        assert column(infeed.from_sequence(dataset), "id") == list(range(0, 120, 2))
    halves = table.with_format("numpy", ["score"], dtype=np.float16)
    assert column(infeed.from_sequence(halves), "score") == [np.float16(n / 3) for n in range(60)]


def test_a_saved_folder(datasets, table):
    splits = table.remove_columns("note").train_test_split(0.25, seed=1)
    splits.save_to_disk("saved", num_shards={"train": 3, "test": 1})
    train = datasets.load_from_disk("saved/train")
    train.map(lambda row: {"id": -1})
    assert any(name.startswith("cache-") for name in os.listdir("saved/train"))
    assert plain(list(infeed.read_arrow("saved/train"))) == list(train)
    with raises("InvalidArgument", "holds a DatasetDict, with the splits 'test', 'train'"):
        infeed.read_arrow("saved")


@pytest.mark.parametrize("mode", [None, "L"])
def test_images(datasets, tmp_path, mode):
    random = np.random.default_rng(0)
    paths = [str(tmp_path / f"{n}.jpg") for n in range(8)]
    for n, path in enumerate(paths):
        exif = PIL.Image.Exif()
        exif[0x0112] = n + 1
        PIL.Image.fromarray(random.integers(0, 256, (16, 24, 3), np.uint8)).save(path, exif=exif)
    masks = [PIL.Image.new("P", (3, 2), n) for n in range(8)]
    for mask in masks:
        mask.putpalette(range(24))
    by_path = datasets.Dataset.from_dict({"image": paths, "mask": masks}).shuffle(seed=1)
    by_path = by_path.cast_column("image", datasets.Image(mode))
    by_path.save_to_disk("saved")
    wanted = [{name: np.asarray(image).tolist() for name, image in row.items()} for row in by_path]
    embedded = datasets.load_from_disk("saved")
    for ds in in_blocks(by_path), in_blocks(embedded), infeed.read_arrow("saved"):
        assert plain(list(ds)) == wanted
        assert sorted(map(str, plain(list(ds.shuffle_global())))) == sorted(map(str, wanted))
    mixed = datasets.concatenate_datasets([by_path, embedded])
    assert plain(list(infeed.from_sequence(mixed))) == wanted * 2


def test_audio(datasets):
    """`datasets` needs FFmpeg to decode. Its `array` is the mean of the channels, as float32."""
    time = np.arange(800) / 8000
    file = io.BytesIO()
    stereo = np.stack([np.sin(2 * np.pi * 200 * time) / 2, np.zeros(800)], 1)
    soundfile.write(file, stereo, 8000, format="WAV")
    clips = datasets.Dataset.from_dict({"audio": [{"bytes": file.getvalue(), "path": "a.wav"}]})
    for rate, frames in (None, 800), (16_000, 1600):
        clips.cast_column("audio", datasets.Audio(rate)).save_to_disk(f"saved-{rate}")
        saved = datasets.load_from_disk(f"saved-{rate}")
        wanted = np.sin(2 * np.pi * 20 * np.arange(frames) / frames) / 4
        for (row,) in in_blocks(saved), infeed.read_arrow(f"saved-{rate}"):
            assert (row["audio"].dtype, row["audio"].shape) == (np.float32, (frames,))
            np.testing.assert_allclose(row["audio"][200:-200], wanted[200:-200], atol=1e-3)
