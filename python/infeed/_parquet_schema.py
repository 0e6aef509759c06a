"""pyarrow's footers and fields, for the library, which decides on a table's schema."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa

from infeed import _core
from infeed._parquet_files import TableFile


class Footer:
    """What ParquetFooter, in pipeline/internal/parquet_table.h, asks of a FileMetaData."""

    def __init__(self, metadata: Any, schema: Any = None) -> None:
        self._metadata = metadata
        self._schema = schema

    def stored(self) -> Any:
        return self._metadata.schema.to_arrow_schema() if self._schema is None else self._schema

    def rows(self) -> int:
        return int(self._metadata.num_rows)

    def pandas(self) -> bytes | None:
        return (self._metadata.metadata or {}).get(b"pandas")

    def groups(self) -> list[tuple[int, int]]:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [(group.num_rows, group.total_byte_size) for group in groups]

    def leaves(self) -> int:
        return int(self._metadata.num_columns)

    def leaf_paths(self) -> list[str]:
        return [self._metadata.schema.column(leaf).path for leaf in range(self.leaves())]

    def chunks(self, group: int, leaves: list[int]) -> list[tuple[str, int, int]]:
        rows = self._metadata.row_group(group)
        if rows.num_columns < self.leaves():
            raise pa.ArrowInvalid(f"Row group {group} has fewer columns than the schema")
        chunks = map(rows.column, leaves)
        return [(c.physical_type, c.num_values, c.total_uncompressed_size) for c in chunks]

    def is_all_null(self, group: int, leaf: int) -> bool:
        chunk = self._metadata.row_group(group).column(leaf)
        return bool(chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values)


class _Exported:
    """A schema or field from the library, as pyarrow takes one."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_schema__(self) -> object:
        return self._capsule


def by_name(fields: Any) -> dict[str, Any]:
    """The fields of a schema or of a struct, by name."""
    return {field.name: field for field in fields}


def _merge(capsule: object) -> Any:
    """One field for a schema's, or as text why there is none."""
    schemas = [pa.schema([field]) for field in pa.schema(_Exported(capsule))]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0]
    except pa.ArrowException as error:
        return str(error)


def widest(fields: list[Any]) -> Any:
    """A field to whose type each of these can be cast."""
    found = _core.widest_field(pa.schema(fields), _merge)
    if isinstance(found, str):
        raise pa.ArrowInvalid(found)
    return pa.field(_Exported(found))


def table_schema(
    files: list[TableFile],
    footer_of: Callable[[int], Footer],
    columns: list[str],
    defaults: Collection[str],
) -> _Exported:
    """The top-level columns that are read. It asks for each footer in order, and for some again."""
    listed = [(file.info.name, file.partition, file.has_new_columns) for file in files]
    return _Exported(_core.table_schema(listed, footer_of, _merge, columns, list(defaults)))
