"""readers.jsonl: the five readers, fed from a FIFOQueue of file names."""

import functools
from collections.abc import Sequence
from typing import Any

from . import random_readers, wire
from .file_contents import compress, flip, tfrecords
from .handles import FIFO, FIXED, IDENTITY, TEXT, TFRECORD, WHOLE_FILE, Queue, Reader, work_queue
from .suite import Suite
from .tensors import Json, strings, tensor

MISSING = "files/readers/missing"
LETTERS = b"abcdefghijklmnopqrstuvwxyz"


def _read_all(
    suite: Suite,
    kind: str,
    name: str,
    files: Sequence[str],
    n: int | None = None,
    errors: int = 1,
    **attributes: Any,
) -> None:
    with suite.case(name) as case:
        reader = Reader(case, kind, **attributes)
        if reader.exists:
            reader.drain(work_queue(case, files), n, errors)


def _samples(suite: Suite) -> dict[str, tuple[str, Json, list[str]]]:
    """For each reader: its kind, its attributes and two files it can read."""
    text = [suite.file("a.txt", b"a1\na2\na3\n"), suite.file("b.txt", b"b1\nb2\n")]
    records = [
        suite.file("a.tfr", tfrecords([b"a1", b"a2", b"a3"])),
        suite.file("b.tfr", tfrecords([b"b1"])),
    ]
    return {
        "identity": (IDENTITY, {}, ["x", "y"]),
        "whole_file": (WHOLE_FILE, {}, text),
        "text": (TEXT, {}, text),
        "fixed": (FIXED, {"record_bytes": 3}, text),
        "tfrecord": (TFRECORD, {}, records),
    }


def _every_reader(suite: Suite) -> None:
    for label, (kind, attributes, files) in _samples(suite).items():
        read_all = functools.partial(_read_all, suite, kind, **attributes)
        read_all(f"{label}/two_files", files)
        read_all(f"{label}/up_to_2", files, n=2)
        read_all(f"{label}/up_to_100", files, n=100)
        read_all(f"{label}/missing_file", [MISSING, files[1]], errors=2)
        with suite.case(f"{label}/blocks_while_queue_is_open") as case:
            Reader(case, kind, **attributes).drain(work_queue(case, files[1:], close=False), n=5)
        with suite.case(f"{label}/reset") as case:
            reader, queue = Reader(case, kind, **attributes), work_queue(case, files)
            reader.read(queue)
            reader.reset()
            reader.drain(queue)
        with suite.case(f"{label}/state") as case:
            reader, queue = Reader(case, kind, **attributes), work_queue(case, files)
            reader.serialize()
            reader.read(queue)
            state = reader.serialize() or strings("")
            reader.read(queue)
            reader.serialize()
            reader.restore(state)
            reader.serialize()
            reader.read(queue)


