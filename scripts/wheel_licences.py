"""Puts into a wheel the licences of the other people's code that it holds."""

import importlib.metadata
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# A file of each package whose code is compiled into the module. Boost asks for no notice there.
COMPILED_IN = [
    "/usr/include/CLI/CLI.hpp",
    "/usr/include/dlpack/dlpack.h",
    "/usr/include/eigen3/Eigen/Core",
    "/usr/include/hwy/highway.h",
    "/usr/include/nlohmann/json.hpp",
    "/usr/include/protozero/varint.hpp",
]

NOTICE = """\
infeed is under the Apache License 2.0. This wheel also holds the code below, under the
licences in the folder bundled/. Where those refer to /usr/share/common-licenses/, the text
is in bundled/common-licenses/.

The files in infeed.libs/ are from Debian's packages, and only the names of the files and of
their symbols were changed, and libtiff no longer loads libjbig and libLerc.
`apt-get source NAME=VERSION` gives their source. Some are under the GNU LGPL. To use another
version of one, install it and run `./run wheel` in infeed's source.

"""


def package_of(file: Path) -> tuple[str, str]:
    """The name of the Debian package that holds a file, and its source as NAME=VERSION."""
    # dpkg may know a file in /usr/lib by its older name in /lib.
    query = ["dpkg-query", "--search", "*" + str(file.resolve()).removeprefix("/usr")]
    found = subprocess.run(query, capture_output=True, text=True).stdout
    if not found:
        raise SystemExit(f"{file} is not from a Debian package, so its licence is unknown.")
    package = found.split(": ")[0]
    form = "--showformat=${source:Package}=${source:Version}"
    source = subprocess.check_output(["dpkg-query", "--show", form, package], text=True)
    return package.split(":")[0], source


def original_of(copy: Path, originals: Iterable[Path]) -> Path:
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name)
    return next(path for path in originals if path.resolve().name == name)


def python_licences() -> dict[str, str]:
    """Of the headers that come from PyPI."""

    def read(package: str, pattern: str) -> str:
        files = importlib.metadata.files(package) or []
        return next(file.read_text() for file in files if file.match(pattern))

    return {
        "nanobind": read("nanobind", "*.dist-info/licenses/LICENSE"),
        "numpy": read("numpy", "*.dist-info/licenses/LICENSE.txt"),
        "robin_map": read("nanobind", "tsl/robin_map.h").split("#ifndef")[0],
    }


def write_licences(bundled: list[Path], originals: set[Path], metadata: Path) -> None:
    """Fills licenses/ in the folder `metadata`. `originals` has the file that each copy is of."""
    files = {f"infeed.libs/{copy.name}": original_of(copy, originals) for copy in bundled}
    files |= {f"Compiled in: {file}": Path(file) for file in COMPILED_IN}
    runtime = subprocess.check_output(["g++", "-print-file-name=libstdc++.a"], text=True)
    files["Compiled in: std::condition_variable"] = Path(runtime.strip())
    texts, notice = {}, NOTICE
    for part, file in files.items():
        package, source = package_of(file)
        name = source.split("=")[0] + ".txt"
        texts[name] = Path("/usr/share/doc", package, "copyright").read_text()
        notice += f"{part}\n    {source}, see {name}\n"
    for name, text in python_licences().items():
        texts[f"{name}.txt"] = text
        notice += f"Compiled in: {name}\n    see {name}.txt\n"
    for common in Path("/usr/share/common-licenses").iterdir():
        if any(f"common-licenses/{common.name}" in text for text in texts.values()):
            texts[f"common-licenses/{common.name}"] = common.read_text()

    texts = {"NOTICE": notice} | {f"bundled/{name}": text for name, text in texts.items()}
    for name, text in texts.items():
        path = metadata / "licenses" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
