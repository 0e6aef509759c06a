"""Writes the workloads' files, unless they are there: python -m suite.data DATA [WORKLOAD...]."""

import argparse
import gzip
import itertools
import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import infeed

from . import records as synthetic
from .check import Digest
from .workloads import SHARDS, WORKLOADS, Workload

VERSION = 1  # Raise it when the files change, so that old ones are replaced.


def _write_shard(workload: Workload, path: Path, records: Iterable[dict[str, Any]]) -> None:
    if workload.name == "jsonl":
        with path.open("w") as file:
            for record in records:
                print(json.dumps({**record, "tokens": record["tokens"].tolist()}), file=file)
        return
    with infeed.RecordWriter(path, "zstd" if workload.compression == "zstd" else "none") as writer:
        for record in records:
            writer.write(infeed.encode_example(record))
    if workload.compression == "gzip":
        # One stream at zlib's default level, as TensorFlow writes. RecordWriter's is easier.
        path.write_bytes(gzip.compress(path.read_bytes(), 6, mtime=0))


def _write(workload: Workload, folder: Path, size: int, records: synthetic.Records) -> None:
    if workload.name == "files":
        for n, record in enumerate(records):
            (folder / f"{n % 100:02}").mkdir(exist_ok=True)
            (folder / f"{n % 100:02}/{n:06}.bin").write_bytes(record["value"])
        return
    for shard in range(SHARDS):
        share = size * (shard + 1) // SHARDS - size * shard // SHARDS
        path = folder / infeed.sharded_filename("train", shard, SHARDS)
        _write_shard(workload, path, itertools.islice(records, share))


def ensure(data: Path, workload: Workload, size: int, for_check: bool = False) -> None:
    """The manifest is written last, so a folder that was left half done is made again."""
    folder = data / workload.name
    manifest = folder / "manifest.json"
    wanted: dict[str, Any] = {"version": VERSION, "records": size}
    if manifest.exists() and wanted.items() <= json.loads(manifest.read_text()).items():
        return
    print(f"Writing {size:,} records in {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _write(workload, folder, size, synthetic.make(workload, size, for_check))
    if for_check:
        digest = Digest(workload)
        for record in synthetic.make(workload, size, for_check):
            digest.add(record)
        wanted["digest"] = str(digest)
    manifest.write_text(json.dumps(wanted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for workload in map(WORKLOADS.__getitem__, arguments.workloads):
        ensure(arguments.data, workload, max(SHARDS, round(workload.records * arguments.scale)))
        ensure(arguments.data / "check", workload, workload.checked, for_check=True)


if __name__ == "__main__":
    main()
