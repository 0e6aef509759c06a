"""Checks arguments, and turns them into the plain data that the extension takes."""

import numbers
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import FrameType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from infeed import _core
from infeed._error import invalid, printable

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = Path | Iterable[Path]
BytesLike: TypeAlias = bytes | bytearray | memoryview
DTypeLike: TypeAlias = npt.DTypeLike
ShapeLike: TypeAlias = Iterable[int | None]
Scalar: TypeAlias = int | float | str | bytes | np.generic
Names: TypeAlias = str | Iterable[str]
Location: TypeAlias = tuple[str, int, str]

T = TypeVar("T")

_PATHS_AT_ONCE = 512


class Held:
    """An argument that is not plain data, and so stays in Python."""

    # Whether the library's threads call Python for it. A Loader must then never wait for those
    # threads while it has the GIL.
    _calls_python = False


class HeldValue(Held):
    """Passes any object as such an argument."""

    def __init__(self, value: Any) -> None:
        self.value = value


def caller() -> Location:
    """The innermost line outside this package."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name


def optional(name: str, value: Any, check: Callable[[str, Any], T]) -> T | None:
    """`check`, for an argument that may be None."""
    return None if value is None else check(name, value)


def seed(value: object) -> int:
    return integer("seed", value, signed=False)


def warn(message: str) -> None:
    """Warns, naming the innermost line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), stacklevel=level)


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    """Says that the argument `name` is not what it must be."""
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}.")


def instance(name: str, value: object, kind: type[T], wanted: str = "") -> T:
    """`value`, if it is of that class. `wanted` says what it must be, if not "a Kind"."""
    if not isinstance(value, kind):
        raise wrong_type(name, wanted or f"a {kind.__name__}", value)
    return value


def integer(name: str, value: Any, bits: int = 64, signed: bool = True) -> int:
    """An int that fits the C++ type. The library checks the narrower range that it takes."""
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    low = -(1 << bits - 1) if signed else 0
    if not low <= number < low + (1 << bits):
        kind = "a signed" if signed else "an unsigned"
        raise invalid(f"{name} is {number}, which does not fit {kind} {bits}-bit integer.")
    return number


def number(name: str, value: Any) -> float:
    """A real number, as a float."""
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    return float(value)


def length(name: str, value: Any) -> int | float:
    """A limit on lengths, which has a fraction only if they are a scalar field's values."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return float(value)
    if not hasattr(value, "__index__"):
        raise wrong_type(name, "a number", value)
    return integer(name, value)


def text(name: str, value: object) -> str:
    """`value`, if it is a str."""
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    return value


def flag(name: str, value: object) -> bool:
    """`value`, if it is a bool: for options where 0 or 1 could mean something else."""
    return instance(name, value, bool, "True or False")


def choice(name: str, value: str, *choices: str) -> str:
    """`value`, if it is one of the choices."""
    if value not in choices:
        listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        raise invalid(f"{name} is {value!r}, but must be {listed}.")
    return value


def data(name: str, value: object) -> bytes:
    """The bytes of a bytes-like object."""
    if not isinstance(value, bytes | bytearray | memoryview):
        raise wrong_type(name, "bytes", value)
    return bytes(value)


def path(value: Path) -> bytes:
    """A path as the operating system spells it."""
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise invalid(f"The path {value!r} has a null character.")
    return encoded


def paths(files: Files) -> list[bytes]:
    """One path or many, as a list. Those on the Hub get their commit, so a pickle keeps it."""
    given = _listed_paths(files)
    names: list[bytes] = []
    has_urls = False
    # A part at a time, since fresh memory for copies of a long list would cost more than the work.
    for start in range(0, len(given), _PATHS_AT_ONCE):
        part = _encoded_paths(given[start : start + _PATHS_AT_ONCE])
        has_urls = has_urls or b"://" in b"".join(part)
        names += part
    return [os.fsencode(name) for name in _core.pin_revisions(names)] if has_urls else names


def _listed_paths(files: Files) -> list[Path]:
    if isinstance(files, str | bytes | os.PathLike):
        return [files]
    if isinstance(files, set | frozenset):
        raise TypeError("A set of files has another order in every run. Pass sorted(files).")
    if not isinstance(files, Iterable):
        raise wrong_type("files", "a path or a list of paths", files)
    return list(files)


def _encoded_paths(names: list[Path]) -> list[bytes]:
    if set(map(type, names)) == {str}:
        # In one go. A null character in a name shows as a part too many.
        encoded = os.fsencode("\0".join(cast("list[str]", names))).split(b"\0")
        if len(encoded) == len(names):
            return encoded
    return [path(name) for name in names]


def dtype(value: DTypeLike) -> str:
    """The library's name for a type given by name, or in any way that NumPy knows."""
    if value is None:
        raise wrong_type("dtype", "a type or its name", value)
    if not isinstance(value, str):
        described = np.dtype(value)
        if not described.isnative:
            raise invalid(f"The dtype {described} is not in this machine's byte order.")
        value = {"S": "bytes", "U": "str"}.get(described.kind, described.name)
    return _core.canonical_dtype(value)


def shape(name: str, value: ShapeLike) -> tuple[int, ...]:
    """Sizes, with -1 for None."""
    return listed(name, value, lambda axis, size: -1 if size is None else integer(axis, size))


def scalar(name: str, value: object) -> int | float | str | bytes:
    """A padding value."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int):
        return integer(name, value, signed=value < 0)
    if not isinstance(value, float | str | bytes):
        raise wrong_type(name, "a number, bytes or a str", value)
    return value


def exception(name: str, value: object) -> BaseException:
    """`value`, if it is an exception."""
    return instance(name, value, BaseException, "an exception")


def integers(**values: Any) -> dict[str, int]:
    """`integer` for each argument."""
    return {name: integer(name, value) for name, value in values.items()}


def listed(name: str, values: Iterable[Any], check: Callable[[str, Any], T]) -> tuple[T, ...]:
    """A copy of a list, with `check` applied to each value."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise wrong_type(name, "a list", values)
    return tuple(check(f"{name}[{i}]", value) for i, value in enumerate(values))


def names(name: str, value: str | Iterable[str]) -> list[str]:
    """One field's name or several, as a list."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable):
        raise wrong_type(name, "a field's name or a list of them", value)
    given = [text(f"A name in {name}", item) for item in value]
    return sorted(given) if isinstance(value, set | frozenset) else given


def some_names(name: str, value: str | Iterable[str] | None) -> list[str]:
    """`names`, for an option that the library takes as left out if it is empty."""
    given = [] if value is None else names(name, value)
    if value is not None and not given:
        raise invalid(f"{name} is empty. Name at least one, or leave it out.")
    return given


def by_name(
    name: str, values: Mapping[str, Any] | None, check: Callable[[str, Any], T]
) -> dict[str, T]:
    """A copy of a dict with str keys, with `check` applied to each value."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise wrong_type(name, "a dict", values)
    return {
        text(f"A key of {name}", key): check(f"{name}[{key!r}]", value)
        for key, value in values.items()
    }
