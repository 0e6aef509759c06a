"""Columns whose extension type says that each value is a tensor, as nested lists of fixed sizes."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa

_DATASETS_ARRAY = "datasets.features.features.Array"  # And 2DExtensionType, up to 5D.


def _datasets_shape(field: Any) -> list[int | None] | None:
    """Of the `datasets` library's Array2D and the like, whether or not that has been imported."""
    if isinstance(field.type, pa.ExtensionType):
        name, described = field.type.extension_name, field.type.__arrow_ext_serialize__()
    else:
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
        described = metadata.get(b"ARROW:extension:metadata")
    return json.loads(described)[0] if name.startswith(_DATASETS_ARRAY) else None


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def holds_tensors(field: Any) -> bool:
    """Whether `with_tensors_as_lists` would change the column."""
    kind = field.type
    if isinstance(kind, pa.FixedShapeTensorType) or _datasets_shape(field) is not None:
        return True
    nested = _is_list(kind) or pa.types.is_struct(kind)
    return nested and any(holds_tensors(kind.field(i)) for i in range(kind.num_fields))


def _from_fixed_shape(column: Any) -> Any:
    shape, permutation = column.type.shape, column.type.permutation
    size = math.prod(shape)
    values = column.storage.values.slice(column.offset * size, len(column) * size)
    if permutation and permutation != sorted(permutation):
        # The shape is that in storage, and axis i of a tensor is axis permutation[i] of that.
        order = np.arange(size).reshape(shape).transpose(permutation)
        values = values.take(np.add.outer(np.arange(len(column)) * size, order).ravel())
        shape = order.shape
    if not shape or size == 0:
        return column.storage
    for length in reversed(shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return pa.FixedSizeListArray.from_arrays(values, shape[0], mask=column.is_null())


def _from_datasets(column: Any, shape: list[int | None]) -> Any:
    column = getattr(column, "storage", column)
    kind = column.type
    for _ in shape:
        kind = kind.value_type
    for length in reversed(shape):
        kind = pa.list_(kind, -1 if length is None else length)
    return column.cast(kind)


def with_tensors_as_lists(column: Any, field: Any) -> Any:
    """The column of a record batch, which has that field."""
    kind = field.type
    if not holds_tensors(field):
        return column
    if isinstance(kind, pa.FixedShapeTensorType):
        return _from_fixed_shape(column)
    if (shape := _datasets_shape(field)) is not None:
        return _from_datasets(column, shape)
    if _is_list(kind):
        values = with_tensors_as_lists(column.values, kind.value_field)
        return type(column).from_arrays(column.offsets, values, mask=column.is_null())
    members = [with_tensors_as_lists(column.field(i), member) for i, member in enumerate(kind)]
    return pa.StructArray.from_arrays(members, [m.name for m in kind], mask=column.is_null())
