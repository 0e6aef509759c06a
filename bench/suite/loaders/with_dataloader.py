"""PyTorch's DataLoader, with webdataset for archives. The workers make whole batches."""

import math
import shlex
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import webdataset
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..workloads import Batch, Job
from . import opencv, shared


def shared_tensor(shape: tuple[int, ...], dtype: Any) -> Any:
    """In shared memory, as in default_collate, so that it leaves the worker with no copy."""
    like = torch.from_numpy(np.empty(0, dtype))
    return like.new(like._typed_storage()._new_shared(math.prod(shape))).view(shape)


def collate(field: str, samples: list[Any]) -> Batch:
    batch = {"label": torch.tensor([int(sample["__key__"]) for sample in samples])}

    def empty(shape: tuple[int, ...], dtype: Any) -> Any:
        batch[field] = shared_tensor(shape, dtype)
        return batch[field].numpy()

    if field == "image":
        opencv.augment((sample["jpg"] for sample in samples), empty)
    else:
        shared.pad(field, [shared.from_npy(field, sample["npy"]) for sample in samples], empty)
    return batch


class JsonLines(IterableDataset):  # type: ignore[misc]
    def __init__(self, job: Job) -> None:
        self._job = job

    def __iter__(self) -> Iterator[Batch]:
        job, work = self._job, self._job.workload
        lines = shared.lines(job.files[get_worker_info().id :: job.cores])
        groups = shared.grouped(shared.shuffled(lines, work.window // job.cores), work.batch)
        return map(shared.parse_json, groups)


def load(job: Job) -> Any:
    work = job.workload
    loader = partial(DataLoader, num_workers=job.cores, persistent_workers=True)
    if work.name == "files":
        return loader(job.files, work.batch, collate_fn=shared.read_files)
    if work.name == "jsonl":
        return loader(JsonLines(job), None)
    urls = job.files
    if work.compression == "zstd":
        urls = [f"pipe:zstd -dc {shlex.quote(name)}" for name in urls]
    samples = webdataset.WebDataset(urls, shardshuffle=len(urls), empty_check=False)
    shuffled = samples.shuffle(work.window // job.cores)
    return loader(shuffled.batched(work.batch, partial(collate, work.field)), None)