def _queue_and_state(suite: Suite) -> None:
    text = _samples(suite)["text"][2]
    _read_all(suite, IDENTITY, "identity/empty_and_binary_names", ["", "\0", "é"])
    _read_all(suite, IDENTITY, "identity/closed_empty_queue", [], errors=2)
    odd_files = [suite.file("empty", b""), suite.file("binary", b"\0\xff\r\n\x1a")]
    _read_all(suite, WHOLE_FILE, "whole_file/empty_and_binary", odd_files)
    _read_all(suite, WHOLE_FILE, "whole_file/directory", ["files/readers", text[1]], errors=3)
    _read_all(suite, TEXT, "text/up_to_exact_file_length", text, n=3)
    with suite.case("text/up_to_zero") as case:
        queue = work_queue(case, text)
        Reader(case, TEXT).read(queue, 0)
        queue.size()
    with suite.case("text/up_to_negative") as case:
        Reader(case, TEXT).read(work_queue(case, text), -1)
    with suite.case("text/takes_one_name_at_a_time") as case:
        reader, queue = Reader(case, TEXT), work_queue(case, text[::-1])
        for _ in range(3):
            reader.read(queue)
            queue.size()
    elements = {
        "int32": [tensor("int32", 1)],
        "two_components": [strings("x"), strings("y")],
        "two_names": [strings(["x", "y"])],
        "one_name_in_a_matrix": [strings([["x"]])],
    }
    for name, element in elements.items():
        with suite.case(f"identity/queue_of_{name}") as case:
            queue = Queue(case, FIFO, [part["dtype"] for part in element], [])
            queue.enqueue(*element)
            Reader(case, IDENTITY).read(queue)
            queue.size()

    def state(started: int, finished: int, produced: int) -> bytes:
        fields = enumerate((started, finished, produced), start=1)
        return b"".join(wire.number(field, value) for field, value in fields)

    states = {
        "empty": b"",
        "made_up": state(300, 300, 300),
        "garbage": b"garbage",
        "truncated": state(1, 1, 1)[:-1],
        "negative": state(1, 1, -1),
        "work_in_progress": state(2, 1, 1) + wire.chunk(4, b"z"),
        "more_finished_than_started": state(1, 2, 1),
    }
    for name, content in states.items():
        with suite.case(f"identity/restore_{name}") as case:
            reader, queue = Reader(case, IDENTITY), work_queue(case, ["x", "y"])
            reader.read(queue)
            reader.restore(strings(content))
            reader.read(queue)


def _text(suite: Suite) -> None:
    contents = {
        "crlf": b"a\r\n\r\nb\r\n",
        "lone_cr": b"a\rb\nc\r\r\n",
        "only_cr_endings": b"a\rb\r",
        "last_line_is_cr": b"a\n\r",
        "no_final_newline": b"a\nb",
        "empty_lines": b"\n\na\n\n",
        "bom_nul_and_high_bytes": b"\xef\xbb\xbfa\0b\n \xff\t\n",
    }
    for name, content in contents.items():
        _read_all(suite, TEXT, f"text/{name}", [suite.file(f"{name}.txt", content)])
    text, empty = _samples(suite)["text"][2], suite.file("empty", b"")
    _read_all(suite, TEXT, "text/empty_files", [empty, text[1], empty, empty])
    _read_all(suite, TEXT, "text/empty_files_up_to", [empty, text[1], empty, empty], n=5)
    for skip in (-1, 1, 2, 3, 4):
        _read_all(suite, TEXT, f"text/skip_{skip}", text, skip_header_lines=skip)


def _fixed(suite: Suite) -> None:
    twelve, empty = suite.file("twelve", LETTERS[:12]), suite.file("empty", b"")
    read_all = functools.partial(_read_all, suite, FIXED)
    layouts = {  # Header, record, footer, hop.
        "header": (4, 4, 0, 0),
        "footer": (0, 4, 4, 0),
        "header_and_footer": (1, 3, 2, 0),
        "partial_record": (0, 5, 0, 0),
        "partial_record_before_footer": (0, 4, 1, 0),
        "overlapping_hop": (0, 6, 0, 2),
        "skipping_hop": (0, 2, 0, 5),
        "hop_past_end": (0, 2, 0, 20),
        "hop_header_and_footer": (1, 4, 2, 3),
        "record_longer_than_file": (0, 13, 0, 0),
        "footer_longer_than_file": (0, 1, 13, 0),
        "header_is_whole_file": (12, 1, 0, 0),
        "negative_header": (-1, 1, 0, 0),
        "negative_record": (0, -1, 0, 0),
        "negative_footer": (0, 1, -1, 0),
        "negative_hop": (0, 1, 0, -1),
    }
    keys = ("header_bytes", "record_bytes", "footer_bytes", "hop_bytes")
    for name, layout in layouts.items():
        read_all(f"fixed/{name}", [twelve], **dict(zip(keys, layout, strict=True)))
    read_all("fixed/empty_file", [empty, twelve], record_bytes=6)
    read_all(
        "fixed/header_longer_than_file",
        [empty, twelve],
        errors=2,
        header_bytes=2,
        record_bytes=5,
    )
    with suite.case("fixed/zero_record_bytes") as case:
        Reader(case, FIXED, record_bytes=0).read(work_queue(case, [empty]), 4)
    for encoding in ("GZIP", "ZLIB"):
        label = encoding.lower()
        packed = compress(LETTERS, encoding)
        whole, cut = suite.file(f"abc.{label}", packed), suite.file(f"cut.{label}", packed[:-15])
        read = functools.partial(read_all, record_bytes=8, encoding=encoding)
        read(f"fixed/{label}", [whole])
        read(f"fixed/{label}_hop", [whole], header_bytes=2, footer_bytes=3, hop_bytes=5)
        read(f"fixed/{label}_truncated", [cut])
        read(f"fixed/{label}_of_plain_file", [twelve])
    read_all(
        "fixed/unknown_encoding",
        [suite.file("abc.gzip", compress(LETTERS, "GZIP"))],
        record_bytes=20,
        encoding="gzip",
    )


