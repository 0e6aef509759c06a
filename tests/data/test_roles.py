"""Fields know their padding, their axis of length and their other roles."""

import json

import numpy as np
import pytest
from support import column, plain, raises

import infeed

ROWS = [[1, 2, 3], [4], [5, 6]]
PAD = {"input_ids": 0, "labels": -100}


def texts():
    return infeed.from_arrays({"input_ids": ROWS, "labels": ROWS})


def known_and_inferred(ds):
    return ds, ds.map(dict)


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("pad", [None, {"input_ids": 7}])
def test_pack_asks_for_each_integer_fields_padding_as_batch_does(split, pad):
    for ds in known_and_inferred(texts()):
        with raises("InvalidArgument", "each needs its own padding value.*'labels'"):
            list(ds.pack(list(PAD), 4, split=split, pad=pad))


@pytest.mark.parametrize("pad", [0, 50256])
def test_labels_are_not_padded_with_a_token(pad):
    for ds in known_and_inferred(texts()):
        for group in (
            lambda ds: ds.batch(2, pad=pad),
            lambda ds: ds.bucket("labels", [], 2, pad=pad),
            lambda ds: ds.batch_by_length("labels", 99, pad=pad),
            lambda ds: ds.pack(list(PAD), 4, split=True, pad=pad),
            lambda ds: ds.cast("input_ids", "float32").batch(2),
        ):
            with raises("InvalidArgument", "a value by field.*'labels': -100"):
                list(group(ds))
        assert column(ds.batch(3, pad={**PAD, "input_ids": pad}), "labels")[0][1] == [4, -100, -100]


def test_labels_that_come_with_their_lengths_may_be_padded_with_anything():
    ds = texts().select("labels").batch(2, lengths={"labels": "lengths"})
    assert column(ds, "labels")[0] == [[1, 2, 3], [4, 0, 0]]


@pytest.mark.parametrize(
    "between",
    [lambda ds: ds, lambda ds: ds.map(dict), lambda ds: ds.shuffle(1).cast("labels", "int32")],
)
def test_filler_rows_have_the_padding_that_pack_was_given(between):
    packed = between(texts().pack(list(PAD), 8, split=True, pad=PAD))
    (batch,) = packed.rename({"labels": "y"}).batch(2, valid="v")
    assert plain(batch["y"]) == [[1, 2, 3, 4, 5, 6, -100, -100], [-100] * 8]
    assert plain(batch["input_ids"][1]) == [0] * 8


def test_filler_rows_of_fixed_sizes_have_the_padding():
    fixed = {"image": np.ones((1, 2), np.uint8), "y": np.ones((1, 2), int)}
    (batch,) = infeed.from_arrays(fixed).batch(2, pad=-100, valid="v")
    assert plain(batch) == {"image": [[1, 1], [0, 0]], "y": [[1, 1], [-100, -100]], "v": [1, 0]}
    labelled = infeed.from_arrays({"input_ids": [[5, 6]], "labels": [[5, 6]]})
    (batch,) = labelled.batch(2, pad=-100, valid="v")
    assert plain([batch["input_ids"][1], batch["labels"][1]]) == [[0, 0], [-100, -100]]


def test_a_token_is_refused_for_the_filler_rows_of_labels_of_a_fixed_size():
    labelled = infeed.from_arrays({"input_ids": [[5, 6]], "labels": [[5, 6]]})
    with raises("InvalidArgument", "'labels' would be padded"):
        labelled.batch(2, pad=50256, valid="v")


def test_a_token_that_pads_text_is_no_class_for_filler_rows():
    (batch,) = infeed.from_arrays({"ids": ROWS, "label": [1, 1, 1]}).batch(4, pad=99, valid="v")
    assert plain(batch["label"]) == [1, 1, 1, 0]


def test_a_padding_batch_has_it_too():
    def all_reduce(values):  # Another rank has three batches.
        values[16 if values[14] < 0 else 14] = 3
        values[6] = 1

    ds = texts().shard(0, 2).pack(list(PAD), 8, split=True, pad=PAD).batch(2, valid="v")
    batches = list(infeed.Loader(ds, even="pad", all_reduce=all_reduce))
    assert len(batches) == 3 and (batches[-1]["labels"] == -100).all()


def test_inputs_that_pad_a_field_differently_are_refused():
    packs = [texts().select("input_ids").pack("input_ids", 8, split=True, pad=n) for n in (0, 1)]
    with raises("InvalidArgument", "One input pads 'input_ids' with 0, and another with 1"):
        infeed.concatenate(packs)


def test_cumulative_lengths_keep_their_meaning_under_another_name():
    for ds in known_and_inferred(texts().select("input_ids")):
        packed = ds.pack("input_ids", 4, split=False, cumulative_lengths="ends")
        (batch,) = packed.rename({"ends": "cu_seqlens", "input_ids": "ends"}).batch(2)
        assert plain(batch["cu_seqlens"]) == [0, 3, 4, 6, 8]
        with raises("InvalidArgument", "must stay int32"):
            list(packed.cast("ends", "int64").batch(2))


def test_a_row_mask_keeps_its_meaning_under_another_name():
    def all_reduce(values):  # Another rank has no batch.
        values[15], values[6] = 0, 1

    ds = infeed.from_arrays({"id": np.arange(10)}).shard(0, 2).batch(4, valid="valid")
    loader = infeed.Loader(ds.rename({"valid": "real"}), even="stop", all_reduce=all_reduce)
    assert list(loader) == [] and loader.stats().records_left == 5


