"""The steps of the image and speech recipes that several peers leave to their user."""

import io
from typing import Any

import numpy as np

from ..workloads import BANDS, FFT, MAGNITUDE, RATE, SIDE
from .shared import SCALE, SHIFT

# RandAugment's strengths at that magnitude, of 31.
_STRENGTH = MAGNITUDE / 30
SHEAR, DEGREES, ENHANCEMENT = 0.3 * _STRENGTH, 30 * _STRENGTH, 0.9 * _STRENGTH
PIXELS = int(150 / 331 * SIDE * _STRENGTH)
BITS, THRESHOLD = round(8 - 4 * _STRENGTH), 255 * (1 - _STRENGTH)
# The box that is erased: its share of the area, and its height over its width.
ERASED_AREAS, ERASED_ASPECTS = (0.02, 0.33), (0.3, 3.3)


def normalize_planes(image: Any, out: Any) -> None:
    """From a Pillow image to float32 [3, H, W], a plane at a time, which stays in the cache."""
    for band, plane, scale, shift in zip(image.split(), out, SCALE, SHIFT, strict=True):
        np.multiply(np.asarray(band), scale, out=plane)
        plane += shift


def read_resampled(flac: bytes) -> Any:
    import soundfile
    import soxr

    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32")
    return soxr.resample(samples, rate, RATE)


def mel_filters() -> Any:
    """[bands, frequencies]: triangles of equal area, on a scale that is linear up to 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    frequencies = np.fft.rfftfreq(FFT, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array(
        [np.interp(frequencies, three, [0, 2 / (three[2] - three[0]), 0]) for three in corners],
        np.float32,
    )
