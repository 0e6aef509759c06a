"""URLs that redirect to signed ones, as the Hugging Face Hub's do."""

import concurrent.futures
import random

import pytest
from faulty_server import Fault, FaultyServer
from remote_support import MIB, register, sealed, server, values
from support import raises

import infeed

__all__ = ["register", "sealed", "server"]

DATA = random.Random(0).randbytes(4 * MIB)
PART = len(DATA) // 32


class Hub:
    """`server` resolves each name to a URL at `store`, whose signatures are numbered from 1."""

    def __init__(self, server, store):
        self.server, self.store = server, store
        self.url = server.url + "/d"
        self.oldest_valid = 1
        self.refusal = Fault(403)
        store.put("d", DATA)
        server.decide, store.decide = self.resolve, self.check

    @property
    def resolutions(self):
        return len(self.server.requests)

    def resolve(self, request):
        signed = f"{self.store.url}/{request.path}?sig={self.resolutions}"
        # The delay has parallel requests arrive while it is being resolved.
        return Fault(302, headers={"Location": signed}, delay=0.05)

    def check(self, request):
        return None if int(request.query["sig"]) >= self.oldest_valid else self.refusal

    def expire(self):
        self.oldest_valid = self.resolutions + 1


@pytest.fixture
def hub(server):
    with FaultyServer() as store:
        yield Hub(server, store)


def read_at_once(file, **options):
    """All of the file, in 32 parallel requests."""
    system = infeed.HttpFileSystem(**options)
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        return b"".join(pool.map(lambda at: system.read(file, at, PART), range(0, len(DATA), PART)))


def test_each_file_is_resolved_once(hub):
    names = ["a", "b", "c"]
    for name in names:
        hub.store.put(name, DATA)
    datasets = [infeed.read_fixed_length(f"{hub.server.url}/{name}", 4096) for name in names]
    for dataset in datasets * 2:
        assert b"".join(values(dataset, memory=2 * MIB)) == DATA
    assert [request.path for request in hub.server.requests] == names
    assert len(hub.store.requests) > 20


def test_parallel_requests_share_the_first_resolution(hub):
    """As in a process that was given the Dataset by another."""
    file = infeed.FileInfo(hub.url, len(DATA), hub.store.files["d"][1].strip('"'))
    assert read_at_once(file) == DATA
    assert hub.resolutions == 1


@pytest.mark.parametrize("status", [400, 403, 404, 410, 302])
def test_a_url_that_expires_is_resolved_once_more(hub, status):
    hub.refusal = Fault(status, headers={"Location": "/sign-in?sig=99"})
    hub.store.put("sign-in", b"<html>")
    (file,) = infeed.expand_files(hub.url)
    for resolutions in [2, 3]:
        hub.expire()
        assert read_at_once(file) == DATA
        assert hub.resolutions == resolutions


def test_a_passing_fault_keeps_the_url(hub):
    (file,) = infeed.expand_files(hub.url)
    failed = set()

    def decide(request):
        if request.first % PART or request.first in failed:
            return None
        failed.add(request.first)
        return Fault(503) if len(failed) % 2 else Fault(after=100, then="close")

    hub.store.decide = decide
    assert read_at_once(file) == DATA
    assert hub.resolutions == 1


def test_a_mirror_that_stays_down_is_given_up(hub):
    (file,) = infeed.expand_files(hub.url)
    hub.refusal = Fault(503)
    hub.expire()
    assert read_at_once(file) == DATA
    assert hub.resolutions == 2


def test_urls_that_serve_only_once(hub):
    (file,) = infeed.expand_files(hub.url)
    used = {"1"}

    def decide(request):
        fresh = request.query["sig"] not in used
        used.add(request.query["sig"])
        return None if fresh else Fault(403)

    hub.store.decide = decide
    assert read_at_once(file) == DATA


def test_a_refusal_of_a_new_url_is_an_error(hub):
    (file,) = infeed.expand_files(hub.url)
    hub.store.decide = lambda request: Fault(403)
    with raises("PermissionDenied", f"'{hub.url}'. .* 403"):
        infeed.HttpFileSystem().read(file, 0, 10)
    assert hub.resolutions == 2
    with raises("PermissionDenied", f"'{hub.url}'. .* 403"):
        read_at_once(file)


def test_one_request_waits_for_the_quota_on_behalf_of_all(hub):
    (file,) = infeed.expand_files(hub.url)
    hub.expire()
    limited = Fault(429, headers={"RateLimit": '"resolvers";r=0;t=1'})
    hub.server.decide = lambda request: limited if hub.resolutions == 2 else hub.resolve(request)
    assert read_at_once(file) == DATA
    _, refused, resolved = hub.server.requests
    assert resolved.time - refused.time >= 1


def test_a_new_dataset_sees_where_the_url_leads_now(hub):
    assert infeed.read_file(hub.url) == DATA
    hub.server.decide = lambda request: Fault(302, headers={"Location": hub.store.put("new", b"2")})
    hub.store.decide = lambda request: None
    assert infeed.read_file(hub.url) == b"2"


def test_a_file_that_changes_between_resolutions_is_an_error(hub):
    (file,) = infeed.expand_files(hub.url)
    hub.expire()
    hub.store.put("d", DATA[::-1])
    with raises("FailedPrecondition", "changed after it was first seen"):
        read_at_once(file)


def test_a_signed_url_goes_with_the_credentials_that_got_it(hub):
    headers = {"Authorization": "Bearer right"}
    hub.server.decide = lambda r: hub.resolve(r) if "authorization" in r.headers else Fault(401)
    file = infeed.HttpFileSystem(headers=headers).stat(hub.url)
    assert read_at_once(file, headers=headers) == DATA
    assert hub.resolutions == 1
    assert not any("authorization" in request.headers for request in hub.store.requests)
    with raises("PermissionDenied", "401"):
        infeed.HttpFileSystem().read(file, 0, 10)


def test_a_target_on_the_same_host_still_gets_the_credentials(server):
    server.put("real", DATA)
    moved = Fault(307, headers={"Location": "/real"})
    server.decide = lambda request: moved if request.path == "d" else None
    file = infeed.HttpFileSystem(headers={"X-Key": "k"}).stat(server.url + "/d")
    assert read_at_once(file, headers={"X-Key": "k"}) == DATA
    assert [request.path for request in server.requests] == ["d"] + ["real"] * 33
    assert all("x-key" in request.headers for request in server.requests)
