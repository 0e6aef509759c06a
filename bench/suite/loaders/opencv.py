"""Images for the peers that leave decoding to their user. OpenCV frees the GIL."""

import random
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np

from ..workloads import SIDE
from .shared import crop_box, normalize

cv2.setNumThreads(0)  # The loader's own workers fill the cores.


def _crop(jpeg: Any) -> Any:
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    top, left, height, width = crop_box(*pixels.shape[:2])
    pixels = cv2.resize(pixels[top : top + height, left : left + width], (SIDE, SIDE))
    return cv2.flip(pixels, 1) if random.random() < 0.5 else pixels


def augment(jpegs: Iterable[Any], empty: Callable[..., Any] = np.empty) -> Any:
    return normalize(list(map(_crop, jpegs)), empty)
