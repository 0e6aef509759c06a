"""The extension's type stub, against the extension. Most calls go by name, unseen by mypy."""

import ast
from pathlib import Path

from infeed import _core

STUB = Path(__file__).parents[2] / "python/infeed/_core.pyi"


def arity(function):
    return len(function.args.posonlyargs + function.args.args + function.args.kwonlyargs)


def declared(scope, prefix=""):
    """The number of parameters by name, or None for a class or property."""
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield node.name, None
            yield from declared(node, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef):
            yield prefix + node.name, None if node.decorator_list else arity(node)


def bound(scope, prefix=""):
    for name, value in vars(scope).items():
        if hasattr(value, "__nb_signature__") and name != "__repr__":
            # C++ types may stand in the annotations.
            signature = value.__nb_signature__[0][0].split(") ->")[0].replace("::", ".")
            yield prefix + name, arity(ast.parse(signature.replace("\\", "") + "): ...").body[0])
        elif isinstance(value, property):
            yield prefix + name, None
        elif isinstance(value, type) and not name.startswith("_"):
            yield name, None
            yield from bound(value, f"{name}.")


def test_the_stub_has_every_binding_with_its_number_of_parameters():
    assert dict(declared(ast.parse(STUB.read_text()))) == dict(bound(_core))
