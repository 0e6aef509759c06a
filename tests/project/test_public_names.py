"""Public names are kept for good, and the two languages have the same ones."""

import collections
import fnmatch
import re

import cpp_declarations
import public_names
import pytest
from cli_support import ROOT

import infeed

CPP = cpp_declarations.declarations()
PYTHON = dict(public_names.python_objects())
MEMBERS = collections.defaultdict(list)
for declaration in CPP:
    MEMBERS[declaration.scope].append(declaration)


@pytest.mark.parametrize("name", public_names.LISTS)
def test_no_name_is_lost_and_new_ones_are_recorded(name):
    recorded, present = set(public_names.recorded(name)), set(public_names.LISTS[name]())
    assert sorted(recorded - present) == [], "Users rely on these."
    assert sorted(present - recorded) == [], "If they are meant for good, run public_names.py."


def test_fields_and_enumerators_keep_their_order():
    """Designated initializers depend on it, and so do the enumerators' values."""
    place = {line: i for i, line in enumerate(public_names.recorded("cpp"))}
    for scope, members in MEMBERS.items():
        listed = [str(each) for each in members if each.kind in ("field", "enumerator")]
        places = [place[line] for line in listed if line in place]
        assert not scope or places == sorted(places), scope


def test_python_shows_nothing_else():
    shown = {name for name in dir(infeed) if not name.startswith("_")}
    assert shown - {"accelerate", "huggingface", "lightning", "orbax", "ray"} <= set(infeed.__all__)
    ds = infeed.from_arrays({"id": [1]})
    queue = infeed.FIFOQueue("int64")
    runner = infeed.QueueRunner(queue, [[]])
    for each in ds, infeed.Loader(ds), queue, runner, infeed.Coordinator(), infeed.TFRecordReader():
        assert [name for name in getattr(each, "__dict__", ()) if name[0] != "_"] == []


def test_no_internal_type_is_in_a_cpp_signature():
    assert [str(each) for each in CPP if "internal::" in str(each)] == []


def test_the_reader_of_headers_sees_every_kind_of_change():
    source = """namespace pipeline {
        enum class E : int { kA = 1, kB };
        struct S { std::function<void(int a)> f{}; int64_t n = int64_t{1} << 4;  // int c;
        };
        class C { int hidden(); public: C() : a_{0} {} int F(const S& s = {}, int /*n*/) const;
                  bool operator==(const C&) const = default; private: int a_; };
    }"""
    assert list(map(str, cpp_declarations.parse(source))) == [
        *("E", "E::kA = 1", "E::kB", "S", "S::f: std::function<void(int a)> = {}"),
        *("S::n: int64_t = int64_t{1} << 4", "C", "C::C()", "C::F(const S& = {}, int) const: int"),
        "C::operator==(const C&) const: bool",
    ]


def key(path):
    return re.sub(r"::|\.", " ", path).replace("_", "").lower()


def option_type(declaration):
    """The aggregate that it is, if Python has keywords in its place."""
    name = re.sub(r"const |&", "", declaration.type)
    return name if re.fullmatch(r"\w*(Options|Attrs|Bounds)|Wait", name) else None


def cpp_options(scope, parameters):
    """Parameters, with the fields of aggregates in place of those."""
    for each in parameters:
        if name := option_type(each):
            name = next((m.type for m in MEMBERS[scope] if m.path == f"{scope}::{name}"), name)
            yield from cpp_options(scope, [m for m in MEMBERS[name] if m.kind == "field"])
        elif each.name != "at":
            yield each


def cpp_names():
    """What Python should have too, with each function's overloads."""
    aggregates = {option_type(p) for each in CPP for p in [each, *each.parameters]} - {None}
    attrs = {key(m.name) for name in aggregates if "Attrs" in name for m in MEMBERS[name]}
    found = collections.defaultdict(list)
    for each in CPP:
        if each.kind in ("alias", "enum", "enumerator") or each.name.startswith("operator"):
            continue
        if each.scope in aggregates or (each.name in aggregates and each.name not in PYTHON):
            continue
        if not (each.type == "static Attrs" and key(each.name) in attrs):
            is_constructor = each.name == each.scope.split("::")[-1]
            found[each.scope if is_constructor else each.path].append(each)
    return found


