"""Answers that misdescribe their bytes, and URLs that look alike."""

import gzip
import pathlib

import pytest
from faulty_server import Fault
from remote_support import register, sealed, server, values
from support import raises

import infeed

__all__ = ["register", "sealed", "server"]

DATA = b"".join(b"line %d\n" % i for i in range(30_000))
OLD = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
NEW = {"Last-Modified": "Tue, 02 Jan 2024 00:00:00 GMT"}


@pytest.mark.parametrize("says_so", [True, False])
def test_a_range_that_comes_with_status_200(server, says_so):
    def decide(request):
        if request.first is None:
            return Fault(200, DATA)
        headers = {"Content-Range": f"bytes {request.first}-{request.last}/{len(DATA)}"}
        return Fault(200, DATA[request.first : request.last + 1], headers if says_so else {})

    server.decide = decide
    assert values(infeed.read_lines(server.url + "/d"), memory=1 << 20) == DATA.splitlines()


def test_a_body_that_is_not_the_range_it_claims(server):
    file = infeed.expand_files(server.put("d", b"abcdef"))[0]
    server.decide = lambda request: Fault(206, b"abcdef", {"Content-Range": "bytes 2-3/6"})
    with raises("FailedPrecondition", "sent 6 bytes as the range 'bytes 2-3/6'"):
        infeed.HttpFileSystem().read(file, 2, 2)


@pytest.mark.parametrize("fault", [Fault(202, b"Please wait"), Fault(204)])
def test_a_success_that_is_no_file(server, fault):
    server.decide = lambda request: fault
    with raises("FailedPrecondition", f"status {fault.status}"):
        infeed.read_lines(server.url + "/d")


@pytest.mark.parametrize("headers", [{}, {"Content-Range": f"bytes */{len(DATA)}"}])
def test_a_refused_range_is_not_an_empty_file(server, headers):
    url = server.put("d", DATA)
    server.decide = lambda request: None if request.first is None else Fault(416, b"", headers)
    assert infeed.read_file(url) == DATA


@pytest.mark.parametrize("cuts", [[1000], [1000, 500], [2000, None, 1000]])
def test_a_cut_that_looks_like_the_end(server, cuts):
    cuts = iter(cuts)

    def decide(request):
        after = next(cuts, None) if request.first is None else None
        return Fault(ranges=False, framing="close", after=after, then="close")

    server.decide = decide
    assert infeed.read_file(server.put("d", DATA)) == DATA


def test_two_downloads_that_differ_are_not_joined(server):
    def decide(request):
        first = sum(earlier.first is None for earlier in server.requests) == 1
        body, after = (DATA, 1000) if first else (DATA[::-1], None)
        return Fault(200, body, framing="chunked", after=after, then="close")

    server.decide = decide
    with raises("FailedPrecondition", "/d' changed"):
        infeed.read_file(server.url + "/d")


def test_a_coding_that_comes_and_goes(server):
    dataset = infeed.read_files(server.put("d", DATA[:5000]))
    headers = {"Content-Encoding": "gzip", "ETag": "W/" + server.files["d"][1]}
    coded = iter([Fault(200, gzip.compress(DATA[:5000]), headers, framing="chunked")])
    server.decide = lambda request: next(coded, None)
    with raises("FailedPrecondition", "changed after"):
        list(dataset)


def test_a_weak_etag_does_not_vouch_for_the_bytes(server):
    server.decide = lambda request: Fault(headers={"ETag": 'W/"1"'} | OLD)
    dataset = infeed.read_files(server.put("d", b"old"))
    assert values(dataset) == [b"old"]
    server.put("d", b"new")
    server.decide = lambda request: Fault(headers={"ETag": 'W/"1"'} | NEW)
    with raises("FailedPrecondition", "changed after"):
        list(dataset)


def serve_by_query(server, files):
    """All have one size and one time of modification."""
    server.decide = lambda request: Fault(200, files[next(iter(request.query.values()))], OLD)


@pytest.mark.parametrize("name", ["st", "se", "sp", "sv", "policy", "expires"])
def test_the_cache_heeds_a_query_that_only_looks_signed(server, tmp_path, name):
    infeed.set_disk_cache(tmp_path)
    serve_by_query(server, {"a": b"aa", "b": b"bb"})
    assert [infeed.read_file(f"{server.url}/get?{name}={x}") for x in "ab"] == [b"aa", b"bb"]


def test_an_index_belongs_to_its_query(server):
    files = {"a": b"1\n2\n3\n4\n", "b": b"123\n456\n"}
    serve_by_query(server, files)
    for name, data in files.items():
        dataset = infeed.read_lines(f"{server.url}/get?id={name}").shuffle_global()
        assert sorted(values(dataset)) == data.split()


def test_no_index_is_kept_of_a_file_without_a_version(server):
    server.decide = lambda request: Fault(etag=False)
    for data in [b"1\n2\n3\n4\n", b"123\n456\n"]:
        dataset = infeed.read_lines(server.put("d", data)).shuffle_global()
        with pytest.warns(match="The index is not kept, since .*/d' has no version"):
            assert sorted(values(dataset)) == data.split()


def test_a_state_heeds_the_query_where_that_tells_files_apart(server):
    serve_by_query(server, {"a": b"1\n2\n", "b": b"3\n4\n"})

    def loader(ids, signature):
        urls = [f"{server.url}/get?id={x}&sig={signature}&se={signature}" for x in ids]
        return infeed.Loader(infeed.read_lines(urls))

    first = loader("ab", 1)
    next(iter(first))
    again = loader("ab", 2)
    again.load_state_dict(first.state_dict())
    assert [row["value"] for row in again] == [b"2", b"3", b"4"]
    with pytest.raises(infeed.Error, match="names="):
        loader("ba", 1).load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    "mistype",
    [
        lambda host: pathlib.Path(f"http://{host}/d?sig=SECRET"),
        lambda host: pathlib.Path(f"http://me:SECRET@{host}/d"),
        lambda host: f" http://{host}/d?sig=SECRET",
        lambda host: f"http://me:SECRET/SECRET@{host}/d",
        lambda host: f"http://me:SECRET#SECRET@{host}/d",
        lambda host: "s3://id:SECRET/SECRET@bucket/d",
    ],
)
def test_a_mistyped_url_shows_no_secret(server, mistype):
    with pytest.raises(infeed.Error) as caught:
        infeed.read_lines(mistype(server.url.removeprefix("http://")))
    assert "SECRET" not in str(caught.value)


def test_keys_in_the_source_are_not_in_a_dump(tmp_path):
    infeed.HttpFileSystem(headers={"Authorization": "Bearer hidden-one"})
    infeed.S3FileSystem(
        access_key_id="hidden-two", secret_access_key="hidden/three", session_token="hidden-four"
    )
    infeed.read_lines(__file__).dump_graph(tmp_path / "dump")
    dump = b"".join(path.read_bytes() for path in (tmp_path / "dump").iterdir())
    assert b"secret_access_key" in dump
    assert not any(b"hidden" + end in dump for end in [b"-one", b"-two", b"/three", b"-four"])


def test_a_url_that_was_made_a_path():
    with raises("NotFound", "A URL needs two slashes"):
        infeed.read_lines(pathlib.Path("s3://bucket/d"))


def test_printing_a_file_shows_no_secret():
    shown = repr(infeed.FileInfo("https://me:word@example.org/a?sig=1", 3))
    assert shown == "FileInfo(name='https://example.org/a', size=3, version='')"
