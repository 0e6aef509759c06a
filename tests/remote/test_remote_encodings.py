"""Servers that decompress what is stored with Content-Encoding: gzip, or compress what is not."""

import gzip
import random

import pytest
from faulty_server import Fault
from remote_support import MIB, sealed, server, values

import infeed

__all__ = ["sealed", "server"]

LINES = [random.Random(i).randbytes(100).hex().encode() for i in range(10_000)]
TEXT = b"\n".join(LINES)
STORED = gzip.compress(TEXT, 1)


@pytest.fixture(autouse=True)
def endpoint(sealed, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)


def listing(server):
    objects = "".join(
        f"<Contents><Key>{name[2:]}</Key><Size>{len(data)}</Size><ETag>{etag}</ETag></Contents>"
        for name, (data, etag) in server.files.items()
    )
    return Fault(200, f"<ListBucketResult>{objects}</ListBucketResult>".encode())


def decompress_unless_asked(server, says_so=True, framing="chunked"):
    """As Google Cloud Storage does, which `says_so` in a header. It then ignores ranges."""

    def decide(request):
        if request.path == "b/":
            return listing(server)
        if request.path not in server.files:
            return None
        headers = {"x-goog-stored-content-encoding": "gzip"} if says_so else {}
        if "gzip" in request.headers["accept-encoding"]:
            return Fault(headers=headers | {"Content-Encoding": "gzip"})
        data, etag = server.files[request.path]
        return Fault(200, gzip.decompress(data), headers | {"ETag": "W/" + etag}, framing=framing)

    server.decide = decide


def not_accepting_gzip(server):
    objects = [request for request in server.requests if request.path in server.files]
    return sum(request.headers["accept-encoding"] == "identity" for request in objects)


@pytest.mark.parametrize("framing", ["chunked", "length"])
@pytest.mark.parametrize("says_so", [True, False])
@pytest.mark.parametrize("name", ["s3://b/d.txt", "s3://b/d*"])
def test_a_store_is_asked_for_the_stored_bytes(server, name, says_so, framing):
    server.put("b/d.txt", STORED)
    decompress_unless_asked(server, says_so, framing)
    dataset = infeed.read_lines(name)
    assert values(dataset, memory=MIB) == LINES
    server.requests.clear()
    assert values(dataset, memory=MIB) == LINES
    assert not_accepting_gzip(server) == 0
    assert all(request.first is not None for request in server.requests)
    assert values(infeed.read_files(name)) == [STORED]


def test_an_empty_object_that_is_stored_as_gzip(server):
    server.put("b/d", gzip.compress(b""))
    decompress_unless_asked(server)
    assert values(infeed.read_lines("s3://b/d*")) == values(infeed.read_lines("s3://b/d")) == []


@pytest.mark.parametrize(("name", "expected"), [("d.txt", TEXT), ("d.txt.gz", STORED)], ids=[0, 1])
def test_a_url_gives_what_its_name_says(server, name, expected):
    url = server.put(name, STORED) + "?sig=1"
    decompress_unless_asked(server)
    assert infeed.read_file(url) == expected
    assert values(infeed.read_lines(url), memory=MIB) == LINES


@pytest.mark.parametrize("framing", ["chunked", "length"])
@pytest.mark.parametrize("name", ["s3://b/d.gz", "s3://b/d*", "{}/b/d.gz"])
def test_a_server_that_compresses_what_it_may(server, name, framing):
    """It ignores ranges too, so it looks like one that decompresses."""
    server.put("b/d.gz", STORED)
    twice = Fault(200, gzip.compress(STORED, 0), {"Content-Encoding": "gzip"}, framing=framing)

    def decide(request):
        if request.path == "b/":
            return listing(server)
        accepts = "gzip" in request.headers["accept-encoding"]
        return twice if accepts else Fault(ranges=False, framing=framing)

    server.decide = decide
    assert values(infeed.read_files(name.format(server.url))) == [STORED]
