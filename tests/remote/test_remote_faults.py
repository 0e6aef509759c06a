"""Servers that fail, and processes that fork, exit or are interrupted meanwhile."""

import email.utils
import itertools
import os
import random
import signal
import threading

import pytest
from faulty_server import Fault
from remote_support import MIB, random_records, register, sealed, server, values
from support import forks_beside_threads, raises

import infeed

__all__ = ["register", "sealed", "server"]


@pytest.fixture
def stored(server, write):
    """A URL, and the records there."""
    records = random_records(7 * MIB)
    return server.put("d", write(records).read_bytes()), records


def test_any_mix_of_faults_changes_no_byte(server, write, register):
    register(server.url + "/", infeed.HttpFileSystem(stall_seconds=0.2))
    kinds = ["none", "gzip", "zstd"]
    paths = [write(random_records(3 * MIB, seed=kind), kind, kind) for kind in kinds]
    urls = [server.put(path.name, path.read_bytes()) for path in paths]
    rng = random.Random(1)

    def decide(request):
        after = rng.randrange(request.last - request.first + 1)
        cuts = [Fault(after=after, then=then) for then in ["reset", "close", "stall"]]
        cuts += [Fault(after=after, then="close", framing=way) for way in ["chunked", "close"]]
        refusals = [Fault(status) for status in [429, 500, 502, 503]]
        return rng.choice(cuts + refusals) if rng.random() < 0.3 else None

    server.decide = decide
    for order in [lambda ds: ds, lambda ds: ds.shuffle(100)]:
        expected = values(order(infeed.read_tfrecord(paths)))
        assert values(order(infeed.read_tfrecord(urls)), memory=32 * MIB) == expected


def test_a_retry_continues_at_the_exact_byte(server):
    url = server.put("d", random.Random(0).randbytes(50_000))
    server.decide = lambda request: Fault(after=12_345, then="close")
    assert infeed.read_file(url) == server.files["d"][0]
    assert [request.first for request in server.requests[1:]] == list(range(0, 50_000, 12_345))


def test_an_outage_is_met_with_back_off_and_then_overlapping_requests(server):
    dataset = infeed.read_fixed_length(server.put("d", bytes(48 * MIB)), MIB)
    tries = []

    def decide(request):
        if len(tries) == 6:
            return Fault(together=2)
        if request.first == 4 * MIB:
            tries.append(request.time)
        server.most_active = 0
        return Fault(503)

    server.decide = decide
    assert len(values(dataset)) == 48
    # The pause begins at 50 ms and doubles, and jitter takes off at most half.
    for number, (earlier, later) in enumerate(itertools.pairwise(tries)):
        assert later - earlier >= 0.025 * 2**number
    assert len(tries) == 6 and server.most_active > 1


@pytest.mark.serial  # There must be time for a second try.
def test_retries_end_and_are_not_damage(server, stored, register):
    dataset = infeed.read_tfrecord(stored[0]).skip_errors(10)
    register(server.url + "/", infeed.HttpFileSystem(retry_seconds=0.2))
    server.decide = lambda request: Fault(503) if request.first >= 2 * MIB else None
    loader = infeed.Loader(dataset)
    got = []
    with raises("Unavailable", r"/d', after \d+ tries in .* status 503"):
        got.extend(record["value"] for record in loader)
    server.decide = lambda request: None
    resumed = infeed.Loader(dataset)
    resumed.load_state_dict(loader.state_dict())
    assert got
    assert got + [record["value"] for record in resumed] == stored[1]


def http_date(seconds):
    return email.utils.formatdate(seconds, usegmt=True)


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": 1},
        {"Retry-After": http_date(1001), "Date": http_date(1000)},  # The clocks differ.
        {"RateLimit": '"api";r=5;t=9999, "resolvers"; r=0; t=1'},
    ],
    ids=["seconds", "date", "quota"],
)
def test_a_wait_that_the_server_asks_for_is_obeyed(server, headers):
    url = server.put("d", b"x")
    server.decide = lambda _: Fault(429, headers=headers) if len(server.requests) == 1 else None
    assert infeed.read_file(url) == b"x"
    assert server.requests[1].time - server.requests[0].time >= 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "soon"},
        {"Retry-After": -5000},
        {"Retry-After": http_date(0)},
        {"RateLimit": '"resolvers";r=2999;t=9999'},
        {"RateLimit": "r=0"},
    ],
)
def test_headers_that_ask_for_no_wait(server, headers):
    url = server.put("d", b"x")
    server.decide = lambda _: Fault(503, headers=headers) if len(server.requests) == 1 else None
    assert infeed.read_file(url) == b"x"


@pytest.mark.parametrize(
    ("name", "value", "seconds"),
    [
        ("Retry-After", 130, 130),
        ("Retry-After", http_date(3600), 3600),
        ("Retry-After", 2**62, 2**62),
        ("RateLimit", '"resolvers";r=0;t=610', 610),
    ],
)
def test_a_wait_beyond_retry_seconds_is_named_at_once(server, name, value, seconds):
    server.decide = lambda request: Fault(429, headers={name: value, "Date": http_date(0)})
    with raises("Unavailable", f"429. Its {name} .* wait of {seconds} s, .* retry_seconds=120"):
        infeed.read_file(server.url + "/d")
    assert len(server.requests) == 1


