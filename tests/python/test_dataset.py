import copy
import gc
import pickle
import warnings

import ml_dtypes
import numpy as np
import pytest
from support import column, here, plain, raises

import infeed
from infeed import Feature


@pytest.fixture
def tokens(write):
    rows = [[1, 2, 3], [], [4], [5, 6], [7]]
    path = write({"tokens": row, "labels": row, "name": f"é{len(row)}"} for row in rows)
    features = {"tokens": Feature("int64", [-1]), "name": Feature(str)}
    return infeed.read_tfrecord(path).parse_example(features)


def first(dataset):
    return plain(next(iter(dataset)))


def test_fields_and_repr(tokens):
    batched = tokens.batch(2, drop_remainder=True)
    assert tokens.fields == {"tokens": ("int64", (-1,)), "name": ("str", ())}
    assert batched.fields["tokens"].shape == (2, -1)
    assert repr(tokens).endswith("\n  -> parse_example\n  {tokens: int64[-1], name: str}>")


def test_records_and_batches(tokens):
    assert first(tokens) == {"tokens": [1, 2, 3], "name": "é3"}
    assert plain(list(tokens.batch(3))) == [
        {"tokens": [[1, 2, 3], [0, 0, 0], [4, 0, 0]], "name": ["é3", "é0", "é1"]},
        {"tokens": [[5, 6], [7, 0]], "name": ["é2", "é1"]},
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pad": np.int8(-1)}, [[1, 2, 3], [-1, -1, -1]]),
        ({"pad": {"tokens": 9}}, [[1, 2, 3], [9, 9, 9]]),
        ({"shapes": {"tokens": [4]}}, [[1, 2, 3, 0], [0, 0, 0, 0]]),
        ({"shapes": {"tokens": [None]}, "multiple_of": 2}, [[1, 2, 3, 0], [0, 0, 0, 0]]),
        ({"multiple_of": {"tokens": 4}, "side": "left"}, [[0, 1, 2, 3], [0, 0, 0, 0]]),
    ],
)
def test_padding(tokens, options, expected):
    assert first(tokens.batch(2, **options))["tokens"] == expected


def test_lengths_and_masks(tokens):
    batch = next(iter(tokens.batch(3, lengths={"tokens": "n"}, masks={"tokens": "mask"})))
    assert (batch["n"].dtype, batch["mask"].dtype) == (np.int64, np.bool_)
    assert plain(batch["n"]) == [3, 0, 1]
    assert plain(batch["mask"]) == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]


def test_the_last_batch(tokens):
    assert len(list(tokens.batch(2, drop_remainder=True))) == 2
    assert column(tokens.batch(3, valid="real"), "real") == [[1, 1, 1], [1, 1, 0]]


def test_each_integer_field_needs_its_own_padding(write):
    path = write([{"x": [1, 2], "y": [3, 4]}, {}])
    ds = infeed.read_tfrecord(path).parse_example(dict.fromkeys("xy", Feature("int64", [None])))
    with raises("InvalidArgument", "pad"):
        ds.batch(2)
    batch = first(ds.batch(2, pad={"x": 0, "y": -100}))
    assert batch == {"x": [[1, 2], [0, 0]], "y": [[3, 4], [-100, -100]]}


def test_lists_of_strings_nest(write):
    ds = infeed.read_tfrecord(write([{"words": ["a", "b"]}, {"words": "c"}]))
    ds = ds.parse_example({"words": Feature(bytes, [-1])})
    assert first(ds.batch(2, pad={"words": b"?"})) == {"words": [[b"a", b"b"], [b"c", b"?"]]}


def test_defaults(write):
    default = np.array([1.5, 2.5])
    features = {
        "a": Feature(np.float32, [2], default),
        "b": Feature("int64", [2], default=-1),
        "c": Feature("bytes", default="none"),
    }
    ds = infeed.read_tfrecord(write([{}])).parse_example(features)
    default[:] = 0
    assert first(pickle.loads(pickle.dumps(ds))) == {"a": [1.5, 2.5], "b": [-1, -1], "c": b"none"}
    with raises("InvalidArgument", r"default of features\['x'\].*0\.5"):
        ds.parse_example({"x": Feature("int64", default=0.5)})


def test_sequence_examples(write):
    record = infeed.encode_sequence_example({"id": 7}, {"steps": [[1, 2], [3]]})
    ds = infeed.read_tfrecord(write([record])).parse_sequence_example(
        {"id": Feature("int64")},
        {"steps": Feature("int64", [-1]), "absent": Feature("float32")},
        allow_missing=True,
        step_lengths={"steps": "sizes"},
    )
    assert first(ds) == {"id": 7, "steps": [[1, 2], [3, 0]], "absent": [], "sizes": [2, 1]}


@pytest.mark.parametrize(
    "dtype",
    [bool, ml_dtypes.bfloat16, *"bhilBHILefd"],
    ids=lambda dtype: np.dtype(dtype).name,
)
def test_decode_raw_gives_every_type(write, dtype):
    array = np.arange(6).astype(dtype).reshape(3, 2)
    ds = infeed.read_tfrecord(write([array.tobytes()])).decode_raw("value", array.dtype, [-1, 2])
    (batch,) = ds.batch(1)
    assert batch["value"].dtype == array.dtype
    assert batch["value"].tolist() == [array.tolist()]


