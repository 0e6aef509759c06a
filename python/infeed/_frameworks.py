"""Hands a Loader's arrays to PyTorch or JAX, through DLPack."""

import importlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from infeed import _arguments as check
from infeed import _core
from infeed._error import Error, invalid

Framework: TypeAlias = Literal["numpy", "torch", "jax"]


def check_device(device: object) -> None:
    """Accepts the CPU, by name or as a framework's device object."""
    if str(device) not in ("cpu", "cpu:0") and getattr(device, "platform", None) != "cpu":
        raise Error(
            "Unimplemented",
            f"device is {device!r}, but a Loader delivers only to 'cpu'. "
            "Move each batch to the device in the training loop.",
        )


def start_pass_for(framework: str) -> Callable[[_core.Loader], Iterator[dict[str, Any]]]:
    """The function that starts a pass of this framework's arrays. Imports the framework."""
    if check.text("framework", framework) == "numpy":
        return _core.Loader.start_pass
    if framework not in ("torch", "jax"):
        raise invalid(f"framework is {framework!r}, but must be 'numpy', 'torch' or 'jax'.")
    try:
        module = importlib.import_module(framework)
    except ModuleNotFoundError as error:
        if error.name != framework:
            raise
        raise Error(
            "FailedPrecondition",
            f"framework is {framework!r}, which is not installed. Run: pip install {framework}",
        ) from None
    kind = _TorchPass if framework == "torch" else _JaxPass
    return lambda loader: kind(loader, module)


class _Pass(Iterator[dict[str, Any]]):
    """Not a generator, which would seem to have ended once it had raised."""

    def __init__(self, loader: _core.Loader, framework: ModuleType) -> None:
        self._loader = loader
        self._framework = framework
        self._elements = loader.start_pass()

    def __next__(self) -> dict[str, Any]:
        element = next(self._elements)
        for name, value in element.items():
            if isinstance(value, _core.Tensor):
                element[name] = self._convert(name, value)
            elif isinstance(value, list) and value and isinstance(value[0], _core.Tensor):
                element[name] = [self._convert(name, row) for row in value]
        return element

    def _convert(self, name: str, tensor: _core.Tensor) -> Any:
        raise NotImplementedError


class _TorchPass(_Pass):
    def _convert(self, name: str, tensor: _core.Tensor) -> Any:
        return self._framework.from_dlpack(tensor.capsule())


class _Producer:
    """A tensor in the form that JAX's and NumPy's from_dlpack() take."""

    def __init__(self, tensor: _core.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return self._tensor.capsule()

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.


class _JaxPass(_Pass):
    """Narrows 64-bit types itself where JAX would, because JAX lets values wrap around."""

    _refusal: Error | None = None

    def __next__(self) -> dict[str, Any]:
        if self._refusal is not None:
            raise self._refusal
        before = None if self._framework.config.jax_enable_x64 else self._loader.save_state()
        try:
            return super().__next__()
        except Error as error:
            if error is self._refusal and before is not None:
                self._loader.restore_state(before)  # The element was never handed out.
            raise

    def _convert(self, name: str, tensor: _core.Tensor) -> Any:
        jax = self._framework
        if jax.config.jax_enable_x64 or not tensor.dtype().endswith("64"):
            return jax.dlpack.from_dlpack(_Producer(tensor))
        wide = np.from_dlpack(_Producer(tensor))
        with np.errstate(over="ignore"):
            narrow = wide.astype(tensor.dtype().replace("64", "32"))
        changed = (narrow != wide) & ~np.isnan(wide)
        if changed.any():
            self._refusal = invalid(
                f"The {wide.dtype} field {name!r} holds {wide[changed][0]}, which JAX would change "
                f"to {narrow[changed][0].item()}, because it has no 64-bit types by default. Call "
                "jax.config.update('jax_enable_x64', True), or give the field a narrower type."
            )
            raise self._refusal
        return jax.dlpack.from_dlpack(narrow)
