"""DALI's CPU operators on the image and speech recipes."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, math, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment

from ..workloads import (
    AREAS,
    ASPECTS,
    BANDS,
    ERASED,
    FFT,
    HOP,
    MAGNITUDE,
    MEAN,
    OPERATIONS,
    RATE,
    SIDE,
    STD,
    Batch,
    Job,
)
from .recipe_steps import ERASED_AREAS, ERASED_ASPECTS


def _image(jpegs: Any) -> tuple[Any, ...]:
    crops = fn.decoders.image_random_crop(jpegs, random_area=AREAS, random_aspect_ratio=ASPECTS)
    images = fn.resize(crops, size=[SIDE, SIDE], interp_type=types.INTERP_CUBIC)
    images = rand_augment(images, OPERATIONS, MAGNITUDE, fill_value=0, interp_type=types.INTERP_NN)
    # RandAugment is symmetric, so the flip can come after it, for free.
    images = fn.crop_mirror_normalize(
        images,
        mirror=fn.random.coin_flip(),
        mean=[255 * each for each in MEAN],
        std=[255 * each for each in STD],
    )
    if fn.random.coin_flip(probability=ERASED):
        corner, size = fn.random_crop_generator(
            [SIDE, SIDE], random_area=ERASED_AREAS, random_aspect_ratio=ERASED_ASPECTS
        )
        corner, size = fn.cast(corner, dtype=types.FLOAT), fn.cast(size, dtype=types.FLOAT)
        images = fn.erase(images, anchor=corner, shape=size, axis_names="HW")
    return (images,)


def _clip(flacs: Any) -> tuple[Any, ...]:
    samples, _ = fn.decoders.audio(flacs, sample_rate=RATE, downmix=True, dtype=types.FLOAT)
    window = np.hanning(FFT + 1)[:-1].tolist()
    power = fn.spectrogram(
        samples,
        nfft=FFT,
        window_length=FFT,
        window_step=HOP,
        window_fn=window,
        layout="tf",
    )
    bands = fn.mel_filter_bank(power, nfilter=BANDS, sample_rate=RATE)
    decibels = fn.to_decibels(bands[:-1], reference=1, cutoff_db=-100)
    features = math.max(decibels, fn.reductions.max(decibels) - 80) / 40 + 1
    return fn.pad(features, axes=[0]), features.shape()[0]


def _load(job: Job, steps: Callable[[Any], Any], *names: str) -> Iterator[Batch]:
    """As in with_dali.py, each core has a pipeline, and batches stay TensorLists."""
    work, parts = job.workload, job.cores

    @pipeline_def(enable_conditionals=True, exec_dynamic=False)  # type: ignore[untyped-decorator]
    def graph(part: int) -> Any:
        files = fn.readers.webdataset(
            paths=job.files,
            ext=[work.field],
            random_shuffle=True,
            initial_fill=work.window // parts,
            shard_id=part,
            num_shards=parts,
            stick_to_shard=True,
        )
        return steps(files)

    options = {"batch_size": work.batch, "num_threads": 1, "device_id": None}
    pipelines = [graph(part, seed=1 + part, **options) for part in range(parts)]
    batches = job.records // work.batch if job.one_pass else None
    for pipeline in itertools.islice(itertools.cycle(pipelines), batches):
        batch = dict(zip(names, pipeline.run(), strict=True))
        yield batch | ({"frames": batch["frames"].as_array()} if "frames" in batch else {})


def augment(job: Job) -> Iterator[Batch]:
    return _load(job, _image, "jpg")


def speech(job: Job) -> Iterator[Batch]:
    return _load(job, _clip, "flac", "frames")


def for_check(batch: Batch) -> Batch:
    return {name: [np.array(row) for row in rows] for name, rows in batch.items()}
