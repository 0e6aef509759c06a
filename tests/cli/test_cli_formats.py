"""The command on every format, and how it tells them apart."""

import functools
import gzip
import http.server
import json
import os
import shlex
import subprocess
import sys
import threading

import pytest
from cli_support import by_name, example, framed, png, put, ramp, report, run, tar, wav

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

CSV = 'id,text\n1,a\n2,"b,\nc"\n3,d\n'
JSONL = "".join(json.dumps({"id": i, "tokens": [7] * i}) + "\n" for i in (1, 2, 3))
TAR = tar({f"{i}.{kind}": b"x" * i for i in (1, 2, 3) for kind in ("txt", "cls")})
SAMPLES = {
    "tfrecord": (framed(ramp(3)), ["tokens"]),
    "csv": (CSV.encode(), ["id", "text"]),
    "jsonl": (JSONL.encode(), ["id", "tokens"]),
    "lines": (b"One, two.\nThree.\nFour\n", ["value"]),
    "tar": (TAR, ["__key__", "cls", "txt"]),
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", SAMPLES)
def test_content_alone_tells_the_format(kind, compress):
    data, fields = SAMPLES[kind]
    inspected = report("inspect", put("data", compress(data)))
    assert list(by_name(inspected["features"])) == fields
    assert inspected["files"][0]["compression"] == ("none" if compress is bytes else "gzip")
    converted = report("convert", "data", "-o", "out")
    for result in (inspected, converted, report("bench", "data"), report("verify", "data")):
        assert (result["format"], result["records"]) == (kind, 3)
    assert list(by_name(report("inspect", converted["output"])["features"])) == fields


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.CSV", "word\nx\ny\n", "csv"),
        ("a.txt", CSV, "lines"),
        ("a.txt", JSONL, "jsonl"),
        ("a.csv", framed(ramp(2)), "tfrecord"),
        ("a", "\ufeff" + JSONL, "jsonl"),
        ("a", CSV.replace(",", ";").encode("utf-16"), "csv"),
        ("a", "{\\rtf is no JSON}\n", "lines"),
        ("a.jpg", b"", "files"),
        ("a", png(2, 2), "files"),
    ],
)
def test_names_settle_what_content_leaves_open(name, data, kind):
    assert report("inspect", put(name, data))["format"] == kind


def test_text_that_begins_like_zlib_is_not_called_compressed():
    assert report("inspect", put("a", "HK is a city.\n"))["files"][0]["compression"] == "none"


def test_an_error_page_under_a_shards_name_does_not_pass():
    assert "is a web page" in run("verify", put("a.tfrecord", "<html>\n"), status=1)[0]


def test_format_overrides_and_unknown_bytes_ask_for_it():
    assert report("inspect", put("a", CSV), "--format", "lines")["records"] == 5
    assert "--record-bytes" in run("inspect", put("b", bytes(range(12))), status=1)[1]
    assert report("bench", "b", "--record-bytes", 4)["records"] == 3
    rest = "--record-bytes 4 --header-bytes 1 --footer-bytes 1 --drop-remainder"
    assert report("verify", "b", *rest.split())["records"] == 2
    assert "--record-bytes" in run("inspect", "b", "-f", "fixed", status=2)[1]


def test_a_flag_of_another_format_is_refused():
    assert (
        "--separator is not for tar" in run("bench", put("a", TAR), "--separator", ";", status=2)[1]
    )


def test_csv_flags():
    put("a.csv", b"Title\n007|1,5|\xe9\n008|-|x\n")
    flags = "--skip-lines 1 --separator | --names id,x,s --decimal , --encoding latin1 --missing -"
    typed = "--feature id=str --feature x=float32 --default x=-1"
    result = report("convert", "a.csv", "-o", "out", *flags.split(), *typed.split())
    rows = [infeed.decode_example(r["value"]) for r in infeed.read_tfrecord(result["output"])]
    assert [(r["id"][0], r["x"][0], r["s"][0].decode()) for r in rows] == [
        (b"007", 1.5, "é"),
        (b"008", -1, "x"),
    ]


@pytest.mark.parametrize(
    ("name", "data", "advice", "flags"),
    [
        ("a.csv", "1,2\n3,4\n", "--no-header", ""),
        ("a.csv", b"s,n\n\xe9,1\n", "--encoding='cp1252'", ""),
        ("a.csv", 'n,s\n1,"a"b\n2,c\n', "--no-quoting", ""),
        ("a.jsonl", '{"n": 1}\n' * 50_000 + '{"n": 1.5}', "--feature", "n=float32"),
        (
            "a.tar",
            tar({"1.a": b"", "1.b": b"", "2.a": b"", "2.b": b"", "3.a": b""}),
            "--default",
            "b=x",
        ),
    ],
    ids=["header", "encoding", "quotes", "type", "member"],
)
def test_errors_advise_flags_that_work(name, data, advice, flags):
    assert advice in run("inspect", put(name, data), status=1)[1]
    run("inspect", name, *shlex.split(f"{advice} {flags}"))


def test_columns_choose_fields():
    for name, data, column in [("a", JSONL, "id"), ("b", CSV, "text")]:
        found = report("inspect", put(name, data), "--columns", column)["features"]
        assert list(by_name(found)) == [column]


def test_bench_counts_the_padding_of_json_lists():
    result = report("bench", put("a", JSONL), "--feature", "tokens=int64[-1]")
    assert result["padding_share"] == pytest.approx(1 - 6 / 9)


