"""Reads footers and row groups with pyarrow. Only `read_parquet` imports it."""

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from infeed._error import Error, invalid
from infeed._parquet_files import TableFile
from infeed._parquet_remote import RemoteSource, column_ranges

_BATCH_BYTES = 1 << 20
_MOST_ROWS = 8192
_FOOTERS_AT_ONCE = 32
# pyarrow reads this much of the end, in the hope that it holds the footer.
_TAIL_BYTES = 64 << 10
# Column chunks are streamed in reads of this size, so a huge row group needs no huge buffer.
_READ_BYTES = 256 << 10
_CODES = {errno.ENOENT: "NotFound", errno.EACCES: "PermissionDenied"}


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    """Tells damage, which may be skipped, from other failures."""
    try:
        yield
    except (OSError, MemoryError, pa.ArrowException) as error:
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


def _remote(file: TableFile) -> RemoteSource | None:
    return RemoteSource(file.info) if file.path is None else None


def _download(file: TableFile) -> RemoteSource | None:
    """Starts on a URL's footer."""
    if remote := _remote(file):
        remote.expect([(file.info.size - _TAIL_BYTES, file.info.size)])
    return remote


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
            with _explained(what), remote:
                yield pa.PythonFile(remote, "r")
        except Exception:
            if remote.failure is None:
                raise
            raise remote.failure from None
        return
    with _explained(what), pa.OSFile(os.fsencode(file.path or "")) as source:
        _check_unchanged(file, source)
        try:
            yield source
        except (OSError, pa.ArrowException):
            _check_unchanged(file, source)  # That is no damage.
            raise
        _check_unchanged(file, source)  # Nor is an early end.


def _read_footer(file: TableFile, started: RemoteSource | None) -> Any:
    remote = started or _download(file)
    with _opened(file, f"{file} cannot be read as Parquet", remote) as source:
        return pq.read_metadata(source)


def _prefix(schema: Any, path: str) -> list[str] | None:
    """The names that lead to a column or member, as far as structs hold it."""
    if any(field.name == path for field in schema):
        return [path]
    for field in schema:
        if path.startswith(field.name + "."):
            rest = path[len(field.name) + 1 :]
            below = _prefix(field.type, rest) if pa.types.is_struct(field.type) else None
            return [field.name, *(below or [])]
    return None


def _partition_fields(files: list[TableFile]) -> list[Any]:
    """Folders hold integers if all of a column's do: month=01 does, but zip=01067 is a code."""
    names = dict.fromkeys(name for file in files for name in file.partition)
    fields = []
    for name in names:
        values = [file.partition.get(name) or "0" for file in files]
        numbers = all(re.fullmatch(r"-?([0-9]{1,2}|[1-9][0-9]{2,17})", value) for value in values)
        fields.append(pa.field(name, pa.int64() if numbers else pa.string()))
    return fields


def _without_dictionaries(schema: Any) -> Any:
    """A column may be categorical in only some of the files."""
    return pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )


def _cast(column: Any, field: Any) -> Any:
    try:
        return column.cast(field.type)
    except pa.ArrowInvalid as error:
        raise invalid(
            f"The column {field.name!r} is {column.type} here, but must be {field.type} to go "
            f"with the other files, and a value does not fit: {error}. Read the files separately."
        ) from None


