"""Records per second through Python functions, on TFRecords with the features tokens and label.

python bench/callbacks.py 'DATA/tokens/train@16'
"""

import argparse
import statistics
import time
from collections.abc import Callable

import infeed
from infeed import Dataset, Feature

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


def rate(loader: infeed.Loader) -> float:
    start = time.perf_counter()
    records = sum(len(batch["label"]) for batch in loader)
    return records / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--passes", type=int, default=3, help="measured after one to warm up")
    arguments = parser.parse_args()
    features = {"tokens": Feature("int64", [-1]), "label": Feature("int64")}
    records = infeed.read_tfrecord(arguments.files).shuffle(10_000).parse_example(features)
    for name in arguments.cases:
        loader = infeed.Loader(CASES[name](records).batch(256))
        rates = [rate(loader) for _ in range(arguments.passes + 1)][1:]
        print(f"{name:14}{statistics.median(rates):12,.0f} records/s", flush=True)


if __name__ == "__main__":
    main()
