"""mlx-data. All that stands before `prefetch` runs on its threads."""

from typing import Any

import mlx.data as dx
import numpy as np

from ..workloads import AREAS, ASPECTS, SIDE, Batch, Batches, Job
from . import shared


def members(job: Job) -> Any:
    """It reads a tar by an index, so it shuffles all the names rather than a window."""
    samples = [
        {"tar": tar.encode(), "name": sample["file"], "label": int(bytes(sample["file"])[:-4])}
        for tar in job.files
        for sample in dx.files_from_tar(tar)
    ]
    names = dx.buffer_from_vector(samples).shuffle().to_stream()
    contents = names.read_from_tar("tar", "name", job.workload.field, from_key=True)
    return contents.filter_key("tar", remove=True).filter_key("name", remove=True)


def parse(batch: Batch) -> Batch:
    rows = zip(batch["line"], batch["size"].tolist(), strict=True)
    return shared.parse_json([line[:size].data for line, size in rows])


def batches(job: Job) -> Any:
    work, field = job.workload, job.workload.field
    if work.name in ("files", "jsonl"):
        names = dx.buffer_from_vector([{"name": name.encode()} for name in job.files]).to_stream()
        if work.name == "files":
            contents = names.load_file("name", output_key="value").shape("value", "size", 0)
            return contents.batch(work.batch)
        lines = names.line_reader_from_key("name", "line").shuffle(work.window)
        return lines.shape("line", "size", 0).batch(work.batch).sample_transform(parse)
    if work.name == "images":
        images = members(job).load_image(field, from_memory=True)
        crops = images.image_random_area_crop(field, AREAS, ASPECTS).image_resize(field, SIDE, SIDE)
        flipped = crops.image_random_h_flip(field, 0.5)
        return flipped.batch(work.batch).key_transform(field, shared.normalize)
    padded = members(job).load_numpy(field, from_memory=True).batch(work.batch)
    if work.name == "tokens":
        return padded.key_transform(field, lambda ids: ids.astype(np.int64))
    return padded


def load(job: Job) -> Batches:
    return shared.rewinding(batches(job).prefetch(2 * job.cores, job.cores))


def for_check(batch: Batch) -> Batch:
    if "size" not in batch:
        return batch
    return {"value": [row[:size] for row, size in zip(batch["value"], batch["size"], strict=True)]}
