"""The steps that several peers leave to their user, in NumPy at its fastest."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..workloads import AREAS, ASPECTS, BANDS, MEAN, SIDE, STD, Batch

T = TypeVar("T")

SCALE = (1 / (255 * np.array(STD))).astype(np.float32)
SHIFT = (-np.array(MEAN) / STD).astype(np.float32)
NPY_HEADER = 128


class Passes:
    """Calls a function for each pass."""

    def __init__(self, start: Callable[[], Iterable[Batch]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._start())


def rewinding(stream: Any) -> Passes:
    """For a loader that must be reset before each pass."""

    def start() -> Any:
        stream.reset()
        return stream

    return Passes(start)


def shuffled(items: Iterable[T], window: int) -> Iterator[T]:
    rest = iter(items)
    while held := list(itertools.islice(rest, window)):
        yield from map(held.__getitem__, np.random.permutation(len(held)).tolist())


def grouped(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(itertools.islice(rest, size)):
        yield group


def lines(files: Iterable[str]) -> Iterator[bytes]:
    for name in files:
        with open(name, "rb", 1 << 20) as file:
            yield from file


def read_file(name: str) -> bytes:
    with open(name, "rb", 0) as file:
        return file.read()


def read_files(names: Sequence[str]) -> Batch:
    return {"value": list(map(read_file, names))}


def from_npy(field: str, data: Any) -> Any:
    """Knowing the type, it skips the header, on which np.load would spend most of its time."""
    if field == "tokens":
        return np.frombuffer(data, np.int32, -1, NPY_HEADER)
    return np.frombuffer(data, np.float32, -1, NPY_HEADER).reshape(-1, BANDS)


def pad(field: str, rows: Sequence[Any], empty: Callable[..., Any] = np.empty) -> Any:
    shape = len(rows), max(map(len, rows))
    if field == "tokens":
        padded = empty(shape, np.int64)
        padded.fill(0)
        for n, row in enumerate(rows):
            padded[n, : len(row)] = row
    else:
        padded = empty((*shape, BANDS), np.float32)
        for n, row in enumerate(rows):
            padded[n, : len(row)] = row
            padded[n, len(row) :] = 0
    return padded


def parse_json(group: Sequence[Any]) -> Batch:
    import orjson

    records = list(map(orjson.loads, group))
    tokens = pad("tokens", [record["tokens"] for record in records])
    return {"tokens": tokens, "label": np.array([record["label"] for record in records])}


def crop_box(
    height: int, width: int, areas: Sequence[float] = AREAS, aspects: Sequence[float] = ASPECTS
) -> tuple[int, int, int, int]:
    """Top, left, height and width, distributed as in ImageNet's usual recipe."""
    while True:
        area = height * width * random.uniform(*areas)
        aspect = math.exp(random.uniform(*map(math.log, aspects)))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if rows <= height and columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return top, left, rows, columns


def normalize(images: Sequence[Any], empty: Callable[..., Any] = np.empty) -> Any:
    """Image by image, to stay in the cache, and by whole rows, since an axis of 3 is slow."""
    scale, shift = np.tile(SCALE, SIDE), np.tile(SHIFT, SIDE)
    result = empty((len(images), SIDE, SIDE, 3), np.float32)
    for image, rows in zip(images, result.reshape(len(images), SIDE, -1), strict=True):
        rows[:] = image.reshape(SIDE, -1)
        rows *= scale
        rows += shift
    return result