def test_bfloat16_without_ml_dtypes_says_what_to_install(write, run_script):
    code = """
        import sys
        sys.modules["ml_dtypes"] = None
        import infeed
        try:
            infeed.Loader(infeed.read_tfrecord(sys.argv[1]).decode_raw("value", "bfloat16"))
        except infeed.Error as error:
            print(error)
    """
    assert "pip install ml_dtypes" in run_script(code, write([b"ab"]))


@pytest.mark.parametrize("batched", [False, True])
def test_arrays_are_shared_writable_and_outlive_the_loader(ids, batched):
    ds = ids(2000).batch(10) if batched else infeed.from_arrays({"id": np.arange(2000)[:, None]})
    kept = []
    for n, element in enumerate(infeed.Loader(ds)):
        array = element["id"]
        assert not array.flags.owndata and array.flags.aligned
        if n % 2:
            array[...] = -1
        else:
            kept.append(array)
    gc.collect()
    assert plain(kept) == column(ds, "id")[::2]


def test_a_pickle_gives_the_same_batches(tokens):
    ds = tokens.shuffle(5, seed=2**64 - 1).batch(2, pad={"tokens": -1}, masks={"tokens": "m"})
    again = pickle.loads(pickle.dumps(ds))
    assert plain(list(again)) == plain(list(copy.deepcopy(ds))) == plain(list(ds))
    infeed.Loader(again).load_state_dict(infeed.Loader(ds).state_dict())


def test_a_pickle_of_the_longest_chain_needs_no_deep_recursion(ids):
    ds = ids(4)
    for _ in range(390):
        ds = ds.select("id")
    assert column(pickle.loads(pickle.dumps(ds)), "id") == [0, 1, 2, 3]


def test_a_pickle_keeps_inputs_that_are_shared(ids):
    first = ids(4).take(2)
    ds = infeed.concatenate([first, ids(8).skip(7), first]).rename({"id": "\udcff"})
    again = pickle.loads(pickle.dumps(ds))
    assert column(again, "\udcff") == [0, 1, 7, 0, 1]
    assert (repr(again), len(again.graph())) == (repr(ds), len(ds.graph()))


@pytest.mark.parametrize(
    ("name", "text"), [("read_csv", "n\n1\nx\n"), ("read_jsonl", '{"n": 1}\n{"n": "x"}\n')]
)
def test_an_error_names_the_call_and_not_the_ops_that_it_became(tmp_path, name, text):
    (tmp_path / "rows").write_text(text)
    ds = getattr(infeed, name)(tmp_path / "rows", {"n": Feature("int64")})
    assert len(ds.graph()) == 2
    with raises("InvalidArgument", rf"\[{name}, made at {__file__}"):
        list(ds)


def test_an_argument_that_the_library_does_not_read_is_never_ignored(ids):
    with raises("Internal", "shuffle has no argument 'sede'"):
        ids(4)._then("shuffle", window=2, sede=1)


def test_reusing_a_shuffled_dataset_warns(ids):
    ordered, shuffled = ids(20), ids(20).shuffle(20).batch(20)
    with warnings.catch_warnings(action="error"):
        assert column(ordered, "id") == column(ordered, "id") == list(range(20))
        order = column(shuffled, "id")
    with pytest.warns(UserWarning, match="Loader") as caught:
        assert column(shuffled, "id") == order
    assert caught[0].filename.endswith("support.py")


def test_an_error_names_the_record_and_the_line_that_made_the_op(write):
    path = write([{"x": 1}, {"y": 2}])
    ds, line = infeed.read_tfrecord(path).parse_example({"x": Feature("int64")}), here()
    for dataset in ds, pickle.loads(pickle.dumps(ds)):
        with raises("InvalidArgument", f"'x'.*{__file__}:{line}") as caught:
            list(dataset)
        assert (caught.value.file, caught.value.record) == (str(path), 1)


def test_bad_arguments_are_refused_at_once(tokens):
    with raises("InvalidArgument", "tokens"):
        tokens.decode_raw("nothing", "int8")
    with raises("InvalidArgument", "complex64"):
        Feature(np.complex64)
    with raises("InvalidArgument", "byte order"):
        tokens.decode_raw("name", np.dtype(">f4"))
    with raises("InvalidArgument", "side"):
        tokens.batch(2, side="top")
    with raises("InvalidArgument", "seed is -1"):
        tokens.shuffle(2, seed=-1)
    with raises("InvalidArgument", "0.5"):
        tokens.batch(2, pad=0.5)
    with pytest.raises(TypeError, match="size must be an integer, not float"):
        tokens.batch(2.0)
    with pytest.raises(TypeError, match="masks must be a dict"):
        tokens.batch(2, masks=["tokens"])
    with pytest.raises(TypeError, match="must be a Feature"):
        tokens.parse_example({"x": "int64"})
    with pytest.raises(TypeError, match="source"):
        infeed.Dataset()
    with pytest.raises(AttributeError):
        tokens.fields = {}


def test_a_pickle_of_another_release_is_refused(monkeypatch):
    pickled = pickle.dumps(infeed.from_arrays({"id": [1]}))
    monkeypatch.setattr(infeed._core, "__version__", "99.0")
    with raises("FailedPrecondition", f"pickled by infeed {infeed.__version__}, but this is 99.0"):
        pickle.loads(pickled)
