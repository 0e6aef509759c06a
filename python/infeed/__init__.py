"""Turns files into padded batches for a training loop.

Describe the data as a `Dataset`, starting from a source such as `read_tfrecord`, and run it with
a `Loader`. TensorFlow's queues, readers and runners are the layer underneath, and are public too.
"""

import importlib as _importlib
import typing as _typing

from infeed._combine import concatenate, mix
from infeed._core import DeviceArray, __version__, cuda_device_count
from infeed._dataset import POSITION, Dataset
from infeed._error import Error
from infeed._example import (
    decode_example,
    decode_sequence_example,
    encode_example,
    encode_sequence_example,
)
from infeed._fields import Feature, Field
from infeed._file_source import SourceOptions
from infeed._file_system import (
    FileSystem,
    HttpFileSystem,
    HubFileSystem,
    RandomAccessFile,
    S3FileSystem,
    redact_url,
    register_file_system,
    set_disk_cache,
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
from infeed._graph import (
    CodeLocation,
    GraphDump,
    GraphOpCreation,
    Location,
    dump_graph,
    read_graph_dump,
    to_dot,
)
from infeed._loader import Loader, Skipped
from infeed._queue import Queue
from infeed._queue_kinds import (
    FIFOQueue,
    PaddingFIFOQueue,
    PriorityQueue,
    RandomShuffleQueue,
    list_container,
    reset_container,
)
from infeed._s3_keys import S3Keys
from infeed._sequence import from_sequence
from infeed._sources import (
    find_classes,
    from_arrays,
    from_iterable,
    from_queue,
    read_files,
    read_fixed_length,
    read_lines,
    read_tar,
    read_tfrecord,
    read_tokens,
)
from infeed._tables import read_csv, read_json, read_jsonl
from infeed._wait import StopToken
from infeed._writer import RecordWriter

# Loaded on first use, which keeps `import infeed` quick.
_LAZY = {
    "_arrow": ("read_arrow",),
    "_benchmark": ("BenchmarkResult", "benchmark", "default_threads"),
    "_coordinator": ("Coordinator",),
    "_index": ("IndexSummary", "build_index"),
    "_parquet": ("read_parquet",),
    "_readers": (
        "FixedLengthRecordReader",
        "IdentityReader",
        "Reader",
        "TextLineReader",
        "TFRecordReader",
        "WholeFileReader",
    ),
    "_runner": ("QueueRunner", "filename_producer"),
    "_stats": ("LoaderStats", "MixInputStats", "OpStats", "Verdict"),
    "_tokenizer": ("Tokenizer",),
}

if _typing.TYPE_CHECKING:
    from infeed._arrow import read_arrow
    from infeed._benchmark import BenchmarkResult, benchmark, default_threads
    from infeed._coordinator import Coordinator
    from infeed._index import IndexSummary, build_index
    from infeed._parquet import read_parquet
    from infeed._readers import (
        FixedLengthRecordReader,
        IdentityReader,
        Reader,
        TextLineReader,
        TFRecordReader,
        WholeFileReader,
    )
    from infeed._runner import QueueRunner, filename_producer
    from infeed._stats import LoaderStats, MixInputStats, OpStats, Verdict
    from infeed._tokenizer import Tokenizer
else:

    def __getattr__(name: str) -> object:
        if name == "ray":
            return _importlib.import_module("infeed.ray")
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f"infeed.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'infeed' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "POSITION",
    "BenchmarkResult",
    "CodeLocation",
    "Coordinator",
    "Dataset",
    "DeviceArray",
    "Error",
    "FIFOQueue",
    "Feature",
    "Field",
    "FileInfo",
    "FileSystem",
    "FixedLengthRecordReader",
    "GraphDump",
    "GraphOpCreation",
    "HttpFileSystem",
    "HubFileSystem",
    "IdentityReader",
    "IndexSummary",
    "Loader",
    "LoaderStats",
    "Location",
    "MixInputStats",
    "OpStats",
    "PaddingFIFOQueue",
    "PriorityQueue",
    "Queue",
    "QueueRunner",
    "RandomAccessFile",
    "RandomShuffleQueue",
    "Reader",
    "RecordWriter",
    "S3FileSystem",
    "S3Keys",
    "Skipped",
    "SourceOptions",
    "StopToken",
    "TFRecordReader",
    "TextLineReader",
    "Tokenizer",
    "Verdict",
    "WholeFileReader",
    "__version__",
    "benchmark",
    "build_index",
    "concatenate",
    "cuda_device_count",
    "decode_example",
    "decode_sequence_example",
    "default_threads",
    "detect_compression",
    "dump_graph",
    "encode_example",
    "encode_sequence_example",
    "expand_files",
    "filename_producer",
    "find_classes",
    "from_arrays",
    "from_iterable",
    "from_queue",
    "from_sequence",
    "list_container",
    "matching_files",
    "mix",
    "read_arrow",
    "read_csv",
    "read_file",
    "read_files",
    "read_fixed_length",
    "read_graph_dump",
    "read_json",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_tar",
    "read_tfrecord",
    "read_tokens",
    "redact_url",
    "register_file_system",
    "reset_container",
    "set_disk_cache",
    "sharded_filename",
    "sharded_filespec",
    "to_dot",
    "write_file",
]
