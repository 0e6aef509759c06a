"""Inputs of the kinds that fuzzing found faults with, and seeded damage to sound files."""

import io
import json
import random
import zlib

import numpy as np
import pytest
from support import column, raises
from token_files import CODECS, llm_c, megatron

import infeed
from infeed import Feature


@pytest.mark.parametrize("size", [300, 600_000])
@pytest.mark.parametrize("wbits", [15, 31], ids=["zlib", "gzip"])
def test_a_bad_deflate_code_gives_exactly_the_bytes_before_it(tmp_path, wbits, size):
    """ISA-L counts the bytes of a copy that it refuses, though it never wrote them."""
    text = random.Random(0).randbytes(size // 2).hex().encode()
    packer = zlib.compressobj(wbits=wbits)
    copy_from_nowhere = b"\x03\x3e" + bytes(40)
    packed = packer.compress(text) + packer.flush(zlib.Z_FULL_FLUSH) + copy_from_nowhere
    (tmp_path / "data").write_bytes(packed)
    records = infeed.read_fixed_length(tmp_path / "data", 3, compression="auto")
    loader = infeed.Loader(records.skip_errors(1).decode_raw("value", "uint8", [3]).batch(4096))
    assert b"".join(batch["value"].tobytes() for batch in loader) == text
    assert "impossible code" in str(loader.skipped())


def test_a_small_sequence_example_cannot_pad_to_all_memory():
    steps = [[1] * 20_000] + [[1]] * 20_000
    record = infeed.encode_sequence_example({}, {"x": steps})
    parsed = infeed.from_arrays({"value": [record]}).parse_sequence_example(
        {}, {"x": Feature("int64", [-1])}, step_lengths={"x": "lengths"}
    )
    with raises("InvalidArgument", r"20001 steps, and padding each to \[20000\].*2 GiB"):
        list(parsed)


def mutations(contents, count, within=None):
    """With a few bytes changed to extremes, or cut short."""
    rng = random.Random(0)
    for _ in range(count):
        changed = bytearray(contents)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(within or len(changed))
            changed[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, changed[at] ^ 1, *b'"[]{},\\'])
        yield bytes(changed[: rng.randrange(len(changed))] if rng.random() < 0.1 else changed)


def read_or_refused(path, source, field):
    """The field's values, or None after an error that names the file."""
    try:
        return column(source(path), field)
    except infeed.Error as error:
        assert error.code != "Internal" and path.stem in str(error)
        return None


def test_a_damaged_index_never_loses_or_repeats_a_token(tmp_path):
    data, index = megatron([[[1, 2, 3]], [[4], [5, 6]], [], [[7, 8]]])
    (tmp_path / "corpus.bin").write_bytes(data)
    refused = 0
    for changed in mutations(index, 300):
        (path := tmp_path / "corpus.idx").write_bytes(changed)
        documents = read_or_refused(path, infeed.read_tokens, "tokens")
        refused += documents is None
        assert documents is None or [id for ids in documents for id in ids] == list(range(1, 9))
    assert refused > 200


@pytest.mark.parametrize("kind", ["llm.c", "npy"])
def test_a_damaged_header_never_gives_other_tokens(tmp_path, kind):
    np.save(array := io.BytesIO(), np.uint16(range(6)))
    contents, header = (llm_c(range(6)), 12) if kind == "llm.c" else (array.getvalue(), 70)
    for changed in mutations(contents, 150, header):
        (path := tmp_path / "shard").write_bytes(changed)
        windows = read_or_refused(path, lambda path: infeed.read_tokens(path, 6), "tokens")
        assert windows in (None, [list(range(6))])


def test_damaged_json_is_read_as_python_reads_it_or_refused(tmp_path):
    text = b'{"v": [1, "]"], "data": [{"a": "x\\"y"}, {"a": "z"}], "w": {"k": 2}}'
    for changed in mutations(text, 300):
        (path := tmp_path / "table").write_bytes(changed)
        features = {"a": Feature("json")}
        got = read_or_refused(path, lambda p, f=features: infeed.read_json(p, f, "data"), "a")
        try:
            expected = [record.get("a") for record in json.loads(changed)["data"]]
        except (ValueError, KeyError):
            continue
        assert got == expected


@pytest.mark.parametrize("codec", ["xz", "bzip2"])
def test_damage_to_a_stream_with_checksums_is_noticed(tmp_path, codec):
    lines = [b"%d" % (n * n) for n in range(50)]
    for changed in mutations(CODECS[codec](b"\n".join(lines)), 100):
        (path := tmp_path / "packed").write_bytes(changed)
        got = read_or_refused(path, lambda p: infeed.read_lines(p, compression=codec), "value")
        assert got in (None, lines) or changed == b""


def test_what_precedes_damage_to_xz_does_not_depend_on_buffers(tmp_path):
    """liblzma notices that a chunk is overrun only when its output is full."""
    packed = bytearray(CODECS["xz"](b"a" * 500_000))
    packed[28] -= 50  # The first chunk's stored size.
    (tmp_path / "packed").write_bytes(packed)
    records = infeed.read_fixed_length(tmp_path / "packed", 50, compression="xz").skip_errors(1)
    counts = set()
    for memory in 1 << 16, 1 << 18, 1 << 28:
        loader = infeed.Loader(records.batch(1000), memory=memory)
        counts.add(sum(len(batch["value"]) for batch in loader))
        assert len(loader.skipped()) == 1
    assert len(counts) == 1
