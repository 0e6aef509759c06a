"""Makes the workloads' records, the same ones every time."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from .check import chart_blue
from .workloads import BANDS, COLUMNS, HEIGHT, WIDTH, Workload

Records = Iterator[dict[str, Any]]
SCENES, SCENE_SIDE = 16, 1024


def tokens(random: np.random.Generator, records: int) -> Records:
    """Most sentences are short, and common ids are small. No id is 0, the padding."""
    for label, size in enumerate(random.lognormal(4.6, 0.7, records).clip(4, 512).astype(int)):
        ids = np.exp(random.uniform(0, np.log(50_000), size)).astype(np.int64)
        yield {"tokens": ids, "label": label}


def table(random: np.random.Generator, records: int) -> Records:
    """Like a log of clicks: counts of very different sizes, and measurements."""
    columns = [
        random.geometric(2.0 ** -(1 + n), records)
        if dtype == "int64"
        else random.standard_normal(records, np.float32)
        for n, dtype in enumerate(COLUMNS.values())
    ]
    for label, row in enumerate(zip(*columns, strict=True)):
        yield dict(zip(COLUMNS, row, strict=True), label=label)


def frames(random: np.random.Generator, records: int) -> Records:
    for label, size in enumerate(random.integers(100, 1601, records)):
        values = random.standard_normal((size, BANDS), np.float32)
        yield {"frames": values.tobytes(), "label": label}


def files(random: np.random.Generator, records: int) -> Records:
    for size in random.integers(1 << 10, (16 << 10) + 1, records):
        yield {"value": random.bytes(size)}


def _noise(random: np.random.Generator, slope: float) -> Any:
    """A plane of unit variance whose amplitude falls with frequency."""
    side = SCENE_SIDE
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / 256
    phases = np.exp(2j * np.pi * random.random(frequency.shape))
    plane = np.fft.irfft2(phases / frequency**slope)
    return (plane - plane.mean()) / plane.std()


def _scene(random: np.random.Generator, detail: float) -> Any:
    """Smooth colours, with patches of fine texture, as a photograph has sky and foliage."""
    texture = detail * _noise(random, 1.2) * np.exp(0.7 * _noise(random, 3))
    light = 120 + 40 * _noise(random, 2.4) + texture
    colours = [light + 14 * _noise(random, 2) for _ in range(3)]
    return np.dstack(colours).clip(0, 255).astype(np.uint8)


def _jpeg(pixels: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=92)
    return file.getvalue()


def photographs(random: np.random.Generator, records: int) -> Records:
    """About 50 kB each, or 2.2 bits a pixel, as real ones of this size and quality are."""
    scenes = [_scene(random, detail) for detail in np.geomspace(1.5, 22, min(SCENES, records))]
    for label in range(records):
        top, left = random.integers(SCENE_SIDE - HEIGHT), random.integers(SCENE_SIDE - WIDTH)
        pixels = scenes[label % len(scenes)][top : top + HEIGHT, left : left + WIDTH]
        yield {"image": _jpeg(pixels), "label": label}


def charts(records: int) -> Records:
    """Images that tell which part of which one a crop came from: see check.py."""
    red, green = np.meshgrid(np.linspace(0, 255, WIDTH), np.linspace(0, 255, HEIGHT))
    for label in range(records):
        pixels = np.dstack([red, green, np.full_like(red, chart_blue(label))])
        yield {"image": _jpeg(pixels.round().astype(np.uint8)), "label": label}


def make(workload: Workload, records: int, for_check: bool) -> Records:
    if workload.field == "image" and for_check:
        return charts(records)
    makers = {
        "tokens": tokens,
        "label": table,
        "frames": frames,
        "value": files,
        "image": photographs,
    }
    return makers[workload.field](np.random.default_rng(0), records)
