"""read_arrow, against what pyarrow wrote and what read_parquet gives."""

import decimal
import io
import itertools
import json
import os
import pickle
import struct

import numpy as np
import pytest
from faulty_server import FaultyServer
from support import column, plain, raises

import infeed

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def save(columns, name="data.arrow", *, kind="stream", rows=7, compression=None, features=None):
    table = pa.table(columns)
    if features:
        noted = json.dumps({"info": {"features": features}})
        table = table.replace_schema_metadata({"huggingface": noted})
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    new = {"stream": pa.ipc.new_stream, "file": pa.ipc.new_file}[kind]
    with new(name, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)
    return name


def numbered(*counts):
    edges = np.cumsum([0, *counts])
    return [
        save({"id": np.arange(*edges[i : i + 2])}, f"{i}.arrow", rows=7 + i)
        for i in range(len(counts))
    ]


def ids(elements):
    return column(elements, "id")


def every_type(count=40):
    numbers = range(count)
    words = [f"word {n} é" * (n % 4) for n in numbers]
    return {
        "id": np.arange(count),
        "flag": [n % 3 == 0 for n in numbers],
        "score": [None if n % 5 == 0 else n / 4 for n in numbers],
        "price": [decimal.Decimal(n) / 4 for n in numbers],
        "text": words,
        "blob": pa.array([word.encode() for word in words], pa.large_binary()),
        "kind": pa.array([f"kind {n % 3}" for n in numbers]).dictionary_encode(),
        "tokens": pa.array([list(range(n % 6)) for n in numbers], pa.list_(pa.int32())),
        "words": [word.split() for word in words],
        "pair": pa.array([[n, -n] for n in numbers], pa.list_(pa.int16(), 2)),
        "nested": [[[n] * (n % 3), [1]] for n in numbers],
        "meta": [{"lang": "en", "year": n or None} for n in numbers],
        "grid": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(count * 6).reshape(-1, 2, 3)),
    }


@pytest.mark.parametrize(
    ("kind", "compression"), [("stream", None), ("file", None), ("file", "lz4"), ("stream", "zstd")]
)
def test_the_fields_and_values_are_those_of_parquet(kind, compression):
    pq.write_table(pa.table(every_type()), "data.parquet")
    wanted = infeed.read_parquet("data.parquet")
    ds = infeed.read_arrow(save(every_type(), kind=kind, compression=compression))
    assert ds.fields == wanted.fields
    rows = [repr(plain(row)) for row in wanted]  # As text, since NaN equals nothing.
    assert [repr(plain(row)) for row in ds] == rows
    shuffled = list(ds.shuffle_global(seed=1))
    assert ids(shuffled) != list(range(40))
    assert [repr(plain(row)) for row in shuffled] == [rows[n] for n in ids(shuffled)]


def test_string_views():
    words = ["short", None, "one that is too long to lie in its view"] * 3
    path = save({"text": pa.array(words, pa.string_view())})
    ds = infeed.read_arrow(path, defaults={"text": ""})
    assert column(ds, "text") == [word or "" for word in words]


def test_columns_defaults_and_shapes():
    path = save(every_type())
    ds = infeed.read_arrow(path, ["meta.year", "tokens"], defaults={"meta.year": -1})
    assert plain(next(iter(ds.batch(3)))) == {
        "meta.year": [-1, 1, 2],
        "tokens": [[0, 0], [0, 0], [0, 1]],
    }
    with raises("InvalidArgument", "data.arrow.*meta.year' has a null") as caught:
        list(infeed.read_arrow(path, "meta.year"))
    assert caught.value.record == 0
    with raises("InvalidArgument", "has no column 'txt'. It has: 'id'"):
        infeed.read_arrow(path, "txt")
    boxes = infeed.read_arrow(save({"box": [[[1, 2]], []]}, "b.arrow"), shapes={"box": [-1, 2]})
    assert [row["box"].shape for row in boxes] == [(1, 2), (0, 2)]


