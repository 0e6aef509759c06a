"""uint8 [H, W, C] images into a normalised float32 [B, C, H, W] batch, on one thread.

python bench/normalize.py
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import median_seconds

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCHES = 4


def torch_ways(images: Any, size: int) -> dict[str, Callable[[], Any]]:
    """Each makes all the batches, and returns the last."""
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)
    kept = torch.empty(size, 3, *images.shape[1:3])

    def each(make: Callable[[Any], Any]) -> Callable[[], Any]:
        def run() -> Any:
            for rows in images.split(size):
                batch = make(rows)
            return batch

        return run

    def one(image: Any) -> Any:
        return image.permute(2, 0, 1).contiguous().float().div(255).sub_(mean).div_(std)

    def whole(rows: Any) -> Any:
        planar = rows.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        return planar.div_(255).sub_(mean).div_(std)

    def in_place(rows: Any) -> Any:
        for image, out in zip(rows, kept, strict=True):
            out.copy_(image.permute(2, 0, 1)).div_(255).sub_(mean).div_(std)
        return kept

    return {
        "PyTorch, by image and stacked": each(lambda rows: torch.stack([one(r) for r in rows])),
        "PyTorch, by batch": each(whole),
        "PyTorch, by image into a kept batch": each(in_place),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--passes", type=int, default=15, help="measured after one to warm up")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    shape = (BATCHES * arguments.batch, 224, 224, 3)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    dataset = infeed.from_arrays({"x": images}).normalize("x", MEAN, STD, "CHW")
    loader = infeed.Loader(dataset.batch(arguments.batch), threads=1, framework="torch")

    def ours() -> Any:
        for batch in loader:
            last = batch["x"]
        return last

    ways = {"infeed": ours, **torch_ways(torch.from_numpy(images), arguments.batch)}
    for name, way in ways.items():
        if not torch.equal(way(), ours()):
            raise SystemExit(f"{name} gives other bits.")
    medians = median_seconds(ways, arguments.passes)
    for name, median in medians.items():
        print(f"{name:38}{len(images) / median:9,.0f} images/s{median / medians['infeed']:7.1f}x")


if __name__ == "__main__":
    main()
