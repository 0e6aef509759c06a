"""Maps Arrow IPC files into memory with pyarrow. Only `read_arrow` imports it."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from infeed import _core
from infeed._arrow_export import ColumnChoice, ExportedFile, ExportedTable, capsules
from infeed._arrow_media import MediaColumn, media_columns
from infeed._error import invalid, option
from infeed._file_system import RandomAccessFile
from infeed._files import FileInfo
from infeed._parquet_files import shown
from infeed._parquet_schema import by_name, widest
from infeed._parquet_table import as_errors

_DOWNLOAD_BYTES = 4 << 20
_SNIFFED_BYTES = 512


class MappedTable(NamedTuple):
    """Files with the same columns, whose types are widened where they differ."""

    exported: ExportedTable
    media: dict[str, MediaColumn]


class _MappedFile(NamedTuple):
    info: FileInfo
    path: str  # Empty if a copy is mapped.
    schema: Any  # Of the batches.
    batches: list[Any]
    media: dict[str, MediaColumn]


def _map(path: str) -> Any:
    """The file as a buffer, which needs no open descriptor."""
    with pa.memory_map(os.fsencode(path)) as file:
        return file.read_buffer()


def _map_temporary(file: IO[bytes]) -> Any:
    """The file has no name, so its space is freed with the buffer, however the process ends."""
    file.flush()
    return _map(f"/proc/self/fd/{file.fileno()}")


def _download(info: FileInfo) -> Any:
    remote = RandomAccessFile(info)
    remote.prefetch(0, info.size)
    with tempfile.TemporaryFile() as file:
        for offset in range(0, info.size, _DOWNLOAD_BYTES):
            file.write(remote.read(offset, _DOWNLOAD_BYTES))
        return _map_temporary(file)


def _mapped_copy(schema: Any, batches: Iterable[Any]) -> list[Any]:
    """The batches, in a temporary file instead of memory."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return list(pa.ipc.open_stream(_map_temporary(file)))


def _whole_stream(reader: Any, source: Any) -> Iterator[Any]:
    """pyarrow takes a stream that stops between two batches for complete."""
    end = source.tell()
    for batch in reader:
        end = source.tell()
        yield batch
    if end == source.size():
        raise pa.ArrowInvalid("The stream has no end marker, so it was not written to the end")
    if source.tell() < source.size():
        raise pa.ArrowInvalid("More bytes follow the end of the stream")


def _open(contents: Any) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches, in either of the two formats."""
    source = pa.BufferReader(contents)
    head = contents[:_SNIFFED_BYTES].to_pybytes()
    if head.startswith(b"ARROW1"):
        file = pa.ipc.open_file(source)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    try:
        stream = pa.ipc.open_stream(source)
    except (OSError, pa.ArrowInvalid):
        if head.startswith(b"\xff" * 4) or not (what := _core.sniff(head)[1]):
            raise
        raise pa.ArrowInvalid(f"It is {what}") from None
    return stream.schema, _whole_stream(stream, source)


def _validated(batch: Any) -> Any:
    """It checks only the buffers' sizes, and so reads little. The extension checks each row."""
    batch.validate()
    return batch


def _lies_in(batch: Any, contents: Any) -> bool:
    """False if the batch had to be decompressed."""
    return all(
        0 <= buffer.address - contents.address < contents.size
        for column in batch.columns
        for buffer in column.buffers()
        if buffer is not None and buffer.size > 0
    )


