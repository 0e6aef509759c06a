"""Datasets that read files."""

from typing import Any, Literal

from infeed import _arguments as check
from infeed._arguments import Files
from infeed._dataset import Dataset, Step, build
from infeed._error import invalid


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


def read_lines(files: Files, *, compression: str = "auto") -> Dataset:
    """Lines, as bytes in the field `value`, without their LF, CRLF or CR.

    A UTF-8 byte-order mark is left out; UTF-16 and UTF-32 are refused. The arguments are those
    of `read_tfrecord`.
    """
    return _source("read_lines", files, compression)


def read_fixed_length(
    files: Files,
    record_bytes: int,
    remainder: Literal["error", "drop"] = "error",
    *,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    compression: str = "none",
) -> Dataset:
    """Each run of `record_bytes` bytes, in the field `value`.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        record_bytes: The size of a record.
        remainder: What becomes of a file's last bytes, if they are too few for a record.
        header_bytes: To leave out at each file's start.
        footer_bytes: To leave out at each file's end.
        compression: As in `read_tfrecord`.
    """
    if remainder not in ("error", "drop"):
        raise invalid(f"remainder is {remainder!r}, but must be 'error' or 'drop'.")
    sizes = check.integers(
        record_bytes=record_bytes, header_bytes=header_bytes, footer_bytes=footer_bytes
    )
    return _source("read_fixed_length", files, compression, *sizes.values(), remainder == "drop")
