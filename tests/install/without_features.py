"""Uses an infeed that was built with every optional feature off, and has only NumPy beside it."""

import os
import tempfile
from pathlib import Path

import main_job

import infeed

# If a request were made after all, it would stay on this machine.
os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:1", AWS_EC2_METADATA_DISABLED="true")


def lacks(words, call):
    try:
        call()
    except infeed.Error as error:
        assert error.code == "FailedPrecondition" and words in error.message, error
    else:
        raise AssertionError(f"There was no error about {words}.")


with tempfile.TemporaryDirectory() as folder:
    main_job.stream_and_resume(Path(folder))

files = infeed.read_files(main_job.SAMPLES / "ramp.jpg")
numbers = infeed.from_arrays({"x": [1.0, 2.0]})
lacks("-Dmedia=enabled", lambda: files.decode_image("value"))
lacks("-Dmedia=enabled", lambda: files.decode_audio("value"))
lacks("-Dremote=enabled", lambda: infeed.read_tfrecord("http://127.0.0.1:1/data"))
lacks("-Dremote=enabled", lambda: infeed.read_lines("s3://bucket/*.txt"))
lacks("-Dremote=enabled", infeed.HttpFileSystem)
lacks("-Dremote=enabled", infeed.S3FileSystem)
lacks("without CUDA", lambda: infeed.Loader(numbers.batch(2), device="cuda:0"))
lacks("pip install 'infeed[parquet]'", lambda: infeed.read_parquet(main_job.SAMPLES / "ramp.jpg"))
lacks("pip install ml_dtypes", lambda: list(numbers.cast("x", "bfloat16")))
lacks("pip install torch", lambda: infeed.Loader(numbers, framework="torch"))
lacks("pip install jax", lambda: infeed.Loader(numbers, framework="jax"))
print("Each says what it lacks.")
