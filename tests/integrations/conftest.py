import os

import pytest

import infeed

# Before any framework is imported. Nothing here may need a download or a GPU.
os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")


@pytest.fixture
def write(tmp_path):
    """Writes bytes, or dicts as Examples, to a TFRecord file and returns a Dataset of it."""

    def write(records, name="data"):
        with infeed.RecordWriter(tmp_path / name) as writer:
            for record in records:
                writer.write(infeed.encode_example(record) if isinstance(record, dict) else record)
        return infeed.read_tfrecord(tmp_path / name)

    return write
