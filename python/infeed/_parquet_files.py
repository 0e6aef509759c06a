"""Which files a table consists of, as the library lists them."""

import os
from typing import NamedTuple

from infeed import _core
from infeed._files import FileInfo


def shown(name: str) -> str:
    """A file's name for a message."""
    return repr(_core.redact_url(os.fsencode(name)))


class TableFile(NamedTuple):
    """A Parquet file, with the values of the `column=value` folders that it lies in."""

    info: FileInfo
    path: str | None  # If it is local: its name, whatever the current folder becomes.
    partition: list[tuple[str, str | None]]
    has_new_columns: bool  # Whether version 1 of the state knew fewer of those.

    def __str__(self) -> str:
        return shown(self.info.name)


def list_table(specs: list[bytes], max_shards: int) -> list[TableFile]:
    """The files that the specs stand for, in order."""
    return [TableFile(FileInfo(*f[:3]), *f[3:]) for f in _core.list_table(specs, max_shards)]