def test_lists_of_numbers_in_json_lines_are_arrays(tmp_path):
    rows = [{"ids": list(range(1000, 1000 + n)), "x": [0.5, n], "tags": ["a"]} for n in range(500)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ds = infeed.read_jsonl(tmp_path / "a.jsonl")
    assert ds.fields == {"ids": ("int64", (-1,)), "x": ("float64", (-1,)), "tags": ("json", ())}
    assert len(list(ds.filter_length("ids", max=512))) == 500
    assert column(ds.batch(3).take(1), "ids") == [[[0, 0], [1000, 0], [1000, 1001]]]
    with raises("InvalidArgument", "is json, so its length would be that of its text"):
        ds.filter_length("tags", max=512)


@pytest.mark.parametrize("late", ['{"x": null}', "{}", '{"x": [1.5]}'])
def test_what_is_no_such_list_after_the_sample_is_an_error(tmp_path, late):
    (tmp_path / "a.jsonl").write_text('{"x": [1]}\n' * 10_000 + late)
    with raises("InvalidArgument", "record 10000.*feature"):
        list(infeed.read_jsonl(tmp_path / "a.jsonl").batch(1000))


def test_so_are_lists_with_what_python_writes_for_special_floats(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": [1, NaN, -Infinity]}')
    (record,) = infeed.read_jsonl(tmp_path / "a.jsonl").batch(1)
    np.testing.assert_array_equal(record["x"], np.array([[1, np.nan, -np.inf]]), strict=True)


@pytest.mark.parametrize("items", ["[]", "[true]", "[1, null]", "[[1]]", "[18446744073709551616]"])
def test_other_lists_stay_json(tmp_path, items):
    (tmp_path / "a.jsonl").write_text(f'{{"a": {items}}}')
    assert infeed.read_jsonl(tmp_path / "a.jsonl").fields["a"].dtype == "json"


def spectra():
    return [np.arange(80 * frames, dtype=np.float32).reshape(80, frames) for frames in (3, 200, 90)]


def lengths_after(stage):
    return {
        "truncate": lambda ds, **axis: ds.truncate("x", 100, **axis),
        "filter_length": lambda ds, **axis: ds.filter_length("x", max=100, **axis),
        "batch_by_length": lambda ds, **axis: ds.batch_by_length("x", 200, **axis),
        "bucket": lambda ds, **axis: ds.bucket("x", [100], 2, **axis),
    }[stage]


@pytest.mark.parametrize(
    ("stage", "shapes"),
    [
        ("truncate", [(80, 3), (80, 90), (80, 100)]),
        ("filter_length", [(80, 3), (80, 90)]),
        ("batch_by_length", [(1, 80, 200), (2, 80, 90)]),
        ("bucket", [(1, 80, 200), (2, 80, 90)]),
    ],
)
def test_a_length_is_on_the_axis_that_varies_or_else_must_be_named(stage, shapes):
    known, inferred = known_and_inferred(infeed.from_arrays({"x": spectra()}))
    apply = lengths_after(stage)
    for ds in apply(known), apply(inferred, axis=1):
        assert sorted(element["x"].shape for element in ds) == shapes
    with raises("InvalidArgument", "along which axis.*axis="):
        list(apply(inferred))
    with raises("InvalidArgument", "has no axis 2"):
        apply(known, axis=2)


def test_an_inner_axis_is_cut_in_place():
    cut = infeed.from_arrays({"x": spectra()}).truncate("x", 100)
    assert column(cut, "x") == [plain(x[:, :100]) for x in spectra()]
    words = infeed.from_arrays({"x": [[["a", "b"], ["c", "d"]]]}).truncate("x", 1, axis=1)
    assert column(words, "x") == [[["a"], ["c"]]]


def test_neither_a_fixed_shape_nor_a_batch_is_cut_along_its_first_axis_by_chance():
    with raises("InvalidArgument", "axis="):
        infeed.from_arrays({"x": np.zeros((2, 80, 100))}).truncate("x", 50)
    fixed = infeed.from_arrays({"x": np.zeros((4, 100))})
    with raises("InvalidArgument", "axis="):
        fixed.batch(3).truncate("x", 2)
    with raises("InvalidArgument", "Transpose"):
        infeed.from_arrays({"x": spectra()}).pack("x", 512, split=True)


def test_a_function_may_return_the_ragged_fields_that_it_was_given():
    boxes = [np.ones((n, 4), np.float32) for n in (0, 2, 1, 1, 1)]
    words = [["a"], [], ["b", "c"], ["d"], ["e"]]
    ds = infeed.from_arrays({"boxes": boxes, "words": words}).batch(3, ragged=["boxes", "words"])
    assert plain(list(ds.map(lambda batch: batch))) == plain(list(ds))
    (first, _) = ds.map(lambda batch: {"boxes": [2 * each[:1] for each in batch["boxes"]]})
    assert plain(first) == {"boxes": [[], [[2] * 4], [[2] * 4]]}


def test_an_empty_list_takes_the_axes_of_the_others():
    lists = [[], [[1.0, 2, 3, 4]], []]
    ds = infeed.from_arrays({"boxes": lists})
    assert ds.fields["boxes"] == ("float64", (-1, 4)) and column(ds, "boxes") == lists
    made = infeed.from_iterable(
        lambda: ({"boxes": each} for each in lists), fields={"boxes": ("float32", [None, 4])}
    )
    assert [record["boxes"].shape for record in made] == [(0, 4), (1, 4), (0, 4)]
