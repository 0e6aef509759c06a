"""A URL as the file that pyarrow reads, with the parts that it will need asked for at once."""

import bisect
import io
import itertools
from typing import Any

from infeed import _core
from infeed._file_system import RandomAccessFile
from infeed._files import FileInfo


class _Part:
    """A byte range. A large one is one column's, read in order. A small one is kept whole."""

    def __init__(self, file: FileInfo, begin: int, end: int, read_ahead: int, small: bool) -> None:
        self.begin, self.end = begin, end
        self._small = small
        self._file = RandomAccessFile(file, read_ahead_bytes=read_ahead)
        self._file.prefetch(begin, end)
        self._whole: bytes | None = None

    def read(self, offset: int, size: int) -> bytes:
        if not self._small:
            return self._file.read(offset, size)
        if self._whole is None:
            self._whole = self._file.read(self.begin, self.end - self.begin)
        return self._whole[offset - self.begin :][:size]


class RemoteSource(io.RawIOBase):
    """A read outside the expected ranges opens the file anew, or waits for a request."""

    def __init__(self, file: FileInfo) -> None:
        self.failure: BaseException | None = None  # Kept from pyarrow, which would call it damage.
        self._file = file
        self._offset = 0
        self._parts: list[_Part] = []

    def expect(self, ranges: list[tuple[int, int]], read_ahead: int) -> None:
        """Starts to download them, about `read_ahead` bytes before they are read."""
        parts = _core.download_ranges(ranges, self._file.size, read_ahead)
        self._parts = [_Part(self._file, *part) for part in parts]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._file.size)[whence]
        return self._offset

    def tell(self) -> int:
        return self._offset

    def read(self, size: int = -1) -> bytes:
        if self.failure is not None:
            return b""
        at = self._offset
        size = max(min(size if size >= 0 else self._file.size, self._file.size - at), 0)
        index = bisect.bisect(self._parts, at, key=lambda part: part.begin) - 1
        try:
            within = index >= 0 and at + size <= self._parts[index].end
            data = (self._parts[index] if within else RandomAccessFile(self._file)).read(at, size)
        except BaseException as error:
            # pyarrow leaks the text of each exception that passes through it. So it sees the
            # file end here, and whatever it makes of that must be dropped.
            self.failure = error
            return b""
        self._offset += len(data)
        return data

    def raise_failure(self) -> None:
        """Raises what a read has met, if anything, and lets go of it.

        Its traceback leads back here through pyarrow, where the collector cannot follow.
        """
        failure, self.failure = self.failure, None
        if failure is not None:
            raise failure from None

    def close(self) -> None:
        self._parts = []
        super().close()


def column_ranges(row_group: Any, names: list[str]) -> list[tuple[int, int]]:
    """Where a row group's metadata puts these columns, and those nested in them."""
    ranges = []
    wanted = set(names)
    for column in map(row_group.column, range(row_group.num_columns)):
        parents = itertools.accumulate(column.path_in_schema.split("."), "{}.{}".format)
        if not wanted.isdisjoint(parents):
            begin = min(column.data_page_offset, column.dictionary_page_offset or 1 << 62)
            ranges.append((begin, min(max(begin + column.total_compressed_size, 0), 1 << 62)))
    return ranges
