"""Compares shuffles by training on Fashion-MNIST, sorted by label into 16 shards.

    PYTHONPATH=examples python bench/shuffle_quality.py

Prints the test accuracy of examples/fashion_mnist.py's classifier for each order and seed, and
fails if shuffle(10_000) is on average more than one point behind a full shuffle.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fashion_mnist import BATCH, SHARDS, SOURCE, Classifier, make_loader, read_idx, write_shards
from shuffle_order import Order, sliding_buffer

import infeed

TARGET = 1.0


def full_shuffle(records: int, _files: int, random: np.random.Generator) -> Order:
    return random.permutation(records)


class Reference:
    """Batches in the order that a function gives for each epoch."""

    def __init__(self, images: Any, labels: Any, order: Callable[..., Order], seed: int) -> None:
        self.images = torch.tensor(images)
        self.labels = torch.tensor(labels).long()
        self.order = order
        self.random = np.random.default_rng(seed)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for rows in torch.tensor(self.order(len(self.labels), SHARDS, self.random)).split(BATCH):
            yield {"image": self.images[rows], "label": self.labels[rows]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()

    images, labels = read_idx(SOURCE, "train")
    by_label = np.argsort(labels, kind="stable")
    images, labels = images[by_label], labels[by_label]
    with tempfile.TemporaryDirectory() as folder:
        records = infeed.read_tfrecord(write_shards(Path(folder, "train"), images, labels))
        test_files = write_shards(Path(folder, "test"), *read_idx(SOURCE, "t10k"))

        def score(batches: Iterable[dict[str, Any]], seed: int) -> float:
            classifier = Classifier(options.epochs * -(-len(labels) // BATCH), seed)
            for _ in range(options.epochs):
                for batch in batches:
                    classifier.step(batch)
            return 100 * classifier.accuracy(make_loader(infeed.read_tfrecord(test_files)))

        def report(name: str, scores: list[float]) -> float:
            mean = statistics.mean(scores)
            print(
                f"{name:16} mean {mean:.2f}  seeds", *(f"{one:.2f}" for one in scores), flush=True
            )
            return mean

        seeds = range(options.seeds)
        report("no shuffle", [score(make_loader(records), 0)])
        _, full = (
            report(order.__name__, [score(Reference(images, labels, order, n), n) for n in seeds])
            for order in (sliding_buffer, full_shuffle)
        )
        windowed = report(
            "shuffle(10_000)", [score(make_loader(records.shuffle(10_000, n)), n) for n in seeds]
        )
    print(f"Behind by {full - windowed:.2f} points; the target is {TARGET:.2f} at most.")
    sys.exit(full - windowed > TARGET)


if __name__ == "__main__":
    main()
