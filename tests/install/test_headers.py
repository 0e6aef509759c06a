"""Each public header compiles alone, and without a warning."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from installing import ROOT, run


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_header_alone(compiler):
    eigen = run("pkg-config --cflags-only-I eigen3").replace("-I", "-isystem").strip()
    flags = "-std=c++20 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -Iinclude"

    def check(header):
        include = f"#include <pipeline/{header}>"
        run(f"echo '{include}' | {compiler} {flags} {eigen} -x c++ -", ROOT)

    folder = ROOT / "include/pipeline"
    headers = [str(file.relative_to(folder)) for file in folder.rglob("*.h")]
    assert "pipeline.h" in headers
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(check, headers))
