"""Record batches in the form in which the extension reads any of their rows."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from infeed._arrow_media import MediaColumn
from infeed._parquet_tensors import holds_tensors, with_tensors_as_lists


class ExportedFile(NamedTuple):
    """See ArrowTable::File in include/pipeline/internal/arrow_table.h."""

    name: str
    size: int
    mapped_path: str
    batches: list[Any]  # From `capsules`.


class ExportedTable(NamedTuple):
    """All batches have the schema's columns, in its order and with its types."""

    files: list[ExportedFile]
    schema: Any  # A capsule.
    selection: Any = None  # A contiguous NumPy array of int64.


def capsules(batches: Iterable[Any]) -> list[Any]:
    """An ArrowArray for each batch that has rows. Nothing is copied."""
    return [batch.__arrow_c_array__()[1] for batch in batches if batch.num_rows > 0]


class ColumnChoice:
    """Takes some columns from batches of one schema, with tensors as lists and media as a member.

    `paths` are the user's `columns`, which may name other members of media.
    """

    def __init__(
        self,
        stored: Any,
        names: list[str],
        media: Mapping[str, MediaColumn],
        paths: Iterable[str] = (),
    ) -> None:
        self._names = names
        self._tensors = {n: field for n in names if holds_tensors(field := stored.field(n))}
        self._members = {name: (name, column.member) for name, column in media.items()}
        for path in paths:
            name, _, member = path.rpartition(".")
            if name in media and member in ("bytes", "path"):
                self._members[path] = name, member
        nothing = [pa.nulls(0, field.type) for field in stored]
        self.schema: Any = self.take(pa.RecordBatch.from_arrays(nothing, schema=stored)).schema

    def take(self, batch: Any) -> Any:
        if not self._tensors and not self._members:
            return batch.select(self._names)
        columns = {name: batch.column(name) for name in self._names}
        for name, field in self._tensors.items():
            columns[name].validate(full=True)  # The conversion trusts the offsets.
            columns[name] = with_tensors_as_lists(columns[name], field)
        for path, (name, member) in self._members.items():
            struct = batch.column(name)
            columns[path] = struct.flatten()[struct.type.get_field_index(member)]
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
