"""Reads footers and row groups with pyarrow. Only `read_parquet` imports it."""

import collections
import contextlib
import copy
import errno
import os
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from infeed import _core
from infeed._error import Error, invalid
from infeed._files import FileInfo
from infeed._parquet_files import TableFile
from infeed._parquet_remote import RemoteSource, column_ranges
from infeed._parquet_schema import Footer, by_name, table_schema
from infeed._parquet_tensors import with_tensors_as_lists

_SNIFFED_BYTES = 512
_FOOTERS_AT_ONCE = 32
# pyarrow reads this much of the end, in the hope that it holds the footer.
_TAIL_BYTES = 64 << 10
# Column chunks are streamed in reads of this size, so a huge row group needs no huge buffer.
_READ_BYTES = 256 << 10
_WHOLE_GROUP_BYTES = 32 << 20
_WHOLE_GROUP_BYTES_PER_COLUMN = 2 << 20  # No more than a decoder's pages are expected to take.
_CODES = {errno.ENOENT: "NotFound", errno.EACCES: "PermissionDenied"}

# These limits are for the process, however many tables it reads.
_MAX_DESCRIPTORS = 32
_DOWNLOAD_AHEAD_BYTES = 64 << 20
_FOOTER_BYTES = 8 << 20  # As they are stored. Parsed, they take several times as much.
_FOOTERS_ALWAYS_KEPT = 16

_open_sources: set[object] = set()


