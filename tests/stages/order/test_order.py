"""repeat, take, skip and split, over several epochs."""

import pickle

import pytest
from support import column

import infeed


def test_repeat_take_and_skip(ids):
    assert column(ids(3).repeat(2), "id") == [0, 1, 2] * 2
    assert column(ids(3).repeat().skip(2).take(5), "id") == [2, 0, 1, 2, 0]
    assert list(ids(3).repeat(0)) == list(ids(3).take(0)) == list(ids(3).skip(4)) == []


def test_each_repetition_is_shuffled_anew(ids):
    order = column(ids(40).shuffle(40).repeat(2), "id")
    assert order[:40] != order[40:] and sorted(order[:40]) == sorted(order[40:])


def test_an_empty_file_repeated_for_ever_is_named(write):
    with pytest.raises(infeed.Error, match="nothing-here"):
        list(infeed.read_tfrecord(write([], "nothing-here")).repeat())


@pytest.mark.parametrize("shuffled_first", [False, True])
def test_split_gives_the_same_disjoint_sets_in_every_epoch(ids, shuffled_first):
    if shuffled_first:
        parts = ids(1000).shuffle(100).split([0.8, 0.2])
    else:
        parts = [part.shuffle(100) for part in ids(1000).split([0.8, 0.2])]
    loaders = [infeed.Loader(pickle.loads(pickle.dumps(part))) for part in parts]
    epochs = [[sorted(column(loader, "id")) for loader in loaders] for _ in range(5)]
    assert epochs == epochs[:1] * 5
    train, test = epochs[0]
    assert sorted(train + test) == list(range(1000)) and 150 < len(test) < 250
