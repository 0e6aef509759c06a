import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plain, raises

import infeed

values = st.one_of(
    st.none(),
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1),
    st.lists(st.floats(width=32, allow_nan=False), min_size=1),
    st.lists(st.binary(), min_size=1),
)
names = st.text("abé", max_size=3)
examples = st.dictionaries(names, values, max_size=3)


@given(examples)
def test_examples_round_trip(example):
    assert plain(infeed.decode_example(infeed.encode_example(example))) == example


@given(examples, st.dictionaries(names, st.lists(values, max_size=3), max_size=2))
def test_sequence_examples_round_trip(context, sequences):
    serialized = infeed.encode_sequence_example(context, sequences)
    assert plain(infeed.decode_sequence_example(serialized)) == (context, sequences)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3, "int64", [3]),
        (True, "int64", [1]),
        (range(3), "int64", [0, 1, 2]),
        (np.uint8(200), "int64", [200]),
        (np.arange(6, dtype=">i2").reshape(2, 3).T, "int64", [0, 3, 1, 4, 2, 5]),
        ([np.uint64(2**62 + 1), -1], "int64", [2**62 + 1, -1]),
        (np.zeros(0, np.int32), "int64", []),
        (0.5, "float32", [0.5]),
        ([1, 2.5], "float32", [1, 2.5]),
        (np.float16([[1], [2]]), "float32", [1, 2]),
        ("é", None, ["é".encode()]),
        ([b"a\0", "b", bytearray(b"c")], None, [b"a\0", b"b", b"c"]),
        (np.array(["x", "yz"]), None, [b"x", b"yz"]),
        ([], None, None),
    ],
)
def test_kinds_of_value(value, dtype, expected):
    decoded = infeed.decode_example(infeed.encode_example({"x": value}))["x"]
    assert plain(decoded) == expected
    assert getattr(decoded, "dtype", None) == dtype


@pytest.mark.parametrize(
    "value", [2**63, [2**63, -1], np.uint64([2**63]), 1e39, [1, "a"], [[1], [2, 3]], 1j, {}, [None]]
)
def test_values_that_would_change_are_refused(value):
    with raises("InvalidArgument", r"features\['x'\]"):
        infeed.encode_example({"x": value})


def test_bad_messages():
    with raises("InvalidArgument"):
        infeed.decode_example(b"\x0a\x7f")
    with pytest.raises(TypeError, match="must be a list, not bytes"):
        infeed.encode_sequence_example({}, {"s": b"abc"})


def test_records_may_differ_in_the_order_and_choice_of_their_keys(write):
    rng = np.random.default_rng(0)
    keys = [*("k" * size for size in range(1, 20)), "k" * 127, "k" * 128]
    keys += [f"{'k' * at}x{'k' * (size - at - 1)}" for size in (3, 7, 16, 17) for at in (0, 1, 2)]
    numbers = [0, 1, 127, 128, 2**35, 2**63 - 1, -1, -(2**63)]
    records = [
        {str(key): int(rng.choice(numbers)) for key in rng.permutation(keys)[: rng.integers(34)]}
        for _ in range(300)
    ]
    # Joined messages are merged, so this fixes the order on the wire.
    path = write([b"".join(infeed.encode_example({k: r[k]}) for k in r) for r in records])
    wanted = {key: infeed.Feature("int64", default=5) for key in keys[::2]}
    parsed = plain(list(infeed.read_tfrecord(path).parse_example(wanted)))
    assert parsed == [{key: record.get(key, 5) for key in wanted} for record in records]
