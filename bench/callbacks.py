"""Records per second through Python functions, on TFRecords with the features tokens and label.

python bench/callbacks.py DATA/tokens
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from suite.loaders.with_infeed import features
from suite.workloads import WORKLOADS
from timing import median_seconds

import infeed
from infeed import Dataset

CASES: dict[str, Callable[[Dataset], Dataset]] = {
    "none": lambda ds: ds,
    "map": lambda ds: ds.map(lambda record: record),
    "map-declared": lambda ds: ds.map(lambda record: record, fields=ds.fields),
    "map-slice": lambda ds: ds.map(lambda record: {**record, "tokens": record["tokens"][:128]}),
    "filter": lambda ds: ds.filter(lambda record: True),
    "flat_map": lambda ds: ds.flat_map(lambda record: [record]),
    "map_many": lambda ds: ds.map_many(lambda columns: columns, 256),
    "random_map": lambda ds: ds.random_map(lambda record, rng: record),
}


def count(loader: infeed.Loader) -> int:
    return sum(len(batch["label"]) for batch in loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--passes", type=int, default=3, help="measured after one to warm up")
    arguments = parser.parse_args()
    work = WORKLOADS["tokens"]
    shuffled = infeed.read_tfrecord(arguments.folder / "train-*").shuffle(work.window)
    records = shuffled.parse_example(features(work))
    loaders = {
        name: infeed.Loader(CASES[name](records).batch(work.batch)) for name in arguments.cases
    }
    size = count(loaders[arguments.cases[0]])  # Every case keeps every record.
    ways = {name: partial(count, loader) for name, loader in loaders.items()}
    for name, seconds in median_seconds(ways, arguments.passes).items():
        print(f"{name:14}{size / seconds:12,.0f} records/s")


if __name__ == "__main__":
    main()
