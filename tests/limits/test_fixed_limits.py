"""The limits that no option moves, from both sides, with little memory and time."""

import contextlib
import gzip
import os
import re
import resource
import struct

import numpy as np
import pytest
from cli_support import ROOT, example, framed, put
from faulty_server import Fault, FaultyServer
from sound import encode
from support import SANITIZED, raises, room_for

import infeed


def numbers():
    return infeed.from_arrays({"x": np.arange(3)})


def image(channels=3):
    return infeed.from_arrays({"x": np.zeros((1, 2, 2, channels), np.uint8)})


def samples():
    return infeed.from_arrays({"x": np.zeros((1, 1000), np.float32)})


def clip_at(rate):
    return infeed.from_arrays({"value": [encode(np.zeros(4), rate=rate)]})


def deep_json(depth):
    nested = min(depth, 1024) if SANITIZED else depth  # Its stack frames are many times larger.
    put("deep.jsonl", '{"a":' * nested + "1" + "}" * nested)
    return list(infeed.read_jsonl("deep.jsonl", max_json_depth=depth).cast("a", "str"))


def npy_axes(count):
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({'1,' * count})}}\n".encode()
    put("a.npy", b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + b"x")
    return list(infeed.read_files("a.npy").decode_npy("value"))


def groups(depth):
    put("groups", framed([b"\x1b" * depth + b"\x1c" * depth + example({"x": [1]})]))
    return list(infeed.read_tfrecord("groups").parse_example({"x": infeed.Feature("int64")}))


def far_in_frame(offset):
    put("far.gz", gzip.compress(b"x" * (offset - 1) + b"\ny", 1))
    return list(infeed.read_lines("far.gz").shuffle_global())


def redirects(count):
    with FaultyServer() as server:
        server.put("0", b"x")
        server.decide = lambda request: (
            Fault(302, headers={"Location": f"/{int(request.path) - 1}"})
            if request.path != "0"
            else None
        )
        return list(infeed.read_lines(f"{server.url}/{count}"))


def chain(count):
    data = numbers()
    for _ in range(count - 1):
        data = data.take(9)
    loader = infeed.Loader(data)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert len(list(loader)) == 2


def empty_passes(count):
    passes = iter(range(999))
    data = infeed.from_iterable(lambda: [{"x": 1}] * (next(passes) >= count))
    return list(infeed.Loader(data, steps=1))


# By some words of their rows in the manual: the most, and what tries a value.
LIMITS = {
    "`threads`": (4096, lambda n: list(infeed.Loader(numbers(), threads=n))),
    "`concurrency`": (1024, lambda n: numbers().map(dict, concurrency=n)),
    "`processes`": (1024, lambda n: numbers().map(dict, processes=n)),
    "`world`": (1 << 24, lambda n: list(infeed.read_lines(put("a", "x\n")).shard(n - 1, n))),
    "Stages": (400, chain),
    "`max_json_depth`": (4096, deep_json),
    "side": (1 << 24, lambda n: image().center_crop("x", (1, n))),
    "Channels": (16, lambda n: list(image(n).resize("x", (1, 1)))),
    "sample rates": (4096, lambda n: list(clip_at(1).decode_audio("value", resample=n))),
    "`n_fft`": (65_536, lambda n: list(samples().log_mel("x", "plain", rate=8000, n_fft=n))),
    "`bands`": (4096, lambda n: list(samples().log_mel("x", "plain", rate=8000, bands=n))),
    "`kernel_size`": (1001, lambda n: list(image().gaussian_blur("x", n + 1 - n % 2))),
    "`num_ops`": (1000, lambda n: list(image().rand_augment("x", n))),
    "Axes": (64, npy_axes),
    "groups": (100, groups),
    "frame": (4 << 20, far_in_frame),
    "Redirects": (10, redirects),
    "fixed-length": (1 << 60, lambda n: list(infeed.read_fixed_length(put("a", ""), n))),
    "Empty passes": (99, empty_passes),
}


def bomb(head=b""):
    """A megabyte of gzip that holds a gigabyte."""
    return gzip.compress(head) + gzip.compress(b"x" * (16 << 20), 1) * 64


def try_all_within_caps():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Each core gets a thread.
    resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
    with contextlib.nullcontext() if SANITIZED else room_for(490, "VmData"):
        try_all()


def try_all():
    for name, (most, attempt) in LIMITS.items():
        print(name)
        attempt(most)
        with pytest.raises(infeed.Error) as caught:
            attempt(most + 1)
        assert caught.value.code != "Internal"

    limits = {"max_line_bytes": 1 << 20, "max_record_bytes": 1 << 20}
    for read, data in [
        (infeed.read_lines, bomb()),
        (infeed.read_jsonl, bomb(b'{"a": "')),
        (infeed.read_csv, bomb(b'a,b\n1,"')),
        (infeed.read_files, bomb()),
    ]:
        with raises("ResourceExhausted", "max_(line|record)_bytes"):
            list(read(put("bomb", data), compression="gzip", **limits))


def test_each_admits_its_value_and_no_more(run_script, in_tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore")
    monkeypatch.setenv("no_proxy", "*")
    run_script("import test_fixed_limits; test_fixed_limits.try_all_within_caps()")


def test_the_manual_has_each():
    table = (ROOT / "docs/formats.md").read_text().split("| Fixed limit on |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.+) \| ([\d,]+) \|$", table, re.MULTILINE)
    found = {
        name: int(most.replace(",", "")) for row, most in rows for name in LIMITS if name in row
    }
    assert found == {name: most for name, (most, _) in LIMITS.items()}
    assert len(rows) == len(LIMITS)
