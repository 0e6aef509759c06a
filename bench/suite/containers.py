"""Copies a workload's records into a peer's own container, shard by shard.

python -m suite.containers CONTAINER WORKLOAD DATA, with a python that has the writer's library.

A tar has one .npy or .jpg member for each record, and so needs no parsing.
"""

import gzip
import io
import itertools
import struct
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import BANDS, WORKLOADS, Workload, list_files

FRAMING = 16  # A TFRecord's length and its checksum stand before it, and a checksum after.


def _records(workload: Workload, shard: Path) -> Iterator[bytes]:
    contents = shard.read_bytes()
    if workload.name == "jsonl":
        yield from contents.splitlines()
        return
    if workload.compression == "gzip":
        contents = gzip.decompress(contents)
    elif workload.compression == "zstd":
        contents = subprocess.check_output(["zstd", "-d"], input=contents)
    offset = 0
    while offset < len(contents):
        (size,) = struct.unpack_from("<Q", contents, offset)
        yield contents[offset + 12 : offset + 12 + size]
        offset += size + FRAMING


def _examples(workload: Workload, shard: Path) -> Iterator[tuple[int, Any]]:
    import infeed

    for record in _records(workload, shard):
        example = infeed.decode_example(record)
        yield int(example["label"][0]), example[workload.field]


def _member(field: str, content: Any) -> tuple[str, bytes]:
    if field == "image":
        return "jpg", content[0]
    file = io.BytesIO()
    if field == "tokens":
        np.save(file, content.astype(np.int32))
    else:
        np.save(file, np.frombuffer(content[0], np.float32).reshape(-1, BANDS))
    return "npy", file.getvalue()


def add_member(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def tar(workload: Workload, shard: Path, target: Path) -> None:
    """The label is the member's name, which spares the reader a second member."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for label, content in _examples(workload, shard):
            suffix, data = _member(workload.field, content)
            add_member(archive, f"{label:06}.{suffix}", data)
    contents = file.getvalue()
    if workload.compression == "gzip":
        contents = gzip.compress(contents, 6, mtime=0)
    elif workload.compression == "zstd":
        contents = subprocess.check_output(["zstd"], input=contents)
    target.write_bytes(contents)


def tsv(workload: Workload, shard: Path, target: Path) -> None:
    with target.open("w") as file:
        for label, ids in _examples(workload, shard):
            print(label, " ".join(map(str, ids.tolist())), sep="\t", file=file)


def index(workload: Workload, shard: Path, target: Path) -> None:
    """Not a copy, but each record's place in the TFRecord file, for DALI."""
    sizes = [len(record) + FRAMING for record in _records(workload, shard)]
    ends = itertools.accumulate(sizes)
    target.write_text("".join(f"{end - n} {n}\n" for end, n in zip(ends, sizes, strict=True)))


def arrayrecord(workload: Workload, shard: Path, target: Path) -> None:
    """Groups of one record, which Grain asks for."""
    from array_record.python.array_record_module import ArrayRecordWriter

    codec = "zstd" if workload.compression == "zstd" else "uncompressed"
    writer = ArrayRecordWriter(str(target), f"group_size:1,{codec}")
    for record in _records(workload, shard):
        writer.write(record)
    writer.close()


def convert(container: str, workload: Workload, data: Path) -> None:
    write = {each.__name__: each for each in (tar, tsv, index, arrayrecord)}[container]
    for shard in map(Path, list_files(data, workload.name)):
        target = shard.with_name(shard.name.replace("train", container))
        if not target.exists():
            unfinished = shard.with_name("unfinished")
            write(workload, shard, unfinished)
            unfinished.rename(target)


if __name__ == "__main__":
    for folder in Path(sys.argv[3]), Path(sys.argv[3]) / "check":
        convert(sys.argv[1], WORKLOADS[sys.argv[2]], folder)