ORDERS = {
    "in order": lambda ds, *share: ds.shard(*share),
    "shuffle": lambda ds, *share: ds.shard(*share).shuffle(8, seed=1),
    "global": lambda ds, *share: ds.shuffle_global(seed=2).shard(*share),
    "take": lambda ds, *share: ds.take(60).shuffle(8, seed=1),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_it_deals_as_arrays_do_and_resumes(order):
    table = infeed.read_arrow(numbered(30, 0, 45, 25))
    arrays = infeed.from_arrays({"id": np.arange(100)})
    for share in (0, 1), (1, 3):
        ds = order(table, *share)
        wanted = ids(ds)
        assert sorted(wanted) == sorted(ids(order(arrays, *share)))
        loader = infeed.Loader(ds, threads=3, memory=1 << 20)
        assert len(loader) == len(ds) == len(wanted)
        first = ids(itertools.islice(loader, 13))
        resumed = infeed.Loader(pickle.loads(pickle.dumps(ds)), threads=1)
        resumed.load_state_dict(loader.state_dict())
        assert first + ids(resumed) == wanted


def test_many_blocks():
    ds = infeed.read_arrow(save({"id": np.arange(9000)}, rows=1000)).shuffle_global().batch(500)
    arrays = infeed.from_arrays({"id": np.arange(9000)}).shuffle_global().batch(500)
    assert ids(ds) == ids(arrays)


def test_a_state_of_other_rows_is_refused():
    loader = infeed.Loader(infeed.read_arrow(save({"id": np.arange(50)})))
    next(iter(loader))
    other = infeed.Loader(infeed.read_arrow(save({"id": np.arange(50)[::-1]}, "other.arrow")))
    with raises("FailedPrecondition"):
        other.load_state_dict(loader.state_dict())


def test_files_that_differ():
    narrow = save({"id": np.int32([1]), "x": ["a"]}, "narrow.arrow")
    wide = save({"x": ["b"], "id": [1 << 40]}, "wide.arrow")
    empty = save({"other": pa.array([], pa.float32())}, "empty.arrow")
    assert plain(list(infeed.read_arrow([empty, narrow, wide]))) == [
        {"id": 1, "x": "a"},
        {"id": 1 << 40, "x": "b"},
    ]
    assert list(infeed.read_arrow(empty)) == []
    with raises("InvalidArgument", "Only one of 'narrow.arrow' and 'a.arrow' has the column 'x'"):
        infeed.read_arrow([narrow, save({"id": [2]}, "a.arrow")])
    with raises("InvalidArgument", "The columns of 'narrow.arrow' and 'b.arrow' disagree"):
        infeed.read_arrow([narrow, save({"id": ["2"], "x": ["c"]}, "b.arrow")])


def saved_dataset(folder, first=0):
    """As save_to_disk lays it out, with what a later `map` leaves there."""
    names = [f"data-0000{n}-of-00002.arrow" for n in range(2)]
    for n, name in enumerate(names):
        save({"id": [first + n]}, f"{folder}/{name}")
    save({"id": [-1]}, f"{folder}/cache-0123456789abcdef.arrow")
    state = {"_data_files": [{"filename": name} for name in names]}
    infeed.write_file(f"{folder}/state.json", json.dumps(state).encode())
    infeed.write_file(f"{folder}/dataset_info.json", b"{}")


def test_a_saved_dataset():
    saved_dataset("saved[1]")
    assert ids(infeed.read_arrow("saved[1]")) == [0, 1]
    saved_dataset("saved")
    assert ids(infeed.read_arrow("./saved/data-*")) == [0, 1]
    with raises("InvalidArgument", "also matches 'cache-0123456789abcdef.arrow'"):
        infeed.read_arrow("saved/*.arrow")
    os.remove("saved/data-00001-of-00002.arrow")
    os.remove("saved/data-00000-of-00002.arrow")
    with raises("NotFound", "lacks 'data-00000-of-00002.arrow'"):
        infeed.read_arrow("saved")


def test_splits_are_not_merged():
    saved_dataset("all/seen")
    saved_dataset("all/held", 10)
    infeed.write_file("all/dataset_dict.json", b'{"splits": ["seen", "held"]}')
    for spec in "all", "all/*/data-*":
        with raises("InvalidArgument", "holds a DatasetDict, with the splits 'held', 'seen'"):
            infeed.read_arrow(spec)
    assert ids(infeed.read_arrow(["all/seen", "all/held"])) == [0, 1, 10, 11]
    for split in "train", "test":
        save({"id": [1]}, f"plain/set-{split}.arrow")
    with raises("InvalidArgument", "holds several splits"):
        infeed.read_arrow("plain")


def test_a_plain_folder():
    save({"id": [1]}, "folder/a.feather", kind="file")
    save({"id": [2]}, "folder/b/c.arrows")
    infeed.write_file("folder/README.md", b"Hello")
    assert ids(infeed.read_arrow("folder")) == [1, 2]
    pq.write_table(pa.table({"id": [3]}), "folder/d.parquet")
    with raises("DataLoss", "d.parquet' cannot be read as Arrow: It is a Parquet file"):
        infeed.read_arrow("folder")


def test_a_url():
    with FaultyServer() as server:
        url = server.put("t.arrow", infeed.read_file(save(every_type(), compression="lz4")))
        ds = infeed.read_arrow(url + "?token=secret", "id")
        assert sorted(ids(ds.shuffle_global())) == list(range(40))
        assert "t.arrow" in repr(ds) and "secret" not in repr(ds)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: data[:-8], "no end marker"),
        (lambda data: data[:-30], ""),
        (lambda data: data * 2, "More bytes follow"),
        (lambda data: b"", ""),
        (lambda data: data.replace(b"id\0", b"\xff\xff\0"), "utf-8"),
    ],
)
def test_a_stream_that_is_not_whole(damage, reason):
    infeed.write_file("bad.arrow", damage(infeed.read_file(save({"id": np.arange(20)}))))
    with raises("DataLoss", f"'bad.arrow' cannot be read as Arrow: .*{reason}"):
        infeed.read_arrow("bad.arrow")


