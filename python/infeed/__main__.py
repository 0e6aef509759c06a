"""The infeed command. Unlike the stand-alone program, this one can read Parquet."""

import contextlib
import functools
import json
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

import infeed
from infeed import _core
from infeed._parquet import read_table, table_of
from infeed._parquet_files import TableFile, list_table

if TYPE_CHECKING:
    from infeed._parquet_table import ParquetTable

_NO_LOCATION = ("", 0, "")  # For the command's ops: its own lines would mean nothing to a user.


def _scalar(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float | str) else text


@functools.cache
def _files(specs: tuple[str, ...], max_shards: int) -> list[TableFile]:
    return list_table(list(map(os.fsencode, specs)), max_shards)


@functools.cache
def _files_by_name(specs: tuple[str, ...], max_shards: int) -> dict[str, TableFile]:
    return {file.info.name: file for file in _files(specs, max_shards)}


def _is_readable(file: TableFile) -> bool:
    try:
        table_of([file], [], [])
    except infeed.Error:
        return False
    return True


@functools.cache
def _readable_table(
    specs: tuple[str, ...], max_shards: int, columns: tuple[str, ...], defaults: tuple[str, ...]
) -> tuple["ParquetTable | None", dict[str, int]]:
    """The files that can be read, if they fit together, and the index of each."""
    files = _files(specs, max_shards)
    for some in files, filter(_is_readable, files):
        with contextlib.suppress(infeed.Error):
            readable = list(some)
            table = table_of(readable, list(columns), list(defaults))
            return table, {file.info.name: index for index, file in enumerate(readable)}
    return None, {}


def _list_parquet(specs: list[str], max_shards: int) -> list[str]:
    return list(_files_by_name(tuple(specs), max_shards))


def _read_parquet(
    specs: list[str], only: list[str], columns: list[str], defaults: dict[str, str], max_shards: int
) -> _core.Dataset:
    def open_table(names: list[str], _: list[str]) -> "ParquetTable":
        wanted = only or [file.info.name for file in _files(tuple(specs), max_shards)]
        # A file by itself may lack columns, or their types, that the table has.
        table, indices = _readable_table(tuple(specs), max_shards, tuple(names), tuple(defaults))
        if table is not None and all(name in indices for name in wanted):
            return table.part([indices[name] for name in wanted])
        files = _files_by_name(tuple(specs), max_shards)
        return table_of([files[name] for name in wanted], names, list(defaults))

    dataset = read_table(_NO_LOCATION, open_table, columns or None)
    if defaults:
        texts = {n for n, field in dataset.fields.items() if field.dtype in ("str", "bytes")}
        values = {n: text if n in texts else _scalar(text) for n, text in defaults.items()}
        dataset = read_table(_NO_LOCATION, open_table, columns or None, values)
    return dataset._native


def main() -> int:
    """Runs the command with this process's arguments, and returns its exit status."""
    # Python's handlers would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        return _core.run_command(sys.argv[1:], {"parquet": (_list_parquet, _read_parquet)})
    except infeed.Error as error:  # The command reports its own, unless it was not built.
        sys.exit(error.message)


if __name__ == "__main__":
    sys.exit(main())
