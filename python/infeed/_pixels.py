"""The stages of a Dataset that are done to pixels as a batch is filled."""

import numbers
from collections.abc import Iterable
from typing import Any, Literal, Self

from infeed import _arguments as check
from infeed._arguments import Names
from infeed._media import annotations
from infeed._stages import Stages


def _per_channel(name: str, values: Any) -> tuple[float, ...]:
    if hasattr(values, "tolist"):  # An array, of any framework.
        values = values.tolist()
    return check.listed(
        name, [values] if isinstance(values, numbers.Real) else values, check.number
    )


class PixelStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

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
            **annotations(boxes, masks),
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
