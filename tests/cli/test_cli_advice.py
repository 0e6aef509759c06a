"""The command turns the library's advice into flags by matching phrases, which must not drift."""

import functools
import re

import pytest
from cli_support import ROOT, run

LITERAL = r'"((?:[^"\\\n]|\\.)*)"'


def table(name):
    """The strings of a table in the command's source."""
    source = (ROOT / "cli/messages.cc").read_text()
    return re.findall(LITERAL, re.search(rf"{name} = .*?\}}\)?;\n", source, re.DOTALL)[0])


@functools.cache
def library_messages():
    """Its string literals, with those that continue each other joined."""
    files = [*ROOT.glob("src/**/*.cc"), *ROOT.glob("src/**/*.h")]
    files += ROOT.glob("python/infeed/_parquet*.py")
    sources = (re.sub(r'"\n\s*f?"', "", file.read_text()) for file in files)
    return "\n".join(text for source in sources for text in re.findall(LITERAL, source))


@pytest.mark.parametrize("phrase", table("kOptionNames") + table("kPhrases")[::2])
def test_the_library_still_says_each_phrase(phrase):
    # Options have become flags before phrases are looked for.
    said = re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), phrase)
    assert said in library_messages()


def test_each_flag_that_is_advised_exists():
    advised = set(re.findall(r"--[a-z-]+", " ".join(table("kPhrases")[1::2])))
    advised |= {"--" + name.replace("_", "-") for name in table("kOptionNames")}
    helps = run("bench", "--help")[0] + run("convert", "--help")[0]
    assert len(advised) > 20 and advised <= set(re.findall(r"--[a-z-]+", helps))
