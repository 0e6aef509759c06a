import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import column, plain, raises

import infeed
from infeed import Feature

LIST = Feature("int64", [-1])


@pytest.fixture
def rows(write):
    """Makes a Dataset whose field `x` has these lengths; record i holds only i + 1."""

    def rows(lengths):
        records = [{"x": np.full(n, i + 1)} for i, n in enumerate(lengths)]
        return infeed.read_tfrecord(write(records)).parse_example({"x": LIST})

    return rows


STAGES = {
    "bucket": lambda ds, **options: ds.bucket("x", [5], 2, max_wait=6, **options),
    "batch_by_length": lambda ds, **options: ds.batch_by_length("x", 16, 6, **options),
    "best fit": lambda ds: ds.pack("x", 9, split=False, window=6),
    "best fit of pieces": lambda ds: ds.pack("x", 4, split=False, window=6, too_long="split"),
    "split": lambda ds: ds.pack(["x"], 5, split=True),
}


@pytest.mark.parametrize("stage", STAGES)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(lengths=st.lists(st.integers(0, 9), max_size=25))
def test_every_value_arrives_once_and_every_state_resumes(rows, stage, lengths):
    ds = STAGES[stage](rows(lengths).shuffle(4))
    loader = infeed.Loader(ds)
    states, elements = [loader.state_dict()], []
    for element in loader:
        elements.append(element)
        states.append(loader.state_dict())
    values = [value for element in elements for value in element["x"].flat if value]
    assert sorted(values) == [i + 1 for i, n in enumerate(lengths) for _ in range(n)]
    for taken, state in enumerate(states):
        resumed = infeed.Loader(pickle.loads(pickle.dumps(ds)), threads=1 + taken % 3)
        resumed.load_state_dict(state)
        assert plain(list(resumed)) == plain(elements[taken:])


@pytest.mark.parametrize("stage", ["bucket", "batch_by_length"])
def test_the_options_of_batch_apply(rows, stage):
    options = {"pad": -1, "multiple_of": 4, "side": "left", "valid": "v"}
    [batch] = STAGES[stage](rows([3]), lengths={"x": "n"}, masks={"x": "m"}, **options)
    assert plain({name: value[:2] for name, value in batch.items()}) == {
        "x": [[-1, 1, 1, 1], [-1] * 4],
        "n": [3, 0],
        "m": [[False, True, True, True], [False] * 4],
        "v": [True, False],
    }
    assert list(STAGES[stage](rows([3]), drop_remainder=True)) == []


def test_each_field_has_its_own_padding_and_an_empty_row_its_length(write):
    records = [{"x": [5, 6], "y": [7, 8]}, {}]
    ds = infeed.read_tfrecord(write(records)).parse_example({"x": LIST, "y": LIST})
    options = {"pad": {"x": 0, "y": -100}, "lengths": {"x": "n"}}
    for stage in STAGES["bucket"], STAGES["batch_by_length"]:
        assert plain(list(stage(ds, **options))) == [
            {"x": [[5, 6], [0, 0]], "y": [[7, 8], [-100, -100]], "n": [2, 0]}
        ]
        with raises("InvalidArgument", "its own padding"):
            stage(ds)


def test_buckets_pad_to_their_boundaries(rows):
    ds = rows([1, 3, 2, 4, 3]).bucket(["x"], [3, 9], [3, 2, 1], pad_to_boundary=True, valid="v")
    assert [batch["x"].shape for batch in ds] == [(2, 8), (3, 2), (2, 8)]


def test_a_record_over_the_budget(rows):
    ds = rows([2, 9, 2])
    with raises("InvalidArgument", "record 1 .* over the budget of 8"):
        list(ds.batch_by_length("x", 8))
    assert column(ds.batch_by_length("x", 8, too_long="drop"), "x") == [[[1, 1], [3, 3]]]
    alone = ds.batch_by_length("x", 8, too_long="alone", max_size=1)
    assert sorted(batch["x"].shape for batch in alone) == [(1, 2), (1, 2), (1, 9)]


def test_ragged_rows_are_views_of_one_buffer(write):
    records = [{"x": [1, 2], "y": [9], "s": [b"a"]}, {"x": [3], "s": [b"b", b"c"]}, {"y": [8, 7]}]
    features = {"x": LIST, "y": LIST, "s": Feature("bytes", [-1])}
    ds = infeed.read_tfrecord(write(records)).parse_example(features)
    [batch] = ds.batch(3, ragged=["x", "s"])
    assert plain(batch) == {
        "x": [[1, 2], [3], []],
        "y": [[9, 0], [0, 0], [8, 7]],
        "s": [[b"a"], [b"b", b"c"], []],
    }
    first, second, _ = batch["x"]
    assert second.ctypes.data == first.ctypes.data + first.nbytes


def pictures():
    for i, size in enumerate([(2, 1), (1, 3)]):
        yield {"image": np.full((*size, 3), i + 1, np.uint8), "boxes": np.ones((i + 1, 4), "f4")}


@pytest.mark.parametrize("stage", ["bucket", "batch_by_length"])
def test_images_of_different_sizes_with_their_boxes(stage):
    ds = infeed.from_iterable(pictures)
    [batch] = STAGES[stage](
        ds.rename({"image": "x"}), lengths={"x": "size"}, ragged="boxes", axis=0
    )
    assert batch["x"][..., 0].tolist() == [[[1, 0, 0], [1, 0, 0]], [[2, 2, 2], [0, 0, 0]]]
    assert batch["size"].tolist() == [[2, 1, 3], [1, 3, 3]]
    assert [boxes.shape for boxes in batch["boxes"]] == [(1, 4), (2, 4)]


