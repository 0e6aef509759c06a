"""A Dataset's repr."""

from collections.abc import Mapping
from typing import Any

from infeed import _core
from infeed._error import printable

_MAX_INPUTS = 8
_MAX_FIELDS = 40
_PUBLIC_NAMES = {"from_datasets": "from_sequence"}


def byte_size(count: int) -> str:
    """Such as "12.3 MB"."""
    size, units = float(count), ["bytes", "kB", "MB", "GB", "TB", "PB"]
    while size >= 999.95 and len(units) > 1:
        size, units = size / 1000, units[1:]
    return _counted(count, "byte") if count < 1000 else f"{size:.1f} {units[0]}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _source(name: str, source: _core.Dataset) -> str:
    first, files, size = source.files()
    facts = []
    if files > 0:
        others = f" and {_counted(files - 1, 'more file')}" if files > 1 else ""
        facts += [f"'{first}'{others}", byte_size(size)]
    if (records := source.length()) is not None:
        facts.append(_counted(records, "record"))
    return _PUBLIC_NAMES.get(name, name) + (": " if facts else "") + ", ".join(facts)


def _stage(name: str, arguments: Mapping[str, Any]) -> str:
    """With its field or its size. Other arguments may be long, or hold secrets."""
    if name == "shard" and "world" in arguments:
        return f"shard({arguments['rank']}, {arguments['world']})"
    key, value = next(iter(arguments.items()), ("", None))
    shown = key == "field" or (type(value) is int and key != "seed")
    return f"{name}({value!r})" if shown else name


def _pipeline(dataset: _core.Dataset) -> list[str]:
    """A line for each source and each meeting of inputs, and one for the stages after it."""
    calls = _core.calls(dataset)
    roots = [place for place, call in enumerate(calls) if not call[1]]
    sources = dict(zip(roots, _core.sources(dataset), strict=True))

    def describe(place: int) -> list[str]:
        stages = []
        name, inputs, arguments, _ = calls[place]
        while len(inputs) == 1:
            if not name.startswith("_"):
                stages.append(f"-> {_stage(name, arguments)}")
            place = inputs[0]
            name, inputs, arguments, _ = calls[place]
        lines = [f"{name} of" if inputs else _source(name, sources[place])]
        for each in inputs[:_MAX_INPUTS]:
            lines += [f"  {line}" for line in describe(each)]
        if len(inputs) > _MAX_INPUTS:
            lines.append(f"  and {_counted(len(inputs) - _MAX_INPUTS, 'more input')}")
        return lines + ([" ".join(reversed(stages))] if stages else [])

    return describe(len(calls) - 1)


def overview(dataset: _core.Dataset) -> str:
    """Its files, their sizes, its stages and its fields. It reads nothing."""
    fields = [f"{name}: {dtype}{list(shape) or ''}" for name, dtype, shape in dataset.fields()]
    if len(fields) > _MAX_FIELDS:
        fields[_MAX_FIELDS:] = [f"and {len(fields) - _MAX_FIELDS:,} more"]
    length = dataset.length()
    lines = [
        "<Dataset" + ("" if length is None else f" of {_counted(length, 'element')}"),
        *_pipeline(dataset),
        f"{{{', '.join(fields) or '...'}}}>",
    ]
    return "\n  ".join(printable(line).replace("\n", "\\x0a") for line in lines)
