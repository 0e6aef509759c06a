"""What every worker is given once: the chains of stages that it runs, with their functions."""

import functools
import importlib
import io
import mmap
import os
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from infeed import _core
from infeed._arguments import Location
from infeed._callbacks import Callback
from infeed._error import Error, invalid
from infeed._generators import generator_types, reduce_global
from infeed._seeding import Seeder
from infeed._stages import Stages
from infeed._worker_errors import pack_error

Call: TypeAlias = tuple[str, dict[str, Any], Location]
# What stands in for its input, and its calls.
Chain: TypeAlias = tuple[bytes, list[Call]]

# An array of this size is kept out of the pickle, so that processes can share one copy.
_LARGE_BYTES = 1 << 16

# True in a worker while it imports the modules of the functions.
_loading = False


@functools.cache
def _map_file(path: str, writable: bool) -> Any:
    return np.memmap(path, np.uint8, "r+" if writable else "r")


def _map_again(path: str, writable: bool, offset: int, *layout: Any) -> Any:
    shape, dtype, strides = layout
    return np.ndarray(shape, dtype, _map_file(path, writable), offset, strides)


def _maps_of_deleted_files() -> list[range]:
    """Their addresses. The name of such a file may now mean other data."""
    with open("/proc/self/maps", "rb") as maps:
        ends = [line.split()[0].split(b"-") for line in maps if line.endswith(b"(deleted)\n")]
    return [range(int(low, 16), int(high, 16)) for low, high in ends]


def _reduce_mapped(array: Any, deleted: list[range]) -> Any:
    """An array that lies in a mapped file is mapped again, since the file may be huge."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    is_mapped = isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap)
    if not is_mapped or root.mode == "c" or not os.path.exists(root.filename or ""):
        return NotImplemented
    address = root.ctypes.data
    if any(address in each for each in deleted):
        return NotImplemented
    offset = root.offset + array.ctypes.data - address
    layout = array.shape, array.dtype, array.strides
    return _map_again, (root.filename, root.mode != "r", offset, *layout)


def _reduce_tensor(tensor: Any, torch: Any) -> Any:
    """As an array it can be shared, and a view does not take all of its storage along."""
    if not tensor.is_cpu or tensor.requires_grad or vars(tensor):
        return NotImplemented
    if tensor.is_shared() and tensor.untyped_storage().nbytes() <= 8:
        raise TypeError("a number in shared memory would not change in the workers")
    try:
        return torch.from_numpy, (tensor.numpy(),)
    except (TypeError, RuntimeError):  # NumPy lacks its type.
        return tensor.clone().__reduce_ex__(5)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def dump(self, value: object) -> None:
        self._generators = generator_types()
        self._deleted = _maps_of_deleted_files()
        super().dump(value)

    def reducer_override(self, value: Any) -> Any:
        if module := self._generators.get(type(value)):
            return reduce_global(value, module)
        if type(value) in (np.ndarray, np.memmap):
            return _reduce_mapped(value, self._deleted)
        if type(value) is not ModuleType and issubclass(type(value), ModuleType):
            # Such as torch.ops, which cloudpickle takes along if a function names torch and ops.
            return importlib.import_module, (value.__name__,)
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.Tensor and value.layout == torch.strided:
            return _reduce_tensor(value, torch)
        return super().reducer_override(value)


def _dumps(value: object, large: list[memoryview] | None = None) -> bytes:
    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if large is None or buffer.raw().nbytes < _LARGE_BYTES:
            return True
        large.append(buffer.raw())
        return False

    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=stays_inside).dump(value)
    return file.getvalue()


def pickle_chains(chains: list[Chain], large: list[memoryview] | None = None) -> bytes:
    """If `large` is given, large arrays are left out, and their bytes are added to it."""
    if _loading:
        raise Error(
            "FailedPrecondition",
            "A worker imported a module that runs a Loader with workers of its own, which would "
            "never end. Put that code in a function, or under `if __name__ == '__main__':`.",
        )
    try:
        return _dumps(chains, large)
    except Exception:
        for name, arguments, (file, line, _) in (call for _, calls in chains for call in calls):
            try:
                _dumps(arguments, [])
            except Exception as error:
                raise invalid(
                    f"Workers need a copy of what the {name} at {file}:{line} uses, but it cannot "
                    f"be pickled: {error}. Open files, connections and locks at the first call, "
                    "and not before."
                ) from error
        raise


def _build(chain: Chain, seeder: Seeder) -> Stages:
    description, calls = chain
    stages = Stages._build("chain_input", [], {"description": description}, ("", 0, ""))
    for name, arguments, at in calls:
        if isinstance(function := arguments.get("fn"), Callback):
            function.seed_globals = seeder.seed
        stages = Stages._build(name, [stages], arguments, at)
    return stages


class Worker:
    """Builds the chains that `load` gives. If that fails, so does each job of `runner`."""

    def __init__(self, load: Callable[[], list[Chain]]) -> None:
        global _loading
        self._chains: list[Stages] = []  # The library refers to their functions only weakly.
        seeder = Seeder()
        seeder.seed(0)  # For what the modules draw while they are imported.
        failure = b""
        _loading = True
        try:
            chains = load()
            seeder.add_held(chains)
            self._chains = [_build(chain, seeder) for chain in chains]
        except BaseException as error:
            failure = pack_error(error, loading=True)
        _loading = False
        self.runner = _core.JobRunner([each._native for each in self._chains], failure, pack_error)
