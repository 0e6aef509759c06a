"""Runs the manual's Python, finds its C++ in the compiled examples, and follows its links."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import cpp_declarations
import pytest

import infeed

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([ROOT / "CHANGELOG.md", ROOT / "README.md", *ROOT.glob("docs/*.md")])

SOURCES = [
    "bench",
    "cli",
    "examples",
    "include",
    "kernels",
    "packaging",
    "python",
    "scripts",
    "src",
    "tests",
]


def blocks(page, language):
    """Each fenced block, with the number of lines before it."""
    text = page.read_text()
    for match in re.finditer(rf"^( *)```{language}\n(.*?)^\1```$", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, match.start(2)), textwrap.dedent(match[2])


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if any(blocks(page, language))]


def squeeze(code):
    return "".join(code.split())


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    namespace = {"__name__": "__main__"}
    for line, code in blocks(page, "python"):
        exec(compile("\n" * line + code, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_cpp_blocks_are_excerpts_of_examples(page):
    files = [file for file in ROOT.glob("examples/**/*") if file.suffix in (".cc", ".h")]
    sources = [squeeze(file.read_text()) for file in files]
    for line, code in blocks(page, "cpp"):
        found = any(squeeze(code) in source for source in sources)
        assert found, f"{page.name}:{line} is not part of any file in examples/"


@pytest.mark.parametrize("page", pages_with(r"cpp from=\S+"))
def test_cpp_blocks_about_the_library_are_excerpts_of_it(page):
    for file in set(re.findall(r"^```cpp from=(.*)$", page.read_text(), re.MULTILINE)):
        source = squeeze((ROOT / file).read_text())
        for line, code in blocks(page, f"cpp from={re.escape(file)}"):
            assert squeeze(code) in source, f"{page.name}:{line} is not part of {file}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_files_that_the_docs_name_exist(page):
    named = re.findall(r"`((?:src|kernels|include|python|tests)/[\w./]+)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", pages_with(r"python from=\S+"))
def test_python_blocks_that_need_a_framework_are_excerpts(page):
    """Their files are run by tests/integrations."""
    for file in set(re.findall(r"^ *```python from=(.*)$", page.read_text(), re.MULTILINE)):
        assert file.startswith(("examples/", "tests/integrations/"))
        source = squeeze((ROOT / file).read_text())
        for line, code in blocks(page, f"python from={re.escape(file)}"):
            assert squeeze(code) in source, f"{page.name}:{line} is not part of {file}"


def prose(page):
    return re.sub(r"^( *)```.*?^\1```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@functools.cache
def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for title in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        assert name not in found, f"{page.name} has two headings {title!r}"
        found.append(name)
    return found


def resolves(target, folder, page=None):
    name, _, anchor = target.partition("#")
    path = (folder / name).resolve() if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def links(page):
    targets = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("tests/**/README.md")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_resolve(page):
    assert [target for target in links(page) if not resolves(target, page.parent, page)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked


def test_the_manual_stays_short():
    """Words as `wc -w` counts them, code and tables included."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    words = {page.name: len(page.read_text().split()) for page in pages}
    assert sum(words.values()) <= 35_000, words


def test_pages_that_the_code_names_exist():
    files = [*ROOT.glob("[!.]*"), *ROOT.glob(".ci/*")]
    files += [file for folder in SOURCES for file in ROOT.glob(f"{folder}/**/*")]
    named = {
        (str(file.relative_to(ROOT)), target.decode())
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for target in re.findall(rb"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    }
    assert named
    assert [(file, target) for file, target in sorted(named) if not resolves(target, ROOT)] == []


def test_the_reference_has_every_cpp_name():
    code = " ".join(re.findall(r"`([^`]*)`", (ROOT / "docs/api.md").read_text()))
    declared = cpp_declarations.declarations()
    names = {
        each.name.split("::")[-1] for each in declared if each.scope in ("", "Dataset", "Loader")
    }
    names = {name for name in names if not name.startswith("operator")}
    assert len(names) > 150
    assert sorted(names - set(re.findall(r"\w+", code))) == []


def test_the_reference_has_every_name_and_the_real_defaults():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in infeed.__all__ if name not in text] == ["__version__"]
    calls = re.findall(r"`([\w.]+)\(([^`]*=[^`]*)\)`", text)
    calls = [(name, listed) for name, listed in calls if name.split(".")[0] in infeed.__all__]
    assert len(calls) > 20
    for name, listed in calls:
        actual = inspect.signature(functools.reduce(getattr, name.split("."), infeed)).parameters
        for argument, default in re.findall(r"(\w+)=(\([^)]*\)|[^,]+)", listed):
            assert actual[argument].default == eval(default), f"{name}: {argument}"
