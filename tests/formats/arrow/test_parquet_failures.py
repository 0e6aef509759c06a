"""A store that fails while pyarrow reads from it loses no row in silence, and leaks nothing."""

import traceback

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from remote_support import register

import infeed
from infeed import _parquet_remote, _parquet_table

__all__ = ["register"]

ROWS = 300_000  # Each column is read in several parts.


@pytest.fixture(scope="module")
def contents():
    sink = pa.BufferOutputStream()
    table = pa.table({"id": np.arange(ROWS), "minus": -np.arange(ROWS)})
    pq.write_table(table, sink, compression="none", use_dictionary=False, data_page_size=1 << 16)
    return sink.getvalue().to_pybytes()


class Store(infeed.FileSystem):
    def __init__(self, contents):
        self.contents = contents

    def stat(self, url):
        return infeed.FileInfo(url, len(self.contents)) if url == "store://t.parquet" else None

    def list(self, prefix, recursive):
        return []

    def read(self, file, offset, size):
        return self.contents[offset : offset + size]


@pytest.mark.parametrize("columns", [["id"], ["id", "minus"]], ids=len)
@pytest.mark.parametrize(
    "error", [infeed.Error("PermissionDenied", "No."), OSError("No.")], ids=repr
)
def test_any_read_may_fail(contents, register, monkeypatch, columns, error):
    register("store://", Store(contents))
    read, reads_left = _parquet_remote.RandomAccessFile.read, 0
    formatted, sources = [], set()

    def failing_read(file, offset, size):
        nonlocal reads_left
        reads_left -= 1
        if reads_left == -1:
            raise type(error)(*error.args)
        return read(file, offset, size)

    monkeypatch.setattr(_parquet_remote.RandomAccessFile, "read", failing_read)
    # This is how pyarrow makes the text that it leaks.
    monkeypatch.setattr(traceback, "format_exception", lambda *all: formatted.append(all) or [])
    python_file = pa.PythonFile
    monkeypatch.setattr(pa, "PythonFile", lambda f, mode: sources.add(f) or python_file(f, mode))
    for good_reads in range(100):
        reads_left, ids = good_reads, []
        try:
            dataset = infeed.read_parquet("store://t.parquet", columns).batch(10_000)
            for batch in infeed.Loader(dataset):
                ids += batch["id"].tolist()
            break
        except type(error) as caught:
            assert "No." in str(caught) and "DataLoss" not in str(caught)
        finally:
            assert ids == list(range(len(ids)))
    assert (len(ids), formatted) == (ROWS, [])
    assert reads_left >= 0 and good_reads > 2
    assert all(source.failure is None for source in sources)


def test_damage_costs_the_same_rows_when_numbers_are_decoded_at_once(tmp_path, monkeypatch):
    path, rows = tmp_path / "numbers.parquet", 40_000
    table = pa.table({"a": np.arange(rows), "b": np.arange(rows) / 2})
    options = {"data_page_size": 4096, "write_page_checksum": True, "use_dictionary": False}
    pq.write_table(table, path, compression="none", **options)
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(np.float64(15_000.5).tobytes())] ^= 1
    path.write_bytes(damaged)

    def read():
        batches = infeed.Loader(infeed.read_parquet(path).skip_errors(rows).batch(rows))
        return np.concatenate([batch["a"] for batch in batches]).tolist()

    at_once = read()
    monkeypatch.setattr(_parquet_table, "_WHOLE_GROUP_BYTES", 0)
    assert at_once == read() == list(range(len(at_once)))
    assert 20_000 < len(at_once) <= 30_001
