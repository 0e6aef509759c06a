"""infeed on the image and speech recipes, with its default settings."""

import infeed

from ..workloads import ERASED, MAGNITUDE, MEAN, OPERATIONS, RATE, SIDE, STD, Job


def augmented(job: Job) -> infeed.Dataset:
    ds = infeed.read_tar(job.files, ["jpg"]).shuffle(job.workload.window).decode_image("jpg")
    ds = ds.random_resized_crop("jpg", SIDE, interpolation="bicubic").random_flip("jpg")
    ds = ds.rand_augment("jpg", OPERATIONS, MAGNITUDE).normalize("jpg", MEAN, STD, layout="CHW")
    return ds.random_erase("jpg", ERASED).batch(job.workload.batch)


def augment(job: Job) -> infeed.Loader:
    return infeed.Loader(augmented(job))


def speech(job: Job) -> infeed.Loader:
    ds = infeed.read_tar(job.files, ["flac"]).shuffle(job.workload.window)
    ds = ds.decode_audio("flac", resample=RATE, mono=True).log_mel("flac", preset="whisper")
    return infeed.Loader(ds.batch(job.workload.batch, lengths={"flac": "frames"}))
