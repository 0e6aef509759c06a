"""The stages that edit a record's fields, or choose records by them."""

import pickle

import numpy as np
import pytest
from support import column, plain, raises

import infeed


@pytest.fixture
def texts():
    return infeed.from_arrays({"tokens": [[], [1], [1, 2], [1, 2, 300]], "text": list("abcé")})


def test_filter_length(texts):
    assert column(texts.filter_length("tokens", 1, 2), "text") == ["b", "c"]
    assert column(texts.filter_length("tokens", max=0), "text") == ["a"]
    assert column(texts.filter_length("text", min=2), "text") == ["é"]


@pytest.mark.parametrize("fields", ["tokens", ["tokens"]])
def test_truncate(texts, fields):
    assert column(texts.truncate(fields, 2), "tokens") == [[], [1], [1, 2], [1, 2]]


def test_cast(texts):
    last = list(texts.cast("tokens", np.float16).cast("text", bytes))[-1]
    assert last["tokens"].dtype == np.float16
    assert plain(last) == {"tokens": [1, 2, 300], "text": "é".encode()}
    with raises("InvalidArgument", "300"):
        list(texts.cast("tokens", "uint8"))


def test_select_and_rename(texts):
    assert list(next(iter(texts.select("text", "tokens")))) == ["text", "tokens"]
    swapped = texts.rename({"text": "tokens", "tokens": "text"}).select("tokens")
    assert next(iter(pickle.loads(pickle.dumps(swapped)))) == {"tokens": "a"}
