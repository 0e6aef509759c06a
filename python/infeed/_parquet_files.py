"""Which files a table consists of, and the columns that their folders stand for."""

import glob
import os
import re
import urllib.parse
from typing import NamedTuple

from infeed import _core
from infeed._error import Error

_EXTENSIONS = (".parquet", ".parq", ".pq")


class TableFile(NamedTuple):
    """A Parquet file, with the values of the `column=value` folders that it lies in."""

    name: str
    path: str  # The name, whatever the current folder becomes.
    size: int
    partition: dict[str, str | None]

    def __str__(self) -> str:
        return repr(_core.redact_url(self.name))


def _file(name: str, size: int, folders: list[str]) -> TableFile:
    partition: dict[str, str | None] = {}
    for folder in folders:
        if match := re.fullmatch(r"([^=]+)=(.*)", folder):
            column, value = map(urllib.parse.unquote, match.groups())
            partition[column] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    path = name if "://" in name else os.path.join(os.getcwd(), name)
    return TableFile(name, path, size, partition)


def _in_folder(folder: str, max_shards: int) -> list[TableFile]:
    folder = folder.removesuffix("/") + "/"
    pattern = glob.escape(folder).replace("\\", "\\\\") + "**"
    files = []
    for name, size in _core.expand_files([os.fsencode(pattern)], max_shards):
        parts = name.removeprefix(folder).split("/")
        # Writers keep their own books in _SUCCESS, _temporary/ and the like.
        if not any(part.startswith("_") and "=" not in part for part in parts):
            files.append(_file(name, size, parts[:-1]))
    if not files:
        raise Error("NotFound", f"There is no Parquet file in {_core.redact_url(folder)!r}.")
    # Hive's files have no extension; a README beside files that have one is no data.
    return [file for file in files if file.name.lower().endswith(_EXTENSIONS)] or files


def list_table(specs: list[bytes], max_shards: int) -> list[TableFile]:
    """The files that the specs stand for, in order."""
    files = []
    for spec in map(os.fsdecode, specs):
        if spec.endswith("/") or os.path.isdir(spec):
            files += _in_folder(spec, max_shards)
            continue
        for name, size in _core.expand_files([os.fsencode(spec)], max_shards):
            books = re.search(r"(^|/)_(SUCCESS|(common_)?metadata|(started|committed)_\w+)$", name)
            if name == spec or not books:
                files.append(_file(name, size, []))
    if not files:
        raise Error("NotFound" if specs else "InvalidArgument", "There are no Parquet files.")
    return files
