"""Turns Python values into tensors of a given dtype, unless that would change them."""

import functools
import json
import math
import numbers
import os
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from infeed._error import Error, invalid

Array: TypeAlias = npt.NDArray[Any]
# What the extension copies into a tensor: dtype, shape and elements.
Packed: TypeAlias = tuple[str, tuple[int, ...], Array | list[bytes]]

STRING_TYPES = (bytes, str, bytearray, memoryview, os.PathLike)


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type for one of the library's number types."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(
            "FailedPrecondition", "NumPy has no bfloat16 of its own. Run: pip install ml_dtypes"
        ) from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def flatten(name: str, value: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape and the elements of nested lists, tuples or arrays."""
    if not isinstance(value, list | tuple):
        if isinstance(value, STRING_TYPES) or not hasattr(value, "__array__"):
            return (), [value]
        array = np.asarray(value)
        return array.shape, array.ravel().tolist()
    rows = [flatten(name, row) for row in value]
    shapes = {shape for shape, _ in rows} or {()}
    if len(shapes) > 1:
        raise invalid(f"{name} is not an array: its rows have the shapes {sorted(shapes)}.")
    return (len(rows), *shapes.pop()), [element for _, row in rows for element in row]


def pack(name: str, value: Any, dtype: str, rank: int = 0) -> Packed:
    """`value` as `dtype`, if that changes it by no more than a float's rounding.

    Only json needs the `rank`, since its elements may be lists themselves.
    """
    if dtype == "json":
        shape, elements = _outer_axes(name, value, rank)
        return dtype, shape, [_to_json(name, element) for element in elements]
    if dtype in ("bytes", "str"):
        shape, elements = flatten(name, value)
        return dtype, shape, [_to_bytes(name, element, dtype) for element in elements]
    array = _to_numbers(name, value, numpy_dtype(dtype))
    return dtype, array.shape, array


def is_masked(value: Any) -> bool:
    """Whether it has masked values. Only a subclass is asked, since numpy.ma is slow to import."""
    is_subclass = type(value) is not np.ndarray and isinstance(value, np.ndarray)
    return is_subclass and np.ma.is_masked(value)


def _cannot_hold(name: str, element: Any, dtype: object) -> Error:
    return invalid(f"{name} must be {dtype}, which cannot hold {element!r:.80}.")


def _outer_axes(name: str, value: Any, rank: int) -> tuple[tuple[int, ...], list[Any]]:
    shape: tuple[int, ...] = ()
    elements = [value]
    for _ in range(rank):
        if not all(isinstance(row, list | tuple) or np.ndim(row) > 0 for row in elements):
            raise invalid(f"{name} must be json values in lists that are {rank} deep.")
        sizes = {len(row) for row in elements} or {0}
        if len(sizes) > 1:
            raise invalid(f"{name} is not an array: its rows have the sizes {sorted(sizes)}.")
        shape = (*shape, *sizes)
        elements = [element for row in elements for element in row]
    return shape, elements


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.number | np.bool_) and value.dtype != np.longdouble:
        return value.tolist()
    raise TypeError(f"JSON has no place for a {type(value).__name__}")


_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_listed)


def _to_json(name: str, element: Any) -> bytes:
    try:
        # Python's escape for a lone surrogate is also JSON's.
        return _JSON.encode(element).encode("utf-8", "backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid(f"{name} must be json: {error}.") from None


def _to_bytes(name: str, element: Any, dtype: str) -> bytes:
    if isinstance(element, os.PathLike):
        return os.fsencode(element)
    if isinstance(element, str):
        try:
            return element.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            raise _cannot_hold(name, element, dtype) from None
    if dtype == "bytes" and isinstance(element, bytes | bytearray | memoryview):
        return bytes(element)
    raise _cannot_hold(name, element, dtype)


def _to_numbers(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    try:
        source = np.asarray(value, order="C")
    except ValueError as error:
        raise invalid(f"{name} is not an array: {error}") from None
    if is_masked(value):
        raise _cannot_hold(name, np.ma.masked, dtype)
    if source.dtype == dtype:
        return source
    if source.dtype.name == "bfloat16":
        source = source.astype(np.float32)
    if source.dtype.kind not in "biufO":
        raise _cannot_hold(name, source.dtype, dtype)
    whole = dtype.kind in "biu"
    # To make one array of a list's mixed numbers, NumPy may have rounded its large integers.
    rounded = whole and source.dtype.kind == "f" and not isinstance(value, np.ndarray)
    if rounded or source.dtype.kind == "O":
        elements = flatten(name, value)[1]
        for element in elements:
            if not isinstance(element, numbers.Real):
                raise _cannot_hold(name, element, dtype)
        source = np.array(elements, dtype=object).reshape(source.shape)
    with np.errstate(all="ignore"):
        return (_to_integers if whole else _to_floats)(name, source, dtype)


def _to_integers(name: str, source: Array, dtype: np.dtype[Any]) -> Array:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if source.dtype.kind == "O" or source.size == 0:
        suspects = source.ravel().tolist()
    else:  # As Python numbers, which compare exactly.
        suspects = [source.min().item(), source.max().item()]
        if source.dtype.kind == "f":
            suspects += source[source != np.trunc(source)][:1].tolist()
    for number in suspects:
        if not low <= number <= high or number != int(number):
            raise _cannot_hold(name, number, dtype)
    return source.astype(dtype)


def _to_floats(name: str, source: Array, dtype: np.dtype[Any]) -> Array:
    if source.dtype.kind == "O":
        for number in source.flat:
            if np.finfo(np.float64).max.item() < abs(number) < math.inf:
                raise _cannot_hold(name, number, dtype)
        source = source.astype(np.float64)
    result = source.astype(dtype)
    overflowed = np.isinf(result) & np.isfinite(source)
    if overflowed.any():
        raise _cannot_hold(name, source[overflowed][0].item(), dtype)
    return result
