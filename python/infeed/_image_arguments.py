"""Checks of the arguments that several image stages have."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias, TypeVar

from infeed import _arguments as check
from infeed._arguments import Names
from infeed._error import invalid

Size: TypeAlias = int | Iterable[int]
Interpolation: TypeAlias = Literal["bilinear", "bicubic", "nearest"]
T = TypeVar("T")


def pair(name: str, values: Iterable[Any], each: Callable[[str, Any], T]) -> tuple[T, ...]:
    both = check.listed(name, values, each)
    if len(both) != 2:
        raise invalid(f"{name} must be two numbers, but is {both}.")
    return both


def one_or_pair(name: str, values: Any, each: Callable[[str, Any], T]) -> tuple[T, ...]:
    """Two numbers, or one for both."""
    return pair(name, values, each) if isinstance(values, Iterable) else (each(name, values),) * 2


def one_or_more(name: str, values: Any, each: Callable[[str, Any], T]) -> tuple[T, ...]:
    if hasattr(values, "tolist"):  # An array, of any framework.
        values = values.tolist()
    return check.listed(name, [values] if isinstance(values, numbers.Real) else values, each)


def interpolation_name(value: str) -> str:
    value = check.text("interpolation", value)
    return check.choice("interpolation", value, "bilinear", "bicubic", "nearest")


def fields(field: str, to: str | None) -> dict[str, Any]:
    """The arguments that name an image and its result."""
    return {"field": check.text("field", field), "to": check.optional("to", to, check.text)}


def annotations(boxes: str | None, masks: Names) -> dict[str, Any]:
    """The arguments that name the fields which move with an image."""
    return {
        "boxes": check.optional("boxes", boxes, check.text),
        "masks": check.names("masks", masks),
    }
