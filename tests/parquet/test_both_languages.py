"""ReadParquet, in the program rows.cc, gives the rows, states and errors of read_parquet."""

import datetime
import decimal
import io
import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import COMMAND
from mock_hub import MockHub
from remote_support import sealed, server

import infeed

__all__ = ["sealed", "server"]

PROGRAM = Path(COMMAND).parents[1] / "tests/parquet/parquet_rows"
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="This build lacks libparquet.")

DEFAULTS = {"text": "?", "late": -1, "ids": 0, "lang": "none"}


def save(path, columns, metadata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns).replace_schema_metadata(metadata), path, **options)
    return path


def in_cpp(files, program=PROGRAM, **request):
    request["files"] = list(map(str, files if isinstance(files, list) else [files]))
    done = subprocess.run([program, json.dumps(request)], capture_output=True, check=True)
    assert done.stderr == b""
    return json.loads(done.stdout)


def loader_of(files, shard=None, shuffle=None, state=None, **options):
    ds = infeed.read_parquet(files, **options)
    ds = ds.shard(*shard) if shard else ds
    loader = infeed.Loader(ds.shuffle(shuffle, seed=7) if shuffle else ds)
    if state:
        loader.load_state_dict(state)
    return ds, loader


def value_from_cpp(described, dtype):
    """As (shape, values), with numbers as their bytes."""
    values = list(map(bytes, described["bytes"]))
    return described["shape"], [json.loads(values[0])] if dtype == "json" else values


def value_from_python(value, dtype):
    if dtype == "json":
        return [], [value]
    if dtype in ("str", "bytes"):
        array = np.array(value, object)
        return list(array.shape), [v.encode() if dtype == "str" else v for v in array.flat]
    return list(np.shape(value)), [np.asarray(value, dtype).tobytes()]


