"""Memory, descriptors, threads and bytes read follow the job, and not its shape."""

import gzip
import json
import os
import random
import re
from pathlib import Path

import pytest
from cli_support import tar
from remote_support import MIB, sealed, server, values
from support import column, measures_memory, raises

import infeed

__all__ = ["sealed", "server"]

PEAKS = """
    import itertools, json, os, re, sys
    import infeed

    def status(name):
        return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

    folder = sys.argv[1]
    dataset = eval(sys.argv[2])
    before, threads, descriptors = status("VmRSS"), 0, 0
    loader = infeed.Loader(dataset.batch(500), threads=2, **json.loads(sys.argv[3]))
    for batch in loader:
        threads = max(threads, status("Threads"))
        descriptors = max(descriptors, len(os.listdir("/proc/self/fd")))
    print(json.dumps([(status("VmHWM") - before) >> 10, threads, descriptors]))
"""


@pytest.fixture
def peaks(run_script, tmp_path):
    """The MiB that a pass adds, and the most threads and descriptors."""
    return lambda code, **options: json.loads(
        run_script(PEAKS, tmp_path, code, json.dumps(options))
    )


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


@measures_memory
@pytest.mark.parametrize("reader", ["read_lines", "read_csv", "read_tfrecord", "read_files"])
def test_a_window_of_small_files_pins_no_large_buffers(tmp_path, write, peaks, reader):
    contents = b"id,text\n1," + b"x" * 90
    first = write([contents], "0")
    if reader != "read_tfrecord":
        first.write_bytes(contents)
    for i in range(1, 3000):
        os.link(first, tmp_path / str(i))
    assert peaks(f"infeed.{reader}(folder + '/*').shuffle(10_000)")[0] < 40


@measures_memory
def test_a_window_of_captions_pins_no_images(tmp_path, peaks):
    sample = {"jpg": bytes(100_000), "txt": b"A cat"}
    members = {f"{i}.{kind}": contents for i in range(50) for kind, contents in sample.items()}
    (tmp_path / "0").write_bytes(tar(members))
    code = "infeed.read_tar([folder + '/0'] * 60).select('txt').shuffle(10_000)"
    assert peaks(code, memory=32 * MIB)[0] < 100


@measures_memory
@pytest.mark.parametrize("stages", ["", ".shuffle(100)", ".map(lambda r: r)"])
def test_the_inputs_of_a_mix_share_the_budget(write, peaks, stages):
    write([bytes(200)] * 10_000)
    source = f"infeed.read_tfrecord(folder + '/data'){stages}"
    code = f"infeed.mix([{source} for _ in range(300)], [1] * 300).take(20_000)"
    memory, threads, descriptors = peaks(code, memory=64 * MIB)
    assert memory < 128
    assert threads < 120
    assert descriptors < 220


def test_a_wide_mix_is_the_same_in_any_budget_and_resumes(write):
    files = [write([b"%d %d" % (i, n) for n in range(40)], str(i)) for i in range(150)]
    sources = [infeed.read_tfrecord(file).shuffle(9) for file in files]
    dataset = infeed.mix(sources, range(1, 151), until="all").batch(7)
    loader = infeed.Loader(dataset)
    batches, states = zip(*[(batch, loader.state_dict()) for batch in loader], strict=True)
    assert len({value for batch in batches for value in batch["value"]}) == 150 * 40
    assert list(infeed.Loader(dataset, memory=MIB)) == list(batches)
    for step in 1, 500, 850:
        resumed = infeed.Loader(dataset)
        resumed.load_state_dict(states[step])
        assert list(resumed) == list(batches[step + 1 :])


def test_a_mix_of_urls_shares_its_threads_and_its_budget(server, write):
    contents = write([bytes(200)] * 20_000).read_bytes()
    url = server.put("0", contents)
    server.files |= {str(i): server.files["0"] for i in range(60)}
    sources = [infeed.read_tfrecord(f"{url[:-1]}{i}").shuffle(20) for i in range(60)]
    server.take_bytes_sent()
    assert len(values(infeed.mix(sources, [1] * 60).take(2000), memory=32 * MIB)) == 2000
    assert server.take_bytes_sent() < 32 * MIB
    assert server.most_active <= 128 + 64


