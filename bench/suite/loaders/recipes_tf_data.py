"""tf.data on the image recipe. It has no RandAugment, so that is made of its own operations."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..workloads import AREAS, ASPECTS, ERASED, OPERATIONS, SIDE, Batch, Job
from . import recipe_steps as steps
from .shared import SCALE, SHIFT
from .with_tf_data import on_each_core, random_box

CONTAINER = "tfrecord"
SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
GREY = np.array([[0.299], [0.587], [0.114]], np.float32)


def _bytes(values: Any) -> Any:
    return tf.cast(tf.clip_by_value(values + 0.5, 0, 255), tf.uint8)


def _floats(image: Any) -> Any:
    return tf.cast(image, tf.float32)


def _warp(image: Any, *matrix: Any) -> Any:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=[[*matrix, 0, 0]],
        output_shape=[SIDE, SIDE],
        fill_value=0,
        interpolation="NEAREST",
    )[0]


def _rotate(image: Any, sign: Any) -> Any:
    cos, sin = math.cos(math.radians(steps.DEGREES)), sign * math.sin(math.radians(steps.DEGREES))
    middle = (SIDE - 1) / 2
    return _warp(image, cos, -sin, middle * (1 - cos + sin), sin, cos, middle * (1 - cos - sin))


def _enhance(plain: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    def blend(image: Any, sign: Any) -> Any:
        values, step = _floats(image), sign * steps.ENHANCEMENT
        return _bytes(values * (1 + step) - plain(values) * step)

    return blend


def _grey(values: Any) -> Any:
    return tf.reshape(tf.reshape(values, [-1, 3]) @ np.tile(GREY, 3), [SIDE, SIDE, 3])


def _smooth(values: Any) -> Any:
    kernel = np.tile(SMOOTH[:, :, None, None], (1, 1, 3, 1))
    return tf.nn.depthwise_conv2d(values[None], kernel, [1, 1, 1, 1], "SAME")[0]


def _by_plane(change: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda image, sign: tf.stack([change(each) for each in tf.unstack(image, 3, 2)], 2)


def _stretch(plane: Any) -> Any:
    low, high = _floats(tf.reduce_min(plane)), _floats(tf.reduce_max(plane))
    return _bytes((_floats(plane) - low) * (255 / tf.maximum(high - low, 1)))


def _equalize(plane: Any) -> Any:
    levels = tf.cast(plane, tf.int32)
    below = tf.cumsum(tf.math.bincount(levels, minlength=256), exclusive=True)
    return tf.gather(_bytes(_floats(below) * (255 / SIDE**2)), levels)


RAND_AUGMENT: list[Callable[[Any, Any], Any]] = [
    lambda image, sign: image,
    lambda image, sign: _warp(image, 1, sign * steps.SHEAR, 0, 0, 1, 0),
    lambda image, sign: _warp(image, 1, 0, 0, sign * steps.SHEAR, 1, 0),
    lambda image, sign: _warp(image, 1, 0, sign * steps.PIXELS, 0, 1, 0),
    lambda image, sign: _warp(image, 1, 0, 0, 0, 1, sign * steps.PIXELS),
    _rotate,
    _enhance(lambda values: 0),
    _enhance(_grey),
    _enhance(lambda values: tf.reduce_mean(tf.reshape(values, [-1, 3]) @ GREY)),
    _enhance(_smooth),
    lambda image, sign: tf.bitwise.bitwise_and(image, 256 - 2 ** (8 - steps.BITS)),
    lambda image, sign: tf.where(image < math.ceil(steps.THRESHOLD), image, 255 - image),
    _by_plane(_stretch),
    _by_plane(_equalize),
]


def _erase(planes: Any) -> Any:
    corner, size = random_box([SIDE, SIDE, 3], steps.ERASED_AREAS, steps.ERASED_ASPECTS)
    margins = tf.stack([corner, SIDE - corner - size], 1)
    return planes * tf.pad(tf.zeros(size), margins, constant_values=1)


def _image(jpeg: Any) -> Batch:
    window = tf.concat(random_box(tf.io.extract_jpeg_shape(jpeg), AREAS, ASPECTS), 0)
    crop = tf.io.decode_and_crop_jpeg(jpeg, window, channels=3)
    image = _bytes(tf.image.resize(crop, [SIDE, SIDE], "bicubic", antialias=True))
    image = tf.image.random_flip_left_right(image)
    for _ in range(OPERATIONS):
        sign = tf.sign(tf.random.uniform([], -1, 1))
        choices = [functools.partial(each, image, sign) for each in RAND_AUGMENT]
        image = tf.switch_case(tf.random.uniform([], 0, len(choices), tf.int32), choices)
        image.set_shape([SIDE, SIDE, 3])
    planes = _floats(tf.transpose(image, [2, 0, 1])) * SCALE[:, None, None] + SHIFT[:, None, None]
    erased = tf.cond(tf.random.uniform([]) < ERASED, lambda: _erase(planes), lambda: planes)
    return {"jpg": erased}


def augment(job: Job) -> Any:
    def batches(names: Any, window: int) -> Any:
        jpegs = tf.data.TFRecordDataset(names.shuffle(len(job.files)), buffer_size=1 << 20)
        return jpegs.shuffle(window).map(_image).batch(job.workload.batch)

    return on_each_core(job, batches)


def for_check(batch: Batch) -> Batch:
    return {"jpg": batch["jpg"].numpy()}
