"""next_token and segment, against plain models."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import plain, raises

import infeed

COMPANIONS = {"positions": "p", "segments": "s", "cumulative_lengths": "c"}


def documents(*rows, dtype="int64", **more):
    fields = {"ids": rows, **more}
    return infeed.from_arrays(
        {name: [np.array(row, dtype) for row in field] for name, field in fields.items()}
    )


def column(ds, name):
    return [plain(element[name]) for element in ds]


def model(rows, width, apart):
    """The inputs, targets and cumulative lengths of records that are laid end to end."""
    tokens = [(token, number) for number, row in enumerate(rows) for token in row]
    for begin in range(0, len(tokens), width):
        row = (tokens[begin : begin + width] + [(0, None)] * width)[:width]
        ignored = [b is None or (apart and a != b) for (_, a), (_, b) in itertools.pairwise(row)]
        sizes = [len(list(run)) for _, run in itertools.groupby(row[:-1], lambda its: its[1])]
        yield (
            [token for token, _ in row[:-1]],
            [-100 if no else token for (token, _), no in zip(row[1:], ignored, strict=True)],
            [0, *itertools.accumulate(sizes)],
        )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    # The padding, 0, is a token too.
    rows=st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=8),
    width=st.integers(2, 7),
    options=st.sets(st.sampled_from(sorted(COMPANIONS))),
    across=st.booleans(),
    dtype=st.sampled_from(["int32", "int64"]),
)
def test_targets_match_the_model_before_and_after_a_batch(rows, width, options, across, dtype):
    names = {option: COMPANIONS[option] for option in options}
    packed = documents(*rows, dtype=dtype).pack("ids", width, split=True, **names)
    shifted = packed.next_token("ids", across_segments=across)
    wanted = list(model(rows, width, bool(options) and not across))
    for got, whole, (inputs, targets, ends) in zip(shifted, packed, wanted, strict=True):
        companions = {"p": plain(whole.get("p", [])[:-1]), "s": plain(whole.get("s", [])[:-1])}
        companions["c"] = ends
        assert plain(got) == {
            "input_ids": inputs,
            "targets": targets,
            **{name: companions[name] for name in names.values()},
        }
    for valid in None, "valid":
        after = packed.batch(3, valid=valid).next_token("ids", across_segments=across)
        assert plain(list(after)) == plain(list(shifted.batch(3, valid=valid)))


@pytest.mark.parametrize(
    "between",
    [
        lambda ds: ds.shuffle(1).take(9),
        lambda ds: ds.rename({"ids": "x"}).cast("x", "int32").rename({"x": "ids"}),
        lambda ds: ds.filter_length("ids", 1),
        lambda ds: infeed.mix([ds], [1], source="source"),
        lambda ds: infeed.concatenate([documents([0] * 5).take(0).pack("ids", 5, split=True), ds]),
    ],
)
@pytest.mark.parametrize("split", [False, True])
def test_padding_is_known_after_other_stages(between, split):
    ds = between(documents([5, 0, 7]).pack("ids", 5, split=split, pad=7)).next_token("ids")
    assert column(ds, "input_ids") == [[5, 0, 7, 7]]
    assert column(ds.batch(2), "targets") == [[[0, 7, -100, -100]]]


def test_another_use_of_the_pack_has_its_own_padding():
    packed = documents([1, 2]).pack("ids", 4, split=True)
    shifted = packed.next_token("ids", inputs="ids").select("ids")
    assert column(infeed.concatenate([shifted, packed]), "ids") == [[1, 2, 0], [1, 2, 0, 0]]


@pytest.mark.parametrize(
    "callback", [lambda ds: ds.map(dict), lambda ds: ds.filter(lambda row: min(row["ids"]) >= 0)]
)
def test_after_a_function_padding_needs_a_mark(callback):
    ds = documents([1, 0])
    with raises("InvalidArgument", "no longer known which values of 'ids' are padding"):
        list(callback(ds.pack("ids", 4, split=True)).next_token("ids"))
    for option in "segments", "positions":
        marked = callback(ds.pack("ids", 4, split=True, **{option: "mark"}))
        assert column(marked.next_token("ids"), "targets") == [[0, -100, -100]]


def test_padding_that_cannot_be_told_is_refused():
    ds = documents([1, 2], [3])
    packed = ds.pack("ids", 4, split=True)
    for padded in (
        packed.map(lambda row: {"x": row["ids"]}).rename({"x": "y"}),
        ds.rename({"ids": "y"}).batch(2, shapes={"y": [4]}),
        packed.rename({"ids": "y"}).batch(2, valid="valid").select("y"),
    ):
        with raises("InvalidArgument", "no longer known"):
            list(padded.next_token("y"))
    for batches in ds.batch(2), ds.batch(2, ragged="ids"):
        with raises("InvalidArgument", "put next_token before the batching"):
            batches.next_token("ids")
    with raises("InvalidArgument", "to int64 before it is packed"):
        narrow = ds.cast("ids", "uint16").pack("ids", 4, split=True)
        list(narrow.cast("ids", "int64").next_token("ids"))


def test_targets_of_records_are_padded_so_that_they_are_ignored():
    ds = documents([1, 2, 3], [4], [], [5, 6]).next_token("ids", "x", "y")
    assert ds.fields == {"x": ("int64", (-1,)), "y": ("int64", (-1,))}
    targets = [[2, 3], [-100, -100], [-100, -100], [6, -100]]
    assert plain(list(ds.batch(4))) == [{"x": [[1, 2], [0, 0], [0, 0], [5, 0]], "y": targets}]
    assert column(ds.batch(4, pad=9), "y") == [targets]
    packed = ds.pack(["x", "y"], 4, split=True, pad=9)
    assert plain(list(packed)) == [{"x": [1, 2, 5, 9], "y": [2, 3, 6, -100]}]


def test_labels_become_the_targets():
    ds = documents([1, 2, 3], labels=[[-100, -100, 3]])
    assert plain(list(ds.next_token("ids"))) == [{"input_ids": [1, 2], "targets": [-100, 3]}]
    with raises("InvalidArgument", "record 1.*'labels' has 2 values, but 'ids' has 3"):
        list(documents([1], [1, 2, 3], labels=[[1], [1, 2]]).next_token("ids"))


def test_a_packed_field_of_the_users_needs_a_side():
    packed = documents([1, 2, 3], mask=[[0, 1, 2]]).pack(["ids", "mask"], 3, split=True, pad=0)
    with raises("InvalidArgument", "'mask' could describe.*with_inputs or in with_targets"):
        packed.next_token("ids")
    assert column(packed.next_token("ids", with_inputs="mask"), "mask") == [[0, 1]]
    assert column(packed.next_token("ids", with_targets="mask"), "mask") == [[1, 2]]
    with raises("InvalidArgument", "both name 'mask'"):
        packed.next_token("ids", with_inputs="mask", with_targets="mask")


@pytest.mark.parametrize("known", [True, False])
def test_each_tokens_source_goes_through_pack(known):
    inputs = [documents([1, 1], [1]), documents([2, 2, 2])]
    mixed = infeed.mix(
        [ds if known else ds.map(dict) for ds in inputs], [1, 1], until="all", source="source"
    )
    packed = mixed.pack(["ids", "source"], 4, split=True)
    for ds, name in (packed, "ids"), (packed.next_token("ids"), "input_ids"):
        (batch,) = ds.batch(3, valid="valid")
        assert set(batch["source"].flat) == {-1, 0, 1}
        assert plain(batch["source"]) == plain(batch[name] - 1)


def test_inputs_and_targets_share_no_memory():
    (row,) = documents([1, 2, 3]).pack("ids", 3, split=True).next_token("ids")
    row["input_ids"][:] = 0
    assert plain(row["targets"]) == [2, 3]


def test_every_state_resumes():
    rows = [list(range(size)) for size in (3, 9, 1, 4, 14, 2)]
    packed = documents(*rows).shuffle(4).pack("ids", 5, split=False, too_long="split", window=3)
    ds = packed.next_token("ids").batch(2)
    loader = infeed.Loader(ds)
    batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    for taken, state in enumerate(states, 1):
        resumed = infeed.Loader(pickle.loads(pickle.dumps(ds)))
        resumed.load_state_dict(state)
        assert plain(tuple(resumed)) == plain(batches[taken:])


def test_segments_restart_at_a_separator():
    windows = infeed.from_arrays({"tokens": np.array([[0, 1, 2, 0, 0, 3], [4, 5, 0, 6, 7, 0]])})
    ds = windows.segment("tokens", 0, **COMPANIONS)
    assert len(infeed.Loader(ds.shuffle_global().next_token("tokens"))) == 2
    (batch,) = ds.batch(2)
    assert plain(batch["p"]) == [[0, 0, 1, 2, 0, 0], [0, 1, 2, 0, 1, 2]]
    assert plain(batch["s"]) == [[1, 2, 2, 2, 3, 4], [1, 1, 1, 2, 2, 2]]
    assert plain(batch["c"]) == [0, 1, 4, 5, 6, 9, 12]
    (batch,) = ds.next_token("tokens").batch(2)
    assert plain(batch["targets"]) == [[-100, 2, 0, -100, -100], [5, 0, -100, 7, 0]]
    assert plain(batch["c"]) == [0, 1, 4, 5, 8, 10]
    leading = windows.segment("tokens", 0, segments="s", leading=True)
    assert column(leading, "s") == [[1, 1, 1, 2, 3, 3], [1, 1, 2, 2, 2, 3]]


def test_wrong_arguments():
    ds = documents([1, 2])
    for make, message in [
        (lambda: ds.next_token("x"), "'x'"),
        (lambda: ds.next_token("ids", "same", "same"), "'same'"),
        (lambda: ds.cast("ids", "float32").next_token("ids"), "int64 or int32"),
        (lambda: ds.pack("ids", 1, split=True).next_token("ids"), "has no next token"),
        (lambda: ds.segment("ids", 0), "Name a field to add"),
        (lambda: ds.batch(2).segment("ids", 0, positions="p"), "before batching"),
        (lambda: ds.pack("ids", 4, split=True).segment("ids", 0, positions="p"), "is packed"),
    ]:
        with raises("InvalidArgument", message):
            make()


def test_the_padding_of_an_earlier_pack_is_not_trained_on():
    twice = (
        infeed.from_arrays({"ids": [[1, 2, 3]]})
        .pack("ids", 4, split=True)
        .pack("ids", 8, split=True)
    )
    with raises("InvalidArgument", "no longer known which values of 'ids' are padding"):
        twice.next_token("ids")
