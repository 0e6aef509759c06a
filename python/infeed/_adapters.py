"""What the adapters for training frameworks share."""

from collections.abc import Iterator
from typing import Any

from infeed import _arguments as check
from infeed._error import Error, invalid
from infeed._loader import Loader


def torch_loader(name: str, loader: object) -> Loader:
    """`loader`, if it is a Loader of PyTorch tensors."""
    if not isinstance(loader, Loader):
        raise check.wrong_type(name, "a Loader", loader)
    if loader._framework != "torch":
        raise invalid(f"{name} must be a Loader with framework='torch', not {loader._framework!r}.")
    return loader


def check_world(saved: int, world: int) -> None:
    """Refuses a checkpoint that another number of processes wrote."""
    if saved != world:
        raise Error(
            "FailedPrecondition",
            f"The checkpoint has the positions of {saved} processes, but this run has {world}.",
        )


class Evaluation:
    """A Loader's first epoch on every pass, so that scores can be compared."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._loader.set_epoch(0)
        yield from self._loader
