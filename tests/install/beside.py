"""Imports and uses these packages in this order, and then uses them all again: beside.py NAME..."""

import sys
import tempfile
from pathlib import Path

import main_job
import numpy as np

JPEG = main_job.SAMPLES / "ramp.jpg"


def use_infeed(folder):
    main_job.use_the_library(folder)


def use_tensorflow(folder):
    import tensorflow as tf

    main_job.check_ramp(tf.io.decode_jpeg(JPEG.read_bytes(), dct_method="INTEGER_ACCURATE"))
    with tf.io.TFRecordWriter(str(folder / "tf"), "GZIP") as writer:
        writer.write(b"record")
    records = tf.data.TFRecordDataset(str(folder / "tf"), "GZIP")
    assert list(records.as_numpy_iterator()) == [b"record"]
    assert tf.matmul(tf.ones((256, 256)), tf.ones((256, 256)))[0, 0] == 256


def use_torch(_):
    import torch

    weights = torch.ones(256, 256, requires_grad=True)
    (torch.ones(256, 256) @ weights).sum().backward()
    assert (weights.grad == 256).all()


def use_jax(_):
    import jax

    assert jax.jit(lambda x: x @ x)(np.ones((256, 256), "float32"))[0, 0] == 256


def use_pyarrow(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"x": range(10_000)})
    pq.write_table(table, folder / "table", compression="zstd")
    assert pq.read_table(folder / "table") == table


def use_pillow(_):
    from PIL import Image

    for file in main_job.SAMPLES.glob("ramp.*"):
        main_job.check_ramp(Image.open(file))


if __name__ == "__main__":
    for name in sys.argv[1:] * 2:
        with tempfile.TemporaryDirectory() as folder:
            globals()[f"use_{name}"](Path(folder))
    print("They coexist.")
