"""Python in worker processes, against PyTorch's DataLoader with as many workers.

python bench/workers.py DATA/workers

It needs PyTorch, torchvision and Debian's dataset-fashion-mnist.

infeed seeds three generators and converts the result for each item, where a DataLoader does so once
for a worker or a batch. Fashion-MNIST's cheap items test that cost. An array is copied twice, on
two cores: into shared memory, and into what the loop gets. Arrays' rates vary between passes.
"""

import argparse
import gzip
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import torchvision
from suite.records import photographs
from suite.workloads import MEAN, STD
from timing import median_seconds
from torchvision import transforms

import infeed

CORES = len(os.sched_getaffinity(0))
FASHION = Path("/usr/share/datasets/fashion-mnist")
WORDS = Path("/usr/share/common-licenses/GPL-3").read_text().split()

# The amount of work in a pass, its unit, and the loaders. Ratios are to the first.
Case: TypeAlias = tuple[float, str, dict[str, Iterable[Any]]]


def data_loader(dataset: Any, size: int | None, **options: Any) -> Any:
    return torch.utils.data.DataLoader(
        dataset, size, num_workers=CORES, persistent_workers=True, **options
    )


def unchanged(dataset: Any, size: int) -> Case:
    ours = infeed.from_sequence(dataset, processes=CORES).shuffle_global().batch(size)
    loaders = {
        "DataLoader": data_loader(dataset, size, shuffle=True),
        "infeed": infeed.Loader(ours, framework="torch"),
    }
    return len(dataset), "images", loaders


def image_folder(folder: Path) -> Case:
    if not folder.exists():
        for record in photographs(np.random.default_rng(0), 1024):
            label = record["label"]
            infeed.write_file(folder / f"{label % 10}/{label}.jpg", record["image"])
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps += transforms.ToTensor(), transforms.Normalize(MEAN, STD)
    return unchanged(torchvision.datasets.ImageFolder(folder, transforms.Compose(steps)), 64)


def fashion_mnist(folder: Path) -> Case:
    for file in FASHION.glob("*.gz"):
        infeed.write_file(
            folder / "FashionMNIST/raw" / file.stem, gzip.decompress(file.read_bytes())
        )
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.29, 0.35)])
    return unchanged(torchvision.datasets.FashionMNIST(folder, transform=steps), 128)


def word_sums(record: dict[str, Any]) -> dict[str, Any]:
    return {"x": np.array([sum(word.encode()) % 251 for word in record["text"].split()])}


class Lines(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def __iter__(self) -> Iterator[Any]:
        for path in self.files[torch.utils.data.get_worker_info().id :: CORES]:
            with path.open() as lines:
                yield from (torch.from_numpy(word_sums(json.loads(line))["x"]) for line in lines)


def pure_python(folder: Path) -> Case:
    lines, random = 2000, np.random.default_rng(0)
    files = [folder / f"{shard}.jsonl" for shard in range(4 * CORES)]
    for path in files:
        texts = (
            " ".join(WORDS[at : at + 300 + at % 600]) for at in random.integers(4000, size=lines)
        )
        infeed.write_file(path, "".join(json.dumps({"text": t}) + "\n" for t in texts).encode())
    pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    ds = infeed.read_jsonl(files)
    loaders = {
        "DataLoader": data_loader(Lines(files), 64, collate_fn=pad),
        "infeed": infeed.Loader(ds.map(word_sums, processes=CORES).batch(64)),
        "infeed, no processes": infeed.Loader(ds.map(word_sums).batch(64)),
    }
    return lines * len(files), "records", loaders


class Arrays:
    """One array again and again, which costs nothing to make."""

    def __init__(self, size: int) -> None:
        self.array = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)

    def __len__(self) -> int:
        return (4 << 30) // self.array.size

    def __getitem__(self, index: int) -> Any:
        return self.array


class Copies:
    """Copies each array into memory that is mapped already, and too large for the cache."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.targets = np.ones(((128 << 20) // arrays.array.size, arrays.array.size), np.uint8)

    def __iter__(self) -> Iterator[None]:
        for target in itertools.islice(itertools.cycle(self.targets), len(self.arrays)):
            np.copyto(target, self.arrays.array)
            yield


class NewCopies(Copies):
    def __iter__(self) -> Iterator[Any]:
        return (self.arrays.array.copy() for _ in range(len(self.arrays)))


def large_arrays(size: int, _folder: Path) -> Case:
    arrays = Arrays(size)
    loaders: dict[str, Iterable[Any]] = {
        "a plain copy": Copies(arrays),
        "array.copy()": NewCopies(arrays),
        "infeed, one process": infeed.Loader(infeed.from_sequence(arrays, processes=1)),
    }
    return len(arrays) * size / 1e6, "MB", loaders


CASES: dict[str, Callable[[Path], Case]] = {
    "pure-python": pure_python,
    "image-folder": image_folder,
    "fashion-mnist": fashion_mnist,
    "arrays-1MiB": partial(large_arrays, 1 << 20),
    "arrays-16MiB": partial(large_arrays, 16 << 20),
}


def drain(loader: Iterable[Any]) -> None:
    for _ in loader:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data is to be written")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--passes", type=int, default=5, help="measured after one to warm up")
    arguments = parser.parse_args()
    for case in arguments.cases:
        amount, unit, loaders = CASES[case](arguments.folder / case)
        ways = {name: partial(drain, loader) for name, loader in loaders.items()}
        seconds = median_seconds(ways, arguments.passes)
        first = next(iter(seconds.values()))
        for name, taken in seconds.items():
            print(
                f"{case:15}{name:22}{amount / taken:10,.0f} {unit}/s{first / taken:8.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
