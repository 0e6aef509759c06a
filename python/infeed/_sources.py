"""Datasets that read files."""

from typing import Any

from infeed import _arguments as check
from infeed._arguments import Files
from infeed._dataset import Dataset, Step, build


def _source(name: str, files: Files, compression: str, *arguments: Any) -> Dataset:
    common = check.paths(files), check.text("compression", compression)
    return build((Step(name, (*common, *arguments), check.caller()),))


def read_tfrecord(files: Files, *, compression: str = "auto") -> Dataset:
    """Records of TFRecord files, as bytes in the field `value`. Checksums are always verified.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        compression: "none", "gzip", "zlib", "zstd", or "auto" to go by each file's content.
    """
    return _source("read_tfrecord", files, compression)


def read_files(files: Files, *, compression: str = "none") -> Dataset:
    """A record per file: `key` is its name and `value` its contents.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        compression: As in `read_tfrecord`.
    """
    return _source("read_files", files, compression)
