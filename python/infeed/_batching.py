"""Turns the arguments of the stages that batch and pack into what the extension takes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from infeed import _arguments as check
from infeed._arguments import Scalar, ShapeLike
from infeed._error import invalid

Names: TypeAlias = str | Iterable[str]
Pad: TypeAlias = Scalar | Mapping[str, Scalar] | None
Side: TypeAlias = Literal["right", "left"]


def integers(name: str, value: Iterable[int]) -> list[int]:
    """A list of ints."""
    if not isinstance(value, Iterable):
        raise check.wrong_type(name, "a list of integers", value)
    return [check.integer(f"A number in {name}", item) for item in value]


def choice(name: str, value: str, *choices: str) -> str:
    """`value`, if it is one of the choices."""
    if value not in choices:
        listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        raise invalid(f"{name} is {value!r}, but must be {listed}.")
    return value


def if_given(name: str, value: Any, convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    """An option, unless it is None."""
    return {} if value is None else {name: convert(name, value)}


def one_or_by_field(name: str, value: Any, convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    """An option that may also be a dict by field."""
    if isinstance(value, Mapping):
        return {f"{name}_by_field": check.by_name(name, value, convert)}
    return if_given(name, value, convert)


def options(
    pad: Pad,
    shapes: Mapping[str, ShapeLike] | None,
    multiple_of: int | Mapping[str, int],
    side: Side,
    lengths: Mapping[str, str] | None,
    masks: Mapping[str, str] | None,
    drop_remainder: bool,
    valid: str | None,
    ragged: Names,
) -> dict[str, Any]:
    """The options that all three batching stages take."""
    return {
        **one_or_by_field("pad", pad, check.scalar),
        **one_or_by_field("multiple_of", multiple_of, check.integer),
        "shapes": check.by_name("shapes", shapes, check.shape),
        "left": choice("side", side, "right", "left") == "left",
        "lengths": check.by_name("lengths", lengths, check.text),
        "masks": check.by_name("masks", masks, check.text),
        "drop_remainder": bool(drop_remainder),
        **if_given("valid", valid, check.text),
        **if_given("ragged", ragged, check.names),
    }