def _features(stored: Any) -> dict[str, Any]:
    """What `datasets` has noted of the columns, if it wrote the file."""
    try:
        return dict(json.loads((stored.metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, TypeError, ValueError):
        return {}


def _with_contents(info: FileInfo, batch: Any, media: Iterable[str]) -> Any:
    """A table's paths are not followed, since whoever wrote it may have named any file."""
    for name in media:
        column = batch.column(name)
        if column.field("bytes").null_count > column.null_count:
            raise invalid(
                f"In {shown(info.name)}, the column {name!r} holds paths and not the files' "
                "contents. Give decode=False, and use read_file on its member `path`."
            )
    return batch


def _map_file(info: FileInfo, columns: list[str], decode: bool) -> _MappedFile:
    path = os.path.abspath(info.name) if os.path.exists(info.name) else ""
    with as_errors(f"{shown(info.name)} cannot be read as Arrow"):
        contents = _map(path) if path else _download(info)
        stored, batches = _open(contents)
        by_name(stored)  # It raises if a name is not UTF-8.
        names = _core.top_columns(info.name, stored, columns)
        # Another program may have changed a column and passed the features on unchanged.
        structs = [
            name
            for name in set(names).intersection(columns or names)
            if pa.types.is_struct(kind := stored.field(name).type) and "bytes" in by_name(kind)
        ]
        media = media_columns(_features(stored), structs) if decode else {}
        choice = ColumnChoice(stored, names, media, columns)
        batches = (_validated(batch.select(names)) for batch in batches if batch.num_rows > 0)
        first = list(itertools.islice(batches, 1))
        chosen = (
            choice.take(_with_contents(info, batch, media))
            for batch in itertools.chain(first, batches)
        )
        schema = choice.schema.with_metadata(stored.metadata or {})
        if all(_lies_in(batch, contents) for batch in first):
            return _MappedFile(info, path, schema, list(chosen), media)
        return _MappedFile(info, "", schema, _mapped_copy(schema, chosen), media)


def _common_schema(files: list[_MappedFile]) -> Any:
    first, names = files[0], files[0].schema.names
    fields = by_name(first.schema)
    for file in files[1:]:
        if file.schema.equals(first.schema) and file.media == first.media:
            continue
        both = f"{shown(first.info.name)} and {shown(file.info.name)}"
        if odd := sorted(set(names).symmetric_difference(file.schema.names)):
            raise invalid(
                f"Only one of {both} has the column {odd[0]!r}. Name those that all files have in "
                f"{option('columns')}."
            )
        if file.media != first.media:
            raise invalid(
                f"{both} declare their images or audio differently. Read them separately, or give "
                "decode=False."
            )
        try:
            for name, field in by_name(file.schema).items():
                if field.type != fields[name].type:
                    fields[name] = widest([fields[name], field])
        except pa.ArrowException as error:
            raise invalid(f"The columns of {both} disagree: {error}.") from None
    from_pandas = any(b"pandas" in (file.schema.metadata or {}) for file in files)
    return pa.schema(
        [field.with_nullable(True) for field in fields.values()],
        {"pandas": ""} if from_pandas else {},
    )


def _widened(batch: Any, schema: Any) -> Any:
    batch.validate(full=True)  # A cast trusts the offsets.
    columns = [batch.column(field.name).cast(field.type) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _export(file: _MappedFile, schema: Any) -> ExportedFile:
    path, batches = file.path, file.batches
    if batches and any(file.schema.field(field.name).type != field.type for field in schema):
        with as_errors(f"{shown(file.info.name)} cannot be given the types of the other files"):
            path, batches = "", _mapped_copy(schema, (_widened(b, schema) for b in batches))
    elif file.schema.names != schema.names:
        batches = [batch.select(schema.names) for batch in batches]
    return ExportedFile(file.info.name, file.info.size, path, capsules(batches))


def map_table(infos: list[FileInfo], columns: list[str], decode: bool) -> MappedTable:
    """Reads the header of every record batch."""
    files = [_map_file(info, columns, decode) for info in infos]
    # What a file without rows says of its columns is often a guess.
    filled = [file for file in files if file.batches] or files
    schema = _common_schema(filled)
    exported = [_export(file, schema) for file in files]
    return MappedTable(ExportedTable(exported, schema.__arrow_c_schema__()), filled[0].media)
