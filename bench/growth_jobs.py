"""The jobs of growth.py: for each axis, its files at a size, and the Dataset that reads them."""

import os
import random
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import infeed
from infeed import Dataset

SOURCE_RECORDS = 5_000
LARGE_RECORDS = 12


class Axis(NamedTuple):
    """`build` gets the folder, or its URL if the axis is `remote`."""

    title: str
    size: int
    make: Callable[[Path, int], None]
    build: Callable[[str, int], Dataset]
    remote: bool = False


def write_records(path: Path, records: Iterable[bytes]) -> None:
    with infeed.RecordWriter(path) as writer:
        for record in records:
            writer.write(record)


def make_files(folder: Path, count: int) -> None:
    (files := folder / f"files-{count}").mkdir(exist_ok=True)
    for i in range(count):
        (files / f"{i}.csv").write_text(f"id,text\n{i},{'x' * 85}\n")


def read_files(folder: str, count: int) -> Dataset:
    return infeed.read_csv(f"{folder}/files-{count}/*").shuffle(10_000).batch(32)


def make_sources(folder: Path, count: int) -> None:
    if not (first := folder / "source-0").exists():
        rng = random.Random(0)
        write_records(first, (rng.randbytes(200) for _ in range(SOURCE_RECORDS)))
    for i in range(1, count):
        if not (folder / f"source-{i}").exists():
            os.link(first, folder / f"source-{i}")


def read_sources(folder: str, count: int, records_of_each: int = SOURCE_RECORDS) -> Dataset:
    sources = [infeed.read_tfrecord(f"{folder}/source-{i}").shuffle(500) for i in range(count)]
    return infeed.mix(sources, [1] * count).take(count * records_of_each).batch(256)


def make_columns(folder: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    values = np.random.default_rng(0).random((count, 1_000), np.float32)
    table = pa.table({f"c{i}": column for i, column in enumerate(values)})
    pq.write_table(table, folder / f"columns-{count}.parquet")


def read_columns(folder: str, count: int) -> Dataset:
    return infeed.read_parquet(f"{folder}/columns-{count}.parquet").batch(250)


def make_large(folder: Path, megabytes: int) -> None:
    record = b"x" * (megabytes * 10**6)
    write_records(folder / f"large-{megabytes}", [record] * LARGE_RECORDS)


def read_large(folder: str, megabytes: int, window: int = 0) -> Dataset:
    records = infeed.read_tfrecord(f"{folder}/large-{megabytes}")
    return (records.shuffle(window) if window else records).batch(1)


def make_groups(folder: Path, rows: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = random.Random(0)
    schema = pa.schema({"image": pa.binary()})
    with pq.ParquetWriter(folder / f"groups-{rows}.parquet", schema) as writer:
        for _ in range(10_000 // rows):
            images = [rng.randbytes(100_000) for _ in range(rows)]
            writer.write_table(pa.table({"image": images}, schema))


def read_groups(folder: str, rows: int) -> Dataset:
    return infeed.read_parquet(f"{folder}/groups-{rows}.parquet").shuffle(1_000).batch(32)


def make_damaged(folder: Path, per_thousand: int) -> None:
    rng = random.Random(0)
    with (folder / f"damaged-{per_thousand}.jsonl").open("w") as file:
        for i in range(500_000):
            end = "" if rng.randrange(1000) < per_thousand else "}"
            file.write(f'{{"id": {i}, "text": "{"x" * 75}"{end}\n')


def read_damaged(folder: str, per_thousand: int) -> Dataset:
    return infeed.read_jsonl(f"{folder}/damaged-{per_thousand}.jsonl").skip_errors(10**6).batch(256)


AXES = {
    "files": Axis("CSV files of 100 bytes, shuffled", 10_000, make_files, read_files),
    "sources": Axis("Shuffled sources of 1 MB in a mix", 100, make_sources, read_sources),
    "urls": Axis(
        "The same over HTTP, 100 records of each",
        100,
        make_sources,
        partial(read_sources, records_of_each=100),
        remote=True,
    ),
    "columns": Axis("Parquet columns, of 1,000 rows", 1_000, make_columns, read_columns),
    "records": Axis("MB in each of 12 records", 10, make_large, read_large),
    "shuffled-records": Axis("The same, shuffled", 10, make_large, partial(read_large, window=2)),
    "row-groups": Axis("Rows in a group, of 10,000 images", 100, make_groups, read_groups),
    "damage": Axis("Bad rows in 1,000, of 50 MiB of JSONL", 1, make_damaged, read_damaged),
    "remote-damage": Axis("The same over HTTP", 1, make_damaged, read_damaged, remote=True),
}
