"""Rows per second from Parquet, against pyarrow's own readers. It writes its data if need be.

python bench/against_pyarrow_parquet.py DATA/parquet

Both sides only read. A row group of up to 32 MB of plain numbers is decoded in one step, and a
larger one 8,192 rows at a time, which takes more CPU time. On single numbers a pass is very short,
and infeed leaves a core idle for longer than pyarrow does at its start and its end.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from timing import median_seconds

import infeed

FILES = 4
GROUPS = 4


def tokens(random: np.random.Generator) -> pa.Table:
    sizes = random.lognormal(4.6, 0.7, 100_000).clip(4, 512).astype(np.int32)
    ids = np.exp(random.uniform(0, np.log(50_000), sizes.sum())).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return pa.table({"tokens": pa.ListArray.from_arrays(offsets, ids), "label": sizes % 10})


def text(random: np.random.Generator) -> pa.Table:
    words = np.array([random.bytes(1 + n % 4).hex() for n in range(5000)], object)
    draws = (random.zipf(1.2, random.integers(50, 600)) % len(words) for _ in range(25_000))
    return pa.table({"text": [" ".join(words[draw]) for draw in draws]})


def blobs(random: np.random.Generator) -> pa.Table:
    sizes = random.integers(20_000, 180_000, 800)
    return pa.table({"image": [random.bytes(size) for size in sizes], "label": sizes % 1000})


def scalars(random: np.random.Generator) -> pa.Table:
    floats = {f"x{n}": random.random(400_000, np.float32) for n in range(10)}
    return pa.table(floats | {f"n{n}": random.integers(0, 1000, 400_000) for n in range(10)})


WORKLOADS = {make.__name__: make for make in (tokens, text, blobs, scalars)}


def files_of(folder: Path, name: str) -> list[str]:
    files = [folder / f"{name}-{n}.parquet" for n in range(FILES)]
    folder.mkdir(parents=True, exist_ok=True)
    for seed, file in enumerate(files):
        if not file.exists():
            table = WORKLOADS[name](np.random.default_rng(seed))
            pq.write_table(table, file, row_group_size=len(table) // GROUPS)
    return list(map(str, files))


def readers(files: list[str]) -> dict[str, Callable[[], object]]:
    ds = infeed.read_parquet(files)
    rows = len(infeed.Loader(ds))
    # Skipping reads every row, and makes nothing of them, as pyarrow's readers do.
    read, batched = infeed.Loader(ds.skip(rows - 1)), infeed.Loader(ds.batch(256))
    return {
        "read_table": lambda: pq.read_table(files),
        "iter_batches": lambda: sum(1 for f in files for _ in pq.ParquetFile(f).iter_batches()),
        "dataset": lambda: sum(1 for _ in pyarrow.dataset.dataset(files).to_batches()),
        "infeed": lambda: sum(1 for _ in read),
        "infeed, batch(256)": lambda: sum(1 for _ in batched),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--passes", type=int, default=5, help="measured after one to warm up")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        files = files_of(arguments.folder, name)
        rows = sum(pq.read_metadata(file).num_rows for file in files)
        seconds = median_seconds(readers(files), arguments.passes)
        rates = {case: rows / taken for case, taken in seconds.items()}
        best = max(rate for case, rate in rates.items() if not case.startswith("infeed"))
        for case, rate in rates.items():
            print(f"{name:9}{case:20}{rate:14,.0f} rows/s{rate / best:7.2f}", flush=True)


if __name__ == "__main__":
    main()
