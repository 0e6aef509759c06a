"""What the sources that read files have in common."""

import codecs
from typing import Any, TypedDict

from infeed import _arguments as check
from infeed._arguments import Files
from infeed._dataset import Dataset, make


class SourceOptions(TypedDict, total=False):
    """Keywords that every source of files takes. Past a limit comes a ResourceExhausted.

    Attributes:
        split_files: Whether a plain file may be read in pieces, by several cores or ranks. True.
        sniff: Whether a file that is plainly something else, such as an archive in place of
            text, is an error. True. All sources refuse Git LFS, git-annex and Xet pointers, and
            a store's saved error message. All but `read_files` refuse other formats, and an empty
            file named .gz or the like. The CSV and JSON sources refuse web pages, and JSON of the
            wrong kind. `read_tar` refuses an empty file. `read_fixed_length` and `read_tokens`
            refuse compressed bytes, and the latter also text unless its dtype has one byte; for
            these two it is an InvalidArgument.
        max_record_bytes: The largest record. 2 GiB.
        max_line_bytes: The longest line, or row of a CSV file. 256 MiB.
        max_window_bytes: The history that a zstd frame or an xz block may ask for. 2 GiB.
        max_shards: The names that one `name@N` or `{a..b}` may stand for. 10,000,000.
    """

    split_files: bool
    sniff: bool
    max_record_bytes: int
    max_line_bytes: int
    max_window_bytes: int
    max_shards: int


_LIMITS = {
    "max_record_bytes": 2 << 30,
    "max_line_bytes": 256 << 20,
    "max_window_bytes": 2 << 30,
    "max_shards": 10_000_000,
}


def encoding_name(name: str | None) -> str:
    """The library's name for one of Python's encodings."""
    if name is None:
        return ""
    try:
        name = codecs.lookup(check.text("encoding", name)).name
    except LookupError:
        return name  # iconv may know it.
    return {"utf-8-sig": "utf-8", "mac-roman": "macintosh"}.get(name, name)


def file_source(
    name: str, files: Files, compression: str, options: SourceOptions, /, **arguments: Any
) -> Dataset:
    """The source `name`, with the arguments that all have and then its own."""
    given: dict[str, Any] = dict(options)
    for flag in "split_files", "sniff":
        arguments[flag] = bool(given.pop(flag, True))
    for limit, usual in _LIMITS.items():
        arguments[limit] = check.integer(limit, given.pop(limit, usual))
    for unknown in given:
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown!r}")
    compression = check.text("compression", compression)
    return make(name, files=check.paths(files), compression=compression, **arguments)
