"""The random generators that a function holds, whose copies would draw alike in every worker."""

import gc
import importlib
import sys
import sysconfig
from collections.abc import Callable, Container
from typing import Any

from infeed._error import invalid

# Each is seeded before every call.
_MAX_HELD = 1000

_STANDARD = sysconfig.get_path("stdlib")
_TYPES = (
    ("random", "Random"),
    ("numpy.random", "RandomState"),
    ("numpy.random", "Generator"),
    ("torch", "Generator"),
)


def generator_types() -> dict[type, str]:
    """Those that are imported, with their modules' names."""
    loaded = ((sys.modules.get(module), module, name) for module, name in _TYPES)
    return {getattr(found, name): module for found, module, name in loaded if found}


def _global(module: str) -> Any:
    found = importlib.import_module(module)
    return found.default_generator if module == "torch" else found.random.__self__


def reduce_global(generator: Any, module: str) -> Any:
    """For a pickler. After `from random import choice`, a function holds the global generator."""
    return (_global, (module,)) if generator is _global(module) else NotImplemented


def _is_users(members: dict[str, Any]) -> bool:
    """Whether a module is no part of Python or of an installed package."""
    file = members.get("__file__")
    return isinstance(file, str) and not file.startswith(_STANDARD) and "-packages/" not in file


def _reachable(functions: object, types: Container[type]) -> list[Any]:
    """The objects of these types that the functions or the user's modules refer to.

    Other modules' own are left alone, since they make such things as unique names.
    """
    modules = {name: getattr(module, "__dict__", {}) for name, module in sys.modules.items()}
    own = {name for name, members in modules.items() if _is_users(members)}
    foreign = modules.keys() - own - {"__main__"}
    seen = {id(sys.modules), *map(id, sys.modules.values()), *(id(modules[n]) for n in foreign)}
    level, found = [functions, *(modules[name] for name in own)], []
    while level:
        following = []
        for value in level:
            kind = type(value)
            if not (kind in types or gc.is_tracked(value)):
                if kind is dict:  # It is in no cycle, but may hold PyTorch's generators.
                    following.append(value)
            elif id(value) not in seen:
                seen.add(id(value))
                if kind in types:
                    found.append(value)
                elif not (issubclass(kind, type) and value.__module__ in foreign):
                    following.append(value)
        level = gc.get_referents(*following)
    return found


def _seeder(generator: Any, module: str) -> Callable[[int], object]:
    """Its own seed still counts, so two that drew alike go on doing so."""
    if module == "torch":
        salt = generator.initial_seed()
        return lambda key: generator.manual_seed(_mixed(key, salt))
    if module == "random":
        salt = generator.getrandbits(64)
        return lambda key: generator.seed(_mixed(key, salt))
    salt = int.from_bytes(generator.bytes(8))
    if not hasattr(generator, "bit_generator"):
        return lambda key: generator.seed(_mixed(key, salt) >> 32)
    bits = generator.bit_generator
    return lambda key: setattr(bits, "state", type(bits)(_mixed(key, salt)).state)


def _mixed(key: int, salt: int) -> int:
    """Unlike the key, from which the global generators are seeded."""
    product = (key ^ salt) * 0x9E3779B97F4A7C15
    return (product ^ product >> 64) & (1 << 64) - 1


def seeders_of_held(functions: object) -> list[Callable[[int], object]]:
    """In a worker that has just loaded these."""
    types = generator_types()
    held = {id(each): each for each in _reachable(functions, types)}
    for module in types.values():
        held.pop(id(_global(module)), None)
    if len(held) > _MAX_HELD:
        raise invalid(
            f"The functions hold {len(held):,} random generators, but a worker seeds at most "
            f"{_MAX_HELD:,} before each call. Share one, or make them during the call."
        )
    return [_seeder(each, types[type(each)]) for each in held.values()]
