"""What pandas, the `datasets` library and other writers ordinarily put in Parquet files."""

import json
import math

import numpy as np
import pytest
from parquet_tables import as_released, pa, pq, save, save_frame
from support import SHARED, column, plain, raises

import infeed

HALVES = SHARED / "field/float16_nonzeros_and_nans.parquet"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan_among_floats(tmp_path, dtype):
    values = np.array([1, np.nan, 3] * 700, dtype)
    path = save_frame(tmp_path / "a", {"x": values})
    (batch,) = infeed.read_parquet(path).batch(len(values))
    np.testing.assert_array_equal(batch["x"], values, strict=True)
    assert column(infeed.read_parquet(path, defaults={"x": 2}).take(3), "x") == [1, 2, 3]


def test_nan_in_a_list_from_pandas_but_no_list_in_place_of_a_null(tmp_path):
    path = save_frame(tmp_path / "a", {"x": [[1.0, math.nan], None]})
    np.testing.assert_array_equal(next(iter(infeed.read_parquet(path)))["x"], [1, np.nan])
    with raises("InvalidArgument", "record 1.*has a null"):
        list(infeed.read_parquet(path))


@pytest.mark.skipif(not HALVES.exists(), reason="The shared files are absent.")
def test_a_real_file_with_a_null_and_a_nan():
    expected = [np.nan, 1, -2, np.nan, 0, -1, 0, 2]
    np.testing.assert_array_equal(column(infeed.read_parquet(HALVES), "x"), expected)


@pytest.mark.parametrize("name", ["0", "2"])
@pytest.mark.parametrize(
    "empty", [{}, {"x": [], "s": []}, {"x": np.zeros(0), "s": np.zeros(0)}, {"other": []}]
)
def test_a_shard_without_rows_has_no_say_in_the_columns(tmp_path, empty, name):
    clean = infeed.read_parquet(save_frame(tmp_path / "1", {"x": [1], "s": ["a"]}))
    save_frame(tmp_path / name, empty)
    ds = infeed.read_parquet(tmp_path)
    assert ds.fields == clean.fields
    assert plain(list(ds.shuffle(2))) == plain(list(clean))
    assert column(infeed.read_parquet(tmp_path, "s"), "s") == ["a"]


def test_an_index_without_a_name_is_no_field(tmp_path):
    save_frame(tmp_path / "0", {"x": [1]})
    indexed = save_frame(tmp_path / "1", {"x": [2], "__index_level_0__": [7]})
    assert plain(list(infeed.read_parquet(tmp_path))) == [{"x": 1}, {"x": 2}]
    assert plain(list(infeed.read_parquet(indexed))) == [{"x": 2}]
    then = infeed.Loader(infeed.read_parquet(indexed, ["x", "__index_level_0__"]))
    assert column(then, "__index_level_0__") == [7]
    infeed.Loader(infeed.read_parquet(indexed)).load_state_dict(
        as_released(then.state_dict(), then)
    )


def test_a_column_labelled_nan_does_not_hide_the_index(tmp_path):
    index = {"kind": "range", "name": "id", "start": 10, "stop": 12, "step": 1}
    pandas = json.dumps({"index_columns": [index], "columns": [{"name": float("nan")}]})
    pq.write_table(pa.table({"nan": [1, 2]}, metadata={"pandas": pandas}), tmp_path / "a")
    assert column(infeed.read_parquet(tmp_path / "a", "id"), "id") == [10, 11]


def test_a_member_of_a_registered_extension_type_can_be_chosen(tmp_path):
    class Interval(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.struct({"left": pa.int64(), "right": pa.int64()}), "test.interval")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls()

    intervals = Interval().wrap_array(pa.array([{"left": 1, "right": 2}]))
    pq.write_table(pa.table({"span": intervals}), tmp_path / "a")
    pa.register_extension_type(Interval())
    try:
        assert column(infeed.read_parquet(tmp_path / "a", "span.left"), "span.left") == [1]
    finally:
        pa.unregister_extension_type("test.interval")


