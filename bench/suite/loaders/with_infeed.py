"""infeed, with its default settings."""

import infeed
from infeed import Feature

from ..workloads import BANDS, COLUMNS, MEAN, SIDE, STD, Job, Workload


def features(work: Workload) -> dict[str, Feature]:
    if work.name == "table":
        return {name: Feature(dtype) for name, dtype in COLUMNS.items()}
    content = Feature("int64", shape=[-1]) if work.field == "tokens" else Feature("bytes")
    return {work.field: content, "label": Feature("int64")}


def dataset(job: Job) -> infeed.Dataset:
    work = job.workload
    if work.name == "files":
        return infeed.read_files(job.files).batch(work.batch)
    if work.name == "jsonl":
        return infeed.read_jsonl(job.files, features(work)).shuffle(work.window).batch(work.batch)
    records = infeed.read_tfrecord(job.files).shuffle(work.window).parse_example(features(work))
    if work.name == "frames":
        records = records.decode_raw("frames", "float32", shape=[-1, BANDS])
    if work.name == "images":
        crops = records.decode_image("image").random_resized_crop("image", SIDE)
        records = crops.random_flip("image").normalize("image", MEAN, STD, layout="CHW")
    return records.batch(work.batch)


def load(job: Job) -> infeed.Loader:
    return infeed.Loader(dataset(job))
