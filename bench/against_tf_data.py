"""Token records into a Python loop, by infeed and by tf.data: against_tf_data.py DATA.

Both verify checksums, shuffle in a window of 10,000, parse, and pad batches of 256. Each runs in a
process of its own, so that its peak memory is its own too.
"""

import importlib
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Batches = Iterable[dict[str, Any]]


def with_infeed(files: list[str], gzip: bool) -> Batches:
    import infeed

    features = {"tokens": infeed.Feature("int64", shape=[-1]), "label": infeed.Feature("int64")}
    records = infeed.read_tfrecord(files, compression="gzip" if gzip else "none").shuffle(10_000)
    return infeed.Loader(records.parse_example(features).batch(256))


def with_tf_data(files: list[str], gzip: bool) -> Batches:
    """At its fastest on few cores: one reader, parsing whole batches, and order given up."""
    tf = importlib.import_module("tensorflow")
    features = {
        "tokens": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    records = tf.data.TFRecordDataset(files, "GZIP" if gzip else None, buffer_size=1 << 20)
    groups = records.shuffle(10_000).batch(256)
    parsed = groups.map(
        lambda group: tf.io.parse_example(group, features), tf.data.AUTOTUNE, deterministic=False
    )
    batches: Batches = parsed.prefetch(tf.data.AUTOTUNE)
    return batches


def measure(make: Callable[[list[str], bool], Batches], folder: Path) -> tuple[int, float, int]:
    """Records, the median records/s of three passes after a warm-up, and peak MiB."""
    batches = make(sorted(map(str, folder.glob("train-*"))), folder.name.endswith("gzip"))
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        records = sum(len(batch["label"]) for batch in batches)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return records, records / statistics.median(seconds[1:]), peak


def main(data: Path) -> None:
    for workload in ("tokens", "tokens-gzip"):
        results = []
        for make in (with_infeed, with_tf_data):
            with multiprocessing.get_context("spawn").Pool(1) as process:
                results.append(process.apply(measure, (make, data / workload)))
        (records, ours, our_peak), (their_records, theirs, their_peak) = results
        if records != their_records or records == 0:
            sys.exit(f"{workload}: infeed gave {records} records, and tf.data {their_records}.")
        print(
            f"{workload}: infeed {ours:,.0f} records/s in {our_peak} MiB, "
            f"tf.data {theirs:,.0f} in {their_peak} MiB: {ours / theirs:.1f} times"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
