"""tf.data."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..workloads import AREAS, ASPECTS, BANDS, COLUMNS, SHARDS, SIDE, Batch, Job, Workload
from .shared import SCALE, SHIFT

LABEL, BYTES = tf.io.FixedLenFeature([], tf.int64), tf.io.FixedLenFeature([], tf.string)


def frames(record: Any) -> Any:
    example = tf.io.parse_single_example(record, {"frames": BYTES, "label": LABEL})
    values = tf.io.decode_raw(example["frames"], tf.float32)
    return example | {"frames": tf.reshape(values, [-1, BANDS])}


def random_box(shape: Any, areas: Sequence[float], aspects: Sequence[float]) -> tuple[Any, Any]:
    """Its top and left, and its height and width."""
    corner, size, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([0, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=aspects,
        area_range=areas,
        use_image_if_no_bounding_boxes=True,
    )
    return corner[:2], size[:2]


def image(record: Any) -> Any:
    example = tf.io.parse_single_example(record, {"image": BYTES, "label": LABEL})
    window = tf.concat(random_box(tf.io.extract_jpeg_shape(example["image"]), AREAS, ASPECTS), 0)
    crop = tf.io.decode_and_crop_jpeg(example["image"], window, channels=3)
    pixels = tf.image.random_flip_left_right(tf.image.resize(crop, [SIDE, SIDE]))
    # By whole rows: broadcasting over an axis of 3 would nearly halve the speed.
    rows = tf.reshape(pixels, [SIDE, -1]) * tf.tile(SCALE, [SIDE]) + tf.tile(SHIFT, [SIDE])
    return example | {"image": tf.reshape(rows, [SIDE, SIDE, 3])}


def batches(work: Workload, names: Any, window: int) -> Any:
    if work.name == "files":
        return names.map(lambda name: {"value": tf.io.read_file(name)}).batch(work.batch)
    compression = "GZIP" if work.compression == "gzip" else ""
    records = tf.data.TFRecordDataset(names.shuffle(SHARDS), compression, buffer_size=1 << 20)
    records = records.shuffle(window)
    if work.name == "frames":
        return records.map(frames).padded_batch(work.batch)
    if work.name == "images":
        return records.map(image).batch(work.batch)
    if work.name == "table":
        features = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in COLUMNS.items()}
    else:
        tokens = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
        features = {"tokens": tokens, "label": LABEL}
    return records.batch(work.batch).map(lambda group: tf.io.parse_example(group, features))


def on_each_core(job: Job, pipeline: Callable[[Any, int], Any]) -> Any:
    """A whole serial pipeline for each core is faster than a parallel interleave and map."""
    work, names = job.workload, tf.data.Dataset.from_tensor_slices(job.files)
    parts = min(job.cores, len(job.files))
    merged = tf.data.Dataset.range(parts).interleave(
        lambda part: pipeline(names.shard(parts, part), work.window // parts),
        cycle_length=parts,
        num_parallel_calls=parts,
        deterministic=False,
    )
    return merged.prefetch(tf.data.AUTOTUNE)


def load(job: Job) -> Any:
    return on_each_core(job, functools.partial(batches, job.workload))


def for_check(batch: Batch) -> Batch:
    return {name: tensor.numpy() for name, tensor in batch.items()}