@pytest.mark.parametrize("reader", [infeed.read_tfrecord, infeed.read_lines])
@pytest.mark.parametrize("sizes", [[9] * 7, [1, 12, 3, 0, 20, 7, 11], [1] * 70])
def test_large_records_are_read_about_once(write, reader, sizes):
    records = [b"%3d" % i + b"x" * (size * 10**6) for i, size in enumerate(sizes)]
    path = write(records)
    if reader is infeed.read_lines:
        path.write_bytes(b"\n".join(records))
    for shuffled in False, True:
        before = bytes_read()
        dataset = reader(path).shuffle(3) if shuffled else reader(path)
        found = column(dataset.truncate("value", 3), "value")
        assert bytes_read() - before < 1.5 * path.stat().st_size
        assert list(map(int, sorted(found) if shuffled else found)) == list(range(len(sizes)))


def test_a_large_record_among_small_ones_loses_nothing(tmp_path):
    rng = random.Random(0)
    lines = [b"%d " % i + b"x" * rng.randrange(2000) for i in range(20_000)]
    for at in 3900, 7000, 7001, 19_000:
        lines[at] += b"x" * rng.randrange(2 * MIB, 6 * MIB)
    (path := tmp_path / "lines").write_bytes(b"\n".join(lines))
    assert values(infeed.read_lines(path)) == lines


def damaged_rows(count):
    bad = range(77, count, 100)
    rows = [b'{"id": %d, "text": "%s"}' % (i, b"x" * 80) for i in range(count)]
    for i in bad:
        rows[i] = rows[i][:-1]
    return b"\n".join(rows), bad


@pytest.mark.parametrize("shuffled", [False, True])
def test_skipping_errors_downloads_a_file_once(server, shuffled):
    contents, bad = damaged_rows(100_000)
    rows = infeed.read_jsonl(server.put("rows", contents))
    rows = rows.shuffle(100) if shuffled else rows
    server.take_bytes_sent()
    loader = infeed.Loader(rows.skip_errors(1000).batch(1000))
    assert sum(len(batch["id"]) for batch in loader) == 100_000 - len(bad)
    assert server.take_bytes_sent() < 1.5 * len(contents)
    for skipped in loader.skipped():
        assert int(re.match(rb'{"id": (\d+)', contents[skipped.error.offset :][:20])[1]) in bad
    with raises("InvalidArgument", r"record (\d*)77 .*Line \d*78,"):
        list(rows)


def test_numbering_many_errors_reads_a_file_only_a_few_times(tmp_path):
    contents, bad = damaged_rows(100_000)
    (path := tmp_path / "rows").write_bytes(contents)
    loader = infeed.Loader(infeed.read_jsonl(path).skip_errors(1000).batch(1000), threads=1)
    before = bytes_read()
    list(loader)
    assert bytes_read() - before < 4 * len(contents)
    assert [skipped.error.record for skipped in loader.skipped()] == list(bad)


def test_numbering_errors_all_through_a_compressed_file_decompresses_it_once_more(tmp_path):
    rows = [b'{"text": "%s"}' % (b"x" * 50_000)] * 1200
    bad = range(5, len(rows), 40)
    for i in bad:
        rows[i] = rows[i][:-1]
    (path := tmp_path / "rows").write_bytes(gzip.compress(b"\r\n".join(rows), 0))
    dataset = infeed.read_jsonl(path, {"text": infeed.Feature("str")}).skip_errors(100)
    loader = infeed.Loader(dataset, threads=1)
    before = bytes_read()
    assert len(list(loader)) == len(rows) - len(bad)
    assert bytes_read() - before < 2.5 * path.stat().st_size
    lines = [re.search(r"Line (\d+)", str(skipped.error))[1] for skipped in loader.skipped()]
    assert lines == [str(i + 1) for i in bad]


def test_skipping_errors_under_a_shuffle_reads_little_more_than_it_gives(tmp_path):
    contents, _ = damaged_rows(300_000)
    (path := tmp_path / "rows").write_bytes(contents)
    rows = infeed.read_jsonl(path).skip_errors(1000).shuffle(100).take(5000)
    before = bytes_read()
    assert len(list(infeed.Loader(rows, threads=1, memory=4 * MIB))) == 5000
    assert bytes_read() - before < len(contents) / 3
