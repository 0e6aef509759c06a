"""The stages that augment images. Their arguments mean what they do in torchvision."""

from collections.abc import Iterable
from typing import Any, Literal, Self, TypeAlias

from infeed import _arguments as check
from infeed import _image_arguments as image
from infeed._arguments import Names
from infeed._error import invalid
from infeed._image_arguments import Interpolation, Size
from infeed._stages import Stages

Amount: TypeAlias = float | Iterable[float] | None


def _range(name: str, amount: Amount, centre: float) -> tuple[float, ...] | None:
    """A range, or how far it reaches to each side of the amount that changes nothing."""
    if isinstance(amount, Iterable):
        return image.pair(name, amount, check.number)
    reach = 0.0 if amount is None else check.number(name, amount)
    if not reach >= 0:
        raise invalid(f"{name} is {reach}, but must be at least 0.")
    if reach == 0:
        return None
    return max(centre - reach, 0.0) if centre else -reach, centre + reach


def _warp_options(
    bins: int, interpolation: str, fill: int | Iterable[int], mask_fill: float
) -> dict[str, Any]:
    return {
        "num_magnitude_bins": check.integer("num_magnitude_bins", bins),
        "interpolation": image.interpolation_name(interpolation),
        "fill": image.one_or_more("fill", fill, check.integer),
        "mask_fill": check.number("mask_fill", mask_fill),
    }


class AugmentStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def color_jitter(
        self,
        field: str,
        brightness: Amount = None,
        contrast: Amount = None,
        saturation: Amount = None,
        hue: Amount = None,
        *,
        p: float = 1.0,
        seed: int = 0,
        to: str | None = None,
    ) -> Self:
        """With the chance `p`, changes a uint8 image's colours by random amounts in any order.

        Each amount is a range, or a number x for the factors from 1 - x to 1 + x. The hue turns by
        a share of the circle from -x to x, which is at most 0.5.
        """
        return self._then(
            "color_jitter",
            **image.fields(field, to),
            brightness=_range("brightness", brightness, 1.0),
            contrast=_range("contrast", contrast, 1.0),
            saturation=_range("saturation", saturation, 1.0),
            hue=_range("hue", hue, 0.0),
            p=check.number("p", p),
            seed=check.seed(seed),
        )

    def random_grayscale(
        self, field: str, p: float = 0.1, *, seed: int = 0, to: str | None = None
    ) -> Self:
        """Makes a uint8 image grey with the chance `p`. It keeps its channels."""
        return self._then(
            "random_grayscale",
            **image.fields(field, to),
            p=check.number("p", p),
            seed=check.seed(seed),
        )

    def gaussian_blur(
        self,
        field: str,
        kernel_size: Size,
        sigma: float | Iterable[float] = (0.1, 2.0),
        *,
        p: float = 1.0,
        seed: int = 0,
        to: str | None = None,
    ) -> Self:
        """Blurs a uint8 image with the chance `p`.

        `kernel_size` is odd: one number, or the width and the height, in torchvision's order.
        `sigma` is a number of pixels, or a range to draw it from.
        """
        return self._then(
            "gaussian_blur",
            **image.fields(field, to),
            kernel_size=image.one_or_pair("kernel_size", kernel_size, check.integer)[::-1],
            sigma=image.one_or_pair("sigma", sigma, check.number),
            p=check.number("p", p),
            seed=check.seed(seed),
        )

    def rand_augment(
        self,
        field: str,
        num_ops: int = 2,
        magnitude: int = 9,
        *,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: int | Iterable[int] = 0,
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
        mask_fill: float = 0,
        to: str | None = None,
    ) -> Self:
        """Applies `num_ops` of RandAugment's 14 operations to a uint8 image, each drawn at random.

        `magnitude` is below `num_magnitude_bins`. `interpolation` and `fill` are for the shears,
        shifts and rotations, which `boxes` and `masks` follow. A box becomes the smallest one
        around its moved corners. The other options are as in `random_crop`.
        """
        return self._then(
            "rand_augment",
            **image.fields(field, to),
            **check.integers(num_ops=num_ops, magnitude=magnitude),
            **_warp_options(num_magnitude_bins, interpolation, fill, mask_fill),
            seed=check.seed(seed),
            **image.annotations(boxes, masks),
        )

    def trivial_augment(
        self,
        field: str,
        *,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: int | Iterable[int] = 0,
        seed: int = 0,
        boxes: str | None = None,
        masks: Names = (),
        mask_fill: float = 0,
        to: str | None = None,
    ) -> Self:
        """Applies one operation of `rand_augment`, of a random magnitude, as TrivialAugmentWide."""
        return self._then(
            "trivial_augment",
            **image.fields(field, to),
            **_warp_options(num_magnitude_bins, interpolation, fill, mask_fill),
            seed=check.seed(seed),
            **image.annotations(boxes, masks),
        )

    def random_erase(
        self,
        field: str,
        p: float = 0.5,
        *,
        scale: Iterable[float] = (0.02, 0.33),
        ratio: Iterable[float] = (0.3, 3.3),
        value: float | Iterable[float] | Literal["random"] = 0,
        layout: Literal["HWC", "CHW"] | None = None,
        seed: int = 0,
        to: str | None = None,
    ) -> Self:
        """Erases a random rectangle of an image, with the chance `p`. It takes uint8 or floats.

        Args:
            scale: Bounds on the rectangle's share of the area.
            ratio: Bounds on its height over its width.
            value: One for each channel, or one for all. "random" gives each element a value of the
                standard normal distribution, or any level for uint8.
            layout: Needed only if no earlier stage has set it, and the shape does not tell.
        """
        if isinstance(value, str):
            check.choice("value", value, "random")
            values: tuple[float, ...] = ()
        elif not (values := image.one_or_more("value", value, check.number)):
            raise invalid("value needs a number.")
        return self._then(
            "random_erase",
            **image.fields(field, to),
            p=check.number("p", p),
            scale=image.pair("scale", scale, check.number),
            ratio=image.pair("ratio", ratio, check.number),
            value=values,
            noise=not values,
            layout=None if layout is None else check.choice("layout", layout, "HWC", "CHW"),
            seed=check.seed(seed),
        )
