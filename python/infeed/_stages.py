"""The base of the classes that each hold some of `Dataset`'s methods."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from infeed._dataset import Dataset


class Stages:
    """Each of its methods adds a stage, through `_then`."""

    __slots__ = ()

    if TYPE_CHECKING:

        def _then(self, name: str, *arguments: Any) -> "Dataset": ...
