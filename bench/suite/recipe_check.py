"""Sums up a pass of the image or the speech recipe, so that loaders' work can be compared.

Each draws its own random numbers and has its own resampler, so their bytes differ. A summary
instead has figures that a skipped or a cheaper step would move, each with its margin of error.
"""

from typing import Any, TypeAlias

import numpy as np

from .check import Mismatch
from .workloads import BANDS, MEAN, SIDE, STD, Batches

Summary: TypeAlias = dict[str, list[float]]  # By name, a figure and its margin.

AGREED_BANDS = 64  # Up to 4.3 kHz. Above that, resamplers give different results.
BLACK = -np.array(MEAN) / STD


def _checked(values: Any, *shape: int) -> Any:
    """`shape` has the last axes."""
    array = np.asarray(values)
    if array.dtype != np.float32 or array.shape[-len(shape) :] != shape:
        raise Mismatch(f"It gave {array.dtype} of the shape {array.shape}.")
    return array


def _describe_image(image: Any) -> dict[str, float]:
    corners = image[:, :: SIDE - 1, :: SIDE - 1].reshape(3, 4).T
    return {
        "mean value": image.mean(),
        "contrast": image[1].std(),
        "detail": np.abs(np.diff(image[1])).mean(),
        # No level becomes exactly 0.
        "share of erased images": np.count_nonzero(image[1] == 0) > 0.01 * SIDE * SIDE,
        "share of warped images": (np.abs(corners - BLACK).max(1) < 1e-3).any(),
    }


def of_images(batches: Batches) -> Summary:
    """A margin is 3.5 standard errors, so two loaders' add up to about 5 of their difference."""
    images = (_checked(image, 3, SIDE, SIDE) for batch in batches for image in batch["jpg"])
    rows = list(map(_describe_image, images))
    summary: Summary = {"number of records": [len(rows), 0]}
    for name in rows[0] if rows else ():
        values = np.array([row[name] for row in rows], float)
        summary[name] = [values.mean(), 3.5 * values.std() / len(rows) ** 0.5]
    return summary


def of_speech(batches: Batches) -> Summary:
    """Resamplers may differ by a sample in length, and so now and then by a frame."""
    lengths, sums = [], np.zeros(BANDS)
    for batch in batches:
        for padded, frames in zip(batch["flac"], np.asarray(batch["frames"]), strict=True):
            clip = _checked(padded, len(batch["flac"][0]), BANDS)
            if clip[frames:].any():
                raise Mismatch("Its padding is not zeros.")
            lengths.append(int(frames))
            sums += clip[:frames].sum(0, float)
    summary: Summary = {"number of records": [len(lengths), 0]}
    summary["number of frames"] = [sum(lengths), len(lengths) / 10]
    for band in range(AGREED_BANDS):
        summary[f"mean of band {band}"] = [sums[band] / max(1, sum(lengths)), 0.002]
    return summary


SUMMARIES = {"augment": of_images, "speech": of_speech}


def compare(summary: Summary, reference: Summary) -> None:
    """Raises Mismatch unless each figure is the reference's, within their two margins."""
    for name, (expected, margin) in reference.items():
        found, own_margin = summary[name]
        if not abs(found - expected) <= margin + own_margin:
            raise Mismatch(f"Its {name} is {found:.5g}, and not {expected:.5g}.")
