"""`meson install`, and programs built against the result.

With INFEED_BUILD naming a build folder, only that is installed and nothing is built anew.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from installing import ROOT, exports, from_manual, run

BUILD = os.environ.get("INFEED_BUILD")
RESUMED = "Resumed with the same 22 batches."


@pytest.fixture(scope="module", params=["static"] if BUILD else ["shared", "static"])
def prefix(request, tmp_path_factory):
    """Not where it was installed, so that no file may depend on that."""
    folder = tmp_path_factory.mktemp(request.param)
    if BUILD:
        run(["meson", "install", "--no-rebuild", "--destdir", folder, "-C", Path(BUILD).resolve()])
        return next(folder.glob("**/include/pipeline")).parents[1]
    source = request.getfixturevalue("repository")
    commands = from_manual("meson install")
    if request.param == "shared":
        commands = commands.replace("meson setup", "meson setup -Ddefault_library=shared")
    run(f"rm -rf build-install\n{commands}", source, HOME=folder)
    return (folder / ".local").rename(folder / "moved")


def libdir(prefix):
    return next(prefix.glob("**/pkgconfig/infeed.pc")).parents[1]


def test_the_command(prefix, tmp_path):
    (tmp_path / "rows.csv").write_text("width,height\n1,2\n")
    assert "height" in run([prefix / "bin/infeed", "inspect", tmp_path / "rows.csv"])


def test_every_public_header_is_installed(prefix):
    assert sorted(os.listdir(prefix / "include/pipeline")) == sorted(
        os.listdir(ROOT / "include/pipeline")
    )


def test_pkg_config(prefix, project):
    run(from_manual("pkg-config --"), project, PKG_CONFIG_PATH=libdir(prefix) / "pkgconfig")
    assert RESUMED in run("./main data", project, LD_LIBRARY_PATH=libdir(prefix))


def test_a_stage_of_your_own(prefix, project):
    shutil.copy(ROOT / "examples/own_stage.cc", project / "main.cc")
    run(from_manual("pkg-config --"), project, PKG_CONFIG_PATH=libdir(prefix) / "pkgconfig")
    assert "batches are right" in run("./main data", project, LD_LIBRARY_PATH=libdir(prefix))


def test_a_program_keeps_the_c_library_s_regular_expressions(prefix, project):
    (project / "main.cc").write_text("""
        #include <dlfcn.h>
        #include <pipeline/tokenizer.h>
        #include <regex.h>
        #include <cstdio>
        int main(int count, char** arguments) {
          if (count > 1) pipeline::Tokenizer::FromJson(arguments[1]);
          Dl_info found;
          dladdr(reinterpret_cast<void*>(&regcomp), &found);
          std::puts(found.dli_fname);
        }""")
    run(from_manual("pkg-config --"), project, PKG_CONFIG_PATH=libdir(prefix) / "pkgconfig")
    assert "/libc.so" in run("./main", project, LD_LIBRARY_PATH=libdir(prefix))


def test_a_program_that_reads_parquet(prefix, project):
    """Without libparquet it links too, and is told what to install."""
    (project / "main.cc").write_text("""
        #include <pipeline/error.h>
        #include <pipeline/parquet.h>
        #include <cstdio>
        int main() {
          try {
            pipeline::ReadParquet("main.cc");
          } catch (const pipeline::Error& error) {
            std::puts(error.what());
          }
        }""")
    folder = libdir(prefix) / "pkgconfig"
    run(from_manual("infeed-parquet"), project, PKG_CONFIG_PATH=folder)
    has_it = "-lparquet" in run("pkg-config --libs infeed-parquet", PKG_CONFIG_PATH=folder)
    (line,) = run("./main", project, LD_LIBRARY_PATH=libdir(prefix)).splitlines()
    assert ("cannot be read as Parquet" if has_it else "Install libparquet") in line
    assert (
        "parquet" not in run("pkg-config --libs infeed", PKG_CONFIG_PATH=folder).split("-l", 1)[1]
    )


def test_cmake(prefix, project):
    (project / "CMakeLists.txt").write_text(from_manual("find_package"))
    commands = "cmake -G Ninja -B build && cmake --build build && build/main data"
    assert RESUMED in run(commands, project, CMAKE_PREFIX_PATH=prefix)

    (project / "CMakeLists.txt").write_text(
        re.sub(r"infeed [\d.]+", "infeed 99", from_manual("find_package"))
    )
    assert 'version "99"' in run("cmake build", project, fails=True, CMAKE_PREFIX_PATH=prefix)


def test_the_kind_of_library_and_its_exports(prefix, request):
    files = [file.name for file in sorted(libdir(prefix).glob("libinfeed.*"))]
    if request.node.callspec.params["prefix"] == "static":
        assert files == ["libinfeed.a"]
        return
    link, soname, library = files
    assert link == "libinfeed.so"
    assert f"soname: [{soname}]" in run(["readelf", "--dynamic", libdir(prefix) / library])

    headers = "".join(file.read_text() for file in prefix.glob("include/pipeline/**/*.h"))
    declared = set(re.findall(r"\w+", headers)) - {"Impl"}
    symbols = exports(libdir(prefix) / library)
    assert len(symbols) > 200
    for symbol in symbols:
        name = re.match(r"(?:[\w ]+ for )?(pipeline::[\w:]+)", symbol)
        assert name and set(name[1].split("::")) - {""} <= declared, symbol

    # asio.h is the one header that calls into the namespace `internal`.
    assert any(symbol.startswith("pipeline::internal::StartAsync(") for symbol in symbols)
