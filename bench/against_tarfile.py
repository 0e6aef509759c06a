"""Samples per second from tar archives, against the tarfile module, on which webdataset is built.

python bench/against_tarfile.py DATA/tar
"""

import argparse
import random
import tarfile
from collections.abc import Callable
from pathlib import Path

from suite.containers import add_member
from timing import median_seconds

import infeed

# The number of samples, and the mean size of the member beside each one's label.
WORKLOADS = {"small": (50_000, 2_000), "photos": (2_000, 100_000)}


def write(path: Path, samples: int, size: int) -> None:
    draw = random.Random(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for n in range(samples):
            for extension, data in ("bin", draw.randbytes(draw.randrange(2 * size))), ("cls", b"7"):
                add_member(archive, f"train/{n:016}.{extension}", data)


def stream(path: Path) -> None:
    with tarfile.open(path, "r|") as archive:
        for member in archive:
            if contents := archive.extractfile(member):
                contents.read()


def readers(path: Path, samples: int) -> dict[str, Callable[[], object]]:
    ds = infeed.read_tar(path, dtypes={"cls": "int64"})
    read, batched = infeed.Loader(ds.skip(samples - 1)), infeed.Loader(ds.batch(64))
    return {
        "tarfile": lambda: stream(path),
        "infeed": lambda: sum(1 for _ in read),
        "infeed, batch(64)": lambda: sum(1 for _ in batched),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the archives are, or are to be written")
    parser.add_argument("--passes", type=int, default=3, help="measured after one to warm up")
    arguments = parser.parse_args()
    for name, (samples, size) in WORKLOADS.items():
        path = arguments.folder / f"{name}.tar"
        if not path.exists():
            write(path, samples, size)
        for case, seconds in median_seconds(readers(path, samples), arguments.passes).items():
            print(f"{name:8}{case:20}{samples / seconds:12,.0f} samples/s", flush=True)


if __name__ == "__main__":
    main()
