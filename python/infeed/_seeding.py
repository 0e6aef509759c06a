"""Seeds a worker's random generators before each call, so that its results can be repeated."""

import importlib.abc
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

from infeed._generators import seeders_of_held

# What seeds a generator, and the shift and the mask that give its part of a key.
_Part: TypeAlias = tuple[Callable[[int], object], int, int]


def _seeder(module: ModuleType) -> _Part:
    """NumPy and PyTorch use only 32 bits, and would make the same numbers from the same ones."""
    if module.__name__ == "random":
        return module.seed, 0, (1 << 64) - 1
    if module.__name__ == "numpy.random":
        return module.seed, 0, (1 << 32) - 1
    module.set_num_threads(1)  # Each worker has one core.
    # torch.manual_seed() would also wake CUDA.
    return module.default_generator.manual_seed, 32, (1 << 32) - 1


_MODULES = "random", "numpy.random", "torch"


class Seeder(importlib.abc.MetaPathFinder):
    """Seeds the modules that are imported, and any other as soon as it is, even during a call."""

    def __init__(self) -> None:
        self._key = 0
        self._seeders = [_seeder(sys.modules[name]) for name in _MODULES if name in sys.modules]
        sys.meta_path.insert(0, self)

    def add_held(self, functions: object) -> None:
        """Also seeds the generators that these hold."""
        self._seeders += [(seed, 0, (1 << 64) - 1) for seed in seeders_of_held(functions)]

    def seed(self, key: int) -> None:
        self._key = key
        for seed, shift, mask in self._seeders:
            seed(key >> shift & mask)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self._seeders.append(_seeder(module))
                seed, shift, mask = self._seeders[-1]
                seed(self._key >> shift & mask)

        loader.exec_module = execute_and_seed
        return spec
