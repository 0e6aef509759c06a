"""Fixtures that the tests of URLs share."""

import os
import random

import pytest
from faulty_server import FaultyServer

import infeed

MIB = 1 << 20
# Of 1 KiB each, for a state's sample of one file.
SAMPLE_REQUESTS = 3


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path):
    """Keeps the user's keys and proxies out, and every request on loopback."""
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "HF_", "HUGGING_FACE_", "TRANSFORMERS_OFFLINE", "INFEED_DISK_CACHE")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home-cache"))
    infeed.set_disk_cache(None)
    yield
    infeed.set_disk_cache(None)


@pytest.fixture
def server():
    with FaultyServer() as server:
        yield server


@pytest.fixture
def register():
    """`register_file_system`, until the test ends."""
    prefixes = []

    def register(prefix, file_system):
        infeed.register_file_system(prefix, file_system)
        prefixes.append(prefix)

    yield register
    for prefix in prefixes:
        infeed.register_file_system(prefix, None)


def random_records(total_bytes, largest=40_000, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(rng.randrange(largest)) for _ in range(2 * total_bytes // largest)]


def values(dataset, **options):
    return [
        value for batch in infeed.Loader(dataset.batch(64), **options) for value in batch["value"]
    ]
