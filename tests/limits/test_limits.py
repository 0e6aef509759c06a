"""Each limit from both sides, in Python and in the command; and lengths that lie."""

import asyncio
import gzip
import inspect
import io
import json
import os
import re
import struct
import tarfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from cli_support import ROOT, example, framed, png, put, run, tar, wav, with_checksum
from support import measures_memory

import infeed
from infeed import Dataset, Feature

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def zstd_frame(header, content):
    """With `content` as its one block, stored as it is."""
    return b"\x28\xb5\x2f\xfd" + header + (len(content) << 3 | 1).to_bytes(3, "little") + content


def window(exponent, eighths=0):
    return bytes([0, (exponent - 10) << 3 | eighths])


class Case(NamedTuple):
    option: str
    needed: int  # The least value of the option with which the files can be read.
    read: Callable[..., Dataset]
    files: dict[str, bytes]
    spec: str = ""
    flags: str = ""


def then(source, stage, *arguments):
    return lambda files, **limit: getattr(source(files), stage)(*arguments, **limit)


def tokens(files):
    return infeed.read_tfrecord(files).parse_example({"t": Feature("int64", [-1])})


def fixed(files, **limit):
    return infeed.read_fixed_length(files, 100, **limit)


BIG = 100_000
RECORD = framed([b"x" * 284])
SHARDS = {f"a-{i:05}-of-00003": b"x\n" for i in range(3)}
GRID = {f"{i}{j}": b"x\n" for i in range(2) for j in range(3)}
RAGGED = {"a": framed([example({"t": [1] * 10}), example({"t": [1]})])}
NESTED = b'{"a": [[[{"b": 1}]]]}\n'
CASES = {
    "tfrecord": Case("max_record_bytes", 284, infeed.read_tfrecord, {"a": RECORD}),
    "gzip": Case(
        "max_record_bytes", BIG, infeed.read_tfrecord, {"a": gzip.compress(framed([bytes(BIG)]))}
    ),
    "file": Case("max_record_bytes", 99, infeed.read_files, {"a": b"x" * 99}, flags="-f files"),
    "fixed": Case("max_record_bytes", 100, fixed, {"a": bytes(200)}, flags="--record-bytes 100"),
    "line": Case("max_line_bytes", 99, infeed.read_lines, {"a": b"x\n" + b"x" * 99 + b"\r\nx"}),
    "long-line": Case("max_line_bytes", 9 * BIG, infeed.read_lines, {"a": b"x" * 9 * BIG}),
    "csv": Case("max_line_bytes", 7, infeed.read_csv, {"a.csv": b'a,b\n1,"2\n3"\n'}),
    "jsonl": Case("max_line_bytes", len(NESTED) - 1, infeed.read_jsonl, {"a": NESTED}),
    "depth": Case("max_json_depth", 5, infeed.read_jsonl, {"a": NESTED}),
    "pixels": Case(
        "max_pixels",
        60_000,
        then(infeed.read_files, "decode_image", "value"),
        {"a.png": png(300, 200)},
    ),
    "audio": Case(
        "max_samples", 500, then(infeed.read_files, "decode_audio", "value"), {"a.wav": wav(500)}
    ),
    "window": Case(
        "max_window_bytes", 11 << 17, infeed.read_tfrecord, {"a": zstd_frame(window(20, 3), RECORD)}
    ),
    "one-segment": Case(
        "max_window_bytes",
        300,
        infeed.read_tfrecord,
        {"a": zstd_frame(b"\x60" + struct.pack("<H", 300 - 256), RECORD)},
    ),
    "batch": Case("max_batch_bytes", 160, then(tokens, "batch", 2), RAGGED),
    "bucket": Case("max_batch_bytes", 160, then(tokens, "bucket", "t", [99], 2), RAGGED),
    "by-length": Case("max_batch_bytes", 160, then(tokens, "batch_by_length", "t", 99), RAGGED),
    "shards": Case("max_shards", 3, infeed.read_lines, SHARDS, "a@3"),
    "ranges": Case("max_shards", 6, infeed.read_lines, GRID, "{0..1}{2..0}"),
    "expand": Case("max_shards", 3, infeed.expand_files, SHARDS, "a-?????-of-00003"),
}
CODES = ("ResourceExhausted", "InvalidArgument")


