"""Runs the Python in the documentation, and finds its C++ in the compiled examples."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import pytest

import infeed

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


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


@pytest.mark.parametrize("page", pages_with(r"python from=\S+"))
def test_python_blocks_that_need_a_framework_are_excerpts(page):
    """Their files are run by tests/integrations."""
    for file in set(re.findall(r"^ *```python from=(.*)$", page.read_text(), re.MULTILINE)):
        assert file.startswith(("examples/", "tests/integrations/"))
        source = squeeze((ROOT / file).read_text())
        for line, code in blocks(page, f"python from={re.escape(file)}"):
            assert squeeze(code) in source, f"{page.name}:{line} is not part of {file}"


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
