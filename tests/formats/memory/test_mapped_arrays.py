"""from_arrays of arrays in mapped files, which it must not copy."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from support import column, measures_memory, room_for

import infeed

VIEWS = {
    "whole": lambda a: a,
    "as ndarray": np.asarray,
    "some rows": lambda a: a[3:-3],
    "rows backwards": lambda a: a[::-2],
    "some columns": lambda a: a[:, 1:3],
    "scattered": lambda a: a[:, ::2, ::-1],
    "transposed": lambda a: a.T,
    "one value": lambda a: a[:, 1, 2],
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a.reshape(-1), 9)[::8],
    "no values": lambda a: a[:, :0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_a_mapped_file_is_read_as_its_copy_is(tmp_path, view):
    np.save(tmp_path / "a.npy", np.arange(2000, dtype=np.int16).reshape(100, 4, 5))
    array = VIEWS[view](np.load(tmp_path / "a.npy", mmap_mode="r"))
    ds = infeed.from_arrays({"x": array})
    assert column(ds, "x") == column(pickle.loads(pickle.dumps(ds)), "x") == array.tolist()
    copied = infeed.Loader(infeed.from_arrays({"x": np.array(array)}).shuffle_global().batch(2))
    first = next(iter(copied))
    mapped = infeed.Loader(ds.shuffle_global().batch(2))
    mapped.load_state_dict(copied.state_dict())
    rows = [row for batch in [first, *mapped] for row in batch["x"].tolist()]
    assert sorted(rows) == sorted(array.tolist())


def test_writing_to_a_record_leaves_the_file_alone(tmp_path):
    array = np.memmap(tmp_path / "a", np.uint8, "w+", shape=(1, 4))
    ds = infeed.from_arrays({"x": array})
    for element in *ds, *ds.batch(1):
        element["x"][...] = 1
    assert not array.any()


def resident_mebibytes():
    return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


@measures_memory
@pytest.mark.parametrize("view", [view for view in VIEWS if view != "transposed"])
def test_a_gibibyte_is_neither_copied_nor_read(tmp_path, view):
    with open(tmp_path / "a", "wb") as file:
        file.truncate(1 << 30)
    array = VIEWS[view](np.memmap(tmp_path / "a", np.uint16, "r", shape=(1 << 19, 4, 256)))
    before = resident_mebibytes()
    with room_for(64, "VmData"):
        ds = infeed.from_arrays({"x": array})
    assert resident_mebibytes() - before < 100
    assert len(infeed.Loader(ds)) == len(array)
    assert column(ds.take(2), "x") == array[:2].tolist()