def prepared(name):
    case = CASES[name]
    names = [put(file, data) for file, data in case.files.items()]
    return case, case.spec or names[0]


def has_number(number, message):
    return re.search(rf"\b{number}\b", message.replace(",", ""))


@pytest.mark.parametrize("name", CASES)
def test_a_limit_admits_its_value_and_no_more(name):
    case, spec = prepared(name)
    assert list(case.read(spec))
    assert list(case.read(spec, **{case.option: case.needed}))
    with pytest.raises(infeed.Error, match=case.option) as caught:
        list(case.read(spec, **{case.option: case.needed - 1}))
    assert caught.value.code in CODES
    assert has_number(case.needed - 1, caught.value.message)


@pytest.mark.parametrize("name", CASES)
def test_the_command_has_a_flag_for_it(name):
    case, spec = prepared(name)
    flag = "--" + case.option.replace("_", "-")
    command = ["bench", spec, *case.flags.split(), flag]
    run(*command, case.needed)
    err = run(*command, case.needed - 1, status=1)[1]
    assert err.split()[1].rstrip(":") in CODES
    assert flag in err
    assert has_number(case.needed - 1, err)
    assert "made at" not in err


def test_the_table_has_each_limit_with_its_real_default():
    def number(text):
        found = re.fullmatch(r"(\d+) ?([MG]iB)?", text.replace(",", ""))
        return int(found[1]) << {None: 0, "MiB": 20, "GiB": 30}[found[2]]

    defaults = dict(infeed._file_source._LIMITS)
    stages = (Dataset.read_file, Dataset.decode_image, Dataset.decode_audio, Dataset.batch)
    for function in (infeed.read_jsonl, *stages):
        parameters = inspect.signature(function).parameters
        defaults |= {name: p.default for name, p in parameters.items() if name.startswith("max_")}
    manual = (ROOT / "docs/formats.md").read_text()
    rows = re.findall(r"^\|[^|]+\| ([^|]+) \| `(max_\w+)`[^|]*\| `(--\S+)`", manual, re.MULTILINE)
    assert {option: number(default) for default, option, _ in rows} == defaults
    assert set(defaults) == {case.option for case in CASES.values()}
    with_default = r"(--max-\S+)(?:(?!\n +--).)*?\(default: (\w+)\)"
    shown = dict(re.findall(with_default, run("bench", "--help")[0], re.S))
    assert {flag: number(default) for default, _, flag in rows} == {
        flag: number(default) for flag, default in shown.items()
    }


def test_records_before_a_frame_over_the_limit_arrive():
    put("a", zstd_frame(window(10), RECORD) + zstd_frame(window(31), RECORD))
    assert len(list(infeed.read_tfrecord("a"))) == 2
    records = iter(infeed.read_tfrecord("a", max_window_bytes=1 << 30))
    assert len(next(records)["value"]) == 284
    with pytest.raises(infeed.Error, match="max_window_bytes") as caught:
        next(records)
    assert (caught.value.code, caught.value.record) == ("ResourceExhausted", 1)


def test_a_vast_spec_is_refused_before_any_file_is_sought():
    for spec in ("a@2000000000", "{0..99999}/{0..99999}", "{1..4000}/a@4000"):
        with pytest.raises(infeed.Error, match=r"ResourceExhausted.*max_shards"):
            infeed.read_tfrecord(spec)


