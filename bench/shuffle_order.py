"""Compares the order of shuffle(10_000) with a full shuffle and a sliding buffer of that size.

    python bench/shuffle_order.py

The records are sorted into 100 labels, and lie in one TFRecord file or in 16. The columns are:

- Correlation: of a record's position in two epochs, as the mean absolute value over all pairs.
- Seen: the share of the records that some epoch has in its first tenth.
- Meet again: of the pairs within one run of 10,000, those that share one in the next epoch too.
- Labels per batch: how many different ones a batch of 256 has.
"""

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt

import infeed

WINDOW = 10_000
BATCH = 256
LABELS = 100

Order = npt.NDArray[np.int64]  # The records' numbers, as an epoch gives them.


def sliding_buffer(records: int, files: int, random: np.random.Generator) -> Order:
    """As tf.data shuffles: all files take turns, and each record replaces a random buffered one."""
    parts = np.array_split(np.arange(records), files)
    turns = np.concatenate(
        [
            np.arange(len(part)) * files + turn
            for part, turn in zip(parts, random.permutation(files), strict=True)
        ]
    )
    stream = np.argsort(turns).tolist()
    buffer, order = stream[:WINDOW], []
    for record, slot in zip(stream[WINDOW:], random.integers(WINDOW, size=records), strict=False):
        order.append(buffer[slot])
        buffer[slot] = record
    return np.concatenate([np.array(order, np.int64), random.permutation(buffer)])


def shuffled(folder: Path, records: int, files: int) -> Callable[[], Order]:
    """A function that gives infeed's next epoch."""
    for shard, part in enumerate(np.array_split(np.arange(records), files)):
        with infeed.RecordWriter(infeed.sharded_filename(folder / "ids", shard, files)) as writer:
            for number in part:
                writer.write(np.full(12, number).tobytes())
    dataset = infeed.read_tfrecord(f"{folder}/ids@{files}").shuffle(WINDOW)
    loader = infeed.Loader(dataset.decode_raw("value", "int64", [12]).batch(4096))
    return lambda: np.concatenate([batch["value"][:, 0] for batch in loader])


def figures(epochs: list[Order]) -> list[str]:
    """The cells of a row of the table."""
    records = len(epochs[0])
    places = np.argsort(epochs, axis=1)
    correlation = np.abs(np.asarray(np.corrcoef(places))[np.triu_indices(len(epochs), 1)]).mean()
    seen = np.mean(places.min(axis=0) < records // 10)
    batches = np.array(epochs)[:, : records // BATCH * BATCH].reshape(-1, BATCH)
    labels = np.mean([len(np.unique(batch * LABELS // records)) for batch in batches[::10]])
    # Of random pairs that share a window in one epoch, those that do so in the next too.
    random = np.random.default_rng(0)
    first = random.integers(records // WINDOW * WINDOW, size=100_000)
    second = first // WINDOW * WINDOW + random.integers(WINDOW, size=len(first))
    again = np.mean(
        [
            place[order[first]] // WINDOW == place[order[second]] // WINDOW
            for order, place in zip(epochs, places[1:], strict=False)
        ]
    )
    return [f"{correlation:.3f}", f"{seen:.0%}", f"{again:.1%}", f"{labels:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    records, random = options.records, np.random.default_rng(0)

    def report(*cells: str, epoch: Callable[[], Order]) -> None:
        row = [*cells, *figures([epoch() for _ in range(options.epochs)])]
        print("|", " | ".join(row), "|", flush=True)

    print("| Files | Order | Correlation | Seen | Meet again | Labels per batch |")
    report("Any", "A full shuffle", epoch=lambda: random.permutation(records))
    for files in 1, 16:
        with tempfile.TemporaryDirectory() as folder:
            report(str(files), "`shuffle(10_000)`", epoch=shuffled(Path(folder), records, files))
        buffer = functools.partial(sliding_buffer, records, files, random)
        report(str(files), "A sliding buffer", epoch=buffer)


if __name__ == "__main__":
    main()
