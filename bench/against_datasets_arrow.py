"""Shuffled, padded batches from a `save_to_disk` folder, against `datasets` with a DataLoader.

It writes its data if need be, and needs PyTorch and `datasets`:

    python bench/against_datasets_arrow.py DATA/arrow
"""

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from timing import median_seconds

import infeed

BATCH = 64


def write(datasets: Any, folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    sizes = random.lognormal(4.6, 0.7, rows).clip(4, 512).astype(np.int32)
    ids = random.integers(1, 50_000, sizes.sum(), np.int32)
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    table = pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids), "label": sizes % 10})
    datasets.Dataset(table).save_to_disk(str(folder), num_shards=4)


def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
    import torch

    ids = np.zeros((len(rows), max(len(row["input_ids"]) for row in rows)), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row["input_ids"])] = row["input_ids"]
    labels = np.array([row["label"] for row in rows], np.int64)
    return {"input_ids": torch.from_numpy(ids), "label": torch.from_numpy(labels)}


def loaders(datasets: Any, folder: Path) -> dict[str, Iterable[Any]]:
    """All give the same int64 tensors, in an order of their own."""
    from torch.utils.data import DataLoader

    saved = datasets.load_from_disk(str(folder))
    found: dict[str, Iterable[Any]] = {}
    for form in None, "numpy":
        for workers in 0, infeed.default_threads():
            found[f"datasets, {form or 'lists'}, {workers} workers"] = DataLoader(
                saved.with_format(form),
                BATCH,
                shuffle=True,
                collate_fn=collate,
                num_workers=workers,
                persistent_workers=workers > 0,
                multiprocessing_context="fork" if workers else None,
            )
    sources = {
        "read_arrow": infeed.read_arrow(folder),
        "from_sequence": infeed.from_sequence(saved),
    }
    for name, rows in sources.items():
        wide = rows.shuffle_global().cast("input_ids", "int64").cast("label", "int64")
        found[f"infeed, {name}"] = infeed.Loader(wide.batch(BATCH), framework="torch")
    return found


def one_pass(loader: Iterable[Any], rows: int) -> Callable[[], None]:
    def run() -> None:
        if (given := sum(len(batch["label"]) for batch in loader)) != rows:
            raise RuntimeError(f"A pass gave {given} rows of {rows}.")

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--passes", type=int, default=3, help="measured after one to warm up")
    arguments = parser.parse_args()
    cache = str(arguments.folder / "cache")
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HOME=cache)
    import datasets  # It reads those variables now.

    datasets.disable_progress_bars()
    folder = arguments.folder / f"tokens-{arguments.rows}"
    if not folder.exists():
        write(datasets, folder, arguments.rows)
    ways = {name: one_pass(it, arguments.rows) for name, it in loaders(datasets, folder).items()}
    seconds = median_seconds(ways, arguments.passes)
    best = min(taken for name, taken in seconds.items() if name.startswith("datasets"))
    for name, taken in seconds.items():
        print(f"{name:30}{arguments.rows / taken:14,.0f} rows/s{best / taken:8.2f}")


if __name__ == "__main__":
    main()
