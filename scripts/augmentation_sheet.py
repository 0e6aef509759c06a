"""Draws docs/augmentations.jpg: what each image stage does to a scene, its mask and its boxes.

python scripts/augmentation_sheet.py docs/augmentations.jpg
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import infeed

HEIGHT, WIDTH, COLUMNS, GAP, CAPTION = 96, 128, 4, 4, 16
IGNORED = 255
MOVED: dict[str, Any] = {"boxes": "boxes", "masks": "mask"}
PADDED: dict[str, Any] = MOVED | {"mask_fill": IGNORED}
STAGES: dict[str, Callable[[infeed.Dataset], infeed.Dataset]] = {
    "random_resized_crop, random_flip": lambda ds: ds.random_resized_crop(
        "image", (HEIGHT, WIDTH), interpolation="bicubic", **MOVED
    ).random_flip("image", **MOVED),
    "random_crop, with padding": lambda ds: ds.random_crop("image", (HEIGHT, WIDTH), 24, **PADDED),
    "rand_augment(3, 15)": lambda ds: ds.rand_augment("image", 3, 15, **PADDED),
    "trivial_augment": lambda ds: ds.trivial_augment(
        "image", interpolation="bilinear", seed=3, **PADDED
    ),
    "color_jitter, random_grayscale": lambda ds: ds.color_jitter(
        "image", 0.4, 0.4, 0.4, 0.3
    ).random_grayscale("image", 0.3),
    "gaussian_blur, random_erase": lambda ds: ds.gaussian_blur("image", 13, (0.5, 3)).random_erase(
        "image", 0.7, value="random"
    ),
}


def scene() -> dict[str, NDArray[Any]]:
    """A house, a tree and the sun, as the arrays of one record."""
    y = np.linspace(0, 1, HEIGHT)[:, None, None]
    ground = np.where(y < 0.7, [70, 130, 220] + y * [150, 120, 30], [120, 190, 80] - y * 50)
    grain = np.random.default_rng(0).normal(0, 3, (HEIGHT, WIDTH, 3))
    image = Image.fromarray((ground + grain).clip(0, 255).astype(np.uint8))
    mask = Image.new("L", image.size)
    for number, shape, points, colour in [
        (1, "rectangle", (18, 50, 58, 82), "wheat"),
        (1, "polygon", (12, 50, 38, 26, 64, 50), "firebrick"),
        (1, "rectangle", (25, 62, 35, 82), "saddlebrown"),
        (2, "rectangle", (92, 62, 98, 88), "sienna"),
        (2, "ellipse", (80, 36, 110, 68), "darkgreen"),
        (3, "ellipse", (96, 6, 116, 26), "gold"),
    ]:
        getattr(ImageDraw.Draw(image), shape)(points, fill=colour)
        getattr(ImageDraw.Draw(mask), shape)(points, fill=number)
    ids = np.asarray(mask)
    boxes = [Image.fromarray(ids == number).getbbox() for number in (1, 2, 3)]
    return {"image": np.asarray(image), "mask": ids, "boxes": np.array(boxes, np.float32)}


def tile(record: dict[str, Any]) -> Image.Image:
    """The image with its boxes, and its mask beside it."""
    colours = np.full((256, 3), 225, np.uint8)
    colours[[1, 2, 3, IGNORED]] = [(200, 60, 60), (40, 140, 70), (240, 190, 30), (90, 90, 90)]
    both = Image.fromarray(np.hstack([record["image"], colours[record["mask"]]]))
    for x1, y1, x2, y2 in record["boxes"]:
        if x2 - x1 >= 1 and y2 - y1 >= 1:
            ImageDraw.Draw(both).rectangle((x1, y1, x2 - 1, y2 - 1), outline="white")
            ImageDraw.Draw(both).rectangle(
                (x1 + WIDTH, y1, x2 - 1 + WIDTH, y2 - 1), outline="black"
            )
    return both


def main() -> None:
    """Writes the sheet to the file that is given."""
    copies = infeed.from_arrays({name: value[None] for name, value in scene().items()}).repeat(
        COLUMNS
    )
    across, down = 2 * WIDTH + GAP, HEIGHT + CAPTION + GAP
    sheet = Image.new("RGB", (COLUMNS * across - GAP, len(STAGES) * down), "white")
    for row, (name, stage) in enumerate(STAGES.items()):
        ImageDraw.Draw(sheet).text((1, row * down + 1), name, "black", font_size=12)
        for column, record in enumerate(stage(copies)):
            sheet.paste(tile(record), (column * across, row * down + CAPTION))
    sheet.save(sys.argv[1], quality=85, subsampling=0)


if __name__ == "__main__":
    main()
