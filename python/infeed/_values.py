"""Turns Python values into tensors of the dtype that they suggest."""

import math
import mmap
import numbers
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from infeed import _core
from infeed._error import Error, invalid
from infeed._tensors import STRING_TYPES, Packed, flatten, is_masked, pack


def _refusal(name: str, what: str) -> Error:
    return invalid(
        f"{name} is {what}, but must be a number, bytes, a str, a dict, or an array or list of "
        "those. A field that is declared as json may also be None."
    )


def _first(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _dtype_of_objects(name: str, value: Any) -> str:
    elements = flatten(name, value)[1]
    for element in elements:
        if not isinstance(element, (*STRING_TYPES, numbers.Real)):
            holds = "" if element is value else f"a {type(value).__name__} that holds "
            kind = "None" if element is None else f"a {type(element).__name__}"
            raise _refusal(name, holds + kind)
    if all(isinstance(element, numbers.Integral) for element in elements):
        return "int64"
    if isinstance(elements[0], numbers.Real):
        return "float64"
    binary = any(isinstance(element, bytes | bytearray | memoryview) for element in elements)
    return "bytes" if binary else "str"


def pack_as_is(name: str, value: Any) -> Packed:
    """Arrays keep their dtype. Python's ints become int64, as does [], and its floats float64."""
    first = _first(value)
    if isinstance(first, dict):
        return pack(name, value, "json")
    if isinstance(first, STRING_TYPES):  # NumPy would drop their trailing null bytes.
        return pack(name, value, _dtype_of_objects(name, value))
    if is_masked(value):
        raise _refusal(name, "an array with masked values")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise invalid(f"{name} is not an array: {error}") from None
    kind = array.dtype.kind
    if kind in "SUT":
        return pack(name, value, "bytes" if kind == "S" else "str")
    # NumPy makes floats of an empty list, and of ints that do not all fit one type.
    suspect = kind in "uf" and isinstance(first, int | list | tuple)
    if kind == "O" or suspect:
        return pack(name, value, _dtype_of_objects(name, value))
    try:
        dtype = _core.canonical_dtype(array.dtype.name)
    except Error:
        raise invalid(f"{name} has the dtype {array.dtype}, which no field can have.") from None
    return pack(name, array, dtype)


def _is_mapped(value: Any) -> bool:
    """Whether it is an array in a mapped file, or a view of one."""
    if type(value) not in (np.ndarray, np.memmap):
        return False
    while value is not None and not isinstance(value, mmap.mmap):
        value = value.obj if isinstance(value, memoryview) else getattr(value, "base", None)
    return value is not None


def _own_copy(packed: Packed) -> Packed:
    """Copies the elements, so that the caller cannot change them, unless they map a file."""
    dtype, shape, elements = packed
    return dtype, shape, elements if _is_mapped(elements) else elements.copy()


def _checksum(row: Packed) -> int:
    _, shape, elements = row
    data = b"".join(elements) if isinstance(elements, list) else elements.tobytes()
    return zlib.crc32(data, zlib.crc32(repr(shape).encode()))


def pack_column(name: str, column: Any) -> tuple[Packed, list[Packed]]:
    """The rows of one field, as one tensor: a copy, unless they lie in a mapped file.

    Rows that differ in shape follow it in a list, and the tensor holds their indices, with
    checksums by which a saved state knows its data.
    """
    if _is_mapped(column) and column.dtype.kind not in "SU" and column.dtype.isnative:
        dtype = pack_as_is(name, np.empty(0, column.dtype))[0]
        return (dtype, column.shape, np.asarray(column)), []
    if isinstance(column, np.ndarray) and column.dtype == object and column.ndim > 0:
        column = column.tolist()
    if isinstance(column, range):
        column = list(column)
    if not isinstance(column, list | tuple) or not column or _is_scalar(column[0]):
        return _own_copy(pack_as_is(name, column)), []
    if any(isinstance(_first(row), dict) for row in column):
        return pack(name, column, "json", 1), []
    rows = [pack_as_is(f"{name}[{i}]", row) for i, row in enumerate(column)]
    rows = _unify_rows(name, column, rows)
    if len({shape for _, shape, _ in rows}) == 1:
        return _own_copy(pack(name, column, rows[0][0])), []
    rows = list(map(_own_copy, rows))
    return pack(name, list(enumerate(map(_checksum, rows))), "int64"), rows


def pack_ragged(name: str, column: list[Any]) -> tuple[Packed, Packed]:
    """The rows of a ragged field, as their elements end to end and their shapes."""
    rows = _unify_rows(
        name, column, [pack_as_is(f"{name}[{i}]", row) for i, row in enumerate(column)]
    )
    parts = [elements for _, _, elements in rows]
    flat: Any = (
        [text for part in parts for text in part]
        if isinstance(parts[0], list)
        else np.concatenate([np.ravel(part) for part in parts])
    )
    sizes = np.array([shape for _, shape, _ in rows], np.int64)
    count = sum(math.prod(shape) for _, shape, _ in rows)
    return (rows[0][0], (count,), flat), pack(name, sizes, "int64")


def _unify_rows(name: str, column: Sequence[Any], rows: list[Packed]) -> list[Packed]:
    """Gives all rows one dtype and number of axes. An empty list takes those of the others."""
    shapes = [tuple(shape) for _, shape, _ in rows]
    first = next((i for i, shape in enumerate(shapes) if shape != (0,)), 0)
    for i, shape in enumerate(shapes):
        if shape != (0,) and len(shape) != len(shapes[first]):
            raise invalid(
                f"{name}[{i}] has {len(shape)} axes, but {name}[{first}] has {len(shapes[first])}."
            )
    dtypes = {dtype for dtype, shape, _ in rows if 0 not in shape} or {rows[0][0]}
    if dtypes == {"int64", "float64"}:
        dtypes = {"float64"}
    if len(dtypes) > 1:
        raise invalid(f"The rows of {name} have several dtypes: {', '.join(sorted(dtypes))}.")
    (dtype,) = dtypes
    empty = (0, *shapes[first][1:])
    alike = []
    for i, row in enumerate(rows):
        _, shape, elements = row if row[0] == dtype else pack(f"{name}[{i}]", column[i], dtype)
        alike.append((dtype, empty if shapes[i] == (0,) else shape, elements))
    return alike


def _is_scalar(value: Any) -> bool:
    return isinstance(value, (*STRING_TYPES, numbers.Number, np.generic))