def choice_of(enumerator):
    """kAllSeen is "all_seen", and kHWC is "HWC". Images' modes have Pillow's names."""
    name = enumerator[1:]
    words = name if name.isupper() else re.sub(r"\B([A-Z])", r"_\1", name).lower()
    return {"rgb": "RGB", "rgba": "RGBA", "grey": "L"}.get(words, words)


def python_value(declaration):
    """A default, as Python spells it."""
    text = re.sub(r"int64_t\{(\d+)\}|(\d+)LL", r"\1\2", declaration.default).replace("'", "")
    if declaration.type == "Device":
        return "cpu"
    if enumerator := re.fullmatch(r"\w+::k(\w+)", text):
        return choice_of(enumerator[0].split("::")[1])
    if text.startswith("SourceOptions{}."):
        return python_value(next(m for m in MEMBERS["SourceOptions"] if text.endswith(m.name)))
    words = {"true": True, "false": False, "nullptr": None, "nullopt": None}
    return eval(re.sub(r"^\{(.+)\}$", r"(\1,)", text.replace("std::", "")), words)


def agree(parameter, option):
    """On the default, and on the choices if Python lists them."""
    literal = re.search(r"Literal\[.*?\]|$", str(parameter.annotation))[0]
    choices = set(re.findall(r"'(\w+)'", literal))
    if option.type == "std::optional<int64_t>":
        choices.discard("any")  # It is the number kAny there.
    if option.type == "std::vector<double>":
        choices.discard("random")  # It is the option `noise` there.
    enum = MEMBERS[re.sub(r"std::optional<|>", "", option.type)]
    if choices and choices != {choice_of(each.name) for each in enum}:
        return False
    if parameter.default is ... or not option.default:
        return True
    return (parameter.default or None) == (python_value(option) or None)


def differences():
    """What only Python has, what only C++ has, and options that do not agree."""
    cpp = cpp_names()
    twins = {key(path): path for path in cpp}
    python = {key(path): path for path in PYTHON if not path.split(".")[-1].startswith("_")}
    for name in sorted(python.keys() - twins.keys()):  # A method may be a free function there.
        free = name.split()[-1]
        if free in twins.keys() - python.keys() and cpp[twins[free]][0].kind == "function":
            twins[name] = twins.pop(free)
    both = twins.keys() & python.keys()

    def alone(paths):
        return {
            path
            for name, path in paths.items()
            if name not in both and name.rpartition(" ")[0] in {"", *both} - {"sourceoptions"}
        }

    only_python, only_cpp, unlike = alone(python), alone(twins), set()
    for name in both:
        overloads = [each for each in cpp[twins[name]] if each.kind == "function"]
        if PYTHON[python[name]] is None or not overloads:
            continue
        ours = {each.name: each for each in PYTHON[python[name]]}
        theirs = {o.name: o for f in overloads for o in cpp_options(f.scope, f.parameters)}
        optional = {name for name, each in ours.items() if each.default is not each.empty}
        only_python |= {f"{option}=" for option in optional - theirs.keys()}
        only_cpp |= {f".{o.name}" for o in theirs.values() if o.default and o.name not in ours}
        for option in optional & theirs.keys():
            if not agree(ours[option], theirs[option]):
                unlike.add(f"{python[name]}({option}=)")
    return only_python, only_cpp, unlike


def test_the_languages_differ_only_as_the_manual_says():
    page = (ROOT / "docs/api.md").read_text().split("## Python and C++")[1]
    rows = [row.split("|")[1:3] for row in page.split("\n## ")[0].splitlines() if "|" in row]
    listed = [set(re.findall(r"`(.*?)`", "".join(cells))) for cells in zip(*rows, strict=True)]
    *alone, unlike = differences()
    assert unlike == set()
    for names, patterns in zip(alone, listed, strict=True):
        matches = {pattern: fnmatch.filter(names, pattern) for pattern in patterns}
        assert sorted(names.difference(*matches.values())) == [], "Add it to the other language."
        assert [pattern for pattern in patterns if not matches[pattern]] == [], "No longer so."