def test_the_default_settings_wait_for_a_whole_window_of_the_hub(server):
    def decide(request):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        return Fault(429, headers={"RateLimit": '"resolvers";r=0;t=300'})

    server.decide = decide
    with pytest.raises(KeyboardInterrupt):
        infeed.read_file(server.url + "/d")
    assert len(server.requests) == 1


def test_a_quota_that_never_returns_ends_the_retries(server, register):
    register(server.url + "/", infeed.HttpFileSystem(retry_seconds=0.3))
    server.decide = lambda request: Fault(429, headers={"RateLimit": '"api";r=0;t=1'})
    with raises("Unavailable", "Its RateLimit header asks for a wait of 1 s"):
        infeed.read_file(server.url + "/d")


@pytest.mark.parametrize(("status", "code"), [(403, "PermissionDenied"), (404, "NotFound")])
def test_a_refusal_fails_at_once_and_names_the_object(server, status, code):
    url = server.put("d", b"x\n")
    dataset = infeed.read_lines(url)
    server.decide = lambda request: Fault(status)
    for attempt in [lambda: list(dataset), lambda: infeed.read_lines(url)]:
        server.requests.clear()
        with raises(code, url):
            attempt()
        assert len(server.requests) == 1


@pytest.mark.parametrize("change", ["same size", "no etag", "shorter"])
def test_an_object_that_changes_is_an_error(server, stored, change):
    data = server.files["d"][0]
    changed = {"same size": data[::-1], "no etag": data + b"x", "shorter": data[:MIB]}[change]

    def decide(request):
        if request.first >= 2 * MIB and server.files["d"][0] is data:
            server.put("d", changed)
        return Fault(etag=change != "no etag")

    server.decide = decide
    dataset = infeed.read_tfrecord(stored[0]).skip_errors(10)
    with raises("FailedPrecondition", "/d' changed after it was first seen"):
        values(dataset)


@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_server_without_ranges_or_a_length(server, stored, write, framing):
    url, records = stored

    def decide(request):
        whole = [earlier for earlier in server.requests if earlier.first is None]
        cut = framing != "close" and request.first is None and len(whole) == 1
        return Fault(ranges=False, framing=framing, etag=False, after=MIB if cut else None)

    server.decide = decide
    assert values(infeed.read_tfrecord(url)) == records
    assert len([request for request in server.requests if request.first is None]) <= 2
    server.put("d", write(records[::-1]).read_bytes())
    assert values(infeed.read_tfrecord(url)) == records[::-1]
    assert infeed.read_file(server.put("empty", b"")) == b""


def test_a_wrong_range_is_an_error(server):
    dataset = infeed.read_files(server.put("d", b"abcdef"))
    server.decide = lambda request: Fault(206, b"cdef", {"Content-Range": "bytes 2-5/6"})
    with raises("FailedPrecondition", "sent the range 'bytes 2-5/6'"):
        list(dataset)


def test_ctrl_c_on_a_stalled_server(server, stored, run_script):
    server.put("never", b"x")
    stalled = Fault(delay=60)
    server.decide = lambda r: stalled if r.path == "never" or r.first >= 2 * MIB else None
    printed = run_script(
        """
        import os, signal, sys, threading, time
        import infeed

        good, never = sys.argv[1:]
        dataset = infeed.read_tfrecord(good)

        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        for wait in [
            lambda: list(dataset),
            lambda: list(dataset.shuffle_global()),
            lambda: infeed.read_lines(never),
            lambda: infeed.read_file(good),
            lambda: infeed.HttpFileSystem().stat(never),
        ]:
            sent = []
            try:
                threading.Timer(0.15, interrupt).start()
                wait()
            except KeyboardInterrupt:
                pass
            print(time.monotonic() - sent[0] < 10)  # Sooner than a stall is noticed.
        left = iter(infeed.Loader(dataset))
        next(left)
        """,
        stored[0],
        server.url + "/never",
    )
    assert printed.split() == ["True"] * 5


def test_an_interrupted_reader_goes_on_in_its_file(server):
    queue = infeed.FIFOQueue(["bytes"], [()])
    queue.enqueue([server.put("d", b"one\n").encode()])
    queue.close()

    def decide(request):
        if len(server.requests) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            return Fault(delay=60)
        return None

    server.decide = decide
    reader = infeed.TextLineReader()
    with pytest.raises(KeyboardInterrupt):
        reader.read(queue)
    assert reader.read(queue)[1] == b"one"


@forks_beside_threads
def test_forking_while_downloading(server, stored, run_script):
    small = server.put("small", b"a\nb\n")
    printed = run_script(
        """
        import os, signal, sys, warnings
        import infeed

        warnings.simplefilter("ignore")
        dataset = infeed.read_tfrecord(sys.argv[1]).batch(16)
        count = 0
        for batch in infeed.Loader(dataset, memory=2 << 20):
            count += len(batch["value"])
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(len(list(infeed.read_lines(sys.argv[2]))))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        if (child := os.fork()) == 0:
            sys.exit(len(infeed.read_file(sys.argv[2])))
        print(count, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        """,
        stored[0],
        small,
    )
    assert printed == f"{len(stored[1])} 4"
