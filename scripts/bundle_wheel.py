"""Makes a wheel self-contained: bundle_wheel.py WHEEL FOLDER. Prints the new wheel's path.

auditwheel copies the libraries in and gives them names of their own. Their symbols would keep
theirs, and the dynamic linker prefers whatever the process has loaded globally: another
libjpeg, whose private structures differ, or another OpenSSL. So the symbols are renamed too.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from wheel_licences import write_licences

MOST_BYTES = 25_000_000
PREFIX = "infeed_"
# Debian's libtiff links these, for two rare compressions that infeed refuses before it would call
# them. The first is under the GPL.
LEFT_OUT = ["libjbig.so.0", "libLerc.so.4"]


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def only(folder: Path, pattern: str = "*") -> Path:
    (path,) = folder.glob(pattern)
    return path


def unpack(wheel: Path, folder: Path) -> Path:
    run("wheel", "unpack", "--dest", folder, wheel)
    return only(folder)


def pack(tree: Path, folder: Path) -> Path:
    folder.mkdir()
    run("wheel", "pack", "--dest-dir", folder, tree)
    return only(folder)


def modules_in(tree: Path) -> list[Path]:
    return sorted(tree.glob("infeed/*.so"))


def libraries_of(binaries: list[Path]) -> set[Path]:
    """All that they load, directly or not."""
    lines = map(str.split, run("ldd", *binaries).splitlines())
    return {Path(words[2]) for words in lines if words[1:2] == ["=>"]}


def exports(*libraries: Path) -> set[str]:
    lines = map(str.split, run("nm", "--dynamic", "--defined-only", *libraries).splitlines())
    # Those of type A are names of versions.
    return {words[2].split("@")[0] for words in lines if len(words) == 3 and words[1] != "A"}


def mark_stable_abi(tree: Path) -> None:
    """meson-python can use the stable ABI only if every Python does, and 3.11 cannot."""
    only(tree, "infeed/_core.*.so").rename(tree / "infeed/_core.abi3.so")
    metadata = only(tree, "*.dist-info/WHEEL")
    tag = f"cp3{sys.version_info.minor}"
    metadata.write_text(metadata.read_text().replace(f"{tag}-{tag}", "cp312-abi3"))


def unlink_left_out(libtiff: Path, originals: set[Path], scratch: Path) -> None:
    """Lets it load without them, by binding their functions to abort()."""
    libraries = [path for path in originals if path.name in LEFT_OUT]
    table = scratch / "left_out"
    table.write_text("".join(f"{name} abort\n" for name in sorted(exports(*libraries))))
    run("patchelf", "--rename-dynamic-symbols", table, libtiff)
    for name in LEFT_OUT:
        run("patchelf", "--remove-needed", name, libtiff)


def rename_symbols(modules: list[Path], bundled: list[Path], scratch: Path) -> None:
    of_system = {path for path in libraries_of(modules) if path.resolve() not in bundled}
    names = exports(*bundled) - exports(*of_system)
    of_libc = exports(*(path for path in of_system if path.name.startswith("libc.so")))
    table = scratch / "names"
    for binary in modules + bundled:
        # Such as Oniguruma's regcomp(). Only that library's is renamed, since others mean libc's.
        own = exports(binary) & of_libc
        table.write_text("".join(f"{name} {PREFIX}{name}\n" for name in sorted(names | own)))
        run("patchelf", "--rename-dynamic-symbols", table, binary)


def bundle(wheel: Path, scratch: Path) -> Path:
    tree = unpack(wheel, scratch / "plain")
    if sys.version_info >= (3, 12):
        mark_stable_abi(tree)
    originals = libraries_of(modules_in(tree))
    repaired = scratch / "repaired"
    wheel = pack(tree, scratch / "marked")
    options = ["--zip-compression-level=0", *(f"--exclude={name}" for name in LEFT_OUT)]
    run("auditwheel", "repair", *options, "--wheel-dir", repaired, wheel)

    tree = unpack(only(repaired), scratch / "full")
    bundled = sorted((tree / "infeed.libs").iterdir())
    unlink_left_out(only(tree, "infeed.libs/libtiff-*"), originals, scratch)
    rename_symbols(modules_in(tree), bundled, scratch)
    write_licences(bundled, originals, only(tree, "*.dist-info"))
    return pack(tree, scratch / "done")


def main() -> None:
    wheel, folder = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        wheel = bundle(wheel, Path(scratch).resolve())
        size = wheel.stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"The wheel takes {size:,} bytes, but must stay under {MOST_BYTES:,}.")
        print(shutil.move(wheel, folder / wheel.name))


if __name__ == "__main__":
    main()
