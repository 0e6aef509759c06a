import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from media import CORPUS, corpus, of, only
from support import column, raises

import infeed


def save(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


@pytest.mark.parametrize("file", corpus("npy"))
def test_corpus(file):
    ds, expected = infeed.read_files(CORPUS / file["path"]).decode_npy("value"), file["expected"]
    if isinstance(expected["dtype"], list):
        with raises("InvalidArgument", "structured dtype"):
            only(ds)
        return
    array = only(ds)
    assert (array.dtype.str[1:], list(array.shape)) == (expected["dtype"][1:], expected["shape"])
    assert array.sum(dtype=float) == pytest.approx(expected["sum"], rel=1e-12)
    assert array.ravel()[: len(expected["first_values"])].tolist() == expected["first_values"]


dtypes = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
)


@given(
    arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)),
    st.sampled_from("CF"),
    st.sampled_from([(1, 0), (2, 0), (3, 0)]),
)
def test_any_array_comes_back(array, order, version):
    ds, native = of(save(array.copy(order), version)), array.dtype.newbyteorder("=")
    for options in (
        {},
        {"dtype": native},
        {"shape": array.shape},
        {"dtype": native, "shape": array.shape},
    ):
        np.testing.assert_array_equal(
            only(ds.decode_npy("value", **options)), array.astype(native), strict=True
        )


def test_arrays_of_several_lengths_are_batched():
    ds = of(*(save(np.ones((frames, 2), np.float32)) for frames in (1, 3)))
    declared = ds.decode_npy("value", "float32", [None, 2])
    assert declared.fields == {"value": ("float32", (-1, 2))}
    assert ds.decode_npy("value").fields == {}
    for decoded in (declared, ds.decode_npy("value")):
        assert only(decoded.batch(2)).sum(axis=(1, 2)).tolist() == [2, 6]
        assert len(infeed.Loader(decoded)) == 2


def test_an_array_unlike_the_others():
    ds = of(b"", save([1]), save([2.0]), save([[3]]), save([4]))
    with raises("FailedPrecondition", r"float64\[1\], but the first one made.*int64\[-1\]"):
        list(ds.decode_npy("value").skip_errors(9))
    assert column(ds.decode_npy("value", "int64", [-1]).skip_errors(3), "value") == [[1], [4]]
    assert column(ds.decode_npy("value", "float64").skip_errors(4), "value") == [[2.0]]


def test_resuming_after_damage_at_the_start(write):
    files = [write([b"junk"] * 3, "a"), write([save([i]) for i in range(6)], "b")]
    ds = infeed.read_tfrecord(files).decode_npy("value").skip_errors(3).batch(2)
    loader, resumed = infeed.Loader(ds), infeed.Loader(ds)
    assert next(iter(loader))["value"].tolist() == [[0], [1]]
    resumed.load_state_dict(loader.state_dict())
    assert column(resumed, "value") == [[[2], [3]], [[4], [5]]]


def test_writing_to_an_array_changes_no_later_one():
    loader = infeed.Loader(of(save([1, 2])).decode_npy("value"))
    for _ in range(2):
        (record,) = loader
        assert record["value"].tolist() == [1, 2]
        record["value"][:] = 0


GOOD = save(np.arange(6).reshape(2, 3))


@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        (save(np.array([{}])), "InvalidArgument", "pickled objects"),
        (save([1j]), "InvalidArgument", "dtype '<c16'"),
        (save(["a"]), "InvalidArgument", "dtype '<U1'"),
        (b"PK\3\4", "InvalidArgument", "npz"),
        (GOOD[:-1], "DataLoss", r"int64\[2, 3\] is cut short"),
        (GOOD[:50], "DataLoss", "within its header"),
        (GOOD * 2, "DataLoss", "not all of the data"),
        (
            GOOD.replace(b"(2, 3), }" + b" " * 18, b"(9223372036854775807, 3), }"),
            "DataLoss",
            "cut short",
        ),
        (GOOD.replace(b"(2, 3)", b"(2,-3)"), "DataLoss", "header is damaged"),
        (save([True])[:-1] + b"\2", "DataLoss", "neither 0 nor 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_tensor_says_why(data, code, message):
    with raises(code, message):
        only(of(data).decode_npy("value"))


def test_any_cut_is_damage():
    ds = of(*(GOOD[:end] for end in range(len(GOOD)))).decode_npy("value")
    assert list(ds.skip_errors(len(GOOD))) == []
