"""Writes samples/: a small file of each format that the C++ tests have no encoder for.

No test depends on their exact bytes, so they may be written again.
"""

from pathlib import Path

import media
import pyarrow as pa
import pyarrow.parquet as pq
import sound

FOLDER = Path(__file__).with_name("samples")
IMAGES = ["png", "webp", "gif", "bmp", "tiff", "avif"]
# By extension: the sample rate, and the channels.
SOUNDS = {
    "wav": (8000, 1),
    "flac": (16_000, 2),
    "mp3": (22_050, 2),
    "ogg": (16_000, 1),
    "aiff": (11_025, 1),
}


def main():
    FOLDER.mkdir(exist_ok=True)
    # Long enough for the library's own Huffman decoder.
    (FOLDER / "image.jpeg").write_bytes(media.encode(media.picture(64, 80), "JPEG", quality=95))
    for seed, kind in enumerate(IMAGES):
        pixels = media.picture(18 + seed, 26 - seed, seed=seed)
        (FOLDER / f"image.{kind}").write_bytes(media.encode(pixels, kind.upper()))
    for kind, (rate, channels) in SOUNDS.items():
        samples = sound.SOUND[: rate // 8, :channels]
        (FOLDER / f"sound.{kind}").write_bytes(sound.encode(samples, kind.upper(), rate=rate))
    tokens = [list(range(row + 1, row + 2 + row * 7 % 14)) for row in range(70)]
    pq.write_table(pa.table({"tokens": tokens}), FOLDER / "tokens.parquet", row_group_size=16)


if __name__ == "__main__":
    main()
