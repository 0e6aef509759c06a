"""Records per second from CSV and JSON Lines into batches, against pyarrow's streaming readers.

python bench/tables.py FOLDER
"""

import argparse
import csv
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.json
from timing import median_seconds

import infeed
from infeed import Feature

Rows = Iterator[dict[str, Any]]
BATCH = 1024


def numbers(rng: np.random.Generator) -> Rows:
    """Like a table of clicks: a label, 13 counts and 10 measurements."""
    names = ["label", *(f"count{i}" for i in range(13)), *(f"measure{i}" for i in range(10))]
    for _ in range(10_000):
        counts = rng.geometric(0.01, 13).tolist()
        values = [int(rng.integers(2)), *counts, *rng.normal(size=10).round(6).tolist()]
        yield dict(zip(names, values, strict=True))


def texts(rng: np.random.Generator) -> Rows:
    """Reviews of 10 to 200 words, with commas, quotes and line breaks."""
    words = ["".join(map(chr, rng.integers(97, 123, rng.integers(1, 10)))) for _ in range(1000)]
    words += ["well,"] * 50 + ['"good"', "café", "end.\n"] * 5
    for row in range(10_000):
        text = " ".join(words[i] for i in rng.integers(len(words), size=rng.integers(10, 200)))
        yield {"id": row, "text": text, "stars": int(rng.integers(1, 6))}


def tokens(rng: np.random.Generator) -> Rows:
    """4 to 512 token ids, and a label."""
    for _ in range(2_000):
        ids = rng.integers(50_000, size=rng.integers(4, 513)).tolist()
        yield {"tokens": ids, "label": int(rng.integers(10))}


def write(path: Path, rows: list[dict[str, Any]], size: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        if path.suffix == ".csv":
            writer.writeheader()
        while file.tell() < size:
            if path.suffix == ".csv":
                writer.writerows(rows)
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)


def with_infeed(path: Path, to_str: bool) -> int:
    if path.stem == "tokens":
        ds = infeed.read_jsonl(path, {"tokens": Feature("int64", [-1]), "label": Feature("int64")})
    else:
        ds = infeed.read_csv(path) if path.suffix == ".csv" else infeed.read_jsonl(path)
    first = next(iter(ds.fields))
    ds = ds.batch(BATCH)
    if "text" in ds.fields and not to_str:  # Filled as in C++, and then kept from Python.
        ds = ds.select("id", "stars")
    return sum(len(batch[first]) for batch in infeed.Loader(ds))


def with_pyarrow(path: Path, to_str: bool, threads: bool, block: int) -> int:
    """Its batches stay as Arrow holds them: unpadded, and of any size."""
    if path.suffix == ".csv":
        reader = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(use_threads=threads, block_size=block),
            pyarrow.csv.ParseOptions(newlines_in_values=path.stem == "texts"),
        )
    else:
        reader = pyarrow.json.open_json(path, pyarrow.json.ReadOptions(threads, block))
    rows = 0
    for batch in reader:
        rows += batch.num_rows
        if to_str:
            batch["text"].to_numpy(zero_copy_only=False)
    return rows


def best_rates(readers: dict[str, list[Callable[[], int]]], passes: int) -> dict[str, float]:
    """Records per second: the median over passes, of each name's best settings."""
    ways = {read: read for reads in readers.values() for read in reads}
    (rows,) = {read() for read in ways}
    seconds = median_seconds(ways, passes)
    return {name: rows / min(seconds[read] for read in reads) for name, reads in readers.items()}


CASES = {
    "numbers.csv": numbers,
    "texts.csv": texts,
    "numbers.jsonl": numbers,
    "texts.jsonl": texts,
    "tokens.jsonl": tokens,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are written, if they are absent")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--megabytes", type=int, default=100, help="of each file")
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.cases:
        path = arguments.folder / name
        if not path.exists():
            write(path, list(CASES[name](np.random.default_rng(0))), arguments.megabytes * 10**6)
        if arguments.passes == 0:
            continue
        for to_str in (False, True) if path.stem == "texts" else (False,):
            settings = ((True, 1 << 18), (True, 1 << 20), (False, 1 << 20))
            readers: dict[str, list[Callable[[], int]]] = {
                "infeed": [partial(with_infeed, path, to_str)],
                "pyarrow": [partial(with_pyarrow, path, to_str, *each) for each in settings],
            }
            ours, theirs = best_rates(readers, arguments.passes).values()
            case = name + (", to str" if to_str else "")
            print(f"{case:20}infeed {ours:10,.0f}  pyarrow {theirs:10,.0f}  {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
