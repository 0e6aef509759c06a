"""SPDL. Its source yields whole batches of raw records, since each item costs an asyncio task."""

import gzip
import mmap
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import spdl.io
import zstandard
from spdl.pipeline import PipelineBuilder

from ..workloads import Batch, Batches, Job, Workload
from . import opencv, shared


def members(work: Workload, files: list[str]) -> Iterator[tuple[str, Any]]:
    for name in random.sample(files, len(files)):
        with open(name, "rb") as file:
            if work.compression == "gzip":
                contents: Any = gzip.open(file)  # noqa: SIM115
            elif work.compression == "zstd":
                contents = zstandard.ZstdDecompressor().stream_reader(file)
            else:
                contents = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            yield from spdl.io.iter_tarfile(contents)


def source(job: Job) -> Iterator[list[Any]]:
    work, files = job.workload, job.files
    if work.name == "files":
        return shared.grouped(files, work.batch)
    records: Iterator[Any] = shared.lines(files) if work.name == "jsonl" else members(work, files)
    return shared.grouped(shared.shuffled(records, work.window), work.batch)


def collate(field: str, group: list[tuple[str, Any]]) -> Batch:
    if field == "image":
        values = opencv.augment(data for _, data in group)
    else:
        values = shared.pad(field, [shared.from_npy(field, data) for _, data in group])
    return {field: values, "label": np.array([int(name[:-4]) for name, _ in group])}


def one_pass(job: Job) -> Iterator[Batch]:
    work = job.workload
    steps: dict[str, Any] = {"files": shared.read_files, "jsonl": shared.parse_json}
    step = steps.get(work.name, partial(collate, work.field))
    threads = 1 if work.field == "tokens" else job.cores  # Tokens hold the GIL throughout.
    builder = PipelineBuilder().add_source(source(job)).pipe(step, concurrency=threads)
    pipeline = builder.add_sink(2).build(num_threads=threads)
    with pipeline.auto_stop():
        yield from pipeline


def load(job: Job) -> Batches:
    return shared.Passes(partial(one_pass, job))
