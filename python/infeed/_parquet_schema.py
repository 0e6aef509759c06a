"""One schema for files that were written at different times, or from different DataFrames."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from infeed._error import invalid, option
from infeed._parquet_files import TableFile
from infeed._parquet_tensors import holds_tensors, with_tensors_as_lists

# What pandas and Dask call an index without a name. They store one only if it is no plain range.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def by_name(fields: Any) -> dict[str, Any]:
    """The fields of a schema or of a struct, by name."""
    return {field.name: field for field in fields}


def route_to(fields: Mapping[str, Any], path: str) -> list[str] | None:
    """The names that lead to a column or member, as far as structs hold it."""
    if path in fields:
        return [path]
    for dot in re.finditer(r"\.", path):
        if (field := fields.get(path[: dot.start()])) is not None:
            members = by_name(field.type) if pa.types.is_struct(field.type) else {}
            return [field.name, *(route_to(members, path[dot.end() :]) or [])]
    return None


def range_indexes(footer: Any) -> dict[str, range]:
    """An index with a name is a column, but pandas only describes one that counts evenly."""
    try:
        indexes = json.loads((footer.metadata or {})[b"pandas"])["index_columns"]
        ranges = {
            index["name"]: range(index["start"], index["stop"], index["step"])
            for index in indexes
            if isinstance(index, dict) and isinstance(index["name"], str)
        }
    except (LookupError, TypeError, ValueError):
        return {}
    # A program that filters a table passes its metadata on unchanged.
    return {name: values for name, values in ranges.items() if len(values) == footer.num_rows}


def _partition_fields(files: list[TableFile]) -> dict[str, Any]:
    """Folders hold integers if all of a column's do: month=01 does, but zip=01067 is a code."""
    fields = {}
    for name in dict.fromkeys(name for file in files for name in file.partition):
        values = [file.partition.get(name) or "0" for file in files]
        numbers = all(re.fullmatch(r"-?([0-9]{1,2}|[1-9][0-9]{2,17})", value) for value in values)
        fields[name] = pa.field(name, pa.int64() if numbers else pa.string())
    return fields


def widest(fields: list[Any]) -> Any:
    """A field to whose type each of these can be cast."""
    if len(fields) == 1:
        return fields[0]
    # A column may be categorical in only some of the files.
    plain = [
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in fields
    ]
    return pa.unify_schemas([pa.schema([f]) for f in plain], promote_options="permissive")[0]


def _holds_only_nulls(footer: Any, name: str) -> bool:
    chunks = [
        footer.row_group(group).column(i)
        for i in range(footer.num_columns)
        if footer.schema.column(i).path == name
        for group in range(footer.num_row_groups)
    ]
    return bool(chunks) and all(
        chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values for chunk in chunks
    )


class _Layout(NamedTuple):
    """The columns of some files."""

    stored: Any
    fields: dict[str, Any]  # With those of folders, and tensors as lists.
    files: list[int]


class SchemaBuilder:
    """Takes each file's footer. `footer_of` gives one again, which only a conflict needs."""

    def __init__(self, files: list[TableFile], footer_of: Callable[[int], Any]) -> None:
        self._files = files
        self._footer_of = footer_of
        self._partitions = _partition_fields(files)
        self._layouts: dict[tuple[bool, bytes], _Layout] = {}  # By whether they have rows.
        self._from_pandas = False
        self._has_new_fields = any(file.has_new_columns for file in files)

    def add(self, index: int, footer: Any) -> None:
        stored = footer.schema.to_arrow_schema().remove_metadata()
        self._from_pandas = self._from_pandas or b"pandas" in (footer.metadata or {})
        key = (footer.num_rows > 0, stored.serialize().to_pybytes())
        if key not in self._layouts:
            fields = by_name(stored)
            for name, field in fields.items():
                if holds_tensors(field):
                    none = with_tensors_as_lists(pa.nulls(0, field.type), field)
                    fields[name] = pa.field(name, none.type)
                    self._has_new_fields = True
            fields |= {name: f for name, f in self._partitions.items() if name not in fields}
            self._layouts[key] = _Layout(stored, fields, [])
        self._layouts[key].files.append(index)

    def finish(self, columns: list[str], defaults: Collection[str]) -> Any:
        """The top-level columns that are read, with types that every file's can be cast to."""
        # What a file without rows says of its columns is often a guess.
        layouts = [layout for (filled, _), layout in self._layouts.items() if filled]
        known = {key[1] for key in self._layouts if key[0]}
        self._has_new_fields |= bool(known) and any(key[1] not in known for key in self._layouts)
        layouts = layouts or list(self._layouts.values())
        fields: dict[str, Any] = {}
        for layout in layouts:
            fields |= layout.fields
        for name in set(columns).difference(fields):
            if name in range_indexes(self._footer_of(layouts[0].files[0])):
                fields[name] = pa.field(name, pa.int64())
        if columns:
            wanted = {self._column_of(fields, path, layouts[0]) for path in columns}
        else:
            wanted = {name for name in fields if not UNNAMED_INDEX.fullmatch(name)}
            self._has_new_fields |= len(wanted) < len(fields)
        filled = {route[0] for path in defaults if (route := route_to(fields, path))}
        indexes: set[str] = set()
        for layout in layouts:
            indexes |= self._check_has(layout, wanted, filled)
        metadata = {"pandas": self._from_pandas, "infeed:new_fields": self._has_new_fields}
        return pa.schema(
            [self._unified(name, layouts, name in indexes) for name in fields if name in wanted],
            {key: "" for key, holds in metadata.items() if holds},
        )

    def _column_of(self, fields: dict[str, Any], path: str, first: _Layout) -> str:
        route = route_to(fields, path)
        if route is None:
            listed = ", ".join(map(repr, fields))
            raise invalid(
                f"{self._files[first.files[0]]} has no column {path!r}. It has: {listed}."
            )
        return route[0]

    def _check_has(self, layout: _Layout, wanted: set[str], filled: set[str]) -> set[str]:
        """Returns the columns that are range indexes in its files."""
        seen = set()
        for name in layout.stored.names:
            if name in wanted and name in seen:
                raise invalid(f"{self._files[layout.files[0]]} has two columns named {name!r}.")
            seen.add(name)
        lacking = wanted.difference(layout.fields, filled)
        for index in layout.files if lacking else []:
            if missing := sorted(lacking.difference(range_indexes(self._footer_of(index)))):
                others = (o.files[0] for o in self._layouts.values() if missing[0] in o.fields)
                raise invalid(
                    f"Only one of {self._files[next(others, layout.files[0])]} and "
                    f"{self._files[index]} has the column {missing[0]!r}. Give a value to stand in "
                    f"for it in {option('defaults')}, or name those that all files have in "
                    f"{option('columns')}."
                )
        return lacking

    def _unified(self, name: str, layouts: list[_Layout], is_index: bool) -> Any:
        having = [layout for layout in layouts if name in layout.fields]
        fields = [layout.fields[name] for layout in having]
        try:
            return widest([*fields, pa.field(name, pa.int64())] if is_index else fields)
        except pa.ArrowException:
            pass
        # pandas makes floats of a column that has no values, whatever it has in other files.
        so_far = pa.field(name, pa.null())
        for layout in having:
            for index in layout.files:
                if _holds_only_nulls(self._footer_of(index), name):
                    continue
                try:
                    so_far = widest([so_far, layout.fields[name]])
                except pa.ArrowException as error:
                    raise invalid(
                        f"The columns of {self._files[index]} disagree with those of the files "
                        f"before it: {error}."
                    ) from None
                break
        return so_far
