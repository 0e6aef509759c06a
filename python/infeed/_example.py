"""TensorFlow's Example and SequenceExample messages, one at a time and without a schema."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike
from infeed._tensors import STRING_TYPES, Packed, flatten, pack


def _values(name: str, value: Any) -> Packed | None:
    if value is None:
        return None
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        kinds = {"b": "int64", "i": "int64", "u": "int64", "S": "bytes", "U": "bytes", "T": "bytes"}
        return pack(name, value, kinds.get(value.dtype.kind, "float32"))
    if isinstance(value, range):
        value = list(value)
    types = set(map(type, value)) if isinstance(value, list | tuple) else {type(value)}
    if not types <= {int, float, bytes, str}:
        types = set(map(type, flatten(name, value)[1]))
    if not types:
        return None
    if any(issubclass(kind, STRING_TYPES) for kind in types):
        return pack(name, value, "bytes")
    whole = all(issubclass(kind, numbers.Integral) for kind in types)
    return pack(name, value, "int64" if whole else "float32")


def _steps(name: str, steps: Iterable[Any]) -> list[Packed | None]:
    return list(check.listed(name, steps, _values))


def encode_example(features: Mapping[str, Any]) -> bytes:
    """Serialises an Example.

    A value is a number, bytes, a str, or a list or array of them, which is flattened. Integers
    and bools are stored as int64, floats as float32, and a str as UTF-8. None or `[]` makes a
    feature with no kind, which parses as missing; an empty array keeps its kind.
    """
    return _core.encode_example(check.by_name("features", features, _values))


def decode_example(serialized: BytesLike) -> dict[str, Any]:
    """An Example's features: int64 or float32 vectors, lists of bytes, or None for no kind.

    `Dataset.parse_example` is the fast way to read many.
    """
    return _core.decode_example(check.data("serialized", serialized))


def encode_sequence_example(
    context: Mapping[str, Any], sequences: Mapping[str, Iterable[Any]]
) -> bytes:
    """Serialises a SequenceExample. Each step of a sequence is a value as in `encode_example`."""
    return _core.encode_sequence_example(
        check.by_name("context", context, _values), check.by_name("sequences", sequences, _steps)
    )


def decode_sequence_example(serialized: BytesLike) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """A SequenceExample's context and sequences, with values as in `decode_example`."""
    return _core.decode_sequence_example(check.data("serialized", serialized))
