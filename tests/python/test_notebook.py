"""What a person sees of a Dataset: its repr, its length and progress bars."""

import io
import sys
import threading

import numpy as np
import pytest
from faulty_server import Fault, FaultyServer
from token_files import write_megatron

import infeed
from infeed import _progress

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def lines(name, count, text="line"):
    infeed.write_file(name, f"{text}\n".encode() * count)
    return name


def test_the_repr_has_files_sizes_stages_and_fields():
    text = infeed.read_lines([lines("a", 300), lines("b", 200)]).shuffle(100).cast("value", str)
    fixed = infeed.read_fixed_length("a", 5).shard(1, 2).cast("value", str)
    assert repr(fixed.batch(50)) == (
        "<Dataset of 3 elements\n"
        "  read_fixed_length: 'a', 1.5 kB, 300 records\n"
        "  -> shard(1, 2) -> cast('value') -> batch(50)\n"
        "  {value: str[-1]}>"
    )
    words = infeed.from_arrays({"value": ["x"]})
    assert repr(infeed.concatenate([text, words]).map(dict)) == (
        "<Dataset\n"
        "  concatenate of\n"
        "    read_lines: 'a' and 1 more file, 2.5 kB\n"
        "    -> shuffle(100) -> cast('value')\n"
        "    from_arrays: 1 record\n"
        "  -> map\n"
        "  {...}>"
    )


def test_the_repr_of_other_sources(tmp_path):
    write_megatron(tmp_path / "tokens", [[[1, 2]], [[3]]])
    assert "tokens.bin', 6 bytes, 2 records\n" in repr(infeed.read_tokens("tokens"))
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"id": np.arange(1200)}), "t.parquet")
    text = repr(infeed.read_parquet("t.parquet"))
    assert "read_parquet: 't.parquet', " in text and " kB, 1,200 records\n" in text


def test_the_repr_stays_short():
    wide = infeed.from_arrays({f"x{n}": [n] for n in range(100)})
    text = repr(infeed.concatenate([wide] * 50))
    assert "and 42 more inputs" in text and "x39: int64, and 60 more}" in text


def test_the_repr_escapes_names_and_hides_secrets():
    ds = infeed.read_lines(lines("a\x1b[2J\nb", 1)).rename({"value": "c\n\u202e"})
    assert repr(ds).replace("\n", "").isprintable() and repr(ds).count("\n") == 3
    with FaultyServer() as server:
        url = server.put("list", b"a\n").replace("//", "//me:hunter2@") + "?key=hunter2"
        text = repr(infeed.read_lines(url).read_file("value", root=url))
    assert "/list" in text and "hunter2" not in text


def test_a_dataset_has_a_len_if_nothing_must_be_read():
    ds = infeed.from_arrays({"id": np.arange(10)})
    assert (len(ds), len(ds.batch(4)), len(ds.shard(0, 3)), len(ds.take(0))) == (10, 3, 4, 0)
    assert ds.take(0)
    for unknown in ds.filter(bool), ds.repeat():
        with pytest.raises(TypeError, match="This Dataset has no len"):
            len(unknown)


@pytest.mark.parametrize(
    ("read", "contents"),
    [
        (infeed.read_lines, b"a\n\n" * 5 + b"last"),
        (infeed.read_csv, b"a,b\n" + b'1,"x\ny"\n\n' * 11),
        (infeed.read_jsonl, b'{"a": 1}\n\n' * 11),
    ],
)
def test_an_index_gives_the_len(read, contents):
    infeed.write_file("data", contents)
    loader = infeed.Loader(read("data").batch(4))
    with pytest.raises(TypeError, match="no len"):
        len(loader)
    infeed.build_index(read("data"))
    assert len(loader) == sum(1 for _ in loader) == 3
    assert len(read("data")) == sum(1 for _ in read("data")) == 11
    infeed.write_file("data", contents + b"\n")
    with pytest.raises(TypeError, match="no len"):
        len(read("data"))


def test_an_index_gives_a_ranks_len_only_under_a_global_shuffle():
    ds = infeed.read_lines(lines("data", 10))
    list(ds.shuffle_global())
    shares = [ds.shuffle_global().shard(rank, 3) for rank in range(3)]
    assert list(map(len, shares)) == [sum(1 for _ in share) for share in shares] == [4, 3, 3]
    for even, steps in ("stop", 1), ("pad", 2):
        batches = shares[0].batch(3, valid="valid", drop_remainder=False)
        assert len(infeed.Loader(batches, even=even, all_reduce=lambda values: values)) == steps
    with pytest.raises(TypeError, match="no len"):
        len(ds.shard(0, 3))


class Screen(io.StringIO):
    """A terminal that tells when some text has appeared."""

    def __init__(self, awaited):
        super().__init__()
        self.awaited, self.appeared = awaited, threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if self.awaited in text:
            self.appeared.set()
        return super().write(text)


def watch(monkeypatch, screen, quiet_seconds=0):
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setenv("TERM", "xterm")
    return screen


def test_counting_shows_a_bar_and_then_clears_it(monkeypatch):
    screen = watch(monkeypatch, Screen("Counting [####################] 100% of 50 bytes"))
    ds = infeed.read_lines(lines("data", 10)).filter(lambda _: screen.appeared.wait(60))
    assert infeed.Loader(ds).count() == 10
    *_, last, blank, rest = screen.getvalue().split("\r")
    assert (blank, rest) == (" " * len(last), "")


@pytest.mark.parametrize(
    "work",
    [
        infeed.build_index,
        lambda ds: list(ds.shuffle_global()),
        lambda ds: next(iter(infeed.Loader(ds.shuffle_global()))),
    ],
)
def test_indexing_shows_a_bar(monkeypatch, work):
    screen = watch(monkeypatch, Screen("Indexing [--------------------] 0% of 500 bytes"))
    with FaultyServer() as server:
        ds = infeed.read_lines(server.put("data", b"line\n" * 100))
        server.decide = lambda _: None if screen.appeared.wait(60) else Fault(status=404)
        work(ds)
    assert screen.appeared.is_set()


def test_quick_work_shows_nothing(monkeypatch):
    screen = watch(monkeypatch, Screen(""), quiet_seconds=3600)
    assert infeed.Loader(infeed.read_lines(lines("data", 10)).shuffle_global()).count() == 10
    assert screen.getvalue() == ""


def test_only_the_first_rank_of_a_terminal_or_notebook_draws(monkeypatch):
    screen = watch(monkeypatch, Screen(""))
    assert _progress._watched_stream() is screen
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    for stream, wanted in (io.StringIO(), None), (None, None), (notebook, notebook):
        monkeypatch.setattr(sys, "stderr", stream)
        assert _progress._watched_stream() is wanted
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank, wanted in ("0", notebook), ("1", None):
        monkeypatch.setenv("RANK", rank)
        assert _progress._watched_stream() is wanted
