"""The infeed command. Unlike the stand-alone program, this one can read Parquet."""

import functools
import json
import os
import signal
import sys
from typing import Any

import infeed
from infeed import _core
from infeed._parquet import read_listed
from infeed._parquet_files import TableFile, list_table

_NO_LINE = ("", 0, "")  # Where its ops are made.


def _scalar(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float | str) else text


@functools.cache
def _table(specs: tuple[str, ...], max_shards: int) -> dict[str, TableFile]:
    files = list_table(list(map(os.fsencode, specs)), max_shards)
    return {file.info.name: file for file in files}


def _read_parquet(
    specs: list[str], only: list[str], columns: list[str], defaults: dict[str, str], max_shards: int
) -> _core.Dataset | tuple[str, str]:
    """The source, or an error's code and message."""

    def list_files() -> list[TableFile]:
        if not only:
            return list_table(list(map(os.fsencode, specs)), max_shards)
        table = _table(tuple(specs), max_shards)
        return [table.get(name) or list_table([os.fsencode(name)], 1)[0] for name in only]

    try:
        dataset = read_listed(_NO_LINE, list_files, columns or None)
        if defaults:
            texts = {n for n, field in dataset.fields.items() if field.dtype in ("str", "bytes")}
            values = {n: text if n in texts else _scalar(text) for n, text in defaults.items()}
            dataset = read_listed(_NO_LINE, list_files, columns or None, values)
    except infeed.Error as error:
        return error.code, error.message
    return dataset._native


def main() -> int:
    """Runs the command with this process's arguments, and returns its exit status."""
    # Python's handlers would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        return _core.run_command(sys.argv[1:], _read_parquet)
    except infeed.Error as error:  # The command reports its own, unless it was not built.
        sys.exit(error.message)


if __name__ == "__main__":
    sys.exit(main())
