"""Writing TFRecord files."""

import os
import threading
import warnings
from types import TracebackType
from typing import Self

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike, Path
from infeed._error import Error


class RecordWriter:
    """Writes a TFRecord file, which appears under its name only at `close()`.

    As a context manager it closes at the end of the block, and an exception publishes nothing.
    Missing folders are created. Threads may share a writer.

    Until then it writes `.NAME.xxxxxxxx.partial` in the same folder, and closing syncs and renames
    that. Only a killed process leaves it behind, and globs do not match it.

    Args:
        path: The file to create or replace.
        compression: "none", "gzip", "zlib" or "zstd". TensorFlow reads all but the last.
    """

    _unfinished = False

    def __init__(self, path: Path, compression: str = "none") -> None:
        self._writer: _core.RecordWriter | None = _core.RecordWriter(
            check.path(path), check.text("compression", compression)
        )
        self._path = os.fsdecode(path)
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._unfinished = True

    def write(self, record: BytesLike) -> None:
        """Appends one record."""
        data = check.data("record", record)
        with self._lock:
            self._open_writer().write(data)

    def close(self) -> None:
        """Flushes the file to disk and publishes it. A second call does nothing."""
        with self._lock:
            self._unfinished = False
            self._open_writer().close()

    def _open_writer(self) -> _core.RecordWriter:
        if self._writer is None:
            raise Error(
                "FailedPrecondition",
                f"An exception ended the writer of {self._path!r}, and it left no file.",
            )
        return self._writer

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        elif self._unfinished:
            with self._lock:
                self._unfinished = False
                self._writer = None

    def __del__(self) -> None:
        if self._unfinished and self._process == os.getpid():
            warnings.warn(
                f"The writer of {self._path!r} was never closed, so it left no file.",
                RuntimeWarning,
                stacklevel=2,
            )
