"""Turns files into padded batches for a training loop.

Describe the data as a `Dataset`, starting from a source such as `read_tfrecord`, and run it with
a `Loader`.
"""

from infeed._core import __version__
from infeed._dataset import Dataset, Feature, Field
from infeed._error import Error
from infeed._example import (
    decode_example,
    decode_sequence_example,
    encode_example,
    encode_sequence_example,
)
from infeed._files import (
    FileInfo,
    detect_compression,
    expand_files,
    matching_files,
    read_file,
    sharded_filename,
    sharded_filespec,
    write_file,
)
from infeed._loader import Loader, LoaderStats
from infeed._sources import read_files, read_tfrecord
from infeed._writer import RecordWriter

__all__ = [
    "Dataset",
    "Error",
    "Feature",
    "Field",
    "FileInfo",
    "Loader",
    "LoaderStats",
    "RecordWriter",
    "__version__",
    "decode_example",
    "decode_sequence_example",
    "detect_compression",
    "encode_example",
    "encode_sequence_example",
    "expand_files",
    "matching_files",
    "read_file",
    "read_files",
    "read_tfrecord",
    "sharded_filename",
    "sharded_filespec",
    "write_file",
]
