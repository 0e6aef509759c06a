"""Reading URLs: names, every source, and how requests are made."""

import dataclasses
import gzip
import json
import pickle
import shutil
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import tar
from faulty_server import Fault, FaultyServer
from remote_support import MIB, SAMPLE_REQUESTS, random_records, register, sealed, server, values
from support import plain, raises

import infeed

__all__ = ["register", "sealed", "server"]


def names(files):
    return [file.name for file in infeed.expand_files(files)]


def test_libcurl_is_loaded_for_the_first_url(server, run_script):
    script = """
        import pathlib, sys, infeed
        def loaded():
            return "/libcurl" in pathlib.Path("/proc/self/maps").read_text()
        print(loaded(), infeed.read_file(sys.argv[1]), loaded())
    """
    assert run_script(script, server.put("a", b"text")) == "False b'text' True"


def test_a_package_without_its_libcurl_says_so(server, run_script, tmp_path):
    unwanted = shutil.ignore_patterns("_libcurl*", "*.p", "*.a")
    shutil.copytree(infeed.__path__[0], tmp_path / "infeed", ignore=unwanted)
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import infeed
        try:
            infeed.read_file(sys.argv[2])
        except infeed.Error as error:
            print(error)
    """
    output = run_script(script, tmp_path, server.put("a", b"text"))
    assert "FailedPrecondition" in output and "_libcurl.so" in output


def test_specs_name_urls(server):
    shards = [server.put(f"d-{i:05}-of-00003.x", b"a" * i) for i in range(3)]
    assert [(file.name, file.size) for file in infeed.expand_files(f"{server.url}/d@3.x")] == [
        (url, size) for size, url in enumerate(shards)
    ]
    signed = names(server.url + "/d-{00002..00001}-of-00003.x?key=a@2")
    assert signed == [shards[2] + "?key=a@2", shards[1] + "?key=a@2"]
    for odd in ["icon@2.png", "a b/ü+[1].txt"]:
        assert infeed.read_file(server.put(odd, odd.encode())) == odd.encode()
        assert names(f"{server.url}/{odd}") == [f"{server.url}/{odd}"]
    with raises("NotFound", "d-00000-of-00004.x', which is part of"):
        names(f"{server.url}/d@4.x")
    with raises("NotFound", "HTTP cannot list files"):
        names(f"{server.url}/d-*")
    with raises("Unimplemented", "no file system is registered for typo://"):
        names("typo://bucket/a")
    with raises("Unimplemented", "URLs can only be read"):
        infeed.RecordWriter(f"{server.url}/new")


def test_many_names_are_asked_about_at_once(server):
    urls = [server.put(f"{i}", b"x") for i in range(40)]
    server.decide = lambda request: Fault(together=5)
    assert names(urls) == urls
    assert len(server.requests) == 40
    assert server.most_active > 4


ORDERS = {
    "in order": lambda ds: ds,
    "shuffled": lambda ds: ds.shuffle(50, seed=1),
    "one rank": lambda ds: ds.shard(1, 3).shuffle(50),
    "global": lambda ds: ds.shuffle_global(seed=2).take(150),
}


@pytest.mark.filterwarnings("ignore:Several ranks each read")
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_urls_give_what_paths_give(server, write, order, compression):
    sizes = [9 * MIB, 0, 100_000, 2 * MIB]
    paths = [write(random_records(n, seed=n), f"{i}", compression) for i, n in enumerate(sizes)]
    urls = [server.put(path.name, path.read_bytes()) for path in paths]
    expected = values(ORDERS[order](infeed.read_tfrecord(paths)))
    assert len(expected) > 100
    remote = ORDERS[order](infeed.read_tfrecord(urls))
    assert values(remote) == expected
    assert values(pickle.loads(pickle.dumps(remote)), memory=4 * MIB, threads=1) == expected


@pytest.mark.parametrize(
    ("read", "data"),
    [
        (infeed.read_lines, gzip.compress(b"a\nb\n")),
        (lambda name: infeed.read_fixed_length(name, 2), b"abcd"),
        (lambda name: infeed.read_files(name).select("value"), b""),
        (infeed.read_csv, b"a,b\n1,x\n2,y\n"),
        (infeed.read_jsonl, b'{"a": 1}\n{"a": 2}\n'),
        (infeed.read_tar, tar({"k.txt": b"hi", "k.cls": b"1"})),
    ],
    ids=["lines", "fixed", "files", "csv", "jsonl", "tar"],
)
def test_every_source_takes_urls(server, tmp_path, read, data):
    (tmp_path / "f").write_bytes(data)
    expected = plain(list(read(tmp_path / "f")))
    assert expected
    assert plain(list(read(server.put("f", data)))) == expected
    assert plain(list(read([tmp_path / "f", server.url + "/f"]))) == expected * 2


def test_parquet_downloads_only_its_columns(server, tmp_path):
    rows = range(3000)
    blobs = random_records(3000 * 2000, largest=4000)
    table = pa.table({"id": rows, "s": [{"a": i, "b": [i]} for i in rows], "blob": blobs})
    pq.write_table(table, tmp_path / "t", row_group_size=1000)
    url = server.put("t", (tmp_path / "t").read_bytes()) + "?sig=SECRET"
    for columns, most_requests, most_bytes in [(None, 30, 7 * MIB), (["id", "s.a"], 5, MIB // 2)]:
        expected = plain(list(infeed.read_parquet(tmp_path / "t", columns).batch(700)))
        assert plain(list(infeed.read_parquet(url, columns).batch(700))) == expected
        assert len(server.requests) <= most_requests + SAMPLE_REQUESTS
        assert server.take_bytes_sent() < most_bytes
    dataset = infeed.read_parquet(url).skip_errors(10)
    server.decide = lambda request: Fault(403)
    with raises("PermissionDenied", "status 403") as caught:
        list(dataset)
    assert "SECRET" not in str(caught.value) + caught.value.file


def test_a_reader_takes_urls(server):
    server.put("a", b"one\ntwo\n")
    queue = infeed.FIFOQueue(["bytes"], [()], capacity=2)
    queue.enqueue([f"{server.url}/a?sig=SECRET".encode()])
    reader = infeed.TextLineReader()
    assert reader.read(queue)[1] == b"one"
    assert b"SECRET" not in reader.serialize_state()
    key, value = reader.read(queue)
    assert (plain(key), value) in [
        (f"{server.url}/a:2", b"two"),
        (f"{server.url}/a:2".encode(), b"two"),
    ]


def test_a_large_file_takes_a_few_large_overlapping_requests(server):
    url = server.put("big", bytes(64_000_000))
    dataset = infeed.read_fixed_length(url, 100_000)
    server.most_active = 0
    server.decide = lambda request: Fault(together=4 if request.last - request.first > MIB else 0)
    assert sum(len(batch["value"]) for batch in dataset.batch(64)) == 640
    first = list(server.requests)
    assert len(first) <= 18 + SAMPLE_REQUESTS
    assert server.most_active >= 4
    assert server.take_bytes_sent() < 64_000_000 + MIB
    assert len(values(dataset.take(10))) == 10
    assert {request.port for request in server.requests} & {request.port for request in first}


def test_reading_ahead_crosses_files_and_keeps_to_the_budget(server):
    urls = [server.put(f"{i}", bytes(200_000)) for i in range(200)]
    dataset = infeed.read_files(urls)
    server.take_bytes_sent()
    server.most_active = 0
    server.decide = lambda request: Fault(together=2, delay=0.3) if request.path == "0" else None
    loader = infeed.Loader(dataset, memory=8 * MIB)
    next(iter(loader))
    with server.lock:
        early = [r for r in server.requests if r.time < server.requests[0].time + 0.25]
    assert server.most_active > 1
    assert sum(request.sent for request in early) <= 8 * MIB


def test_a_global_shuffle_merges_neighbouring_reads(server, write):
    path = write([b"%0100d" % i for i in range(5000)])
    dataset = infeed.read_tfrecord(server.put("d", path.read_bytes())).shuffle_global()
    assert len(set(values(dataset))) == 5000
    assert len(server.requests) < 200


@pytest.mark.parametrize("order", ["in order", "shuffled"])
def test_resuming_does_not_download_from_the_start(server, write, order):
    data = write(random_records(24 * MIB)).read_bytes()
    dataset = ORDERS[order](infeed.read_tfrecord(server.put("d", data))).batch(10)
    loader = infeed.Loader(dataset)
    passed = [(batch["value"], loader.state_dict()) for batch in loader]
    server.take_bytes_sent()
    loader.load_state_dict(passed[-10][1])
    assert [batch["value"] for batch in loader] == [batch for batch, _ in passed[-9:]]
    assert server.take_bytes_sent() < len(data) / 3


def test_secrets_show_nowhere(server, write, tmp_path):
    data = write([b"a", b"b"]).read_bytes()
    server.put("good", data)
    server.put("cut", data[:-3])
    base = server.url.replace("//", "//me:SECRET@")
    good, cut = (f"{base}/{name}?X-Amz-Signature=SECRET" for name in ["good", "cut"])
    dataset = infeed.read_tfrecord([good, cut])
    assert server.requests[0].query == {"X-Amz-Signature": "SECRET"}
    assert server.requests[0].headers["authorization"] == "Basic bWU6U0VDUkVU"
    loader = infeed.Loader(dataset.skip_errors(1))
    assert len(list(loader)) == 3
    shown = [json.dumps(loader.state_dict()), loader.skipped(), dataset, dataset.to_dot()]
    shown += [infeed.Loader(infeed.read_files(good)).state_dict(), list(infeed.read_files(good))]
    with raises("DataLoss") as damaged:
        list(dataset)
    with raises("NotFound") as missing:
        infeed.read_lines(f"{base}/a@2?SECRET")
    server.decide = lambda request: Fault(403, b"<Code>Denied</Code><Message>SECRET</Message>")
    with raises("PermissionDenied", r"/good'. .* 403 \(Denied\)") as denied:
        list(dataset)
    for caught in [damaged, missing, denied]:
        shown += [str(caught.value), caught.value.file]
    assert "SECRET" not in repr(shown)

    # A state outlives the signature, and a dump holds the source of this file.
    server.decide = lambda request: None
    signed_anew = infeed.read_tfrecord([good + "2", cut + "2"])
    infeed.Loader(signed_anew.skip_errors(1)).load_state_dict(loader.state_dict())
    in_source = "https://example.org/a?sig=NOT_IN_A_DUMP"
    signed_anew.dump_graph(tmp_path / "dump")
    dump = b"".join(path.read_bytes() for path in (tmp_path / "dump").iterdir())
    assert infeed.redact_url(in_source).encode() in dump
    assert in_source.split("=")[1].encode() not in dump
    assert b"SECRET" + b"2" not in dump


def test_credentials_do_not_follow_a_redirect_to_another_host(server, register):
    register(server.url + "/", infeed.HttpFileSystem(headers={"X-Key": "k", "Authorization": "a"}))
    with FaultyServer() as other:
        other.put("b", b"there")
        moves = {"near": "/far", "far": f"{other.url}/b?sig=s", "loop": "/loop", "ftp": "file:///x"}
        server.decide = lambda request: Fault(302, headers={"Location": moves[request.path]})
        assert infeed.read_file(f"{server.url}/near") == b"there"
        assert infeed.read_file(server.url.replace("//", "//me:pw@") + "/near") == b"there"
        assert all("authorization" in request.headers for request in server.requests)
        assert not any({"x-key", "authorization"} & set(r.headers) for r in other.requests)
    with raises("FailedPrecondition", "redirects without end"):
        infeed.read_file(f"{server.url}/loop")
    with raises("FailedPrecondition", "something other than HTTP"):
        infeed.read_file(f"{server.url}/ftp")


def test_bad_settings_are_refused(tmp_path):
    with raises("InvalidArgument", "end in a slash"):
        infeed.register_file_system("https://example.org", infeed.HttpFileSystem())
    with raises("InvalidArgument", "'A' holds a line break"):
        infeed.HttpFileSystem(headers={"A": "b\r\nC: d"})
    with raises("InvalidArgument", "stall_seconds is nan"):
        infeed.HttpFileSystem(stall_seconds=float("nan"))
    with raises("NotFound", "none.pem"):
        infeed.HttpFileSystem(ca_file=tmp_path / "none.pem")
    with raises("InvalidArgument", "max_bytes is 0"):
        infeed.set_disk_cache(tmp_path, 0)
    with pytest.raises(TypeError, match="must be a FileSystem"):
        infeed.register_file_system("a://", object())


class Memory(infeed.FileSystem):
    def __init__(self, files):
        self.files = files
        self.threads = set()

    def stat(self, url):
        return infeed.FileInfo(url, len(self.files[url])) if url in self.files else None

    def list(self, prefix, recursive):
        return (self.stat(url) for url in self.files if url.startswith(prefix))

    def read(self, file, offset, size):
        with open(f"/proc/self/task/{threading.get_native_id()}/comm") as name:
            self.threads.add(name.read().strip())
        return self.files[file.name][offset : offset + min(size, 3)]


def test_a_users_file_system(register, tmp_path):
    tree = ["b/2.txt", "a/1.txt", "a/x/3.txt", "a/.4.txt", ".h/5.txt", "6.txt", "a/Thumbs.db"]
    memory = Memory({f"mem://d/{name}": name.encode() for name in tree} | {"mem://d/a/": b""})
    register("mem://", memory)
    for name in tree:
        infeed.write_file(tmp_path / name, name.encode())
    for glob in ["*", "a/*", "*/*.txt", "**", "**/*.txt", "a/**", "[ab]/?.txt", "a/.*", "**/x/*"]:
        expected = values(infeed.read_files(f"{tmp_path}/{glob}"))
        assert values(infeed.read_files(f"mem://d/{glob}")) == expected, glob
    assert memory.threads == {"infeed-io"}
    assert infeed.matching_files("mem://d/a/*.txt") == ["mem://d/a/.4.txt", "mem://d/a/1.txt"]

    dataset = infeed.read_lines("mem://d/6.txt")
    memory.files["mem://d/6.txt"] = b"6"
    with raises("FailedPrecondition", "had 5 bytes, but asking for 4 at byte 1 gave 0"):
        list(dataset)
    memory.files.clear()
    with pytest.raises(KeyError, match="mem:"):
        list(dataset.skip_errors(9))


def test_a_file_system_that_cannot_list(register):
    class Unlisted(Memory):
        list = infeed.FileSystem.list

    register("mem://", Unlisted({"mem://d-00000-of-00001": b"a"}))
    assert values(infeed.read_lines("mem://d@1")) == [b"a"]
    with raises("Unimplemented", "cannot list files"):
        names("mem://d*")


def test_a_file_system_can_build_on_another(server, register):
    class Mirror(infeed.HttpFileSystem):
        def stat(self, url):
            return super().stat(url.replace("hub:/", server.url))

        def read(self, file, offset, size):
            moved = dataclasses.replace(file, name=file.name.replace("hub:/", server.url))
            return super().read(moved, offset, size)

    register("hub://", Mirror())
    server.put("a", b"1\n2\n")
    assert values(infeed.read_lines("hub://a")) == [b"1", b"2"]