@contextlib.contextmanager
def as_errors(what: str) -> Iterator[None]:
    """Tells damage, which may be skipped, from other failures."""
    try:
        yield
    except (OSError, MemoryError, UnicodeDecodeError, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            code = "ResourceExhausted"
        elif isinstance(error, NotImplementedError):
            code = "Unimplemented"
        elif isinstance(error, OSError) and error.errno is not None:
            code = _CODES.get(error.errno, "Unavailable")
        else:
            code = "DataLoss"
        reason = repr(" ".join(str(error).split()).rstrip("."))[1:-1]  # It may quote the file.
        raise Error(code, f"{what}: {reason}.") from None


def _download(file: TableFile) -> RemoteSource | None:
    """Starts to download a URL's footer. None for a local file."""
    if file.path is not None:
        return None
    remote = RemoteSource(file.info)
    remote.expect([(file.info.size - _TAIL_BYTES, file.info.size)], _TAIL_BYTES)
    return remote


@contextlib.contextmanager
def _counted(file: TableFile) -> Iterator[RemoteSource | None]:
    """For a row group: a source that holds no descriptor, or None if the file may stay open."""
    token = object()
    _open_sources.add(token)
    try:
        if file.path is None:
            yield RemoteSource(file.info)
        elif len(_open_sources) > _MAX_DESCRIPTORS:
            yield RemoteSource(FileInfo(file.path, file.info.size, file.info.version))
        else:
            yield None
    finally:
        _open_sources.discard(token)


def _check_unchanged(file: TableFile, source: Any) -> None:
    now = os.fstat(source.fileno())
    if now.st_size != file.info.size:
        message = f"The file has {now.st_size} bytes, but had {file.info.size} when first seen."
        raise Error("FailedPrecondition", message)
    if str(now.st_mtime_ns % (1 << 64)) != file.info.version:
        raise Error(
            "FailedPrecondition",
            "The file has been modified since it was first seen. If it holds the same rows, a new "
            "Dataset can go on from a saved state.",
        )


@contextlib.contextmanager
def _opened(file: TableFile, what: str, remote: RemoteSource | None) -> Iterator[Any]:
    if remote is not None:
        try:
            with as_errors(what), remote:
                yield pa.PythonFile(remote, "r")
        finally:
            remote.raise_failure()
        return
    with as_errors(what), pa.OSFile(os.fsencode(file.path or "")) as source:
        _check_unchanged(file, source)
        try:
            yield source
        except (OSError, pa.ArrowException):
            _check_unchanged(file, source)  # A file that has changed is not reported as damaged.
            raise
        _check_unchanged(file, source)  # A change may also have ended the reading early.


def _read_footer(file: TableFile, started: RemoteSource | None) -> Any:
    remote = started or _download(file)
    with _opened(file, f"{file} cannot be read as Parquet", remote) as source:
        try:
            return pq.read_metadata(source)
        except pa.ArrowInvalid:
            source.seek(0)
            is_parquet, what = _core.sniff(source.read(_SNIFFED_BYTES))
            if is_parquet or not what:
                raise
    raise Error("DataLoss", f"{file} cannot be read as Parquet: it is {what}")


def _cast(column: Any, field: Any) -> Any:
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowInvalid as error:
        raise invalid(
            f"The column {field.name!r} is {column.type} here, but must be {field.type} to go "
            f"with the other files, and a value does not fit: {error}. Read the files separately."
        ) from None


def _are_few_numbers(stored: dict[str, Any], names: list[str], rows: int) -> bool:
    """Whether these columns of a row group are certain to be small enough to decode at once."""
    size = rows * (8 * len(names) + 32)  # With each row's address.
    return 0 < size <= min(_WHOLE_GROUP_BYTES, _WHOLE_GROUP_BYTES_PER_COLUMN * len(names)) and all(
        name in stored and pa.types.is_primitive(stored[name].type) for name in names
    )


def _in_one_batch(source: Any, footer: Any, group: int, names: list[str]) -> list[Any]:
    """For numbers, this takes a quarter less time than small batches from buffered reads."""
    reader = pq.ParquetFile(
        source, metadata=footer, pre_buffer=False, page_checksum_verification=True
    )
    rows = footer.row_group(group).num_rows
    return list(reader.iter_batches(rows, [group], names, use_threads=False))


class _FooterCache:
    """The latest footers of all tables. It has no lock, which a fork could leave held."""

    def __init__(self) -> None:
        self._kept: collections.OrderedDict[tuple[object, int], Any] = collections.OrderedDict()
        self._bytes = 0

    def key_for(self, table: object, files: int) -> object:
        """Stands for the table without keeping it alive. Its footers go when it does."""
        key = object()
        weakref.finalize(table, self._forget, key, files).atexit = False
        return key

    def _forget(self, key: object, files: int) -> None:
        for index in range(files):
            if (footer := self._kept.pop((key, index), None)) is not None:
                size = self._size(footer)
                self._bytes -= size

    def get(self, table: object, index: int, read: Callable[[], Any]) -> Any:
        footer = self._kept.get((table, index))
        if footer is not None:
            return footer
        footer = read()
        if self._kept.setdefault((table, index), footer) is footer:
            size = self._size(footer)
            self._bytes += size
        with contextlib.suppress(KeyError):  # The tables of all the others have just gone.
            while self._bytes > _FOOTER_BYTES and len(self._kept) > _FOOTERS_ALWAYS_KEPT:
                size = self._size(self._kept.popitem(last=False)[1])
                self._bytes -= size
        return footer

    @staticmethod
    def _size(footer: Any) -> int:
        return int(max(footer.serialized_size, 4 << 10))


_footers = _FooterCache()


class ParquetTable:
    """Files with the same columns, whose types are widened where they differ.

    A file may lack a column that `defaults` names, which is then null.
    """

    def __init__(
        self, files: list[TableFile], columns: list[str], defaults: Collection[str] = ()
    ) -> None:
        self._files = files
        self._columns = columns
        self._key = _footers.key_for(self, len(files))
        self._listing: list[tuple[str, int, list[int], list[int], str]] = []
        started = dict(enumerate(map(_download, files[:_FOOTERS_AT_ONCE])))

        def footer_of(index: int) -> Footer:
            file = files[index]
            if index < len(self._listing):
                return Footer(self._footer(index))
            if (ahead := index + _FOOTERS_AT_ONCE) < len(files):
                started[ahead] = _download(files[ahead])
            footer = self._footer(index, started.pop(index))
            groups = list(map(footer.row_group, range(footer.num_row_groups)))
            rows = [group.num_rows for group in groups]
            with as_errors(f"The footer of {file} cannot be read"):
                sizes = self._sizes(footer, groups)
            self._listing.append((file.info.name, file.info.size, rows, sizes, file.info.version))
            with as_errors(f"The columns of {file} cannot be read"):
                return Footer(footer, footer.schema.to_arrow_schema().remove_metadata())

        exported = table_schema(files, footer_of, columns, defaults)
        with as_errors(f"The columns of {files[0]} cannot be read"):
            self.schema: Any = pa.schema(exported)

    def listing(self) -> list[tuple[str, int, list[int], list[int], str]]:
        """Each file's name and size, its row groups' rows and bytes, and its version."""
        return self._listing

    def part(self, indices: list[int]) -> "ParquetTable":
        """Some of the files, with the columns of all."""
        part = copy.copy(self)
        part._files = [self._files[index] for index in indices]
        part._listing = [self._listing[index] for index in indices]
        part._key = _footers.key_for(part, len(indices))
        return part

    def _footer(self, index: int, started: RemoteSource | None = None) -> Any:
        return _footers.get(self._key, index, lambda: _read_footer(self._files[index], started))

    def _sizes(self, footer: Any, groups: list[Any]) -> list[int]:
        """For each row group, the decoded bytes of the columns that are read."""
        return _core.row_group_bytes(Footer(footer), self._columns) if groups else []

    def open(self, file: int, group: int) -> Callable[[int, int], bool]:
        """A function that exports the next batch to the addresses of two C structs."""
        batches = self._batches(file, group)

        def export(schema: int, array: int) -> bool:
            batch = next(batches, None)
            if batch is not None:
                batch._export_to_c(array, schema)
            return batch is not None

        return export

    def _batches(self, index: int, group: int) -> Iterator[Any]:
        file = self._files[index]
        what = f"Row group {group} cannot be read"
        with _counted(file) as remote, _opened(file, what, remote) as source:
            footer = self._footer(index)
            reader = pq.ParquetFile(
                source,
                metadata=footer,
                buffer_size=_READ_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            schema = reader.schema_arrow.remove_metadata()
            stored = by_name(schema)
            names, fit = self._plan_row_group(schema, stored, file, footer, group)
            about = footer.row_group(group)
            if remote is None and _are_few_numbers(stored, names, about.num_rows):
                whole = None
                # After a failure, the small batches below give the rows that come before it.
                with contextlib.suppress(OSError, pa.ArrowException, Error):
                    whole = [fit(batch) for batch in _in_one_batch(source, footer, group, names)]
                if whole is not None:
                    _check_unchanged(file, source)
                    yield from whole
                    return
            if remote is not None and file.path is None:
                ahead = _DOWNLOAD_AHEAD_BYTES // max(len(_open_sources), 2)
                remote.expect(column_ranges(about, names), ahead)
            rows = _core.rows_per_batch(about.num_rows, about.total_byte_size, about.num_columns)
            for batch in reader.iter_batches(rows, [group], names, use_threads=False):
                if remote is not None and remote.failure is not None:
                    return  # The batch may be cut short. _opened() raises the failure.
                if remote is None:
                    _check_unchanged(file, source)
                yield fit(batch)

    def _plan_row_group(
        self, schema: Any, stored: dict[str, Any], file: TableFile, footer: Any, group: int
    ) -> tuple[list[str], Callable[[Any], Any]]:
        """What to read of a row group, and what gives each batch the table's columns and types."""
        present = {field.name: field for field in self.schema if field.name in stored}
        unlike = {name for name, field in present.items() if stored[name].type != field.type}
        names, fills = _core.plan_reading(
            self.schema, schema, unlike, self._columns, file.partition, Footer(footer), group
        )
        if not fills and not unlike:
            return names, lambda batch: batch

        absent = [self.schema.field(column) for column, _, _ in fills]
        row = 0

        def fit(batch: Any) -> Any:
            nonlocal row
            columns, order = batch.columns, batch.schema.names
            for i, name in enumerate(order):
                if name in unlike:
                    column = with_tensors_as_lists(columns[i], stored[name])
                    columns[i] = _cast(column, present[name])
            for field, (_, text, counted) in zip(absent, fills, strict=True):
                if counted is not None:
                    numbers = counted[0] + counted[1] * np.arange(row, row + batch.num_rows)
                    columns.append(_cast(pa.array(numbers), field))
                elif text is not None:
                    columns.append(pa.repeat(pa.scalar(text).cast(field.type), batch.num_rows))
                else:
                    columns.append(pa.nulls(batch.num_rows, field.type))
            row += batch.num_rows
            return pa.RecordBatch.from_arrays(columns, order + [field.name for field in absent])

        return names, fit
