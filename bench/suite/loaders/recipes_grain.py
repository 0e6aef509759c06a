"""Grain on the image and speech recipes, with Pillow, soundfile, soxr and SciPy."""

import io
import math
import os
import random
import tarfile
from collections.abc import Callable, Sequence
from typing import Any

import grain
import numpy as np
from absl import flags
from PIL import Image, ImageEnhance, ImageOps
from scipy import fft, sparse

from ..workloads import ERASED, FFT, HOP, OPERATIONS, SIDE, Batch, Job
from . import recipe_steps as steps
from .shared import crop_box, pad

flags.FLAGS.mark_as_parsed()
FILTERS = sparse.csr_array(steps.mel_filters())
WINDOW = np.hanning(FFT + 1)[:-1].astype(np.float32)


def _warp(image: Any, *matrix: float) -> Any:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


def _enhance(kind: Any) -> Callable[[Any, int], Any]:
    return lambda image, sign: kind(image).enhance(1 + sign * steps.ENHANCEMENT)


RAND_AUGMENT: list[Callable[[Any, int], Any]] = [
    lambda image, sign: image,
    lambda image, sign: _warp(image, 1, sign * steps.SHEAR, 0, 0, 1, 0),
    lambda image, sign: _warp(image, 1, 0, 0, sign * steps.SHEAR, 1, 0),
    lambda image, sign: _warp(image, 1, 0, sign * steps.PIXELS, 0, 1, 0),
    lambda image, sign: _warp(image, 1, 0, 0, 0, 1, sign * steps.PIXELS),
    lambda image, sign: image.rotate(sign * steps.DEGREES),
    _enhance(ImageEnhance.Brightness),
    _enhance(ImageEnhance.Color),
    _enhance(ImageEnhance.Contrast),
    _enhance(ImageEnhance.Sharpness),
    lambda image, sign: ImageOps.posterize(image, steps.BITS),
    lambda image, sign: ImageOps.solarize(image, math.ceil(steps.THRESHOLD)),
    lambda image, sign: ImageOps.autocontrast(image),
    lambda image, sign: ImageOps.equalize(image),
]


def _images(jpegs: Sequence[bytes]) -> Batch:
    images = np.empty((len(jpegs), 3, SIDE, SIDE), np.float32)
    for jpeg, out in zip(jpegs, images, strict=True):
        image: Any = Image.open(io.BytesIO(jpeg))
        top, left, height, width = crop_box(image.height, image.width)
        box = left, top, left + width, top + height
        image = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
        image = ImageOps.mirror(image) if random.random() < 0.5 else image
        for operation in random.choices(RAND_AUGMENT, k=OPERATIONS):
            image = operation(image, random.choice([-1, 1]))
        steps.normalize_planes(image, out)
        if random.random() < ERASED:
            top, left, height, width = crop_box(
                SIDE, SIDE, steps.ERASED_AREAS, steps.ERASED_ASPECTS
            )
            out[:, top : top + height, left : left + width] = 0
    return {"jpg": images}


def _log_mel(flac: bytes) -> Any:
    samples = np.pad(steps.read_resampled(flac), FFT // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(samples, FFT)[::HOP][:-1]
    spectrum = fft.rfft(frames * WINDOW)
    logs = np.log10(np.maximum(FILTERS @ (spectrum.real**2 + spectrum.imag**2).T, 1e-10))
    return (np.maximum(logs, logs.max() - 8).T + 4) / 4


def _clips(flacs: Sequence[bytes]) -> Batch:
    clips = list(map(_log_mel, flacs))
    return {"flac": pad("frames", clips), "frames": np.array(list(map(len, clips)))}


def _read(place: tuple[str, int, int]) -> bytes:
    name, offset, size = place
    with open(name, "rb", 0) as file:
        return os.pread(file.fileno(), size, offset)


def _load(job: Job, finish: Callable[[Sequence[bytes]], Batch]) -> Any:
    """It needs random access, so the archives are indexed first."""
    places = []
    for name in job.files:
        with tarfile.open(name) as archive:
            places += [(name, member.offset_data, member.size) for member in archive]
    records = grain.MapDataset.source(places).shuffle(seed=0).repeat(1 if job.one_pass else None)
    batches = records.batch(job.workload.batch, batch_fn=lambda some: finish([*map(_read, some)]))
    return batches.to_iter_dataset(grain.ReadOptions(job.cores, 2 * job.cores))


def augment(job: Job) -> Any:
    return _load(job, _images)


def speech(job: Job) -> Any:
    return _load(job, _clips)
