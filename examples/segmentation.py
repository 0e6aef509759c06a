"""Trains a small network to give each pixel its class, from a manifest of images and masks.

    python examples/segmentation.py MANIFEST --classes 21

MANIFEST is a CSV file with the columns `image` and `mask`, which hold paths from its own folder. A
mask is a PNG of class ids, in which 255 is to be ignored, as in Pascal VOC. No Python runs for any
image.
"""

import argparse
from pathlib import Path

import torch

import infeed

IGNORED = 255


def decoded(rows: infeed.Dataset, root: Path) -> infeed.Dataset:
    """The pixels of the rows' files."""
    return (
        rows.read_file("image", root=root)
        .read_file("mask", root=root)
        .decode_image("mask", mode="unchanged")  # A palette's indices, and not its colours.
        .decode_image("image")
    )


def training(rows: infeed.Dataset, root: Path, size: int) -> infeed.Dataset:
    """Each mask moves with its image, and what was never part of it is ignored."""
    return (
        decoded(rows.shuffle(100_000, seed=7), root)
        .random_resized_crop("image", size, scale=(0.3, 1.0), masks="mask")
        .random_crop("image", size, size // 8, masks="mask", mask_fill=IGNORED)
        .random_flip("image", masks="mask")
        .color_jitter("image", 0.3, 0.3, 0.3)
        .gaussian_blur("image", 5, p=0.3)
        .normalize("image", 0.5, 0.25, layout="CHW")
        .cast("mask", "int64")
        .batch(16)
    )


def validation(rows: infeed.Dataset, root: Path, size: int) -> infeed.Dataset:
    """Whole images, each with its own aspect ratio, and padded to the largest of their batch."""
    return (
        decoded(rows, root)
        .resize("image", shorter=size, masks="mask")
        .normalize("image", 0.5, 0.25, layout="CHW")
        .batch(16, pad={"mask": IGNORED})
    )


def main() -> None:
    """Trains on nine tenths of the images, and validates on the others."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    train, held_out = infeed.read_csv(options.manifest).shard().split([0.9, 0.1], by="image")
    root = options.manifest.parent

    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3, padding="same"),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, options.classes, 3, padding="same"),
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    loss = torch.nn.CrossEntropyLoss(ignore_index=IGNORED)
    dataset = training(train, root, options.size)
    for batch in infeed.Loader(dataset, framework="torch", steps=options.steps):
        optimizer.zero_grad()
        loss(model(batch["image"]), batch["mask"]).backward()
        optimizer.step()

    right = total = 0
    with torch.no_grad():
        for batch in infeed.Loader(validation(held_out, root, options.size), framework="torch"):
            right += int((model(batch["image"]).argmax(1) == batch["mask"]).sum())
            total += int((batch["mask"] != IGNORED).sum())
    print(f"Pixel accuracy: {right / total:.1%}")


if __name__ == "__main__":
    main()