def assert_same(files, stop=None, **request):
    """Returns the number of rows, and the states of C++ and of Python."""
    ds, loader = loader_of(files, **request)
    dtypes = {name: field.dtype for name, field in ds.fields.items()}
    expected = [
        [(name, value_from_python(value, dtypes[name])) for name, value in row.items()]
        for row in itertools.islice(loader, stop)
    ]
    result = in_cpp(files, stop=stop or 0, **request)
    assert "message" not in result
    rows = [[(name, value_from_cpp(v, dtypes[name])) for name, v in r] for r in result["rows"]]
    assert rows == expected
    assert result["state"] == json.loads(json.dumps(loader.state_dict()))
    return len(rows), result["state"], loader.state_dict()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Its files differ in their types, their columns and their codecs."""
    root = tmp_path_factory.mktemp("table")
    folders = ["year=1/lang=en", "year=1/lang=a%20b", "year=02/lang=__HIVE_DEFAULT_PARTITION__"]
    for file, folder in enumerate(folders):
        rows = range(100 * file, 100 * file + 40)
        number = [pa.int8(), pa.int32(), pa.int64()][file]
        text = pa.array([None if n % 7 == 0 else f"é{n % 5}" for n in rows])
        columns = {
            "n": pa.array(rows, number),
            "x": pa.array(
                [None if n % 3 else n / 2 for n in rows], ["float32", "float64"][file % 2]
            ),
            "text": text.dictionary_encode() if file == 1 else text,
            "ids": pa.array(
                [None if n % 9 == 0 else [n] * (n % 4) for n in rows], pa.list_(number)
            ),
            "grid": [[[n, 1], [2, 3]] for n in rows],
            "meta": [{"a": n, "b": {"c": str(n)}} for n in rows],
            "image": [{"bytes": bytes([n % 256, 0]), "path": None} for n in rows],
            "when": [datetime.datetime(2020, 1, 1 + n % 9) for n in rows],
            "price": [decimal.Decimal(n) / 4 for n in rows],
            "__index_level_0__": rows,
        } | ({"late": rows} if file else {})
        codec = ["zstd", "snappy", "gzip"][file]
        save(root / folder / "part-0.parquet", columns, row_group_size=9, compression=codec)
    save(root / folders[0] / "part-1.parquet", {"other": []})
    (root / "_SUCCESS").touch()
    return root


@pytest.mark.parametrize("order", [{}, {"shuffle": 16}, {"shard": [1, 3], "shuffle": 8}], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"defaults": DEFAULTS},
        {"columns": ["meta.b.c", "year", "grid", "n"], "shapes": {"grid": [2, -1]}},
        {"columns": ["year"]},
    ],
    ids=["all", "some", "folder"],
)
def test_rows_and_states_both_ways(table, options, order):
    rows = 40 if "shard" in order else 120
    assert assert_same(table, **options, **order)[0] == rows
    _, from_cpp, from_python = assert_same(table, stop=23, **options, **order)
    for state in from_cpp, from_python:
        assert assert_same(table, state=state, **options, **order)[0] == rows - 23


def test_globs_and_lists(table):
    for files in table / "*/*/*.parquet", sorted(table.rglob("*.parquet")):
        assert assert_same(files, defaults=DEFAULTS)[0] == 120


@pytest.mark.parametrize("permutation", [None, [2, 0, 1]])
def test_tensors(tmp_path, permutation):
    kind = pa.fixed_shape_tensor(pa.float32(), (2, 3, 4), permutation=permutation)
    flat = pa.FixedSizeListArray.from_arrays(np.arange(5 * 24, dtype=np.float32), 24)
    values = pa.ExtensionArray.from_storage(kind, flat)
    described = {
        "ARROW:extension:name": "datasets.features.features.Array2DExtensionType",
        "ARROW:extension:metadata": json.dumps([[None, 3], "int64"]),
    }
    arrays = pa.array([[[1, 2, n]] * n for n in range(1, 6)])
    columns = pa.table(
        {
            "t": values,
            "s": pa.StructArray.from_arrays([values, pa.array(range(5))], ["t", "n"]),
            "l": pa.ListArray.from_arrays(range(6), values),
        }
    ).append_column(pa.field("a", arrays.type, metadata=described), arrays)
    path = save(tmp_path / "a", columns, row_group_size=3)
    assert assert_same(path, columns=["t", "s.t", "l", "a"])[0] == 5


def test_what_pandas_writes(tmp_path):
    index = {"kind": "range", "name": "id", "start": 20, "stop": 10, "step": -2}
    metadata = {"pandas": json.dumps({"index_columns": [index]})}
    nothing = pa.nulls(5, pa.float64())
    save(tmp_path / "0", {"s": nothing, "v": [[0.5, None]] * 5}, metadata, row_group_size=2)
    save(tmp_path / "1", {"s": ["a"], "v": [[1.5]], "id": [3]})
    assert assert_same(tmp_path, defaults={"s": ""})[0] == 6


def test_a_shuffle_of_large_row_groups(tmp_path):
    """The order goes by the sizes that the footers claim."""
    columns = {"n": range(60), "wide.x": [np.zeros(60_000, np.int8)] * 60, "wide": range(60)}
    path = save(tmp_path / "a", columns, row_group_size=20)
    assert assert_same([path] * 30, columns=["n", "wide"], shuffle=4, stop=200)[0] == 200


def test_a_url_gives_only_the_wanted_columns(server):
    sink, random = io.BytesIO(), np.random.default_rng(0)
    columns = {"n": range(400), "blob": [random.bytes(10_000) for _ in range(400)]}
    pq.write_table(pa.table(columns), sink, row_group_size=200)
    url = server.put("t.parquet", sink.getvalue())
    assert assert_same(url, columns=["n"], shuffle=5)[0] == 400
    assert server.take_bytes_sent() < 1_000_000
    assert assert_same(url, stop=30)[0] == 30


def test_the_hub_is_read_at_one_commit(sealed, monkeypatch, tmp_path):
    data = save(tmp_path / "a", {"n": range(9)}).read_bytes()
    with MockHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.commit({"data/k=1/train-0.parquet": data, "README.md": b"text"})
        assert assert_same("hf://datasets/owner/name/", stop=4)[0] == 4


def damaged(folder):
    options = {"write_page_checksum": True, "compression": "none"}
    path = save(folder / "a.parquet", {"s": ["some text"]}, **options)
    path.write_bytes(path.read_bytes().replace(b"some text", b"same text", 1))


def with_bad_name(folder):
    path = save(folder / "a.parquet", {"name": [1]}, store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"name", b"n\xffme"))


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


CAUSES = {
    "disagree with those": lambda at: save(at / "1.parquet", {"x": ["a"]}),
    "a value does not fit": lambda at: save(at / "1.parquet", {"x": [0.5]}),
    "Only one of": lambda at: save(at / "1.parquet", {"y": [1]}),
    "has a null": lambda at: save(at / "1.parquet", {"x": [1, None]}),
    "several splits": lambda at: save(at / "test-0.parquet", {"x": [1]}),
    "Delta Lake": lambda at: write(at / "_delta_log/0.json", "{}"),
    "may hold data": lambda at: write(at / "rest.csv", "x\n1\n"),
    "as Parquet: it is a web page": lambda at: write(at / "1.parquet", "<!DOCTYPE html><html>"),
    "cannot be read as Parquet": lambda at: write(at / "1.parquet", ""),
    "Row group 0 cannot be read": damaged,
    "(?i)utf-8": with_bad_name,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_errors(tmp_path, cause):
    if CAUSES[cause] is not damaged:
        save(tmp_path / "train-0.parquet", {"x": [(1 << 60) + 1]})
    CAUSES[cause](tmp_path)
    with pytest.raises(infeed.Error, match=cause) as caught:
        list(infeed.read_parquet(tmp_path))
    result = in_cpp(tmp_path)
    assert result["code"] == caught.value.code and re.search(cause, result["message"])


def test_a_build_without_it_says_what_to_install(table):
    result = in_cpp(table, PROGRAM.with_name("parquet_rows_absent"))
    assert result["code"] == "FailedPrecondition" and "Install libparquet" in result["message"]


def test_nothing_else_loads_libparquet():
    for file in COMMAND, infeed._core.__file__, PROGRAM:
        dynamic = subprocess.check_output(["readelf", "--dynamic", file], text=True)
        assert ("libparquet" in dynamic or "libarrow" in dynamic) == (file is PROGRAM)
