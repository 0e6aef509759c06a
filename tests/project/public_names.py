"""Lists the public names of Python, C++ and the command, a line for each thing that is promised.

The lists in public_names/ have all that is promised. To add what is new to them:

    PYTHONPATH=build/python python tests/project/public_names.py

That never removes a line. One is removed by hand, and a break gets its step in CHANGELOG.md.
"""

import ast
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import cli_support
import cpp_declarations

import infeed

FOLDER = Path(__file__).with_suffix("")
PACKAGE = Path(infeed.__file__).parent
PROTOCOLS = ["__iter__", "__len__", "__enter__", "__dlpack__", "__dlpack_device__"]


def parameters(function):
    """With the keys of a TypedDict in place of `**options`."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except ValueError:  # The extension's.
        return []
    if found and found[-1].kind == found[-1].VAR_KEYWORD and typing.get_args(found[-1].annotation):
        (keys,) = typing.get_args(found.pop().annotation)
        kind = inspect.Parameter.KEYWORD_ONLY
        found += [inspect.Parameter(key, kind, default=...) for key in keys.__annotations__]
    native = type(function).__module__ == "nanobind"
    return [p for p in found if p.name != "self" and not native]


def is_constructed_by_users(type):
    """False for a result, which may gain attributes."""
    if not dataclasses.is_dataclass(type):
        return not typing.is_typeddict(type)
    return any(each.default is not each.empty for each in parameters(type))


def members(type):
    """Without those that a public base has."""
    ours = [base for base in type.__mro__ if base.__module__.startswith("infeed")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    names -= {name for base in ours[1:] if base.__name__ in infeed.__all__ for name in dir(base)}
    if issubclass(type, Exception):
        names |= {each.name for each in parameters(type)}
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def python_objects(names=infeed.__all__, owner=infeed, prefix=""):
    """Each public path, and its parameters, or None if it is not to be called."""
    for name in names:
        value = getattr(owner, name, None)
        is_class = inspect.isclass(value)
        is_called = is_constructed_by_users(value) if is_class else callable(value)
        yield prefix + name, parameters(value) if is_called else None
        if is_class:
            yield from python_objects(members(value), value, f"{prefix}{name}.")


def adapter_lines():
    """Read as text, since importing them needs their frameworks."""
    for file in sorted(PACKAGE.glob("[!_]*.py")):
        module = ast.parse(file.read_text())
        listed = next(n for n in module.body if ast.unparse(n).startswith("__all__"))
        classes = {n.name: n for n in module.body if isinstance(n, ast.ClassDef)}
        for node in module.body:
            if getattr(node, "name", None) in ast.literal_eval(listed.value):
                base = classes.get(ast.unparse(node.bases[0]), node) if node.bases else node
                body = node.body + base.body
                init = next(n for n in body if getattr(n, "name", None) == "__init__")
                for argument in ast.walk(init.args):
                    argument.annotation = None
                signature = ast.unparse(init.args).removeprefix("self, ")
                yield f"{file.stem}.{node.name}({signature})"


def python_lines():
    """Keywords have lines of their own, so they are the only parameters that can be added."""
    for path, found in python_objects():
        if found is None:
            yield path
            continue
        found = [p.replace(annotation=p.empty) for p in found]
        keywords = [p for p in found if p.kind == p.KEYWORD_ONLY and p.default is not p.empty]
        yield f"{path}{inspect.Signature([p for p in found if p not in keywords])}"
        yield from (f"{path}(*, {p})".replace("Ellipsis", "...") for p in keywords)
    yield from adapter_lines()


def cpp_lines():
    yield from (f"<pipeline/{header.name}>" for header in cpp_declarations.HEADERS)
    yield from map(str, cpp_declarations.declarations())


def command_lines():
    """The subcommands and their flags, and the variables that the library reads."""
    listing = cli_support.run("--help")[0]
    for command in ["", *re.findall(r"^  (\w+) ", listing, re.MULTILINE)]:
        text = cli_support.run(command, "--help")[0] if command else listing
        for flags in re.findall(r"^  (-\S+)", text, re.MULTILINE):
            yield from (" ".join(f"infeed {command} {flag}".split()) for flag in flags.split(","))
    sources = [f for top in ("src", "kernels") for f in (cli_support.ROOT / top).rglob("*.cc")]
    yield from sorted({n for f in sources for n in re.findall(r'"(INFEED_\w+)"', f.read_text())})


LISTS = {"python": python_lines, "cpp": cpp_lines, "command": command_lines}


def recorded(name):
    return (FOLDER / f"{name}.txt").read_text().splitlines()


def main():
    for name, lines in LISTS.items():
        kept, present = recorded(name), list(lines())
        for line in sorted(set(kept) - set(present)):
            print(f"{name}.txt keeps a line that no longer holds: {line}")
        for before, line in zip([None, *present], present, strict=False):
            if line not in kept:
                kept.insert(kept.index(before) + 1 if before else 0, line)
        (FOLDER / f"{name}.txt").write_text("".join(f"{line}\n" for line in kept))


if __name__ == "__main__":
    main()
