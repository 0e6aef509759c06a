"""DALI's CPU operators."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, tfrecord, types

from ..workloads import AREAS, ASPECTS, BANDS, COLUMNS, MEAN, SIDE, STD, Batch, Job


def augment(jpegs: Any) -> Any:
    crops = fn.decoders.image_random_crop(jpegs, random_area=AREAS, random_aspect_ratio=ASPECTS)
    resized = fn.resize(crops, size=[SIDE, SIDE], antialias=False)
    return fn.crop_mirror_normalize(
        resized,
        mirror=fn.random.coin_flip(),
        mean=[255 * each for each in MEAN],
        std=[255 * each for each in STD],
        output_layout="HWC",
    )


def graph(job: Job, part: int, parts: int) -> dict[str, Any]:
    work = job.workload
    reading = {
        "shard_id": part,
        "num_shards": parts,
        "stick_to_shard": True,
        "prefetch_queue_depth": 4,
    }
    if work.name == "files":
        return {"value": fn.readers.file(files=job.files, dont_use_mmap=True, **reading)[0]}
    features = {"label": tfrecord.FixedLenFeature([], tfrecord.int64, 0)}
    if work.name == "table":
        for name, dtype in COLUMNS.items():
            zero = np.zeros((), dtype).item()
            features[name] = tfrecord.FixedLenFeature([], getattr(tfrecord, dtype), zero)
    elif work.name == "tokens":
        features["tokens"] = tfrecord.VarLenFeature(tfrecord.int64, 0)
    else:
        features[work.field] = tfrecord.FixedLenFeature([], tfrecord.string, "")
    shards = [Path(name).with_name(Path(name).name.replace("index", "train")) for name in job.files]
    fields: dict[str, Any] = fn.readers.tfrecord(
        path=list(map(str, shards)),
        index_path=job.files,
        features=features,
        random_shuffle=True,
        initial_fill=work.window // parts,
        **reading,
    )
    if work.name == "frames":
        fields["frames"] = fn.reinterpret(fields["frames"], dtype=types.FLOAT, shape=[-1, BANDS])
    if work.name in ("tokens", "frames"):
        fields[work.field] = fn.pad(fields[work.field], axes=[0])
    if work.name == "images":
        fields["image"] = augment(fields["image"])
    return fields


def load(job: Job) -> Iterator[Batch]:
    """Batches stay TensorLists, so the copy into a framework's tensor is not charged to it."""
    # A reader has one thread, so some workloads are faster with a pipeline for each core.
    pipelines, parts = [], job.cores if job.workload.name in ("files", "images") else 1
    for part in range(parts):
        threads = job.cores // parts
        with Pipeline(job.workload.batch, threads, None, seed=1 + part, exec_dynamic=False) as each:
            fields = graph(job, part, parts)
            each.set_outputs(*fields.values())
        pipelines.append(each)
    batches = job.records // job.workload.batch if job.one_pass else None
    for pipeline in itertools.islice(itertools.cycle(pipelines), batches):
        yield dict(zip(fields, pipeline.run(), strict=True))


def for_check(batch: Batch) -> Batch:
    return {name: [np.array(row) for row in rows] for name, rows in batch.items()}
