"""The base of the classes that each hold some of `Dataset`'s methods."""

from collections.abc import Sequence
from typing import Any, Self

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import Held, Location


class Stages:
    """A native Dataset. Each method of a subclass adds a stage to it, through `_then`."""

    __slots__ = ("_held", "_native")

    _native: _core.Dataset
    _held: tuple[Held, ...]  # The Held arguments of all its calls, to which C++ refers only weakly.

    @classmethod
    def _build(
        cls, name: str, inputs: Sequence["Stages"], arguments: dict[str, Any], at: Location
    ) -> Self:
        """Calls the library's factory of this name. An argument that is None has its default."""
        dataset = object.__new__(cls)
        dataset._native = _core.build(name, [each._native for each in inputs], arguments, at)
        own = (value for value in arguments.values() if isinstance(value, Held))
        dataset._held = (*(held for each in inputs for held in each._held), *own)
        return dataset

    def _then(self, name: str, /, **arguments: Any) -> Self:
        return self._build(name, [self], arguments, check.caller())
