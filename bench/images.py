"""ImageNet's training recipe into a Python loop, by infeed and by tf.data: images.py DATA.

Both shuffle in a window of 512, decode a random crop, resize it to 224 by 224, flip, normalise and
make batches of 64. It writes DATA/images and DATA/images-tar if they are not there.
"""

import importlib
import io
import multiprocessing
import sys
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
from against_tf_data import Batches, measure

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SHARDS, PER_SHARD = 16, 256


def write_images(data: Path) -> None:
    """JPEGs of 500 by 375, cut from noise with a photograph's spectrum and so its file size."""
    tf, random = importlib.import_module("tensorflow"), np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(1024)[:, None], np.fft.rfftfreq(1024)) + 1 / 256
    planes = np.fft.irfft2(np.fft.rfft2(random.normal(size=(4, 1024, 1024))) / frequency**1.4)
    scene = np.dstack(list(planes[0] + planes[1:] / 3))
    scene = (128 + 45 * scene / scene.std()).clip(0, 255).astype(np.uint8)
    (data / "images-tar").mkdir(parents=True)
    for shard in range(SHARDS):
        name = infeed.sharded_filename("train", shard, SHARDS)
        with (
            infeed.RecordWriter(data / "images" / name) as records,
            tarfile.open(data / "images-tar" / f"{name}.tar", "w") as tar,
        ):
            for label in range(shard * PER_SHARD, (shard + 1) * PER_SHARD):
                top, left = random.integers(500, size=2)
                pixels = scene[top : top + 375, left : left + 500]
                jpeg = tf.io.encode_jpeg(pixels, quality=92).numpy()
                records.write(infeed.encode_example({"jpg": jpeg, "label": label}))
                for suffix, contents in (("jpg", jpeg), ("label", b"%d" % label)):
                    member = tarfile.TarInfo(f"{label:06}.{suffix}")
                    member.size = len(contents)
                    tar.addfile(member, io.BytesIO(contents))


def with_infeed(files: list[str], _gzip: bool) -> Batches:
    if files[0].endswith(".tar"):
        records = infeed.read_tar(files).shuffle(512)
    else:
        features = {"jpg": infeed.Feature("bytes"), "label": infeed.Feature("int64")}
        records = infeed.read_tfrecord(files).shuffle(512).parse_example(features)
    crops = records.decode_image("jpg").random_resized_crop("jpg", 224).random_flip("jpg")
    return infeed.Loader(crops.normalize("jpg", MEAN, STD, layout="CHW").batch(64))


def with_tf_data(files: list[str], _gzip: bool) -> Batches:
    """At its fastest: decoding only the crop, with no antialiasing and no fixed order."""
    tf = importlib.import_module("tensorflow")
    features = {
        "jpg": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def augment(record: Any) -> Any:
        example = tf.io.parse_single_example(record, features)
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(example["jpg"]),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([corner[:2], size[:2]], 0)
        crop = tf.io.decode_and_crop_jpeg(example["jpg"], window, channels=3)
        flipped = tf.image.random_flip_left_right(tf.image.resize(crop, [224, 224]))
        return example | {"jpg": (flipped - np.multiply(MEAN, 255)) * np.divide(1 / 255, STD)}

    records = tf.data.TFRecordDataset(files, buffer_size=1 << 20).shuffle(512)
    images = records.map(augment, tf.data.AUTOTUNE, deterministic=False)
    batches: Batches = images.batch(64).prefetch(tf.data.AUTOTUNE)
    return batches


def apart(function: Any, *arguments: Any) -> Any:
    """Calls it in a process of its own, so that its peak memory is its own too."""
    with multiprocessing.get_context("spawn").Pool(1) as process:
        return process.apply(function, arguments)


def main(data: Path) -> None:
    if not (data / "images-tar").exists():
        apart(write_images, data)
    speeds = []
    for make, folder in (
        (with_tf_data, "images"),
        (with_infeed, "images"),
        (with_infeed, "images-tar"),
    ):
        records, speed, peak = apart(measure, make, data / folder)
        if records != SHARDS * PER_SHARD:
            sys.exit(f"{make.__name__} gave {records} of the images in {folder}.")
        speeds.append(speed)
        ratio = speed / speeds[0]
        print(f"{folder}, {make.__name__}: {speed:,.0f} images/s in {peak} MiB, {ratio:.1f} times")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
