"""Checks that a loader delivers the records that were written, and does the work asked of it.

The code that was timed reads a small copy of the data. It must deliver each record once, in a
shuffled order and in the right dtype, and a digest of the contents must be that of what was
written. The small copy's images are colour gradients, so each output shows which image, crop and
flip it is, and whether it was normalised.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .workloads import BANDS, COLUMNS, MEAN, SIDE, STD, Batch, Batches, Workload, count


class Mismatch(Exception):
    pass


class Digest:
    """Of a collection of records, in whatever order they come."""

    def __init__(self, workload: Workload) -> None:
        self._field, self._sum = workload.field, 0

    def add(self, record: dict[str, Any]) -> None:
        if self._field == "label":
            content = b"".join(np.array(record[name], COLUMNS[name]).tobytes() for name in COLUMNS)
        elif self._field == "image":  # Its pixels are random, and are checked apart.
            content = b""
        else:
            content = bytes(record[self._field])
        label = b"%d:" % int(record.get("label", 0))
        self._sum += int.from_bytes(hashlib.blake2b(label + content, digest_size=16).digest())

    def __str__(self) -> str:
        return f"{self._sum % 2**128:032x}"


def chart_blue(label: int) -> int:
    """In the check's images red grows with x, green with y, and blue is this."""
    return 20 + label * 37 % 216


def read_chart(image: Any, label: int) -> tuple[float, bool]:
    """The share of its image's area that a crop shows, and whether it is mirrored."""
    if image.shape == (3, SIDE, SIDE):
        image = image.transpose(1, 2, 0)
    if image.shape != (SIDE, SIDE, 3):
        raise Mismatch(f"An image has the shape {image.shape}.")
    step = 7
    red, green, blue = ((image[3::step, 3::step] * STD + MEAN) * 255).transpose(2, 0, 1)
    along = (np.arange(3, SIDE, step) + 0.5) / SIDE
    width, left = np.polyfit(along, red.mean(0), 1)
    height, top = np.polyfit(along, green.mean(1), 1)
    errors = (red - left - width * along, green.T - top - height * along, blue - chart_blue(label))
    # JPEG alone is off by a level or so.
    if height <= 0 or max(np.abs(error).mean() for error in errors) > 2.5:
        raise Mismatch(f"Image {label} is not a normalised crop of the image with that label.")
    return abs(width) * height / 255**2, width < 0


def _typed(batch: Batch, name: str, dtype: str) -> Any:
    values = np.asarray(batch[name])
    if values.dtype != dtype:
        raise Mismatch(f"The field {name} is {values.dtype}, not {dtype}.")
    return values


def _unpadded(row: Any) -> bytes:
    used = np.flatnonzero(row.reshape(len(row), -1).any(1))
    return bytes(row[: used[-1] + 1 if len(used) else 0].tobytes())


def _rows(workload: Workload, batch: Batch) -> Iterator[dict[str, Any]]:
    field = workload.field
    if field == "value":
        return ({field: value} for value in batch[field])
    if field == "label":
        columns = {name: _typed(batch, name, dtype).ravel() for name, dtype in COLUMNS.items()}
    else:
        values = _typed(batch, field, "int64" if field == "tokens" else "float32")
        if field == "frames" and values.shape[2:] != (BANDS,):
            raise Mismatch(f"A batch of frames has the shape {values.shape}.")
        columns = {
            "label": np.asarray(batch["label"]).ravel(),
            field: values if field == "image" else map(_unpadded, values),
        }
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def check(workload: Workload, batches: Batches, records: int, expected: str) -> None:
    """Raises Mismatch unless one pass over the small copy is all that it should be."""
    digest, labels, crops, largest = Digest(workload), [], [], 0
    for batch in batches:
        largest = max(largest, count(batch))  # Each of its threads may end on a short one.
        for row in _rows(workload, batch):
            digest.add(row)
            labels.append(int(row.get("label", 0)))
            if "image" in row:
                crops.append(read_chart(row["image"], labels[-1]))
        if len(labels) > records:
            raise Mismatch(f"It delivered more than the {records:,} records.")
    if len(labels) < records:
        raise Mismatch(f"It delivered {len(labels):,} of the {records:,} records.")
    if str(digest) != expected:
        raise Mismatch("Its records are not those that were written.")
    if largest != workload.batch:
        raise Mismatch(f"Its batches have {largest} records, not {workload.batch}.")
    if workload.window and np.mean(np.diff(labels) == 1) > 0.2:
        raise Mismatch("Its records are not shuffled.")
    if crops:
        # Small crops are less work. torchvision's average 43% of an image of this shape.
        area, mirrored = np.mean(crops, 0)
        if not (0.33 < area < 0.6 and 0.3 < mirrored < 0.7):
            raise Mismatch(f"Its crops average {area:.0%} of the area, {mirrored:.0%} mirrored.")
