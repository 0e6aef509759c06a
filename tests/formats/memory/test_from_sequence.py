"""Map-style datasets. tests/workers has them in processes."""

import itertools
import pickle
import random

import numpy as np
import pytest
from support import column, plain, raises

import infeed
from infeed import Loader


class Squares:
    def __init__(self, length):
        self.length = length
        self.calls = []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.calls.append(index)
        return {"id": index, "square": index * index}


class ChunkedSquares(Squares):
    def __getitems__(self, indices):
        self.calls.append(indices)
        return [{"id": index, "square": index * index} for index in indices]


both_kinds = pytest.mark.parametrize("kind", [Squares, ChunkedSquares])


@both_kinds
@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds,
        lambda ds: ds.shuffle(10, seed=3),
        lambda ds: ds.shard(1, 3).shuffle(1000).batch(7),
        lambda ds: ds.shuffle_global(seed=1).shard(0, 2),
        lambda ds: ds.skip(5).take(70).shuffle(4).repeat(2),
        lambda ds: ds.split([3, 1], by=infeed.POSITION)[1],
    ],
)
def test_it_has_the_order_of_arrays(kind, stages):
    arrays = infeed.from_arrays({"id": np.arange(100), "square": np.arange(100) ** 2})
    ours, theirs = Loader(stages(infeed.from_sequence(kind(100)))), Loader(stages(arrays))
    assert ours._length() == theirs._length()
    for _ in range(2):
        assert plain(list(ours)) == plain(list(theirs))


@both_kinds
def test_it_resumes_at_every_step_and_on_other_ranks(kind):
    def loader(rank, world):
        return Loader(infeed.from_sequence(kind(80)).shard(rank, world).shuffle(8))

    whole = column(loader(0, 2), "id")
    for step in range(len(whole)):
        first, second = loader(0, 2), loader(0, 2)
        seen = column(itertools.islice(first, step), "id")
        second.load_state_dict(first.state_dict())
        assert seen + column(second, "id") == whole

    old, new = [loader(rank, 2) for rank in range(2)], [loader(rank, 3) for rank in range(3)]
    seen = [n for each in old for n in column(itertools.islice(each, 11), "id")]
    for each in new:
        each.load_state_dict([rank.state_dict() for rank in old])
        seen += column(each, "id")
    assert sorted(seen) == list(range(80))


def test_only_the_items_that_are_given_are_loaded():
    items = Squares(10**9)
    ids = column(infeed.from_sequence(items).map(dict).shard(1, 4).shuffle(10_000).take(5), "id")
    assert items.calls == ids
    assert all(type(index) is int for index in items.calls)


def test_chunks_have_32_indices_in_the_order_of_the_pass():
    items = ChunkedSquares(70)
    ids = column(infeed.from_sequence(items).shuffle(5), "id")
    assert items.calls == [ids[:32], ids[32:64], ids[64:]]


def test_a_subclass_that_changes_its_items_is_not_bypassed():
    class Negative(ChunkedSquares):
        def __getitem__(self, index):
            return -index

    assert column(infeed.from_sequence(Negative(3)), "value") == [0, -1, -2]


@pytest.mark.parametrize(
    ("result", "message"), [({"id": [0, 1]}, "type dict from __getitems__"), ([1], "1 items .* 2")]
)
def test_a_wrong_chunk_is_refused(result, message):
    class Wrong(Squares):
        def __getitems__(self, indices):
            return result

    with raises("InvalidArgument", message):
        list(infeed.from_sequence(Wrong(2)))


def test_an_item_may_be_one_value():
    assert column(infeed.from_sequence(["a", "b"]), "value") == ["a", "b"]
    assert column(infeed.from_sequence(np.eye(2), fields={"x": ("int8", [2])}), "x") == [
        [1, 0],
        [0, 1],
    ]
    assert list(infeed.from_sequence([])) == []


def test_none_in_a_chunk_names_its_own_item():
    class Holes(Squares):
        def __getitems__(self, indices):
            return [None if index == 7 else index for index in indices]

    loader = Loader(infeed.from_sequence(Holes(9)).skip_errors(1))
    assert column(loader, "value") == [0, 1, 2, 3, 4, 5, 6, 8]
    assert [each.error.record for each in loader.skipped()] == [7]


def test_a_split_asks_what_to_go_by():
    with raises("InvalidArgument", "another each time that it is loaded.*infeed.POSITION"):
        infeed.from_sequence(Squares(5)).split([1, 1])


def test_a_state_of_another_length_is_refused():
    state = Loader(infeed.from_sequence(Squares(5))).state_dict()
    with raises("FailedPrecondition", "records=5"):
        Loader(infeed.from_sequence(Squares(6))).load_state_dict(state)


def test_it_leaves_the_trainers_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    list(infeed.from_sequence(Squares(5)))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_it_can_be_pickled():
    ds = infeed.from_sequence(Squares(9)).shuffle(3)
    assert plain(list(pickle.loads(pickle.dumps(ds)))) == plain(list(ds))


def test_an_iterator_is_refused():
    with pytest.raises(TypeError, match="from_iterable"):
        infeed.from_sequence(iter([1]))
