"""Trains a timm model by timm's recipe, on a folder with a folder of images for each class.

    python examples/image_classification.py FOLDER --model resnet18

FOLDER has train/ and val/, as ImageNet does. No Python runs for any image.
"""

import argparse
from pathlib import Path

import timm
import torch

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def training(folder: Path, classes: list[str], size: int, batch: int) -> infeed.Dataset:
    """Augmented images, mixed in pairs, with a weight for each class as their labels."""
    return (
        infeed.read_files(folder, label="label", classes=classes)
        .shuffle_global(seed=7)
        .shard()
        .decode_image("value")
        .random_resized_crop("value", size, interpolation="bicubic")
        .random_flip("value")
        .rand_augment("value", 2, 9, interpolation="bicubic", fill=(124, 116, 104))
        .normalize("value", MEAN, STD, layout="CHW")
        .random_erase("value", 0.25, value="random")
        .batch(batch, drop_remainder=True)
        .mixup("value", "label", len(classes), alpha=0.2, cutmix_alpha=1.0, label_smoothing=0.1)
    )


def validation(folder: Path, classes: list[str], size: int, batch: int) -> infeed.Dataset:
    """The middle of each image."""
    return (
        infeed.read_files(folder, label="label", classes=classes)
        .shard()
        .decode_image("value")
        .resize("value", shorter=int(size / 0.875), interpolation="bicubic")
        .center_crop("value", size)
        .normalize("value", MEAN, STD, layout="CHW")
        .batch(batch)
    )


def main() -> None:
    """Trains, and then validates."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--device", default="cpu", help="such as cuda:0")
    options = parser.parse_args()
    classes = infeed.find_classes(options.folder / "train")
    shape = (classes, options.size, options.batch)

    torch.manual_seed(0)
    model = timm.create_model(options.model, num_classes=len(classes)).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, options.steps)
    dataset = training(options.folder / "train", *shape)
    for batch in infeed.Loader(
        dataset, framework="torch", device=options.device, steps=options.steps
    ):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["value"]), batch["label"]).backward()
        optimizer.step()
        schedule.step()

    model.eval()
    dataset = validation(options.folder / "val", *shape)
    with torch.no_grad():
        right = [
            model(batch["value"]).argmax(1) == batch["label"]
            for batch in infeed.Loader(dataset, framework="torch", device=options.device)
        ]
    print(f"Validation accuracy: {float(torch.cat(right).float().mean()):.1%}")


if __name__ == "__main__":
    main()
