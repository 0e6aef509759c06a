"""Writers of the formats that read_tokens and the decoders read."""

import bz2
import lzma
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa

DTYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8, "uint32": 9}
CODECS = {
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": lambda data: bz2.compress(data, 1),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def megatron(documents, dtype="uint16"):
    """The contents of a .bin and an .idx. Each document is a list of sequences."""
    sequences = [np.asarray(sequence, dtype) for document in documents for sequence in document]
    lengths = np.int32([len(sequence) for sequence in sequences])
    pointers = (np.cumsum(lengths, dtype="int64") - lengths) * np.dtype(dtype).itemsize
    bounds = np.cumsum([0, *map(len, documents)], dtype="int64")
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, DTYPE_CODES[dtype], len(lengths), len(bounds))
    data = b"".join(sequence.tobytes() for sequence in sequences)
    return data, head + lengths.tobytes() + pointers.tobytes() + bounds.tobytes()


def write_megatron(prefix, documents, dtype="uint16"):
    for extension, contents in zip(["bin", "idx"], megatron(documents, dtype), strict=True):
        Path(f"{prefix}.{extension}").write_bytes(contents)
    return str(prefix)


def llm_c(tokens, version=1):
    magic, dtype = {1: (20240520, "uint16"), 7: (20240801, "uint32")}[version]
    head = struct.pack("<3i", magic, version, len(tokens)).ljust(1024, b"\0")
    return head + np.asarray(tokens, dtype).tobytes()
