"""What a field holds, and how to read one."""

import copy
import dataclasses
from typing import Any, NamedTuple

from infeed import _arguments as check
from infeed._arguments import DTypeLike, ShapeLike
from infeed._tensors import pack


class Field(NamedTuple):
    """The type of one of the named tensors in a record or batch; -1 where a size varies."""

    dtype: str
    shape: tuple[int, ...]


@dataclasses.dataclass(frozen=True, init=False)
class Feature:
    """How to read one feature of an Example, or one column of a table.

    Args:
        dtype: Any for a table. An Example holds "int64", "float32", "bytes", "str" or "json".
        shape: The sizes, with -1 or None where they vary. In an Example, only one may.
        default: Stands in for a missing feature; a scalar fills a fixed shape. Without it, a
            missing feature is an error, or empty if its size varies.
    """

    dtype: str
    shape: tuple[int, ...]
    default: Any

    def __init__(self, dtype: DTypeLike, shape: ShapeLike = (), default: Any = None) -> None:
        object.__setattr__(self, "dtype", check.dtype(dtype))
        object.__setattr__(self, "shape", check.shape("shape", shape))
        object.__setattr__(self, "default", copy.deepcopy(default))


def plain_feature(name: str, feature: Feature) -> tuple[str, tuple[int, ...], Any]:
    """A Feature, as the extension takes it."""
    check.instance(name, feature, Feature)
    if feature.default is None:
        return feature.dtype, feature.shape, None
    rank = len(feature.shape) if isinstance(feature.default, list | tuple) else 0
    dtype, shape, values = pack(f"The default of {name}", feature.default, feature.dtype, rank)
    default = dtype, shape, values if isinstance(values, list) else values.tobytes()
    return feature.dtype, feature.shape, default
