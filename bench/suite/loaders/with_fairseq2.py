"""fairseq2's DataPipeline, with its native operators wherever it has one."""

import random
import tarfile
from pathlib import Path
from typing import Any

import torch
from fairseq2.data.data_pipeline import Collater, FileMapper, read_sequence
from fairseq2.data.image import ImageDecoder
from fairseq2.data.text import StrSplitter, StrToIntConverter, StrToTensorConverter, read_text

from ..workloads import SIDE, Batch, Batches, Job
from . import shared


def members(job: Job) -> Any:
    """FileMapper maps the slices of an archive that NAME:OFFSET:SIZE names."""
    slices = []
    for name in job.files:
        with tarfile.open(name) as tar:
            slices += [
                {
                    "file": f"{name}:{member.offset_data}:{member.size}",
                    "label": int(member.name[:-4]),
                }
                for member in tar
            ]
    mapper = FileMapper(cached_fd_count=len(job.files))
    return read_sequence(slices).shuffle(0).map(mapper, "file")


def pad_frames(group: list[Any]) -> Batch:
    rows = [shared.from_npy("frames", each["file"]["data"]) for each in group]
    return {"frames": shared.pad("frames", rows), "label": [each["label"] for each in group]}


def augment(group: list[Any]) -> Batch:
    decode, batch = ImageDecoder(), torch.empty(len(group), 3, SIDE, SIDE)
    scale, shift = (torch.from_numpy(each)[:, None, None] for each in (shared.SCALE, shared.SHIFT))
    for each, image in zip(group, batch, strict=True):
        pixels = decode(each["file"]["data"])["image"]
        top, left, height, width = shared.crop_box(*pixels.shape[:2])
        crop = pixels[None, top : top + height, left : left + width].permute(0, 3, 1, 2)
        crop = torch.nn.functional.interpolate(crop, SIDE, mode="bilinear", antialias=True)[0]
        image.copy_(crop.flip(2) if random.random() < 0.5 else crop).mul_(scale).add_(shift)
    return {"image": batch, "label": [each["label"] for each in group]}


def batches(job: Job) -> Any:
    work = job.workload
    parallel = {"num_parallel_calls": job.cores}
    if work.name == "files":  # FileMapper is slower, once the mapped pages are read.
        return read_sequence(job.files).bucket(work.batch).map(shared.read_files, **parallel)
    if work.name in ("frames", "images"):
        step = pad_frames if work.name == "frames" else augment
        return members(job).bucket(work.batch).map(step, deterministic=False, **parallel)
    files = read_sequence(job.files).shuffle(0)
    lines = files.yield_from(lambda name: read_text(Path(name), rtrim=True).and_return())
    lines = lines.shuffle(work.window)
    if work.name == "jsonl":
        return lines.bucket(work.batch).prefetch(2).map(shared.parse_json)
    records = lines.map(StrSplitter(names=["label", "tokens"])).map(StrToIntConverter(), "label")
    groups = records.bucket(work.batch).prefetch(2)
    groups = groups.map(StrToTensorConverter(dtype=torch.int64), "[*].tokens", **parallel)
    return groups.map(Collater(pad_value=0), **parallel)


def load(job: Job) -> Batches:
    torch.set_num_threads(1)
    return shared.rewinding(batches(job).prefetch(4).and_return())


def for_check(batch: Batch) -> Batch:
    return {name: each["seqs"] if isinstance(each, dict) else each for name, each in batch.items()}