def test_a_folder_is_a_record_per_file_unless_it_holds_shards():
    for i in range(4):
        put(f"pets[1]/{'ab'[i % 2]}/{i}.png", png(8 + i, 8))
        put(f"reviews/{i}.txt", "two\nlines\n")
        put(f"shards/{i}", framed(ramp(3)))
    inspected = report("inspect", "pets[1]")
    assert [file["records"] for file in inspected["files"]] == [1] * 4
    assert by_name(inspected["features"])["value"]["media"] == "image"
    assert report("inspect", "pets[1]", "-n", 3)["limited"]
    assert report("inspect", "reviews/")["records"] == 4
    assert report("inspect", "shards")["records"] == 12
    put("shards/4", TAR)
    assert "differ in format" in run("bench", "shards", status=1)[1]
    for i in range(5):
        put(f"pairs/{i}.json", '{"label": 1}')
        put(f"pairs/{i}.png", png(2, 2))
    assert report("inspect", "pairs")["format"] == "files"


@pytest.mark.parametrize(
    ("data", "field", "media", "padding"),
    [
        (tar({f"{i}.png": png(8 * i, 8) for i in (1, 2)}), "png", "image", 0),
        (framed(example({"x": [png(8 * i, 8)]}) for i in (1, 2)), "x", "image", 0),
        (tar({f"{i}.wav": wav(100 * i) for i in (1, 2)}), "wav", "audio", 0.25),
    ],
    ids=["tar", "tfrecord", "audio"],
)
def test_bench_decodes_media(data, field, media, padding):
    result = report("bench", put("data", data), "--crop", 4)
    assert result["decoded"] == [{"name": field, "media": media}]
    assert (result["records"], result["padding_share"]) == (2, padding)
    assert report("bench", "data", "--raw")["decoded"] == []


def test_index_builds_once_and_bench_reads_through_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = put("a", framed(ramp(30))), put("b", framed(ramp(20)))
    first, second = report("index", *files), report("index", *files)
    assert (first["files"], first["files_indexed"], first["records"]) == (2, 2, 50)
    assert (second["files_indexed"], second["records"]) == (0, 50)
    assert report("bench", *files, "--shuffle-global")["records"] == 50
    put("c", gzip.compress((b"x" * 999 + b"\n") * 20_000, 1))
    assert "infeed convert" in run("index", "c", status=1)[1]


def in_python(*args, status=0):
    env = {**os.environ, "PYTHONPATH": os.path.dirname(infeed.__path__[0])}
    command = [sys.executable, "-m", "infeed", *args, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, env=env)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_parquet_is_read_by_the_packages_command():
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for year in (1, 2):
        put(f"table/year={year}/_SUCCESS", "")
        table = pa.table({"n": [1, None], "tokens": [[1], [2, 3]]})
        pq.write_table(table, f"table/year={year}/part.parquet")
    for command in (["inspect"], ["bench"], ["convert", "-o", "out"]):
        result = in_python(*command, "table", "--default", "n=-1")
        assert (result["format"], result["records"]) == ("parquet", 4)
    rows = [infeed.decode_example(r["value"]) for r in infeed.read_tfrecord("out@1")]
    assert [list(row["n"]) for row in rows] == [[1], [-1]] * 2
    assert "year" in rows[0]
    put("table/year=1/cut.parquet", b"PAR1\x15")
    result = in_python("verify", "table", "--default", "n=0", status=1)
    assert result["records"] == 4
    assert ["cut.parquet" in error["message"] for error in result["errors"]] == [True]


@pytest.mark.skipif("INFEED_COMMAND" in os.environ, reason="That may be the package's command.")
def test_each_file_of_a_parquet_table_keeps_its_folders_columns():
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for folder in ("year=1", "year=2", "_temporary"):
        os.makedirs(f"table/{folder}")
        pq.write_table(pa.table({"s": ["a", None]}), f"table/{folder}/part.parquet")
    result = in_python("inspect", "table", "--default", "s=12")
    assert result["records"] == 4
    assert by_name(result["features"])["year"]["present"] == 4


def test_the_stand_alone_program_says_how_to_read_parquet():
    assert "python -m infeed" in run("inspect", put("a", b"PAR1\x15\x04"), status=1)[1]


@pytest.fixture
def url(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://user:hunter2@127.0.0.1:{server.server_port}/{{}}?signature=hunter2".format
        server.shutdown()


@pytest.mark.parametrize("command", ["inspect", "verify", "bench", "convert -o out", "index"])
def test_urls_are_read_and_their_secrets_never_shown(command, url, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    put("good", framed(ramp(3)))
    put("cut", framed(ramp(3))[:-1])
    put("odd", bytes(range(12)))
    out = run(*command.split(), url("good"), "--json")[0]
    assert json.loads(out)["records"] == 3
    for name in ("missing", "odd") if command == "index" else ("missing", "odd", "cut"):
        said = "".join(run(*command.replace("out", name).split(), url(name), status=1))
        assert f"/{name}" in said
        out += said
    out += run("graph", "dump", url("good"), status=2)[1]
    assert "hunter2" not in out


def test_cold_says_that_it_cannot_reach_a_servers_cache(url):
    result = report("bench", url(put("good", framed(ramp(3)))), "--cold")
    assert (result["cold"]["evicted"], result["cold"]["remote_files"]) == (False, 1)
    assert "does nothing for 1 URL" in result["notes"][0]
