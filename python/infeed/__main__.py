"""The infeed command. Unlike the stand-alone program, this one can read Parquet."""

import json
import signal
import sys
from typing import Any

import infeed
from infeed import _core


def _scalar(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float | str) else text


def _read_parquet(
    files: list[str], columns: list[str], defaults: dict[str, str], max_shards: int
) -> _core.Dataset | tuple[str, str]:
    """The source, or an error's code and message."""
    values = {name: _scalar(text) for name, text in defaults.items()}
    try:
        dataset = infeed.read_parquet(
            files, columns or None, defaults=values, max_shards=max_shards
        )
    except infeed.Error as error:
        return error.code, error.message
    return dataset._native


def main() -> int:
    """Runs the command with this process's arguments, and returns its exit status."""
    # Python's handlers would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_command(sys.argv[1:], _read_parquet)


if __name__ == "__main__":
    sys.exit(main())
