"""Scalars in records, and the results that are no dict of arrays."""

import collections

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from support import column, plain, raises

import infeed


def numbers(count):
    return infeed.from_arrays({"id": np.arange(count)})


def test_a_scalar_can_be_in_a_set_or_be_a_key():
    assert column(numbers(5).filter(lambda r: r["id"] in {1, 2}), "id") == [1, 2]
    assert column(numbers(2).map(lambda r: {"x": {0: "a", 1: "b"}[r["id"]]}), "x") == ["a", "b"]
    assert column(numbers(3).map_many(lambda r: {"n": [len(set(r["id"]))]}, 3), "n") == [3]
    assert {record["id"] for record in numbers(3)} == {0, 1, 2}


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float16, ml_dtypes.bfloat16, float])
def test_a_scalar_keeps_its_type_through_a_function(dtype):
    [record] = infeed.from_arrays({"x": np.ones(1, dtype)}).map(dict)
    assert isinstance(record["x"], np.generic)
    assert (record["x"].dtype, record["x"]) == (np.dtype(dtype), 1)


def test_a_tuple_has_a_field_for_each_place():
    pair = collections.namedtuple("Pair", "x y")
    for result, expected in [
        (([1, 2], "a"), {"0": [1, 2], "1": "a"}),
        (pair(1, 2), {"x": 1, "y": 2}),
        (((1, 2), 3), {"0": [1, 2], "1": 3}),
        (((np.ones(1), np.ones(2)), 3), {"0.0": [1], "0.1": [1, 1], "1": 3}),
        ((1, {"boxes": np.ones((1, 2)), "n": 1}), {"0": 1, "1.boxes": [[1, 1]], "1.n": 1}),
    ]:
        assert plain(list(numbers(1).map(lambda _, result=result: result))) == [expected]


def test_a_tuple_does_not_take_the_names_of_a_result_before_it():
    for first in {"a": 1, "b": 2}, ({"a": 1}, 2):
        ds = numbers(2).map(lambda r, first=first: (1, 2) if r["id"] else first)
        with raises("InvalidArgument", "record 1"):
            list(ds)


def test_arrays_in_any_order_and_other_libraries_tensors_keep_their_values():
    class Foreign:
        def __array__(self, dtype=None, copy=None):
            return np.arange(6, dtype=np.int16).reshape(2, 3).T

    [batch] = numbers(3).map(lambda _: (Foreign(), np.arange(6)[::-2])).batch(3)
    assert plain(batch) == {"0": [[[0, 3], [1, 4], [2, 5]]] * 3, "1": [[5, 3, 1]] * 3}
    assert batch["0"].dtype == np.int16


def test_declared_fields_name_the_places_of_a_tuple():
    ds = numbers(2).map(lambda r: ([r["id"]], 7), fields={"x": ("float32", [1]), "y": "uint8"})
    [batch] = ds.batch(2)
    assert plain(batch) == {"x": [[0], [1]], "y": [7, 7]}
    assert (batch["x"].dtype, batch["y"].dtype) == (np.float32, np.uint8)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "F"])
def test_a_pil_image_becomes_its_array(mode):
    image = Image.radial_gradient("L").resize((5, 3)).convert(mode)
    for function, name in (lambda _: image, "value"), (lambda _: (image, 1), "0"):
        [record] = numbers(1).map(function)
        np.testing.assert_array_equal(record[name], np.asarray(image), strict=True)


def test_a_field_may_be_none():
    [batch] = numbers(2).map(lambda r: (r["id"], None)).batch(2)
    assert plain(batch) == {"0": [0, 1], "1": [None, None]}

    def sometimes(record):
        return {"x": None if record["id"] else 5}

    with raises("InvalidArgument", "record 1.*None or .. in some records, declare it as json"):
        list(numbers(2).map(sometimes))
    assert column(numbers(2).map(sometimes, fields={"x": "json"}), "x") == [5, None]


def test_none_for_a_record_marks_it_as_damaged():
    ds = numbers(6).map(lambda r: None if r["id"] % 3 == 0 else r)
    with raises("InvalidArgument", "record 0.*gave None.*skip_errors"):
        list(ds)
    loader = infeed.Loader(ds.skip_errors(2))
    assert column(loader, "id") == [1, 2, 4, 5]
    assert [each.error.record for each in loader.skipped()] == [0, 3]
