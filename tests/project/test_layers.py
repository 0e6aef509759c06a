"""The includes, against the table of layers in docs/architecture.md."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOPS = ["include", "src", "kernels", "python", "cli", "bench", "examples"]
FILES = {
    str(file.relative_to(ROOT)): file.read_text()
    for top in TOPS
    for file in sorted((ROOT / top).rglob("*"))
    if file.suffix in (".h", ".cc", ".cu")
}
# Public headers that <pipeline/pipeline.h> leaves out, and the library that each needs.
OPT_IN = {"asio.h": ("boost/",), "dlpack.h": ("dlpack/",), "eigen.h": ("Eigen/", "unsupported/")}


def includes(file):
    names = re.findall(r'^\s*#\s*include\s+["<](.+?)[">]', FILES[file], re.MULTILINE)
    return [f"include/{name}" if name.startswith("pipeline/") else name for name in names]


def read_layers():
    """By folder, from the lowest up: the folders and single headers that it may include."""
    layers = {}
    for row in (ROOT / "docs/architecture.md").read_text().splitlines():
        cells = row.split("|")
        if len(cells) == 5 and (folders := re.findall(r"`(\S+/)`", cells[1])):
            by_name = {folder.split("/")[-2]: folder for folder in layers}
            names = [name.strip("` ") for name in cells[3].split(",") if name.strip()]
            allowed = [name if name.endswith(".h") else by_name[name] for name in names]
            layers |= dict.fromkeys(folders, allowed)
    return layers


LAYERS = read_layers()


def test_every_file_is_in_a_layer():
    assert [file for file in FILES if not file.startswith(tuple(LAYERS))] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_what_it_may_and_needs_all_that(layer):
    used = [(f, name) for f in FILES if f.startswith(layer) for name in includes(f)]
    assert [use for use in used if ".." in use[1]] == []
    ours = [use for use in used if use[1].split("/")[0] in [*TOPS, "tests"]]
    allowed = (layer, "include/", *LAYERS[layer])
    assert [use for use in ours if not use[1].startswith(allowed)] == []
    assert [a for a in LAYERS[layer] if not any(name.startswith(a) for _, name in ours)] == []


@pytest.mark.parametrize(
    ("parent", "shared"),
    [("src/stages/", {"common"}), ("src/formats/", {"registry", "lines"})],
)
def test_sibling_folders_are_independent(parent, shared):
    """The registry sniffs with the formats' own code, so it may include them."""
    uses = {
        (file, name)
        for file in FILES
        if file.startswith(parent) and "/registry/" not in file
        for name in includes(file)
        if name.startswith(parent) and name.split("/")[2] not in {file.split("/")[2], *shared}
    }
    assert uses == set()


def test_no_folder_is_crowded():
    sizes = Counter(str(Path(file).parent) for file in FILES if file.startswith("src/"))
    assert {folder: size for folder, size in sizes.items() if size > 32} == {}


def test_the_lower_layers_know_no_dataset():
    folders = "base", "data", "io", "remote", "sharding", "media", "collate", "metrics"
    lower = ("kernels/", *(f"src/{folder}/" for folder in folders))
    upper = {"include/pipeline/dataset.h", "include/pipeline/loader.h"}
    assert [f for f in FILES if f.startswith(lower) and upper & set(includes(f))] == []


@pytest.mark.parametrize("file", [file for file in FILES if file.startswith("include/")])
def test_a_public_header_shows_no_other_library(file):
    foreign = [name for name in includes(file) if name not in FILES and re.search(r"[./]", name)]
    assert [name for name in foreign if not name.startswith(OPT_IN.get(Path(file).name, ()))] == []
    assert [name for name in includes(file) if name in FILES and Path(name).name in OPT_IN] == []


def test_one_header_gives_all_the_others():
    reached, waiting = set(), ["include/pipeline/pipeline.h"]
    while waiting:
        reached.add(file := waiting.pop())
        waiting += [name for name in includes(file) if name in FILES and name not in reached]
    public = {file for file in FILES if Path(file).parent == Path("include/pipeline")}
    assert {Path(file).name for file in public - reached} == OPT_IN.keys()


def test_users_of_the_public_api_name_nothing_internal():
    """But for the headers that are there for bindings, such as those of calls as data."""
    users = [file for file in FILES if not file.startswith(("include/", "src/", "kernels/"))]
    found = [file for file in users if re.search(r"\binternal(::|/)", FILES[file])]
    allowed = "arrow.cc async_call.cc call.cc call.h dataset.cc parquet.cc tokenizer.cc workers.cc"
    assert found == [f"python/bindings/{name}" for name in allowed.split()]


def test_the_engine_and_the_loader_know_no_concrete_stage():
    above = "".join(FILES[f] for f in FILES if f.startswith(("src/stages/", "src/formats/")))
    types = set(re.findall(r'(?:Make(?:Dataset|BeforeReads)<[^"]*?>\(\s*|kType = )"(\w+)"', above))
    assert {"Batch", "Shuffle", "ReadCsv", "ParseExample"} <= types
    named = re.compile(rf'"({"|".join(types)})[("]')
    code = {f: re.sub("//.*", "", FILES[f]) for f in FILES}
    assert [
        f for f in code if f.startswith(("src/engine/", "src/loader/")) and named.search(code[f])
    ] == []


def test_the_python_modules_import_each_other_in_no_circle():
    """Even for types alone, or inside a function."""
    imported = {}
    for file in (ROOT / "python/infeed").glob("*.py"):
        nodes = [n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)]
        names = [f"{node.module}.{alias.name}" for node in nodes for alias in node.names]
        imported[file.stem] = {name.split(".")[1] for name in names if name.startswith("infeed.")}
    order = list(graphlib.TopologicalSorter(imported).static_order())
    assert order.index("_batching") < order.index("_dataset") < order.index("_loader")
