"""Which files a table consists of, and the columns that their folders stand for."""

import glob
import os
import re
import urllib.parse
from typing import NamedTuple

from infeed import _core
from infeed._error import Error
from infeed._files import FileInfo, expand_files

_EXTENSIONS = (".parquet", ".parq", ".pq")
_BOOKS = re.compile(r"(^|/)_(SUCCESS|(common_)?metadata|(started|committed)_\w+)$")


class TableFile(NamedTuple):
    """A Parquet file, with the values of the `column=value` folders that it lies in."""

    info: FileInfo
    path: str | None  # If it is local: its name, whatever the current folder becomes.
    partition: dict[str, str | None]

    def __str__(self) -> str:
        return repr(_core.redact_url(self.info.name))


def _file(info: FileInfo, folders: list[str]) -> TableFile:
    partition: dict[str, str | None] = {}
    for folder in folders:
        if match := re.fullmatch(r"([^=]+)=(.*)", folder):
            column, value = map(urllib.parse.unquote, match.groups())
            partition[column] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    path = os.path.join(os.getcwd(), info.name) if os.path.exists(info.name) else None
    return TableFile(info, path, partition)


def _in_folder(folder: str, max_shards: int) -> list[TableFile]:
    folder = folder.removesuffix("/") + "/"
    pattern = glob.escape(folder).replace("\\", "\\\\") + "**"
    files = []
    for info in expand_files(pattern, max_shards=max_shards):
        parts = info.name.removeprefix(folder).split("/")
        # Writers keep their own books in _SUCCESS, _temporary/ and the like.
        if not any(part.startswith("_") and "=" not in part for part in parts):
            files.append(_file(info, parts[:-1]))
    if not files:
        raise Error("NotFound", f"There is no Parquet file in {_core.redact_url(folder)!r}.")
    # Hive's files have no extension; a README beside files that have one is no data.
    return [file for file in files if file.info.name.lower().endswith(_EXTENSIONS)] or files


def list_table(specs: list[bytes], max_shards: int) -> list[TableFile]:
    """The files that the specs stand for, in order."""
    files = []
    for spec in map(os.fsdecode, specs):
        if spec.endswith("/") or os.path.isdir(spec):
            files += _in_folder(spec, max_shards)
            continue
        for info in expand_files(spec, max_shards=max_shards):
            if info.name == spec or not _BOOKS.search(info.name):
                files.append(_file(info, []))
    if not files:
        raise Error("NotFound" if specs else "InvalidArgument", "There are no Parquet files.")
    return files
