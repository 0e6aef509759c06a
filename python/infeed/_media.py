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

        JPEG uses the accurate DCT and interpolated chroma, as Pillow does. A GIF, BMP, TIFF or AVIF
        has the pixels of Pillow's `Image.open(file).convert(mode)`, with these exceptions:

        - Grey of over 8 bits keeps its high byte, where Pillow clips it at 255.
        - Grey of 2 or 4 bits keeps its levels under "unchanged", where Pillow stretches them.
        - An uncompressed YCbCr TIFF differs by up to 1 level, and an AVIF by up to 3, in rounding.
        - A limited-range BT.709 or BT.2020 AVIF has the standard's weights. Pillow gives up to
          about 16 levels too little blue.
        - A 12-bit 4:2:0 AVIF has its chroma interpolated, and differs more along coloured edges.

        Except under "unchanged", a 16-bit image is refused if no value reaches 16,384 in grey, or
        256 in colour. A TIFF's floats, and signed or wider integers, must be whole numbers from 0
        to 255, and its bands are refused. A GIF's transparent index has alpha 0, and a BMP has
        alpha only with a mask for it.

        A cut file is an error wherever the crop lies, but a missing end marker or padding is not.
        A JPEG's codes are checked only down to the crop's last row, and a TIFF's first page only.

        Args:
            field: A damaged image is an error that `skip_errors` can drop. A list of images gives
                [N, H, W, C], even if they are grey; if their sizes differ, resize or crop them
                right after this. One damaged image makes the record damaged.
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
        One that then differs is a FailedPrecondition that cannot be skipped, since the first may be
        the odd one. With both, an array that differs counts as damaged.

        Either byte order, and C or Fortran order, will do. Structured, complex, string and pickled
        arrays are refused.
        """
        return self._then(
            "decode_npy",
            field=check.text("field", field),
            dtype=None if dtype is None else check.dtype(dtype),
            shape=check.optional("shape", shape, check.shape),
        )
