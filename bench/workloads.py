"""Writes the benchmarks' data sets: workloads.py DATA."""

import sys
from pathlib import Path

import numpy as np

import infeed

SHARDS = 16


def write_tokens(folder: Path, compression: str) -> None:
    """500,000 sentences of 4 to 512 ids, most of them short, with common ids small."""
    random = np.random.default_rng(0)
    for shard in range(SHARDS):
        name = infeed.sharded_filename(folder / "train", shard, SHARDS)
        sizes = random.lognormal(4.6, 0.7, 500_000 // SHARDS).clip(4, 512).astype(int)
        with infeed.RecordWriter(name, compression) as writer:
            for label, size in enumerate(sizes):
                ids = np.exp(random.uniform(0, np.log(50_000), size)).astype(np.int64)
                writer.write(infeed.encode_example({"tokens": ids, "label": label}))


def write_files(folder: Path) -> None:
    """50,000 files of 1 to 16 KiB."""
    random = np.random.default_rng(0)
    for group in range(100):
        (folder / str(group)).mkdir(parents=True, exist_ok=True)
        for i in range(500):
            contents = random.bytes(int(random.integers(1 << 10, 16 << 10)))
            (folder / str(group) / f"{i}.bin").write_bytes(contents)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    write_tokens(data / "tokens", "none")
    write_tokens(data / "tokens-gzip", "gzip")
    write_files(data / "files")
