"""The shortcuts of scripts/tidy.py must never hide a finding."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/tidy.py"
pytestmark = pytest.mark.skipif(not shutil.which("clang-tidy"), reason="There is no clang-tidy.")


def tidy(folder, **files):
    (folder / "compile_commands.json").write_text("[]")
    for name, text in files.items():
        (folder / f"{name}.cc").write_text(text)
    options = ["--build", folder, "--cache", folder / "cache"]
    command = [sys.executable, SCRIPT, *options, *folder.glob("*.cc")]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout


def test_files_that_define_the_same_name_are_checked_apart(tmp_path):
    clash = "static int Same() { return 0; }\nint main() { return Same(); }\n"
    assert tidy(tmp_path, a=clash, b=clash, c="int main() {}\n")[0] == 0
    status, output = tidy(tmp_path, b=clash + "void bad_name();\n")
    assert status == 1
    assert "bad_name" in output


def test_a_compile_error_fails(tmp_path):
    status, output = tidy(tmp_path, a="void Fine();\n", b="Unknown x;\n")
    assert status == 1
    assert "Unknown" in output


def test_a_pass_is_remembered_until_a_header_changes(tmp_path):
    header = tmp_path / "a.h"
    header.write_text("void bad_name();  // NOLINT\n")
    assert "1 file(s)" in tidy(tmp_path, a='#include "a.h"\n')[1]
    assert tidy(tmp_path) == (0, "clang-tidy: 1 of 1 groups are clean\n")
    header.write_text("void bad_name();\n")
    assert [tidy(tmp_path)[0] for _ in range(2)] == [1, 1]
