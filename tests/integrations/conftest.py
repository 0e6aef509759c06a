import functools
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

import infeed

# Before any framework is imported. Nothing may need a GPU, and only `model_folder` downloads.
os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
# PyTorch's idle threads would spin, on cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_finish():
    """Each Trainer runs the garbage collector, which would visit all the frameworks' objects."""
    gc.freeze()


@pytest.fixture
def write(tmp_path):
    """Writes bytes, or dicts as Examples, to a TFRecord file and returns a Dataset of it."""

    def write(records, name="data"):
        with infeed.RecordWriter(tmp_path / name) as writer:
            for record in records:
                writer.write(infeed.encode_example(record) if isinstance(record, dict) else record)
        return infeed.read_tfrecord(tmp_path / name)

    return write


DOWNLOAD = """
import sys, huggingface_hub
files = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=files + sys.argv[2:]))
"""


@pytest.fixture(scope="session")
def model_folder():
    """Gives the folder of a model's tokenizer, and its weights, by its name on the Hub."""

    @functools.cache
    def fetch(name, weights=False):
        more = ["model.safetensors", "generation_config.json", "preprocessor_config.json"]
        command = [sys.executable, "-c", DOWNLOAD, name, *(more if weights else [])]
        online = os.environ | {"HF_HUB_OFFLINE": "0"}
        done = subprocess.run(command, env=online, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            pytest.skip(f"The Hub does not give {name}: {done.stderr[-200:]}")
        return Path(done.stdout.splitlines()[-1])

    return fetch
