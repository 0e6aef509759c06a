"""What is in the wheel that INFEED_WHEEL names, and how it shares a process."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from installing import HERE, exports, run


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(os.environ["INFEED_WHEEL"]) as wheel:
        wheel.extractall(folder)
    return folder


def beside(tree, names, **variables):
    output = run([sys.executable, HERE / "beside.py", *names], PYTHONPATH=tree, **variables)
    assert output == "They coexist.\n"


def system_library(name):
    return Path(run(["g++", f"-print-file-name=lib{name}.so"]).strip()).resolve()


def test_it_is_small_and_asks_for_no_newer_glibc_than_the_manual_says():
    wheel = Path(os.environ["INFEED_WHEEL"])
    assert wheel.stat().st_size < 25_000_000
    if 'VERSION_ID="12"' in Path("/etc/os-release").read_text():
        assert "-manylinux_2_34_" in wheel.name


def test_it_exports_only_its_own_symbols(tree):
    modules = sorted(tree.glob("infeed/*.so"))
    assert list(map(exports, modules)) == [{"PyInit__core"}, {"kInfeedLibcurl"}]
    libraries = list(tree.glob("infeed.libs/*"))
    others = {
        name for file in libraries for name in exports(file) if not name.startswith("infeed_")
    }
    # Such as templates of the standard library, which are the same in every copy.
    assert libraries and others <= exports(system_library("stdc++"))


def test_each_library_has_its_licence(tree):
    (folder,) = tree.glob("*.dist-info/licenses")
    assert "Apache License" in (folder / "LICENSE").read_text()
    notice = (folder / "NOTICE").read_text()
    for library in tree.glob("infeed.libs/*"):
        entry = re.search(rf"{re.escape(library.name)}\n +\S+=\S+, see (\S+)\n", notice)
        assert "copyright" in (folder / "bundled" / entry[1]).read_text().lower()
    assert "LESSER GENERAL PUBLIC" in (folder / "bundled/common-licenses/LGPL-2.1").read_text()


def test_it_neither_holds_nor_loads_libjbig_which_is_under_the_gpl(tree):
    assert not list(tree.glob("infeed.libs/*jbig*"))
    loaded = run(["ldd", *tree.glob("infeed/*.so")])
    assert "libtiff-" in loaded and "jbig" not in loaded


@pytest.mark.parametrize("order", ["infeed pyarrow pillow", "pillow pyarrow infeed"])
def test_beside_other_wheels_with_the_same_libraries(tree, order):
    beside(tree, order.split())


def test_beside_global_copies_of_its_libraries(tree, tmp_path):
    """Every call into these stand-ins is a crash, and they come first in every look-up."""
    names = set()
    remote = ["curl", "sodium", "pugixml", "inih"]
    codecs = ["zstd", "isal", "lzma", "bz2", "lz4"]
    images = ["jpeg", "png16", "webp", "gif", "tiff", "deflate", "dav1d"]
    for library in [*images, "sndfile", "tbb", *codecs, *remote]:
        listing = run(["nm", "--dynamic", "--defined-only", system_library(library)])
        names |= set(re.findall(r" T (\w+)", listing))
    (tmp_path / "traps.c").write_text(
        "".join(f"void {name}() {{ __builtin_trap(); }}\n" for name in names - {"_init", "_fini"})
    )
    run("gcc -shared -fPIC traps.c -o traps.so", tmp_path)
    script = f"""
import ctypes, pathlib, main_job
ctypes.CDLL("{tmp_path}/traps.so", ctypes.RTLD_GLOBAL)
main_job.use_the_library(pathlib.Path("{tmp_path}"))
"""
    run([sys.executable, "-c", script], PYTHONPATH=f"{tree}:{HERE}")


def test_beside_a_second_onetbb_at_work(tree, tmp_path):
    (tmp_path / "count.cc").write_text("""
        #include <tbb/parallel_for.h>
        extern "C" int Count() {
          std::atomic<int> count = 0;
          tbb::parallel_for(0, 100000, [&](int) { ++count; });
          return count;
        }""")
    run("g++ -shared -fPIC count.cc -ltbb -o count.so", tmp_path)
    script = f"""
import ctypes, pathlib, main_job
other = ctypes.CDLL("{tmp_path}/count.so", ctypes.RTLD_GLOBAL)
assert other.Count() == 100000
main_job.stream_and_resume(pathlib.Path("{tmp_path}"))
assert all(other.Count() == 100000 for _ in main_job.batches_of("{tmp_path}/train@4"))
print(sum("/libtbb." in path or "/libtbb-" in path for path in main_job.loaded_libraries()))
"""
    assert run([sys.executable, "-c", script], PYTHONPATH=f"{tree}:{HERE}") == "2\n"


@pytest.mark.parametrize(
    "store",
    [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    ],
    ids=["Debian", "Red Hat", "Fedora", "SUSE", "Arch"],
)
def test_it_finds_the_certificates_of(store, tree, tmp_path):
    """In a mount namespace of its own, where /etc holds nothing else."""
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    empty_etc = "mount -t tmpfs none /etc"
    if subprocess.run([*alone, empty_etc], capture_output=True).returncode != 0:
        pytest.skip("This system allows no mount namespace.")
    script = f"""
import pathlib, main_job
folder, store = pathlib.Path("{tmp_path}"), pathlib.Path("{store}")
store.parent.mkdir(parents=True)
main_job.read_over_https(folder, main_job.stream_and_resume(folder), store)
"""
    command = [*alone, f'{empty_etc}; exec "$@"', "-", sys.executable, "-c", script]
    run(command, PYTHONPATH=f"{tree}:{HERE}", CURL_CA_BUNDLE="", SSL_CERT_DIR="")
