"""The work that every loader is given, and where its files lie.

A loader's workers divide the shuffle's window among them. `files` is only read and batched. Peers
that leave JSON to their user parse it with orjson.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Batch = Mapping[str, Any]
Batches = Iterable[Batch]

SHARDS = 16
BANDS = 80
WIDTH, HEIGHT, SIDE = 500, 375, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AREAS, ASPECTS = (0.08, 1.0), (3 / 4, 4 / 3)
OPERATIONS, MAGNITUDE, ERASED = 2, 9, 0.25  # Of RandAugment, and the chance of erasing.
RATE, FFT, HOP = 16_000, 400, 160  # Of Whisper's features.
COLUMNS = {
    "label": "int64",
    **{f"count{n}": "int64" for n in range(19)},
    **{f"measure{n}": "float32" for n in range(20)},
}


@dataclass(frozen=True)
class Workload:
    name: str
    field: str  # Of the records' content, whose kind it also names.
    records: int
    checked: int  # The records in the small copy. Each shard holds whole batches.
    batch: int
    window: int
    work: str

    @property
    def compression(self) -> str:
        return self.name.partition("-")[2] or "none"


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tokens", "tokens", 500_000, 4096, 256, 10_000, "Examples of 4 to 512 int64 ids"),
        Workload("tokens-gzip", "tokens", 500_000, 4096, 256, 10_000, "The same, with gzip"),
        Workload("tokens-zstd", "tokens", 500_000, 4096, 256, 10_000, "The same, with zstd"),
        Workload("jsonl", "tokens", 500_000, 4096, 256, 10_000, "The same, as JSON Lines"),
        Workload("table", "label", 204_800, 4096, 1024, 10_000, "Examples of 20 ints, 20 floats"),
        Workload("frames", "frames", 4000, 256, 32, 256, "Examples of float32 `[100..1600, 80]`"),
        Workload("files", "value", 50_000, 1024, 256, 0, "Whole files of 1 to 16 KiB"),
        Workload(
            "images",
            "image",
            4096,
            256,
            64,
            512,
            "JPEGs of 500 by 375: crop at random, resize to 224, flip, normalise to float32",
        ),
    )
}

# These are checked on their own data, and their field is an extension in the archives.
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Workload("augment", "jpg", 2048, 0, 64, 512, "images"),
        Workload("speech", "flac", 640, 0, 16, 100, "seconds of audio"),
    )
}


@dataclass(frozen=True)
class Job:
    """What a loader's `load` is asked for."""

    workload: Workload
    files: list[str]
    records: int
    one_pass: bool = False  # Otherwise the batches may run on from pass to pass.
    cores: int = len(os.sched_getaffinity(0))


def list_files(data: Path, workload: str, container: str = "train") -> list[str]:
    """The shards of one container. "train" is the one that defines the workload."""
    pattern = "*/*.bin" if workload == "files" else f"{container}-*"
    return sorted(map(str, (data / workload).glob(pattern)))


def count(batch: Batch) -> int:
    return len(batch["label"] if "label" in batch else batch["value"])
