"""The stages that resize, crop, flip and normalise images."""

from collections.abc import Iterable
from typing import Literal, Self

from infeed import _arguments as check
from infeed import _image_arguments as image
from infeed._arguments import Names
from infeed._error import invalid
from infeed._image_arguments import Interpolation, Size
from infeed._stages import Stages


class ImageStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def resize(
        self,
        field: str,
        size: Iterable[int] | None = None,
        *,
        shorter: int | None = None,
        max_longer: int | None = None,
        interpolation: Interpolation = "bilinear",
        boxes: str | None = None,
        masks: Names = (),
        max_pixels: int = 2**28,
        to: str | None = None,
    ) -> Self:
        """Resizes a uint8 image, as Pillow does.

        Sizes are rounded as in torchvision. Pillow 12 and torchvision's tensors resize a tall image
        along its axes in another order than Pillow 13 and this. With "bicubic", that shows at sharp
        edges between black and white.

        Args:
            field: [H, W, C] or [H, W], or a clip of [T, H, W, C].
            size: The height and width.
            shorter: In place of `size`: the shorter side's length, with the aspect ratio kept.
            max_longer: Makes the image smaller than that where its longer side would exceed this.
            interpolation: "bilinear" and "bicubic" are antialiased when they shrink it. "nearest"
                is torchvision's "nearest-exact" for a tensor.
            boxes: A float32 [N, 4] field of x1, y1, x2, y2 in pixels, to scale along. Corners that
                are out of order, or in fractions of the image, are an error.
            masks: Fields of any numbers with the image's height and width, to resize along. They
                take the nearest pixel, so that ids stay ids. After a callback, a mask is taken to
                fit its image, whatever moved that before.
            max_pixels: A result that would be larger is an error.
            to: A new field for the result. The input is then kept.
        """
        if size is not None and not isinstance(size, Iterable):
            side = check.integer("size", size)
            raise invalid(
                f"size={side} could mean two things. Give size=({side}, {side}) for a square, or "
                f"shorter={side} to keep the aspect ratio, as torchvision does."
            )
        return self._then(
            "resize",
            **image.fields(field, to),
            size=None if size is None else image.one_or_pair("size", size, check.integer),
            shorter=check.optional("shorter", shorter, check.integer),
            max_longer=check.optional("max_longer", max_longer, check.integer),
            interpolation=image.interpolation_name(interpolation),
            max_pixels=check.integer("max_pixels", max_pixels),
            **image.annotations(boxes, masks),
        )

    def center_crop(
        self,
        field: str,
        size: Size,
        *,
        boxes: str | None = None,
        masks: Names = (),
        mask_fill: float = 0,
        to: str | None = None,
    ) -> Self:
        """Keeps the middle of a uint8 image, and pads a smaller one with zeros.

        `size` is the height and width, or one number for both. `boxes`, `masks` and `to` are as
        in `resize`. Boxes are clipped to the crop, and none is dropped. Masks are padded with
        `mask_fill`, such as the id that the loss ignores. A batch of several sizes pads them with
        that too, or else needs the value in its `pad`.
        """
        return self._then(
            "center_crop",
            **image.fields(field, to),
            size=image.one_or_pair("size", size, check.integer),
            mask_fill=check.number("mask_fill", mask_fill),
            **image.annotations(boxes, masks),
        )

    def random_crop(
        self,
        field: str,
        size: Size,
        padding: int | Iterable[int] | None = None,
        *,
        pad_if_needed: bool = False,
        fill: int | Iterable[int] = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
        mask_fill: float = 0,
        to: str | None = None,
    ) -> Self:
        """Keeps a part of a uint8 image at a random place, after any padding.

        The options that are not listed are as in `center_crop`.

        Args:
            padding: For all sides; for the left and right, and the top and bottom; or for the left,
                top, right and bottom.
            pad_if_needed: Pads an image that is still too small, which otherwise counts as damaged.
            fill: The level of constant padding: one for each channel, or one for all.
        """
        modes = ("constant", "edge", "reflect", "symmetric")
        return self._then(
            "random_crop",
            **image.fields(field, to),
            size=image.one_or_pair("size", size, check.integer),
            padding=image.one_or_more("padding", 0 if padding is None else padding, check.integer),
            pad_if_needed=bool(pad_if_needed),
            fill=image.one_or_more("fill", fill, check.integer),
            padding_mode=check.choice("padding_mode", padding_mode, *modes),
            seed=check.seed(seed),
            mask_fill=check.number("mask_fill", mask_fill),
            **image.annotations(boxes, masks),
        )

    def random_resized_crop(
        self,
        field: str,
        size: Size,
        *,
        scale: Iterable[float] = (0.08, 1.0),
        ratio: Iterable[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
        to: str | None = None,
    ) -> Self:
        """Resizes a random part of a uint8 image, drawn as torchvision draws it.

        `scale` bounds the part's share of the area, and `ratio` its width over its height. It is
        fixed by `seed`, the epoch and the record. After ten draws that do not fit, it is the
        largest central part of such a shape. The other options are as in `resize`.
        """
        return self._then(
            "random_resized_crop",
            **image.fields(field, to),
            size=image.one_or_pair("size", size, check.integer),
            scale=image.pair("scale", scale, check.number),
            ratio=image.pair("ratio", ratio, check.number),
            interpolation=image.interpolation_name(interpolation),
            seed=check.seed(seed),
            **image.annotations(boxes, masks),
        )

    def random_flip(
        self,
        field: str,
        *,
        p: float = 0.5,
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
        to: str | None = None,
    ) -> Self:
        """Mirrors a uint8 image or clip from left to right, with the chance `p`.

        The seed, the epoch and the record's place decide. `boxes` names a float32 [N, 4] field of
        (x1, y1, x2, y2) in pixels, and `masks` fields of the image's height and width. They are
        flipped with the image. Two random stages of one kind and seed on different fields do not
        move them alike, and so are an error: use `masks`, or give each its own seed.
        """
        return self._then(
            "random_flip",
            **image.fields(field, to),
            p=check.number("p", p),
            seed=check.seed(seed),
            **image.annotations(boxes, masks),
        )

    def normalize(
        self,
        field: str,
        mean: float | Iterable[float],
        std: float | Iterable[float],
        layout: Literal["HWC", "CHW"] = "HWC",
        *,
        scale: float | None = None,
        to: str | None = None,
    ) -> Self:
        """Makes a uint8 image or clip the float32 `(value / 255 - mean) / std`.

        `mean` and `std` have a value per channel, or one for all. `layout` is the result's, or
        that of each frame.

        `scale` is what the values are divided by first. By default it is 255 for uint8, and for
        float32 that was cast from that, unless `mean` is plainly of such levels itself, as 123.675
        is. It is 1 for other float32. A doubtful case is an error.

        Just before a batching stage, this, `random_flip` and a `cast` that widens are done as the
        batch is filled, on the Loader's device.
        """
        return self._then(
            "normalize",
            **image.fields(field, to),
            mean=image.one_or_more("mean", mean, check.number),
            std=image.one_or_more("std", std, check.number),
            layout=check.choice("layout", check.text("layout", layout), "HWC", "CHW"),
            scale=check.optional("scale", scale, check.number),
        )