def test_an_index_with_a_name_may_be_a_range_in_some_shards(tmp_path):
    described = {"kind": "range", "name": "id", "start": 10, "stop": 20, "step": 2}
    ranged = save_frame(tmp_path / "0", {"x": range(5)}, [described], row_group_size=2)
    save_frame(tmp_path / "1", {"x": [5], "id": [3]}, ["id"])
    assert column(infeed.read_parquet(tmp_path), "id") == [10, 12, 14, 16, 18, 3]
    assert column(infeed.read_parquet(ranged, "id"), "id") == [10, 12, 14, 16, 18]
    save_frame(tmp_path / "2", {"x": [1]}, [described])  # As after a filter.
    with raises("InvalidArgument", "Only one of.*2' has the column 'id'"):
        infeed.read_parquet(tmp_path)


@pytest.mark.parametrize("name", ["0", "2"])
@pytest.mark.parametrize(
    ("value", "default", "filled"), [(1.5, 0, 0), ("a", "?", "?"), ([1], 0, []), (b"a", b"", b"")]
)
def test_a_default_stands_in_for_a_column_that_a_shard_lacks(
    tmp_path, name, value, default, filled
):
    save(tmp_path / "1", {"x": [1], "y": [value]})
    save(tmp_path / name, {"x": [2]})
    for columns in None, ["y"]:
        with raises("InvalidArgument", "Only one of.*'y'.*`defaults`"):
            infeed.read_parquet(tmp_path, columns)
        found = column(infeed.read_parquet(tmp_path, columns, defaults={"y": default}), "y")
        assert found == ([filled, value] if name == "0" else [value, filled])


def test_text_that_is_all_missing_in_a_shard_is_not_floats(tmp_path):
    save_frame(tmp_path / "0", {"s": np.full(2, np.nan)})
    save_frame(tmp_path / "1", {"s": ["a"]})
    assert column(infeed.read_parquet(tmp_path, defaults={"s": ""}), "s") == ["", "", "a"]


def tensors(stored, **options):
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(stored.dtype), stored.shape[1:], **options)
    flat = pa.FixedSizeListArray.from_arrays(stored.ravel(), stored[0].size)
    return pa.ExtensionArray.from_storage(kind, flat)


@pytest.mark.parametrize(
    ("shape", "permutation"),
    [((2, 3), None), ((6,), None), ((2, 3), [1, 0]), ((2, 3, 4), [2, 0, 1])],
)
def test_a_fixed_shape_tensor_keeps_its_shape(tmp_path, shape, permutation):
    stored = np.arange(5 * math.prod(shape), dtype=np.float32).reshape(5, *shape)
    expected = np.stack([row.transpose(permutation or range(row.ndim)) for row in stored])
    values = tensors(stored, permutation=permutation)
    columns = {
        "t": values,
        "s": pa.StructArray.from_arrays([values, pa.array(range(5))], ["t", "n"]),
        "l": pa.ListArray.from_arrays(range(6), values),
    }
    ds = infeed.read_parquet(save(tmp_path / "a", columns, row_group_size=3), ["t", "s.t", "l"])
    assert ds.fields["t"] == ("float32", expected.shape[1:])
    (batch,) = ds.batch(5)
    assert plain(batch) == plain({"t": expected, "s.t": expected, "l": expected[:, None]})


def test_a_released_state_of_tensors_loads(tmp_path):
    path = save(tmp_path / "a", {"t": tensors(np.arange(12).reshape(2, 2, 3))})
    loader = infeed.Loader(infeed.read_parquet(path))
    next(iter(loader))
    state = loader.state_dict()
    state["pipeline"][0] = state["pipeline"][0].partition("fields=")[0] + f"fields={0:016x})"
    loader.load_state_dict(state | {"version": 1})
    assert column(loader, "t") == [[[6, 7, 8], [9, 10, 11]]]


@pytest.mark.parametrize("first", [2, None])
def test_an_array2d_of_the_datasets_library(tmp_path, first):
    metadata = {
        "ARROW:extension:name": "datasets.features.features.Array2DExtensionType",
        "ARROW:extension:metadata": json.dumps([[first, 3], "int32"]),
    }
    schema = pa.schema([pa.field("a", pa.list_(pa.list_(pa.int32())), metadata=metadata)])
    rows = np.arange(12).reshape(2, 2, 3).tolist()
    ds = infeed.read_parquet(save(tmp_path / "a", pa.table({"a": rows}, schema)))
    assert ds.fields == {"a": ("int32", (first or -1, 3))}
    assert column(ds, "a") == rows