def _tfrecord(suite: Suite) -> None:
    read_all = functools.partial(_read_all, suite, TFRECORD)
    records = [b"first", b"", b"\0\xff" * 3]
    plain, follower = tfrecords(records), _samples(suite)["tfrecord"][2][1]
    for compression in ("", "GZIP", "ZLIB"):
        label = compression.lower() or "plain"
        read = functools.partial(read_all, compression_type=compression)
        content = tfrecords(records, compression)
        whole = suite.file(f"{label}.tfr", content)
        read(f"tfrecord/{label}_with_zero_length_record", [whole])
        read(f"tfrecord/{label}_zero_byte_file", [suite.file("empty", b""), whole], n=5)
        if not compression:
            continue
        read(
            f"tfrecord/{label}_no_records",
            [suite.file(f"none.{label}", tfrecords([], compression))],
        )
        read(f"tfrecord/{label}_of_plain_file", [follower])
        read_all(f"tfrecord/plain_of_{label}_file", [whole])
        damaged = {
            "truncated": content[: len(content) // 2],
            "trailer_cut_off": content[:-4],
            "flipped_bit": flip(content, len(content) // 2),
            "flipped_trailer": flip(content, -1),
            "two_streams": content * 2,
        }
        for name, bad in damaged.items():
            read(f"tfrecord/{label}_{name}", [suite.file(f"{name}.{label}", bad)])
    read_all("tfrecord/unknown_compression", [follower], compression_type="LZ4")
    third = len(tfrecords(records[:2]))
    damaged = {
        "cut_in_length": plain[: third + 4],
        "cut_after_header": plain[: third + 12],
        "cut_in_data": plain[: third + 14],
        "cut_in_data_crc": plain[:-1],
        "flipped_length": flip(plain, third),
        "flipped_length_crc": flip(plain, third + 8),
        "flipped_data": flip(plain, third + 12),
        "flipped_data_crc": flip(plain, -1),
    }
    files = {name: suite.file(f"{name}.tfr", bad) for name, bad in damaged.items()}
    for name, file in files.items():
        read_all(f"tfrecord/{name}", [file])
    bad = files["flipped_data"]
    read_all("tfrecord/reads_after_damage", [bad, follower], errors=3)
    read_all("tfrecord/up_to_meets_damage", [bad], n=5)
    with suite.case("tfrecord/reset_leaves_damaged_file") as case:
        reader, queue = Reader(case, TFRECORD), work_queue(case, [bad, follower])
        reader.drain(queue)
        reader.reset()
        reader.drain(queue)


def directed(suite: Suite) -> None:
    _every_reader(suite)
    _queue_and_state(suite)
    _text(suite)
    _fixed(suite)
    _tfrecord(suite)


seeded = random_readers.seeded
