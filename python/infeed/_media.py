"""The stages that decode images, audio and arrays, and resize and crop images."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from infeed import _arguments as check
from infeed._arguments import DTypeLike, ShapeLike
from infeed._error import invalid
from infeed._stages import Stages

if TYPE_CHECKING:
    from infeed._dataset import Dataset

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


def _optional(name: str, value: int | None) -> int | None:
    return None if value is None else check.integer(name, value)


def _boxes(name: str | None) -> str:
    return "" if name is None else check.text("boxes", name)


class MediaStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def decode_image(self, field: str, exif: bool = False, *, max_pixels: int = 2**28) -> "Dataset":
        """Reads a bytes field as JPEG, PNG or WebP: uint8, height by width by RGB.

        Alpha is dropped. With `exif`, the image is turned upright. A damaged image, or one of more
        than `max_pixels`, is an error that `skip_errors` can drop. Of a JPEG, only what the crops
        and resizes right after this need is decoded.
        """
        return self._then(
            "decode_image",
            check.text("field", field),
            bool(exif),
            check.integer("max_pixels", max_pixels),
        )

    def decode_audio(
        self,
        field: str,
        rate: int | None = None,
        *,
        channels: int | None = None,
        max_samples: int = 2**31,
    ) -> "Dataset":
        """Reads a bytes field as WAV, FLAC or Ogg: float32 from -1 to 1, frames by channels.

        Nothing is converted: a record with another `rate` or number of `channels` than one that is
        given is an error. So is one whose frames times channels exceed `max_samples`.
        """
        return self._then(
            "decode_audio",
            check.text("field", field),
            _optional("rate", rate),
            _optional("channels", channels),
            check.integer("max_samples", max_samples),
        )

    def decode_npy(
        self, field: str, dtype: DTypeLike | None = None, shape: ShapeLike | None = None
    ) -> "Dataset":
        """Reads a bytes field as a .npy array of bools, integers or floats.

        Every array must have `dtype` and `shape`, in which -1 is a size that varies. Unless both
        are given, the first array settles the dtype and the number of axes, and `fields` is empty.
        """
        return self._then(
            "decode_npy",
            check.text("field", field),
            None if dtype is None else check.dtype(dtype),
            None if shape is None else check.shape("shape", shape),
        )

    def resize(
        self,
        field: str,
        size: Size | None = None,
        *,
        shorter: int | None = None,
        max_longer: int | None = None,
        boxes: str | None = None,
        max_pixels: int = 2**28,
    ) -> "Dataset":
        """Resizes a uint8 image, with an antialiased bilinear filter.

        Args:
            field: Height by width by channels, or height by width.
            size: The height and width, or one number for both.
            shorter: In place of `size`: the shorter side's length, with the aspect ratio kept.
            max_longer: Makes the image smaller than that where its longer side would exceed this.
            boxes: A float32 [N, 4] field of x1, y1, x2, y2 in pixels, to scale along.
            max_pixels: A result that would be larger is an error.
        """
        return self._then(
            "resize",
            check.text("field", field),
            None if size is None else _size(size),
            _optional("shorter", shorter),
            _optional("max_longer", max_longer),
            _boxes(boxes),
            check.integer("max_pixels", max_pixels),
        )

    def center_crop(self, field: str, size: Size, *, boxes: str | None = None) -> "Dataset":
        """Keeps the middle of a uint8 image, and pads a smaller one with zeros.

        `size` and `boxes` are as in `resize`. Boxes are clipped to the crop, and none is dropped.
        """
        return self._then("center_crop", check.text("field", field), _size(size), _boxes(boxes))

    def random_resized_crop(
        self,
        field: str,
        size: Size,
        *,
        scale: Iterable[float] = (0.08, 1.0),
        ratio: Iterable[float] = (3 / 4, 4 / 3),
        seed: int = 0,
        boxes: str | None = None,
    ) -> "Dataset":
        """Resizes a random part of a uint8 image, drawn as torchvision draws it.

        `scale` bounds the part's share of the area, and `ratio` its width over its height. It is
        fixed by `seed`, the epoch and the record. `size` and `boxes` are as in `center_crop`.
        """
        return self._then(
            "random_resized_crop",
            check.text("field", field),
            _size(size),
            _pair("scale", scale, check.number),
            _pair("ratio", ratio, check.number),
            check.integer("seed", seed, signed=False),
            _boxes(boxes),
        )
