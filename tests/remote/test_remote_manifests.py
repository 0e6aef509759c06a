"""read_file on URLs."""

import pytest
from faulty_server import Fault, FaultyServer
from manifests import CountingStore, write_jsonl
from remote_support import MIB, register, sealed, server
from support import column, raises

import infeed

__all__ = ["register", "sealed", "server"]


def read(*paths, **options):
    return infeed.from_arrays({"path": list(paths)}).read_file("path", **options)


def test_urls_are_read_many_at_once_even_with_one_thread(server, tmp_path):
    files = [b"%d" % n * n for n in range(40)] + [bytes(range(256)) * (5 * MIB // 256)]
    urls = [server.put(str(n), data) for n, data in enumerate(files)]
    server.decide = lambda request: Fault(together=24)
    (tmp_path / "local").write_bytes(b"local")
    ds = read(str(tmp_path / "local"), *urls, str(tmp_path / "local"))
    assert column(infeed.Loader(ds, threads=1), "path") == [b"local", *files, b"local"]


def test_a_bucket_is_a_root_and_the_disk_cache_serves(server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.put("bucket/set/a b+%", b"x" * 999)
    infeed.set_disk_cache(tmp_path / "cache")
    ds = read("a b+%", "s3://bucket/set/a b+%", root="s3://bucket/set")
    assert column(ds, "path") == [b"x" * 999] * 2
    server.take_bytes_sent()
    assert column(ds, "path") == [b"x" * 999] * 2
    assert server.take_bytes_sent() == 2


def test_under_a_url_a_relative_path_is_a_name_and_gets_the_query(server):
    server.put("set/a #1%41?.jpg", b"odd")
    whole = server.put("set/b", b"plain")
    ds = read("a #1%41?.jpg", "x/../b", whole, root=f"{server.url}/set?sig=SECRET")
    assert column(ds, "path") == [b"odd", b"plain", b"plain"]
    assert {request.query["sig"] for request in server.requests} == {"SECRET"}


def test_nothing_outside_the_root_is_asked_for(server):
    with FaultyServer() as other:
        rests = ["../b", "%2e%2e/b", ".%2E%2fb", "%252e%252e/b", "..\\b", "..;/b"]
        paths = [*rests, *(f"{server.url}/set/{rest}" for rest in rests), "/b", "../b?sig=SECRET"]
        paths += [f"{server.url}/set2/b", f"{other.url}/set/b?sig=SECRET", other.url[5:] + "/b"]
        paths += [f"{server.url}@{other.url[7:]}/set/b"]
        loader = infeed.Loader(read(*paths, root=f"{server.url}/set/").skip_errors(99))
        assert list(loader) == []
        assert server.requests == other.requests == []
    messages = [str(each.error) for each in loader.skipped()]
    assert ["leaves the root" in text and "SECRET" not in text for text in messages] == [
        True
    ] * len(paths)


def test_headers_go_only_to_their_own_host(server, register):
    register(f"{server.url}/", infeed.HttpFileSystem(headers={"Authorization": "Bearer mine"}))
    with FaultyServer() as other:
        urls = [server.put("a", b"a"), other.put("b", b"b")]
        urls.append(f"{server.url}@{other.url[7:]}/b")
        assert column(read(*urls), "path") == [b"a", b"b", b"b"]
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer mine"}
    assert "Bearer mine" not in {request.headers.get("authorization") for request in other.requests}


def test_a_missing_url_is_damage_and_shows_no_secret(server):
    signed = server.url.replace("//", "//me:SECRET@") + "/absent?sig=SECRET"
    for ds in read(signed, f" {signed}"), read("absent?sig=SECRET", signed, root=server.url):
        loader = infeed.Loader(ds.skip_errors(2))
        assert list(loader) == []
        for skipped in loader.skipped():
            assert "/absent'" in str(skipped.error)
            assert "SECRET" not in str(skipped.error)
        assert len(loader.skipped()) == 2


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (Fault(403), "PermissionDenied"),
        (Fault(503), "Unavailable"),
        (Fault(400), "InvalidArgument"),
        (Fault(404, b"<Error><Code>NoSuchBucket</Code></Error>"), "NotFound"),
    ],
)
def test_a_refusal_or_a_failing_server_is_not_damage(server, register, fault, code):
    register("s3://b/", infeed.S3FileSystem(endpoint=server.url, anonymous=True, retry_seconds=0))
    server.decide = lambda request: fault
    with raises(code, "record 0 .*s3://b/a"):
        list(read("a", root="s3://b").skip_errors(9))


def test_a_remote_manifest_of_relative_paths_needs_a_root(server):
    server.put("set/a", b"a")
    rows = infeed.read_csv(server.put("set/rows.csv", b"path,n\na,1\n"))
    with raises("FailedPrecondition", f"root=.* such as '{server.url}/set/'"):
        list(rows.read_file("path").skip_errors(9))
    assert column(rows.read_file("path", root=f"{server.url}/set/"), "path") == [b"a"]


def test_a_skip_and_a_resume_read_only_the_files_that_they_give(register, tmp_path):
    store = CountingStore({str(n): b"%d" % n for n in range(60)})
    register("mem://", store)
    rows = infeed.read_jsonl(write_jsonl(tmp_path / "rows", [{"path": n} for n in store.files]))
    ds = rows.read_file("path", root="mem://set").skip(10).take(40).shuffle(100).batch(4)
    loader = infeed.Loader(ds)
    states = [loader.state_dict() for _ in loader]
    assert sorted(map(int, store.asked)) == list(range(10, 50))
    store.asked.clear()
    loader.load_state_dict(states[6])
    given = [name.decode() for batch in loader for name in batch["path"]]
    assert (len(given), sorted(store.asked)) == (12, sorted(given))


def test_ctrl_c_ends_a_wait_for_a_silent_server(run_script):
    code = """
        import os, signal, infeed
        from faulty_server import Fault, FaultyServer
        with FaultyServer() as server:
            def decide(request):
                if len(server.requests) == 8:
                    os.kill(os.getpid(), signal.SIGINT)
                return Fault(delay=600)
            server.decide = decide
            ds = infeed.from_arrays({"path": list("abcdefgh")}).read_file("path", root=server.url)
            try:
                list(infeed.Loader(ds))
            except KeyboardInterrupt:
                print("stopped", len(server.requests))
    """
    assert run_script(code) == "stopped 8"
