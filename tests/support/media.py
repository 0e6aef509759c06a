"""Makes images and sound, and runs them through a stage."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import infeed

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"


def corpus(*formats, folder=""):
    """A parameter for each of the manifest's lines about such files."""
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{CORPUS} is absent"))]
    lines = map(json.loads, (CORPUS / "manifest.jsonl").read_text().splitlines())
    found = [line for line in lines if line["format"] in formats and folder in line["path"]]
    assert found
    return [pytest.param(line, id=Path(line["path"]).name) for line in found]


def picture(height, width, channels=3, seed=0):
    """Waves and noise, with no symmetry."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    waves = 90 * np.sin(
        y * random.uniform(0.02, 0.2, channels) + x * random.uniform(0.02, 0.2, channels)
    )
    return (128 + waves + random.uniform(-35, 35, waves.shape)).astype(np.uint8)


def encode(pixels, format, mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def pillow(data):
    return Image.open(io.BytesIO(data))


def of(*values):
    """A Dataset whose field `value` holds these bytes, or arrays."""
    return infeed.from_arrays({"value": list(values)})


def only(ds, field="value"):
    (record,) = infeed.Loader(ds)
    return record[field]


def distance(a, b):
    a, b = np.asarray(a, int), np.asarray(b, int)
    assert a.shape == b.shape
    return np.abs(a - b)
