"""Hands a Loader's arrays to PyTorch or JAX, through DLPack."""

import importlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from infeed import _arguments as check
from infeed import _core
from infeed._error import Error, invalid

Framework: TypeAlias = Literal["numpy", "torch", "jax"]


def device_name(device: object) -> str:
    """The library's name for a device, which may be given as a framework's device object."""
    return "cpu" if getattr(device, "platform", None) == "cpu" else str(device)


def is_jax_sharding(device: object) -> bool:
    """Imports nothing."""
    module = sys.modules.get("jax.sharding")
    return module is not None and isinstance(device, module.Sharding)


def prepare(
    framework: str, device: object
) -> tuple[Callable[[_core.Loader], Iterator[dict[str, Any]]], str]:
    """The function that starts a pass of this framework's arrays, and the native Loader's device.

    Imports the framework.
    """
    name = device_name(device)
    check.choice("framework", check.text("framework", framework), "numpy", "torch", "jax")
    if framework == "numpy":
        return _core.Loader.start_pass, name
    try:
        module = importlib.import_module(framework)
    except ModuleNotFoundError as error:
        if error.name != framework:
            raise
        raise Error(
            "FailedPrecondition",
            f"framework is {framework!r}, which is not installed. Run: pip install {framework}",
        ) from None
    if framework == "jax":
        target = _jax_device(module, device)
        return lambda loader: JaxPass(loader, module, target), "cpu"
    if name == "cuda" and module.cuda.is_available():
        name = f"cuda:{module.cuda.current_device()}"
    if name.startswith("cuda") and _core.cuda_device_count() > 0 and not module.cuda.is_available():
        raise Error(
            "FailedPrecondition",
            f"device is {name!r}, but this PyTorch cannot use CUDA. Install a build that can.",
        )
    return lambda loader: _TorchPass(loader, module), name


def _jax_device(jax: ModuleType, device: object) -> Any:
    """Where JAX itself is to move the arrays, or None if `device` is just "cpu".

    It is lent no GPU memory, because it does not say on which stream it computes. So there would
    be no telling when a buffer may be reused.
    """
    if is_jax_sharding(device):
        if not isinstance(device, jax.sharding.SingleDeviceSharding):
            raise check.wrong_type("device", "a NamedSharding or a SingleDeviceSharding", device)
        _jax_device(jax, *device.device_set)  # Refuses another process's.
        return device
    if hasattr(device, "platform"):
        if device not in jax.local_devices(backend=getattr(device, "client", None)):
            raise invalid(
                f"device is {device}, which is not one of this process's JAX devices. "
                "Choose from jax.local_devices()."
            )
        return device
    index = _core.cuda_index(str(device))
    if index is None:
        return None
    try:
        return jax.local_devices(backend="cuda")[max(index, 0)]
    except (RuntimeError, IndexError) as error:
        raise Error("FailedPrecondition", f"JAX has no device {device}: {error}") from None


def _jax_handover(jax: ModuleType, device: Any) -> Callable[[Any], Any]:
    """The function that makes a JAX array of a native tensor or a NumPy array."""

    def through_dlpack(array: Any) -> Any:
        return jax.dlpack.from_dlpack(
            _Producer(array) if isinstance(array, _core.Tensor) else array
        )

    def through_numpy(array: Any) -> Any:
        return jax.device_put(array.numpy() if isinstance(array, _core.Tensor) else array, device)

    # DLPack is quicker, but leads only to the first CPU device. Where JAX_PLATFORMS leaves that
    # out, arrays with no device named go to JAX's default one.
    return through_dlpack if device is None and _jax_has_cpu(jax) else through_numpy


def _jax_has_cpu(jax: ModuleType) -> bool:
    try:
        return bool(jax.local_devices(backend="cpu"))
    except RuntimeError:
        return False


_NATIVE = (_core.Tensor, _core.DeviceArray)


class _Pass(Iterator[dict[str, Any]]):
    """Not a generator, which would seem to have ended once it had raised."""

    def __init__(self, loader: _core.Loader, framework: ModuleType) -> None:
        self._loader = loader
        self._framework = framework
        self._elements = loader.start_pass()

    def __next__(self) -> dict[str, Any]:
        element = next(self._elements)
        for name, value in element.items():
            if isinstance(value, _NATIVE):
                element[name] = self._convert(name, value)
            elif isinstance(value, list) and value and isinstance(value[0], _NATIVE):
                element[name] = [self._convert(name, row) for row in value]
        return element

    def _convert(self, name: str, tensor: Any) -> Any:
        raise NotImplementedError


class _TorchPass(_Pass):
    def _convert(self, name: str, tensor: _core.Tensor | _core.DeviceArray) -> Any:
        # PyTorch tells a DeviceArray its current stream.
        return self._framework.from_dlpack(
            tensor.capsule() if isinstance(tensor, _core.Tensor) else tensor
        )


class _Producer:
    """A tensor in the form that JAX's from_dlpack() takes."""

    def __init__(self, tensor: _core.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return self._tensor.capsule()

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.


class JaxPass(_Pass):
    """Narrows 64-bit types itself where JAX would, because JAX lets values wrap around.

    If it refuses an element, the Loader's state stays before that one. JAX shares only memory that
    is aligned to 64 bytes, as padded batches are, so it may copy records and ragged rows. If
    JAX_PLATFORMS leaves out the CPU, the arrays go to JAX's default device.
    """

    def __init__(self, loader: _core.Loader, jax: ModuleType, device: Any) -> None:
        super().__init__(loader, jax)
        self._hand_over = _jax_handover(jax, device)
        self._refusal: Error | None = None

    def __next__(self) -> dict[str, Any]:
        if self._refusal is not None:
            raise self._refusal
        before = self._loader.save_state() if self._may_refuse() else None
        try:
            return self._take()
        except Error as error:
            if error is self._refusal and before is not None:
                self._loader.restore_state(before, [])  # The element was never handed out.
            raise

    def _may_refuse(self) -> bool:
        return not self._framework.config.jax_enable_x64

    def _take(self) -> dict[str, Any]:
        return super().__next__()

    def _refuse(self, error: Error) -> Error:
        self._refusal = error
        return error

    def _must_narrow(self, dtype: str) -> bool:
        return dtype.endswith("64") and not self._framework.config.jax_enable_x64

    def _convert(self, name: str, tensor: _core.Tensor) -> Any:
        if self._must_narrow(tensor.dtype()):
            return self._hand_over(self._narrow(name, tensor.numpy()))
        return self._hand_over(tensor)

    def _narrow(self, name: str, wide: Any) -> Any:
        """The NumPy array, in a type that JAX has."""
        if not self._must_narrow(wide.dtype.name):
            return wide
        with np.errstate(over="ignore"):
            narrow = wide.astype(wide.dtype.name.replace("64", "32"))
        changed = (narrow != wide) & ~np.isnan(wide)
        if changed.any():
            message = (
                f"The {wide.dtype} field {name!r} holds {wide[changed][0]}, which JAX would change "
                f"to {narrow[changed][0].item()}, because it has no 64-bit types by default. Call "
                "jax.config.update('jax_enable_x64', True), or give the field a narrower type."
            )
            raise self._refuse(invalid(message))
        return narrow
