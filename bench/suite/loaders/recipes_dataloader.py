"""PyTorch's DataLoader on the image and speech recipes. The workers make whole batches."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import webdataset
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from ..workloads import BANDS, ERASED, FFT, HOP, MAGNITUDE, OPERATIONS, SIDE, Batch, Job
from .recipe_steps import mel_filters, normalize_planes, read_resampled
from .with_dataloader import shared_tensor

ON_PILLOW = v2.Compose(
    [
        v2.RandomResizedCrop(SIDE, interpolation=v2.InterpolationMode.BICUBIC),
        v2.RandomHorizontalFlip(),
        v2.RandAugment(OPERATIONS, MAGNITUDE),
    ]
)
ERASE = v2.RandomErasing(ERASED, inplace=True)
FILTERS, WINDOW = torch.from_numpy(mel_filters()), torch.hann_window(FFT)


def _images(samples: list[Any]) -> Batch:
    images = shared_tensor((len(samples), 3, SIDE, SIDE), np.float32)
    for sample, image in zip(samples, images, strict=True):
        normalize_planes(ON_PILLOW(Image.open(io.BytesIO(sample["jpg"]))), image.numpy())
        ERASE(image)
    return {"jpg": images}


def _log_mel(flac: bytes) -> Any:
    samples = torch.from_numpy(read_resampled(flac))
    spectrum = torch.stft(samples, FFT, HOP, window=WINDOW, return_complex=True)
    squares = torch.view_as_real(spectrum).square_()
    logs = ((squares[..., 0] + squares[..., 1]).T[:-1] @ FILTERS.T).clamp_(1e-10).log10_()
    return logs.clamp_(logs.max() - 8).add_(4).div_(4)


def _clips(samples: list[Any]) -> Batch:
    clips = [_log_mel(sample["flac"]) for sample in samples]
    padded = shared_tensor((len(clips), max(map(len, clips)), BANDS), np.float32)
    for clip, row in zip(clips, padded, strict=True):
        row[: len(clip)], row[len(clip) :] = clip, 0
    return {"flac": padded, "frames": list(map(len, clips))}


def _load(job: Job, collate: Callable[[list[Any]], Batch]) -> Any:
    samples = webdataset.WebDataset(job.files, shardshuffle=len(job.files), empty_check=False)
    batches = samples.shuffle(job.workload.window // job.cores).batched(job.workload.batch, collate)
    return DataLoader(batches, None, num_workers=job.cores, persistent_workers=True)


def augment(job: Job) -> Any:
    return _load(job, _images)


def speech(job: Job) -> Any:
    return _load(job, _clips)