class ParquetTable:
    """Files with the same columns, whose types are widened where they differ."""

    def __init__(self, files: list[TableFile], columns: list[str]) -> None:
        self._files = files
        self._columns = columns
        # A footer can be large, so only those of the files under way are kept.
        started = dict(enumerate(map(_download, files[:_FOOTERS_AT_ONCE])))
        self._footer = functools.lru_cache(32)(
            lambda index: _read_footer(files[index], started.pop(index, None))
        )
        self._partitions = _partition_fields(files)
        self._listing: list[tuple[str, int, list[int], list[int]]] = []
        for index, file in enumerate(files):
            if (ahead := index + _FOOTERS_AT_ONCE) < len(files):
                started[ahead] = _download(files[ahead])
            footer = self._footer(index)
            groups = list(map(footer.row_group, range(footer.num_row_groups)))
            rows = [group.num_rows for group in groups]
            self._listing.append(
                (file.info.name, file.info.size, rows, self._sizes(footer, groups))
            )
            schema = self._wanted(footer.schema.to_arrow_schema(), file)
            self.schema: Any = self._widened(schema, file) if index > 0 else schema

    def listing(self) -> list[tuple[str, int, list[int], list[int]]]:
        """Each file's name and size, and its row groups' rows and bytes."""
        return self._listing

    def _sizes(self, footer: Any, groups: list[Any]) -> list[int]:
        """Of the columns that are read, before compression."""
        if not self._columns:
            return [group.total_byte_size for group in groups]
        wanted = {path.split(".")[0] for path in self._columns}
        paths = (footer.schema.column(i).path for i in range(footer.num_columns))
        read = [i for i, path in enumerate(paths) if path.split(".")[0] in wanted]
        return [sum(group.column(i).total_uncompressed_size for i in read) for group in groups]

    def open(self, file: int, group: int) -> Callable[[int, int], bool]:
        """A function that exports the next batch to the addresses of two C structs."""
        batches = self._batches(file, group)

        def export(schema: int, array: int) -> bool:
            batch = next(batches, None)
            if batch is not None:
                batch._export_to_c(array, schema)
            return batch is not None

        return export

    def _wanted(self, stored: Any, file: TableFile) -> Any:
        fields = [*stored, *(f for f in self._partitions if f.name not in stored.names)]
        wanted = set()
        for path in self._columns:
            prefix = _prefix(fields, path)
            if prefix is None:
                listed = ", ".join(repr(field.name) for field in fields)
                raise invalid(f"{file} has no column {path!r}. It has: {listed}.")
            wanted.add(prefix[0])
        return pa.schema([field for field in fields if not wanted or field.name in wanted])

    def _widened(self, schema: Any, file: TableFile) -> Any:
        if schema.equals(self.schema):
            return self.schema
        if odd := sorted(set(schema.names) ^ set(self.schema.names)):
            raise invalid(
                f"Only one of {self._files[0]} and {file} has the column {odd[0]!r}. "
                "Name those that all files have in `columns`."
            )
        try:
            schemas = [_without_dictionaries(self.schema), _without_dictionaries(schema)]
            return pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            message = f"The columns of {file} disagree with those of the files before it: {error}."
            raise invalid(message) from None

    def _batches(self, index: int, group: int) -> Iterator[Any]:
        file = self._files[index]
        remote = _remote(file)
        with _opened(file, f"Row group {group} cannot be read", remote) as source:
            footer = self._footer(index)
            reader = pq.ParquetFile(
                source,
                metadata=footer,
                buffer_size=_READ_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            stored = reader.schema_arrow
            types = {field.name: field.type for field in stored}
            # Only whole columns can be cast, so then no members are left out.
            alike = all(types.get(field.name, field.type) == field.type for field in self.schema)
            paths = [_prefix(stored, path) for path in self._columns] if alike else []
            names = [".".join(path) for path in paths if path] or self.schema.names
            about = footer.row_group(group)
            if remote is not None:
                remote.expect(column_ranges(about, names))
            rows = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
            for batch in reader.iter_batches(
                min(rows + 1, _MOST_ROWS), [group], list(dict.fromkeys(names)), use_threads=False
            ):
                if remote is None:
                    _check_unchanged(file, source)
                yield batch if alike and not self._partitions else self._fitted(batch, file, alike)

    def _fitted(self, batch: Any, file: TableFile, alike: bool) -> Any:
        """With the table's types, and the values of the file's folders."""
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = []
        for field in self.schema:
            if field.name in stored:
                column = stored[field.name]
                columns.append(column if alike else _cast(column, field))
            else:
                value = pa.scalar(file.partition.get(field.name), pa.string())
                columns.append(pa.repeat(value.cast(field.type), batch.num_rows))
        return pa.RecordBatch.from_arrays(columns, self.schema.names)