INDICES = pa.array([0, 3, 6, 9], pa.int32())


@pytest.mark.parametrize("wrong", [1 << 30, -5])
@pytest.mark.parametrize(
    ("values", "lost"),
    [
        (pa.array(["abc"] * 4), [1, 2]),
        (pa.array([[7, 7, 7]] * 4), [1, 2]),
        (pa.array([{"a": ["x", "y", "z"]}] * 4), [1, 2]),
        (pa.DictionaryArray.from_arrays(INDICES, np.arange(100, 110)), [2]),
    ],
)
def test_an_offset_that_points_outside(values, lost, wrong):
    data = infeed.read_file(save({"id": np.arange(4), "x": values}))
    good, bad = (struct.pack("<4i", 0, 3, third, 9) for third in (6, wrong))
    assert data.count(good) == 1
    infeed.write_file("bad.arrow", data.replace(good, bad))
    ds = infeed.read_arrow("bad.arrow")
    with raises("DataLoss", "point outside") as caught:
        list(ds)
    assert (caught.value.file, caught.value.record) == ("bad.arrow", lost[0])
    assert ids(ds.skip_errors(2)) == [n for n in range(4) if n not in lost]


def test_a_file_that_changes():
    ds = infeed.read_arrow(save({"id": np.arange(5000)}))
    os.truncate("data.arrow", 100)
    with raises("FailedPrecondition", "has been modified"):
        list(ds.skip_errors(5000))
    ds = infeed.read_arrow(save({"id": np.arange(5)}, "kept.arrow"))
    os.replace(save({"id": [9]}, "new.arrow"), "kept.arrow")
    assert ids(ds) == list(range(5))


def photos(*modes):
    """Each is 6 pixels wide and 4 high, with the EXIF of a camera that was held on its side."""
    image = pytest.importorskip("PIL.Image")
    exif = image.Exif()
    exif[0x0112] = 6
    for n, mode in enumerate(modes):
        file = io.BytesIO()
        image.new(mode, (6, 4), n).save(file, "PNG", exif=exif)
        yield {"bytes": file.getvalue(), "path": f"{n}.png"}


def test_images_are_decoded_upright_and_after_a_shuffle():
    features = {"image": {"_type": "Image"}}
    path = save({"id": [0, 1, 2], "image": list(photos("L", "L", "RGB"))}, features=features)
    assert [row["image"].shape for row in infeed.read_arrow(path).take(2)] == [(6, 4)] * 2
    with raises("FailedPrecondition", "Give a mode"):
        list(infeed.read_arrow(path))
    ds = infeed.read_arrow(path, ["image", "image.path"], image_mode="RGB").shuffle(3)
    rows = {row["image.path"]: row["image"] for row in ds}
    assert rows["1.png"].tolist() == [[[1] * 3] * 4] * 6
    steps = [step.partition("(")[0] for step in infeed.Loader(ds).state_dict()["pipeline"]]
    assert steps == ["ReadArrowFiles", "Shuffle", "DeferDecoding", "DecodeImage"]
    assert list(infeed.read_arrow(path, decode=False).fields) == ["id", "image.bytes", "image.path"]


def test_a_files_paths_are_not_followed():
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    images = pa.array([{"path": "private.png"}], kind)
    with raises("InvalidArgument", "holds paths and not the files' contents"):
        infeed.read_arrow(save({"image": images}, features={"image": {"_type": "Image"}}))
