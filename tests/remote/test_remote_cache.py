"""The disk cache."""

import concurrent.futures
import os
import random
import time

import pytest
from faulty_server import Fault
from remote_support import MIB, SAMPLE_REQUESTS, random_records, sealed, server, values

import infeed

__all__ = ["sealed", "server"]

READ_ALL = """
    import hashlib, sys
    import infeed

    records = infeed.read_fixed_length(sys.argv[1], 1 << 16)
    print(hashlib.sha1(b"".join(record["value"] for record in records)).hexdigest())
"""


@pytest.fixture
def cache(tmp_path):
    infeed.set_disk_cache(tmp_path / "cache")
    return tmp_path / "cache"


def blocks(cache):
    return sorted(cache.glob("*/*/*"))


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def test_the_second_epoch_downloads_nothing(server, write, cache):
    paths = [write(random_records(size, seed=size), f"{size}") for size in [7 * MIB, 90_000]]
    urls = [server.put(path.name, path.read_bytes()) for path in paths]
    remote = infeed.Loader(infeed.read_tfrecord(urls).shuffle(20).batch(32))
    local = infeed.Loader(infeed.read_tfrecord(paths).shuffle(20).batch(32))
    assert list(remote) == list(local)
    server.requests.clear()
    assert list(remote) == list(local)
    assert server.requests == []
    scattered = values(infeed.read_tfrecord(urls).shuffle_global())
    assert scattered == values(infeed.read_tfrecord(paths).shuffle_global())
    assert server.take_bytes_sent() <= 3 + 2 * SAMPLE_REQUESTS * 1024  # And a byte for each size.


def test_a_block_belongs_to_a_version_and_not_to_a_signature(server, cache):
    url = server.put("d", b"old")
    assert infeed.read_file(url + "?id=1&X-Amz-Signature=a") == b"old"
    assert infeed.read_file(url + "?id=1&X-Amz-Signature=b") == b"old"
    assert len(blocks(cache)) == 1
    assert infeed.read_file(url + "?id=2") == b"old"
    assert infeed.read_file(server.put("d", b"new") + "?id=2") == b"new"
    assert len(blocks(cache)) == 3


def test_a_file_without_a_version_is_not_cached(server, cache):
    server.decide = lambda request: Fault(etag=False)
    dataset = infeed.read_files(server.put("d", b"x"))
    with pytest.warns(match="is not cached, since it has no version"):
        assert values(dataset) == [b"x"]
    assert blocks(cache) == []


def test_what_a_crash_leaves_is_not_trusted(server, cache):
    data = noise(4 * MIB + 5)
    url = server.put("d", data)
    assert infeed.read_file(url) == data
    cut, holed, emptied, unfinished, *_ = sorted(blocks(cache), key=os.path.getsize, reverse=True)
    os.truncate(cut, 500_000)
    with open(holed, "r+b") as file:
        file.seek(300_000)
        file.write(bytes(4096))
    emptied.write_bytes(bytes(emptied.stat().st_size))
    unfinished.rename(f"{unfinished}.0.partial")
    (cache / "infeed-blocks-1/used").write_bytes(b"\xff" * 3)
    assert infeed.read_file(url) == data
    server.take_bytes_sent()
    assert infeed.read_file(url) == data
    assert server.take_bytes_sent() == 1


def test_the_cap_holds_and_a_small_cache_still_helps(server, tmp_path):
    cache = tmp_path / "cache"
    infeed.set_disk_cache(cache, 6 * MIB)
    (mine := cache / "mine.txt").parent.mkdir()
    mine.write_text("kept")
    for name in ["first", "second"]:
        dataset = infeed.read_fixed_length(server.put(name, noise(12 * MIB, name)), MIB)
        expected = values(dataset)
        server.take_bytes_sent()
        assert values(dataset) == expected
        assert server.take_bytes_sent() <= 8 * MIB
        assert sum(map(os.path.getsize, blocks(cache))) <= 6 * MIB
        for path in [mine, *blocks(cache)]:  # As if from an earlier run.
            os.utime(path, (time.time() - 60,) * 2)
        infeed.set_disk_cache(cache, 6 * MIB)
    assert mine.read_text() == "kept"


@pytest.mark.parametrize("cap", [5 * MIB, 64 * MIB])
def test_processes_share_it(server, tmp_path, monkeypatch, run_script, cap):
    url = server.put("d", noise(12 * MIB))
    monkeypatch.setenv("INFEED_DISK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("INFEED_DISK_CACHE_BYTES", str(cap))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        digests = set(pool.map(lambda _: run_script(READ_ALL, url), range(2)))
    assert digests == {server.files["d"][1].strip('"')}
    assert 0 < sum(map(os.path.getsize, blocks(tmp_path / "cache"))) <= cap
    server.take_bytes_sent()
    infeed.set_disk_cache(tmp_path / "cache", cap)
    assert infeed.read_file(url) == server.files["d"][0]
    assert (server.take_bytes_sent() == 1) == (cap > 12 * MIB)


def test_a_full_disk_turns_it_off_with_a_warning(server, tmp_path, run_script):
    url = server.put("d", noise(6 * MIB))
    printed = run_script(
        """
        import resource, sys, warnings
        import infeed

        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        infeed.set_disk_cache(sys.argv[2])
        loader = infeed.Loader(infeed.read_fixed_length(sys.argv[1], 1 << 20))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(len(list(loader)), len(list(loader)), len(caught), caught[0].message)
        """,
        url,
        tmp_path / "cache",
    )
    assert printed.startswith("6 6 1 The disk cache is turned off. Cannot write in")
    assert blocks(tmp_path / "cache") == []
