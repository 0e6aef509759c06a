"""The stages that decode images and arrays, and those that change images."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self, TypeAlias, TypeVar

from infeed import _arguments as check
from infeed._arguments import DTypeLike, Names, ShapeLike
from infeed._error import invalid
from infeed._stages import Stages

Size: TypeAlias = int | Iterable[int]
T = TypeVar("T")


def _pair(name: str, values: Iterable[Any], each: Callable[[str, Any], T]) -> tuple[T, ...]:
    pair = check.listed(name, values, each)
    if len(pair) != 2:
        raise invalid(f"{name} must be two numbers, but is {pair}.")
    return pair


def _size(size: Size) -> tuple[int, ...]:
    if isinstance(size, Iterable):
        return _pair("size", size, check.integer)
    return (check.integer("size", size),) * 2


def _per_channel(name: str, values: Any) -> tuple[float, ...]:
    if hasattr(values, "tolist"):  # An array, of any framework.
        values = values.tolist()
    return check.listed(
        name, [values] if isinstance(values, numbers.Real) else values, check.number
    )


def _annotations(boxes: str | None, masks: Names) -> dict[str, Any]:
    """The arguments that name the fields which move with an image."""
    return {
        "boxes": check.optional("boxes", boxes, check.text),
        "masks": check.names("masks", masks),
    }


class MediaStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def decode_image(
        self,
        field: str,
        exif: bool = False,
        *,
        mode: Literal["RGB", "L", "RGBA", "unchanged"] = "RGB",
        max_pixels: int = 2**28,
    ) -> Self:
        """Reads a bytes field as an image: by default uint8, height by width by RGB.

        It may be JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF, whatever its file's name.
        Of a JPEG, only what the crops and resizes right after this need is decoded.

        Args:
            field: A damaged image is an error that `skip_errors` can drop.
            exif: Turn the image upright.
            mode: "L" is grey, with no axis of channels. "unchanged" gives what is stored, as masks
                and depth maps need: a palette's indices, uint16 for 16 bits, and no axis for one
                channel. The first image then settles the dtype and channels, and `fields` is empty.
            max_pixels: A larger image counts as damaged.
        """
        return self._then(
            "decode_image",
            field=check.text("field", field),
            exif=bool(exif),
            mode=check.choice("mode", mode, "RGB", "L", "RGBA", "unchanged"),
            max_pixels=check.integer("max_pixels", max_pixels),
        )

    def decode_npy(
        self, field: str, dtype: DTypeLike | None = None, shape: ShapeLike | None = None
    ) -> Self:
        """Reads a bytes field as a .npy array of bools, integers or floats.

        Every array must have `dtype` and `shape`, in which -1 is a size that varies. Unless both
        are given, the first array settles the dtype and the number of axes, and `fields` is empty.
        """
        return self._then(
            "decode_npy",
            field=check.text("field", field),
            dtype=None if dtype is None else check.dtype(dtype),
            shape=check.optional("shape", shape, check.shape),
        )

    def resize(
        self,
        field: str,
        size: Iterable[int] | None = None,
        *,
        shorter: int | None = None,
        max_longer: int | None = None,
        boxes: str | None = None,
        masks: Names = (),
        max_pixels: int = 2**28,
    ) -> Self:
        """Resizes a uint8 image, with an antialiased bilinear filter.

        Args:
            field: Height by width by channels, or height by width.
            size: The height and width.
            shorter: In place of `size`: the shorter side's length, with the aspect ratio kept.
            max_longer: Makes the image smaller than that where its longer side would exceed this.
            boxes: A float32 [N, 4] field of x1, y1, x2, y2 in pixels, to scale along.
            masks: Fields of any numbers with the image's height and width, to resize along. They
                take the nearest pixel, so that ids stay ids.
            max_pixels: A result that would be larger is an error.
        """
        if size is not None and not isinstance(size, Iterable):
            side = check.integer("size", size)
            raise invalid(
                f"size={side} could mean two things. Give size=({side}, {side}) for a square, or "
                f"shorter={side} to keep the aspect ratio, as torchvision does."
            )
        return self._then(
            "resize",
            field=check.text("field", field),
            size=None if size is None else _size(size),
            shorter=check.optional("shorter", shorter, check.integer),
            max_longer=check.optional("max_longer", max_longer, check.integer),
            max_pixels=check.integer("max_pixels", max_pixels),
            **_annotations(boxes, masks),
        )

    def center_crop(
        self, field: str, size: Size, *, boxes: str | None = None, masks: Names = ()
    ) -> Self:
        """Keeps the middle of a uint8 image, and pads a smaller one with zeros.

        `size` is the height and width, or one number for both. `boxes` and `masks` are as in
        `resize`. Boxes are clipped to the crop, and none is dropped.
        """
        return self._then(
            "center_crop",
            field=check.text("field", field),
            size=_size(size),
            **_annotations(boxes, masks),
        )

    def random_resized_crop(
        self,
        field: str,
        size: Size,
        *,
        scale: Iterable[float] = (0.08, 1.0),
        ratio: Iterable[float] = (3 / 4, 4 / 3),
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
    ) -> Self:
        """Resizes a random part of a uint8 image, drawn as torchvision draws it.

        `scale` bounds the part's share of the area, and `ratio` its width over its height. It is
        fixed by `seed`, the epoch and the record. The other options are as in `center_crop`.
        """
        return self._then(
            "random_resized_crop",
            field=check.text("field", field),
            size=_size(size),
            scale=_pair("scale", scale, check.number),
            ratio=_pair("ratio", ratio, check.number),
            seed=check.seed(seed),
            **_annotations(boxes, masks),
        )

    def random_flip(
        self,
        field: str,
        *,
        p: float = 0.5,
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
    ) -> Self:
        """Mirrors a uint8 image, [H, W, C] or [H, W], from left to right, with the chance `p`.

        The seed, the epoch and the record's place decide. `boxes` names a float32 [N, 4] field of
        (x1, y1, x2, y2) in pixels, and `masks` fields of the image's height and width. They are
        flipped with the image.
        """
        return self._then(
            "random_flip",
            field=check.text("field", field),
            p=check.number("p", p),
            seed=check.seed(seed),
            **_annotations(boxes, masks),
        )

    def normalize(
        self,
        field: str,
        mean: float | Iterable[float],
        std: float | Iterable[float],
        layout: Literal["HWC", "CHW"] = "HWC",
        *,
        scale: float | None = None,
    ) -> Self:
        """Makes a uint8 image, [H, W, C] or [H, W], the float32 `(value / 255 - mean) / std`.

        `mean` and `std` have a value per channel, or one for all. `layout` is the result's.

        `scale` is what the values are divided by first. By default it is 255 for uint8, and for
        float32 that was cast from that, unless `mean` is plainly of such levels itself, as 123.675
        is. It is 1 for other float32. A doubtful case is an error.

        Just before a batching stage, this, `random_flip` and a `cast` that widens are done as the
        batch is filled, on the Loader's device.
        """
        return self._then(
            "normalize",
            field=check.text("field", field),
            mean=_per_channel("mean", mean),
            std=_per_channel("std", std),
            layout=check.choice("layout", check.text("layout", layout), "HWC", "CHW"),
            scale=check.optional("scale", scale, check.number),
        )
