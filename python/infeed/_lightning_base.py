"""One base class for the two packages that Lightning comes as.

`lightning.pytorch` and `pytorch_lightning` are copies of the same code, and a Trainer takes only a
data module of its own copy. Most installations have both, and a program may import either one
after infeed. So the base derives from all that are installed.
"""

import importlib
import inspect
from types import ModuleType
from typing import Any

from infeed._versions import LIGHTNING

# Each module's name in pip.
_PIP_NAMES = {"lightning.pytorch": "lightning", "pytorch_lightning": "pytorch-lightning"}


def _import_packages() -> list[ModuleType]:
    """The packages that can be imported. It fails unless one has a version that works."""
    packages, failures = [], []
    for name in _PIP_NAMES:
        try:
            packages.append(importlib.import_module(name))
        except Exception as error:  # One that is left over and broken must not stop the other.
            missing = isinstance(error, ModuleNotFoundError) and name.startswith(error.name or "?")
            if not missing:
                failures.append(error)
    refusals = [_refusal(package) for package in packages]
    if None not in refusals:
        absent = ModuleNotFoundError(
            "infeed.lightning needs Lightning. Run: pip install lightning", name="lightning"
        )
        raise [*filter(None, refusals), *failures, absent][0]
    return packages


def _refusal(package: ModuleType) -> Exception | None:
    return LIGHTNING.refusal(_PIP_NAMES[package.__name__], package.__version__)


_PACKAGES = _import_packages()
_BASES: Any = [package.LightningDataModule for package in _PACKAGES]


class DataModuleBase(*_BASES):  # type: ignore[misc]
    """A LightningDataModule that refuses a Trainer of the wrong version."""

    _trainer: Any = None

    @property
    def trainer(self) -> Any:
        """Lightning sets it first of all, in `fit` and the like."""
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: Any) -> None:
        if trainer is not None and (refusal := _refusal(_package_of(trainer))):
            raise refusal
        self._trainer = trainer


def _package_of(trainer: Any) -> ModuleType:
    return next((each for each in _PACKAGES if isinstance(trainer, each.Trainer)), _PACKAGES[0])


class _DefaultHook:
    """A hook as the Trainer's own package defines it.

    If the two differ in version, the Trainer would take the other package's hook for an override,
    and call it in place of the model's `transfer_batch_to_device`, for example.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        package = _package_of(None if instance is None else instance.trainer)
        return getattr(package.LightningDataModule, self._name).__get__(instance, owner)


for _name, _ in inspect.getmembers(_PACKAGES[0].core.hooks.DataHooks, inspect.isfunction):
    if not _name.startswith("_"):
        setattr(DataModuleBase, _name, _DefaultHook(_name))