def lies(size):
    """Tiny files that claim about `size` bytes, by the name of what reads them."""
    header = with_checksum(struct.pack("<Q", size))
    member = tarfile.TarInfo("b.bin")
    member.size = size
    archive = tar({"a.bin": b"x"})[:1024] + member.tobuf(tarfile.GNU_FORMAT) + bytes(1024)
    member.type = tarfile.GNUTYPE_LONGNAME
    array = io.BytesIO()
    described = {"descr": "|u1", "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(array, described)
    side = int((size // 3) ** 0.5)
    sound = wav(50)
    most = min(size, 0x7FF00000)  # Streaming writers put larger ones for "to the end".
    return {
        "tfrecord.plain": header + b"x" * 99,
        "tfrecord.gzip": gzip.compress(header + b"x" * 99),
        "tar.plain": archive,
        "tar.gzip": gzip.compress(archive),
        "tar.name": member.tobuf(tarfile.GNU_FORMAT) + bytes(1024),
        "example.field": framed([b"\x0a\xff\xff\xff\xff\x07"]),
        "decode_npy.shape": array.getvalue() + b"x",
        "decode_image.png": png(side, side),
        "decode_audio.wav": sound[:4]
        + struct.pack("<I", most + 36)
        + sound[8:40]
        + struct.pack("<I", most)
        + sound[44:],
    }


MEASURE = """
    import json, os, re, sys
    import infeed

    def peaks():
        status = open("/proc/self/status").read()
        return [int(kib) >> 10 for kib in re.findall(r"Vm(?:Peak|HWM):\\s+(\\d+)", status)]

    def source(name):
        kind = name.split(".")[0]
        if kind == "example":
            return infeed.read_tfrecord(name).parse_example({"t": infeed.Feature("int64", [-1])})
        if kind.startswith("decode"):
            return getattr(infeed.read_files(name), kind)("value")
        return getattr(infeed, "read_" + kind)(name)

    found = {}
    for name in sys.argv[1:]:
        before, code = peaks(), None
        try:
            list(infeed.Loader(source(name), threads=1))
        except infeed.Error as error:
            code = error.code
        found[name] = [code, *(now - then for now, then in zip(peaks(), before))]
    print(json.dumps(found))
"""


@pytest.mark.parametrize("size", [700 << 20, 1 << 50], ids=["under-the-limits", "over-them"])
@measures_memory
def test_a_length_that_lies_causes_no_large_allocation(size, run_script, monkeypatch):
    files = {"tfrecord.honest": RECORD, **lies(size)}
    # zstd reserves addresses for a window that is allowed, but touches only what it uses.
    files["tfrecord.window"] = zstd_frame(window(31 if size < 1 << 31 else 41), RECORD)[:-1]
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(infeed.__path__[0]))
    found = json.loads(run_script(MEASURE, *(put(name, data) for name, data in files.items())))
    assert found.pop("tfrecord.honest")[0] is None
    for name, (code, reserved_mib, resident_mib) in found.items():
        assert code in ("DataLoss", *CODES), name
        assert resident_mib < 50, name
        assert reserved_mib < 400 or name == "tfrecord.window", name


@pytest.mark.parametrize("name", ["batch", "bucket", "by-length"])
def test_a_batch_that_is_too_large_names_its_largest_record(name):
    case = CASES[name]
    put("a.tfrecord", framed([example({"t": [1] * size}) for size in (1, 10)]))
    with pytest.raises(infeed.Error, match=r"largest is record 1 of 'a\.tfrecord'"):
        list(case.read("a.tfrecord", max_batch_bytes=100))


@pytest.mark.parametrize("method", ["dequeue_many", "try_dequeue_up_to", "async_dequeue_many"])
def test_a_queue_keeps_the_elements_of_a_batch_that_is_too_large(method):
    queue = infeed.PaddingFIFOQueue(["int64"], [[-1]])
    for size in (1, 10):
        queue.enqueue(np.ones(size, np.int64))

    def dequeue(limit):
        result = getattr(queue, method)(2, max_batch_bytes=limit)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    with pytest.raises(infeed.Error, match=r"159.*element 1.*max_batch_bytes") as caught:
        dequeue(159)
    assert caught.value.code == "ResourceExhausted"
    assert dequeue(160)[0].shape == (2, 10)
