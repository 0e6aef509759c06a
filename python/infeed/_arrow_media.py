"""The Image and Audio columns of the `datasets` library, decoded by infeed's own stages."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from infeed._dataset import Dataset
from infeed._error import invalid

IMAGE_MODES = ("RGB", "L", "RGBA")


class MediaColumn(NamedTuple):
    """Each of its values is stored as a struct of `bytes` and `path`, of which one may be null."""

    feature: Mapping[str, Any]  # As `Features.to_dict()` gives it.
    member: str = "bytes"  # The one that is read.


def media_columns(features: Mapping[str, Any], names: Collection[str]) -> dict[str, MediaColumn]:
    """Those of these columns that `datasets` would decode as an image or a clip."""
    return {
        name: MediaColumn(feature)
        for name, feature in features.items()
        if name in names
        and isinstance(feature, dict)
        and feature.get("_type") in ("Image", "Audio")
        and feature.get("decode", True)
    }


def decode_media(
    rows: Dataset, media: Mapping[str, MediaColumn], image_mode: str | None = None
) -> Dataset:
    """`rows` has each column's `member` under the column's name."""
    if media:
        rows = rows._then("_defer_decoding")
    for name, (feature, member) in media.items():
        if member == "path":
            rows = rows.read_file(name)
        if feature["_type"] == "Audio":
            # An older `datasets` has `mono` in place of `num_channels`.
            channels = feature.get("num_channels")
            mono = channels in (None, 1) and feature.get("mono", True)
            rate = feature.get("sampling_rate")
            rows = rows.decode_audio(
                name, resample=rate, mono=mono, channels=None if mono else channels
            )
            continue
        mode: Any = image_mode or feature.get("mode")
        if mode not in (None, *IMAGE_MODES):
            raise invalid(
                f"The column {name!r} asks for images in the mode {mode!r}, which infeed does not "
                "make. Give image_mode='RGB', 'L' or 'RGBA', or decode=False."
            )
        rows = rows.decode_image(name, exif=True, mode=mode or "unchanged")
    return rows
