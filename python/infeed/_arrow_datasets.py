"""A Dataset of the `datasets` library, read from its Arrow table with no Python for each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infeed._arguments import Held
from infeed._arrow_export import ColumnChoice, ExportedFile, ExportedTable, capsules
from infeed._arrow_media import IMAGE_MODES, MediaColumn, decode_media, media_columns
from infeed._dataset import Dataset, make

# The features whose values `datasets` gives as they are stored.
_PLAIN_FEATURES = {"Value", "ClassLabel", "List", "LargeList", "Sequence"}
_PLAIN_FEATURES |= {"Translation", "TranslationVariableLanguages"}
_PLAIN_FEATURES |= {f"Array{axes}D" for axes in range(2, 6)}
# These give integers as int64 and floats as float32.
_TENSOR_FORMATS = "numpy", "torch"


class _Table(Held):
    """It keeps the tables of `datasets`, which pickle as their files' names if they have files."""

    def __init__(
        self, data: Any, indices: Any, names: list[str], media: dict[str, MediaColumn]
    ) -> None:
        self._data, self._indices, self._names, self._media = data, indices, names, media

    def export(self) -> ExportedTable:
        table = self._data.table.select(self._names).replace_schema_metadata()
        choice = ColumnChoice(table.schema, self._names, self._media)
        file = ExportedFile("", 0, "", capsules(map(choice.take, table.to_batches())))
        selection = None
        if self._indices is not None:
            selection = np.require(self._indices.column(0).to_numpy(), np.int64, ["C", "W"])
        return ExportedTable([file], choice.schema.__arrow_c_schema__(), selection)


def _is_plain(feature: Any) -> bool:
    """`feature` is as `Features.to_dict()` gives it."""
    if isinstance(feature, list):
        return all(map(_is_plain, feature))
    if not isinstance(feature.get("_type"), str):  # A struct.
        return all(map(_is_plain, feature.values()))
    kind = feature["_type"]
    if kind in ("Image", "Audio", "Video"):
        return not feature.get("decode", True)
    return kind in _PLAIN_FEATURES and _is_plain(feature.get("feature", {}))


def _types_in(kind: Any) -> Iterator[Any]:
    yield kind
    for child in range(kind.num_fields):
        yield from _types_in(kind.field(child).type)


def _is_binary(kind: Any) -> bool:
    return "binary" in str(kind) and kind.num_fields == 0


def _any_selected(dataset: Any, marks: Any) -> bool:
    """Whether one of the dataset's rows is marked. `marks` has a bool for each of its table's."""
    if dataset._indices is not None:
        marks = marks.take(dataset._indices.column(0))
    return bool(pc.any(marks).as_py())


def _has_nulls(dataset: Any, column: Any) -> bool:
    return column.null_count > 0 and _any_selected(dataset, column.is_null())


def _has_null_items(column: Any, indices: Any = None) -> bool:
    """Whether a list in one of these rows, or in any, holds a null, other than among floats."""
    items = column
    while hasattr(items.type, "value_field"):
        items = pc.list_flatten(items)
        if items.null_count > 0 and not pa.types.is_floating(items.type):
            return indices is None or _has_null_items(column.take(indices.column(0)))
    return False


def _readable_media(dataset: Any, name: str, media: MediaColumn) -> MediaColumn | None:
    """None unless all its rows have bytes, or all have only a local path."""
    if media.feature.get("mode") not in (None, *IMAGE_MODES) or media.feature.get("stream_index"):
        return None
    column = dataset.data.column(name)
    contents, paths = pc.struct_field(column, "bytes"), pc.struct_field(column, "path")
    if not _has_nulls(dataset, contents):
        return media
    is_odd = pc.or_kleene(contents.is_valid(), pc.match_substring(paths, "://")).fill_null(True)
    return None if _any_selected(dataset, is_odd) else media._replace(member="path")


def _as_tensors(rows: Dataset) -> Dataset | None:
    """With the dtypes of the tensor formats. None if those would change more than that."""
    for name, (dtype, _) in rows.fields.items():
        if dtype == "json":
            return None
        wanted = "int64" if "int" in dtype else "float32" if "float" in dtype else dtype
        rows = rows if wanted == dtype else rows.cast(name, wanted)
    return rows


def _shown_columns(dataset: Any, form: Mapping[str, Any]) -> list[str]:
    if form["output_all_columns"]:
        return list(dataset.column_names)
    return [name for name in dataset.column_names if name in form["columns"]]


def read_in_blocks(dataset: Any) -> Dataset | None:
    """The rows of a `datasets.Dataset`, or None if only its own code can give their values."""
    form = dataset.format
    names = _shown_columns(dataset, form)
    formatted = form["type"] in _TENSOR_FORMATS
    if not names or form["format_kwargs"] or not (formatted or form["type"] in (None, "python")):
        return None
    features = dataset.features.to_dict()
    media, as_json = {}, []
    for name, column in media_columns(features, names).items():
        if formatted or (readable := _readable_media(dataset, name, column)) is None:
            return None
        media[name] = readable
    for name in names:
        if name in media:
            continue
        column = dataset.data.column(name)
        kinds = list(_types_in(column.type))
        has_nulls = _has_nulls(dataset, column) or _has_null_items(column, dataset._indices)
        if not _is_plain(features[name]):
            return None
        if formatted and (has_nulls or name not in form["columns"]):
            return None
        if has_nulls and not pa.types.is_floating(column.type) and not any(map(_is_binary, kinds)):
            as_json.append(name)
    # `datasets` has no public way to ask which rows `select`, `shuffle` or `filter` have chosen.
    table = _Table(dataset.data, dataset._indices, names, media)
    rows = make("from_datasets", table=table, as_json=as_json)
    return _as_tensors(rows) if formatted else decode_media(rows, media)
