"""The stages that decode images and arrays."""

from typing import Literal, Self

from infeed import _arguments as check
from infeed._arguments import DTypeLike, ShapeLike
from infeed._stages import Stages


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
        to: str | None = None,
    ) -> Self:
        """Reads a bytes field as an image: by default uint8, height by width by RGB.

        It may be JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF, whatever its file's name.
        Of a JPEG, only what the crops and resizes right after this need is decoded.

        Args:
            field: A damaged image is an error that `skip_errors` can drop. A list of images gives
                [N, H, W, C]; if their sizes differ, resize or crop them right after this.
            exif: Turn the image upright.
            mode: "L" is grey, with no axis of channels. "unchanged" gives what is stored, as masks
                and depth maps need: a palette's indices, uint16 for 16 bits, and no axis for one
                channel. The first image then settles the dtype and channels, and `fields` is empty.
            max_pixels: A larger image counts as damaged, and so does a list with more in all.
            to: A new field for the pixels. The bytes are then kept.
        """
        return self._then(
            "decode_image",
            field=check.text("field", field),
            exif=bool(exif),
            mode=check.choice("mode", mode, "RGB", "L", "RGBA", "unchanged"),
            max_pixels=check.integer("max_pixels", max_pixels),
            to=check.optional("to", to, check.text),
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