def test_a_callback_sees_ragged_rows():
    ds = infeed.from_iterable(pictures).batch(2, ragged=["boxes"])
    counts = ds.map(lambda batch: {"n": [len(boxes) for boxes in batch["boxes"]]})
    assert column(counts, "n") == [[1, 2]]


def test_cumulative_lengths_are_joined_after_callbacks(rows):
    ds = rows([3, 2]).map(lambda record: record).pack("x", 3, split=True, cumulative_lengths="c")
    assert column(ds.map(lambda row: row).batch(2), "c") == [[0, 3, 5, 6]]


def test_dropped_records_are_counted(rows):
    loader = infeed.Loader(rows([2, 9, 2]).batch_by_length("x", 8, too_long="drop"))
    assert len(list(loader)) == 1
    assert loader.stats().records_dropped == 1


@pytest.mark.parametrize(
    ("too_long", "values", "positions", "dropped"),
    [
        ("truncate", [[1, 1, 3, 0], [2] * 4], [[0, 1, 0, 0], [0, 1, 2, 3]], 0),
        ("drop", [[1, 1, 3, 0]], [[0, 1, 0, 0]], 1),
        ("split", [[1, 1, 2, 3], [2] * 4, [2] * 4], [[0, 1, 0, 0], *[[0, 1, 2, 3]] * 2], 0),
    ],
)
def test_pack_takes_records_that_are_too_long(rows, too_long, values, positions, dropped):
    ds = rows([2, 9, 1]).pack("x", 4, split=False, too_long=too_long, positions="p")
    loader = infeed.Loader(ds.batch(9))
    assert plain(list(loader)) == [{"x": values, "p": positions}]
    assert loader.stats().records_dropped == dropped
    with raises("FailedPrecondition", f"too_long={too_long}"):
        other = rows([2, 9, 1]).pack("x", 4, split=False, positions="p")
        infeed.Loader(other.batch(9)).load_state_dict(loader.state_dict())


def test_pack_names_the_choice_for_a_record_that_is_too_long(rows):
    with raises("InvalidArgument", "record 1.*length is 9.*too_long='truncate', 'split' or 'drop'"):
        list(rows([2, 9]).pack("x", 4, split=False))
    with raises("InvalidArgument", "With split=True no record is too long"):
        rows([9]).pack("x", 4, split=True, too_long="drop")


def test_pack_repeats_a_scalar_for_each_value():
    ds = infeed.from_arrays({"weight": [0.5, 2.0], "id": [0, 1], "x": [[1, 2], [3, 4, 5]]})
    assert plain(list(ds.pack(["x", "id", "weight"], 3, split=True, pad=9))) == [
        {"weight": [0.5, 0.5, 2], "id": [0, 0, 1], "x": [1, 2, 3]},
        {"weight": [2, 2, 0], "id": [1, 1, -1], "x": [4, 5, 9]},
    ]


def test_pack_numbers_its_segments(rows):
    ds = rows([3, 2, 1]).pack(
        "x",
        4,
        split=False,
        pad={"x": -1},
        first={"x": 0},
        positions="p",
        segments="s",
        cumulative_lengths="c",
    )
    assert plain(list(ds.batch(2))) == [
        {
            "x": [[0, 1, 1, 0], [0, 2, -1, -1]],
            "p": [[0, 1, 2, 0], [0, 1, 0, 0]],
            "s": [[1, 1, 1, 2], [1, 1, 0, 0]],
            "c": [0, 3, 4, 6, 8],
        }
    ]


def test_pack_joins_the_first_axis(write):
    frames = [np.full((n, 2), n, np.float32) for n in (1, 3)]
    ds = infeed.read_tfrecord(write([part.tobytes() for part in frames]))
    ds = ds.decode_raw("value", "float32", [-1, 2]).pack("value", 3, split=True, pad=0.5)
    assert ds.fields == {"value": ("float32", (3, 2))}
    assert column(ds, "value") == [[[1, 1], [3, 3], [3, 3]], [[3, 3], [0.5, 0.5], [0.5, 0.5]]]


def test_wrong_arguments(rows):
    ds = rows([1])
    with pytest.raises(TypeError, match="split"):
        ds.pack("x", 4)
    with pytest.raises(TypeError, match="split must be True or False"):
        ds.pack("x", 4, split="no")
    with pytest.raises(TypeError, match="boundaries must be a list"):
        ds.bucket("x", 3, 2)
    with raises("InvalidArgument", "'error', 'drop' or 'alone'"):
        ds.batch_by_length("x", 4, too_long="skip")


def test_a_state_of_other_options_is_refused(rows):
    ds = rows([1, 2])
    state = infeed.Loader(ds.batch_by_length("x", 4)).state_dict()
    with raises("FailedPrecondition", "budget=4.*budget=5"):
        infeed.Loader(ds.batch_by_length("x", 5)).load_state_dict(state)


def test_padding_that_would_falsify_cumulative_lengths_is_refused():
    rows = infeed.from_arrays({"t": [[1, 2, 3], [4], [5, 6]]})
    packed = rows.pack("t", 4, split=True, cumulative_lengths="c")
    with pytest.raises(infeed.Error, match="cumulative lengths wrong"):
        list(packed.batch(2, shapes={"t": [6]}))
