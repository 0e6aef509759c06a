"""Inputs of the kinds that fuzzing found faults with."""

import random
import zlib

import pytest
from support import raises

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
