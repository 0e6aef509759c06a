"""Rows per second of Parquet from a mock of the Hugging Face Hub, against `datasets` streaming.

python bench/against_hub_streaming.py DATA/hub

The mock runs on the same cores. The time includes listing the files and reading their footers.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import median_seconds

import infeed

MOCK = Path(__file__).parents[1] / "tests/support/mock_hub.py"
FILES = "hf://datasets/owner/name/data/train-*.parquet"
SHARDS = 8
BATCH = 256


def write(folder: Path, rows: int) -> None:
    """Documents of about 1 KB, in row groups of 1,000, as web corpora on the Hub have them."""
    draw = np.random.default_rng(0)
    words = np.array([draw.bytes(size).hex() for size in draw.integers(1, 5, 20_000)], dtype=object)
    (folder / "data").mkdir(parents=True)
    for shard in range(SHARDS):
        lengths = draw.integers(20, 320, rows // SHARDS)
        text = [" ".join(words[draw.zipf(1.2, size) % len(words)]) for size in lengths]
        table = pa.table({"text": text, "length": lengths, "score": draw.random(len(text))})
        name = f"data/train-{shard:05}-of-{SHARDS:05}.parquet"
        pq.write_table(table, folder / name, row_group_size=1000)


def with_infeed() -> int:
    dataset = infeed.read_parquet(FILES).batch(BATCH)
    return sum(len(batch["text"]) for batch in infeed.Loader(dataset))


def with_datasets(batched: bool) -> int:
    import datasets  # Only now, since it reads HF_ENDPOINT when it is imported.

    dataset = datasets.load_dataset("parquet", data_files=FILES, split="train", streaming=True)
    if batched:
        return sum(len(batch["text"]) for batch in dataset.iter(BATCH))
    return sum(1 for _ in dataset)


def check_count(read: Callable[[], int], rows: int) -> None:
    if (count := read()) != rows:
        raise RuntimeError(f"{count} rows were read, of {rows}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be written")
    parser.add_argument("--rows", type=int, default=80_000, help="to write, a multiple of 8")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each answer")
    parser.add_argument("--passes", type=int, default=3, help="measured after one to warm up")
    arguments = parser.parse_args()
    if not (arguments.folder / "data").exists():
        write(arguments.folder, arguments.rows)
    rows = sum(pq.read_metadata(path).num_rows for path in arguments.folder.glob("data/*"))
    readers: dict[str, Callable[[], int]] = {
        "infeed, batches": with_infeed,
        "datasets, rows": functools.partial(with_datasets, False),
        "datasets, batches": functools.partial(with_datasets, True),
    }
    ways = {name: functools.partial(check_count, read, rows) for name, read in readers.items()}
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, str(MOCK), str(arguments.folder), home, str(arguments.delay)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as hub:
            try:
                assert hub.stdout is not None
                os.environ.update(json.loads(hub.stdout.readline()))
                seconds = median_seconds(ways, arguments.passes)
            finally:
                hub.kill()
    for name, taken in seconds.items():
        times = taken / seconds["infeed, batches"]
        print(f"{name:20}{rows / taken:12,.0f} rows/s{times:8.1f} times infeed's time")


if __name__ == "__main__":
    main()
