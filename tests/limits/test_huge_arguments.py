"""Each whole-number option, far too large: a result or an Error, and under UBSan no overflow."""

import itertools

import numpy as np
import pytest
from support import raises

import infeed
from infeed import Loader

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore")]


def file(text="a,b\n1,2\n3,4\n", name="data"):
    infeed.write_file(name, text.encode())
    return name


def two_files():
    file(name="data1")
    file(name="data2")
    return "data{1..2}"


def rows():
    return infeed.from_arrays({"x": [np.arange(n) for n in (1, 5, 3, 2)]})


def lines():
    return infeed.read_lines(file())


def fixed(*sizes, **options):
    return infeed.read_fixed_length(file(), *sizes, remainder="drop", **options)


def images():
    return infeed.from_arrays({"x": np.zeros((2, 4, 4, 3), np.uint8)})


CASES = {
    "record_bytes": fixed,
    "header_bytes": lambda n: fixed(1, header_bytes=n),
    "footer_bytes": lambda n: fixed(1, footer_bytes=n),
    "a whole layout": lambda n: fixed(n, header_bytes=n, footer_bytes=n).shuffle_global(),
    "max_line_bytes": lambda n: infeed.read_lines(file(), max_line_bytes=n),
    "max_record_bytes": lambda n: infeed.read_files(file(), max_record_bytes=n),
    "max_window_bytes": lambda n: infeed.read_lines(file(), max_window_bytes=n),
    "max_shards": lambda n: infeed.read_lines(two_files(), max_shards=n),
    "skip_lines": lambda n: infeed.read_csv(file(), skip_lines=n),
    "a feature's shape": lambda n: infeed.read_jsonl(
        file('{"a": [[1]]}'), {"a": infeed.Feature("int64", [n, n], default=0)}
    ),
    "decode_raw": lambda n: lines().decode_raw("value", "int64", [n, -1]),
    "shuffle": lambda n: lines().shuffle(n, seed=n),
    "shuffle_global": lambda n: lines().shuffle_global(seed=n),
    "shard": lambda n: lines().shard(n - 1, n),
    "repeat": lambda n: rows().repeat(n).repeat(n),
    "take": lambda n: rows().take(n).repeat(n),
    "skip": lambda n: rows().skip(n).skip(n),
    "concatenate": lambda n: infeed.concatenate([rows().repeat().take(n)] * 5),
    "skip_errors": lambda n: lines().skip_errors(n),
    "filter_length": lambda n: rows().filter_length("x", min=n, max=n),
    "truncate": lambda n: rows().truncate(["x"], n),
    "map_many": lambda n: rows().map_many(dict, n),
    "batch": lambda n: rows().batch(n),
    "valid": lambda n: rows().batch(n, valid="v"),
    "shapes": lambda n: rows().batch(2, shapes={"x": [n]}),
    "multiple_of": lambda n: rows().batch(2, multiple_of=n),
    "max_batch_bytes": lambda n: rows().batch(2, max_batch_bytes=n),
    "bucket": lambda n: rows().bucket(["x"], [n], [n, n], max_wait=n),
    "bucket's sizes": lambda n: rows().bucket(["x"], [2], [n, n]),
    "pad_to_boundary": lambda n: rows().bucket(["x"], [n], [2, 2], pad_to_boundary=True),
    "batch_by_length": lambda n: rows().batch_by_length(["x"], n, window=n, max_size=n),
    "its multiple_of": lambda n: rows().batch_by_length(["x"], n, multiple_of=n, valid="v"),
    "pack": lambda n: rows().pack(["x"], n, split=False, window=n),
    "pack with split": lambda n: rows().pack(["x"], n, split=True, positions="p"),
    "resize": lambda n: images().resize("x", shorter=n, max_longer=n, max_pixels=n),
    "crop": lambda n: images().random_resized_crop("x", n),
    "memory": lambda n: Loader(lines().shuffle(2).batch(2), memory=n),
    "steps": lambda n: Loader(rows(), steps=n),
}

# All other cases must work.
REFUSED = {
    "InvalidArgument": [
        *("skip_lines", "shard", "multiple_of", "bucket", "pad_to_boundary", "its multiple_of"),
        *("pack", "pack with split", "resize", "crop"),
    ],
    "ResourceExhausted": ["a feature's shape", "decode_raw", "valid", "shapes"],
    "DataLoss": ["header_bytes", "a whole layout"],
}
AT_MOST_2_60 = ["record_bytes", "header_bytes", "footer_bytes", "a whole layout"]


def run(loader):
    if isinstance(loader, infeed.Dataset):
        loader = Loader(loader)
    taken = list(itertools.islice(loader, 3))
    loader.load_state_dict(loader.state_dict())
    return len(taken) + len(list(itertools.islice(loader, 3)))


@pytest.mark.parametrize("value", [2**60, 2**63 - 1], ids=["2^60", "most"])
@pytest.mark.parametrize("name", CASES)
def test_a_result_or_a_clear_error(name, value):
    code = next((code for code, names in REFUSED.items() if name in names), None)
    if value > 2**60 and name in AT_MOST_2_60:
        code = "InvalidArgument"
    if code:
        with raises(code):
            run(CASES[name](value))
    else:
        assert run(CASES[name](value)) == run(CASES[name](1_000_000))
