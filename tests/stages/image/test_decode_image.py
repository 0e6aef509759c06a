import hashlib
import struct
import zlib

import numpy as np
import pytest
from media import CORPUS, corpus, distance, encode, of, only, picture, pillow
from PIL import Image, ImageOps
from support import here, measures_memory, raises

import infeed

PIXELS = picture(75, 101)
CMYK = encode(PIXELS, "JPEG", "CMYK")
TRANSFORM = CMYK.index(b"Adobe") + 11
KINDS = {
    "420": encode(PIXELS, "JPEG", subsampling=2),
    "422": encode(PIXELS, "JPEG", subsampling=1),
    "444": encode(PIXELS, "JPEG", subsampling=0),
    "progressive": encode(PIXELS, "JPEG", progressive=True),
    "restarts": encode(PIXELS, "JPEG", restart_marker_blocks=3),
    "full-blocks": encode(PIXELS, "JPEG", quality=100, optimize=True),
    "grey": encode(PIXELS, "JPEG", "L", quality=90),
    "grey-2x2": encode(PIXELS, "JPEG", "L", quality=90, subsampling=2),
    "cmyk": CMYK,
    "ycck": CMYK[:TRANSFORM] + b"\2" + CMYK[TRANSFORM + 1 :],
    "png": encode(PIXELS, "PNG"),
    "palette": encode(PIXELS, "PNG", "P"),
    "png-alpha": encode(picture(75, 101, 4), "PNG"),
    "webp": encode(PIXELS, "WEBP"),
    "lossless": encode(PIXELS, "WEBP", lossless=True),
    "webp-alpha": encode(picture(75, 101, 4), "WEBP"),
}
every_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)


def decode(data, **options):
    return only(of(data).decode_image("value", **options))


def check_crops_match_unfused(ds, count):
    """A select between two stages keeps them from running as one."""
    fused, apart = (
        infeed.Loader(before.random_resized_crop("value", (9, 11), scale=(0.001, 1)))
        for before in (ds, ds.select("value"))
    )
    pairs = list(zip(fused, apart, strict=True))
    assert len(pairs) == count
    assert all(np.array_equal(a["value"], b["value"]) for a, b in pairs)


@pytest.mark.parametrize("file", corpus("jpeg", "png"))
def test_corpus(file):
    ds, stored = infeed.read_files(CORPUS / file["path"]), file["expected"]
    views = {False: stored} | ({True: stored["oriented"]} if "oriented" in stored else {})
    for exif, expected in views.items():
        pixels = only(ds.decode_image("value", exif))
        height, width = expected["height"], expected["width"]
        assert (pixels.dtype, pixels.shape) == (np.uint8, (height, width, 3))
        corner = pixels[: (height + 1) // 2, : (width + 1) // 2]
        for part, name in ((pixels, "mean_rgb"), (corner, "top_left_mean_rgb")):
            means = [part[..., channel].mean() for channel in range(3)]
            assert means == pytest.approx(expected[name], abs=0.01)
        if file["format"] == "png":
            assert hashlib.sha256(pixels.tobytes()).hexdigest() == expected["rgb_sha256"]
        size = (height - height // 4 * 2, width - width // 4 * 2)
        middle = pixels[height // 4 :, width // 4 :][: size[0], : size[1]]
        assert np.array_equal(
            only(ds.decode_image("value", exif).center_crop("value", size)), middle
        )


@every_kind
def test_pixels_are_pillows(data):
    assert distance(decode(data), pillow(data).convert("RGB")).max() <= 1


@every_kind
def test_decoding_only_a_crop_changes_no_byte(data):
    check_crops_match_unfused(of(*[data] * 150).decode_image("value"), 150)


def test_both_huffman_decoders_give_the_same_bytes():
    """A comment after the scan leaves a file to libjpeg's own."""
    random, jpegs = np.random.default_rng(0), []
    for seed in range(60):
        pixels = picture(*random.integers(60, 200, 2), seed=seed)
        pixels[random.random(pixels.shape[:2]) < seed % 3 / 10] = 255 * (seed % 2)
        quality, subsampling, restarts, optimize = map(
            int, random.integers([20, 0, 0, 0], [101, 3, 3, 2])
        )
        jpegs.append(
            encode(
                pixels,
                "JPEG",
                quality=quality,
                subsampling=subsampling,
                optimize=optimize,
                restart_marker_blocks=restarts**3,
            )
        )
    commented = [data[:-2] + b"\xff\xfe\0\2" + data[-2:] for data in jpegs]
    ours, theirs = (of(*files).decode_image("value") for files in (jpegs, commented))
    for a, b in zip(ours, theirs, strict=True):
        assert np.array_equal(a["value"], b["value"])
    check_crops_match_unfused(ours, 60)
    check_crops_match_unfused(theirs, 60)


@pytest.mark.parametrize("kind", ["420", "full-blocks", "restarts", "progressive"])
def test_a_jpeg_that_lacks_a_piece_in_the_middle(kind):
    data = KINDS[kind]
    with raises("DataLoss", "JPEG image cannot be decoded"):
        decode(data[:-1000] + data[-2:])


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_crops_of_tiny_jpegs(subsampling):
    sizes = [(height, width) for height in (1, 2, 15, 17) for width in range(1, 20)]
    jpegs = [encode(picture(*size), "JPEG", subsampling=subsampling) for size in sizes] * 4
    check_crops_match_unfused(of(*jpegs).decode_image("value"), len(jpegs))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientations(format, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    data = encode(PIXELS, format, exif=exif)
    assert distance(decode(data, exif=True), ImageOps.exif_transpose(pillow(data))).max() <= 1
    assert decode(data).shape == PIXELS.shape
    check_crops_match_unfused(of(*[data] * 10).decode_image("value", exif=True), 10)


@pytest.mark.parametrize("crop", [False, True])
def test_a_cut_and_an_empty_jpeg_among_100(tmp_path, crop):
    data = KINDS["420"]
    for i in range(100):
        (tmp_path / f"{i:02}.jpg").write_bytes({40: data[: len(data) // 2], 70: b""}.get(i, data))
    ds, line = infeed.read_files(tmp_path / "*.jpg").decode_image("value"), here()
    if crop:
        ds = ds.random_resized_crop("value", 8)
    taken = []
    with raises("DataLoss", rf"40\.jpg.*cut short.*decode_image.*:{line}\]"):
        for record in ds:
            taken.append(record)
    assert len(taken) == 40

    loader = infeed.Loader(ds.skip_errors(2).batch(10))
    assert sum(len(batch["key"]) for batch in loader) == 98
    cut, empty = map(str, loader.skipped())
    assert "40.jpg" in cut
    assert "70.jpg" in empty
    assert "is empty" in empty


@every_kind
def test_a_cut_file_is_an_error_wherever_the_crop_lies(data):
    ends = [*range(0, 60, 3), *range(60, len(data) - 16, len(data) // 60)]
    ds = of(*(data[:end] for end in ends)).decode_image("value")
    for stages in (ds, ds.random_resized_crop("value", 4, scale=(0.001, 0.01))):
        loader = infeed.Loader(stages.skip_errors(len(ends)))
        assert list(loader) == []
        assert len(loader.skipped()) == len(ends)


@pytest.mark.parametrize("kind", ["420", "progressive", "restarts", "png"])
def test_a_file_whose_second_half_is_zeros(kind):
    data = KINDS[kind]
    ds = of(data[: len(data) // 2] + bytes(len(data) * 4)).decode_image("value")
    for stages in (ds, ds.center_crop("value", 1)):
        with raises("DataLoss"):
            list(stages)


def test_what_loses_no_pixel_is_tolerated():
    data = KINDS["420"]
    tables = data.index(b"\xff\xdb")
    for odd in (data[:-2], data + b"more", data[:tables] + b"junk" + data[tables:]):
        assert np.array_equal(decode(odd), decode(data))
        check_crops_match_unfused(of(*[odd] * 10).decode_image("value"), 10)


@every_kind
def test_flipped_bytes_give_an_image_or_damage(data):
    random = np.random.default_rng(0)
    copies = np.tile(np.frombuffer(data, np.uint8), (200, 1))
    places = random.integers(0, [[700], [len(data)]], (2, 100)).ravel()
    copies[range(200), places] ^= random.integers(1, 256, 200, np.uint8)
    ds = of(*map(bytes, copies)).decode_image("value", exif=True, max_pixels=10**5)
    loader = infeed.Loader(ds.random_resized_crop("value", 8).skip_errors(200))
    assert len(list(loader)) + len(loader.skipped()) == 200


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "looks like a HEIC image"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "looks like a JPEG XL image"),
        (b"\xff\x0a\xfa\x1f", "looks like a JPEG XL image"),
        (encode(PIXELS, "JPEG2000"), "looks like a JPEG 2000 image"),
        (b'<?xml version="1.0"?>\n<!-- A cat. -->\n<svg width="9">', "looks like an SVG drawing"),
        (b"BMW 320d, as good as new", "it begins with 'BMW"),
        (b"<!DOCTYPE html>", "looks like a web page"),
        (
            b"cat.jpg",
            "not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF image: it begins with 'cat.jpg'",
        ),
        (
            encode(PIXELS, "WEBP", save_all=True, append_images=[Image.new("RGB", (101, 75))]),
            "animated",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_data_is_named(data, message):
    with raises("InvalidArgument", message):
        decode(data)


@every_kind
def test_max_pixels(data):
    assert decode(data, max_pixels=75 * 101).shape == PIXELS.shape
    with raises("InvalidArgument", "75 pixels high and 101 wide.*7574.*max_pixels"):
        decode(data, max_pixels=75 * 101 - 1)


def test_a_header_that_lies_is_refused_before_decoding():
    jpeg, png, webp = (bytearray(KINDS[kind]) for kind in ("progressive", "png", "webp"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc2") + 5, 16000, 16000)
    struct.pack_into(">II", png, 16, 16000, 16000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    struct.pack_into("<HH", webp, 26, 16000, 16000)
    for data in (jpeg, png, webp):
        with raises("DataLoss", "bytes cannot hold one that is 16000 pixels high"):
            decode(bytes(data))


def test_fields_and_arguments():
    assert of(b"").decode_image("value").fields == {"value": ("uint8", (-1, -1, 3))}
    with raises("InvalidArgument", "one string of bytes"):
        of(PIXELS).decode_image("value")
    with raises("InvalidArgument", "max_pixels is 0"):
        of(b"").decode_image("value", max_pixels=0)


@measures_memory
def test_large_images_keep_to_the_memory_budget(tmp_path, run_script):
    """One block of these small files would be 1.4 GB of pixels."""
    (tmp_path / "flat.png").write_bytes(encode(np.zeros((1000, 1200), np.uint8), "PNG", "1"))
    growth = run_script(
        """
        import re, sys, time, infeed
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        ds = infeed.from_arrays({"value": [open(sys.argv[1], "rb").read()] * 400})
        before = peak()
        for i, record in zip(range(20), infeed.Loader(ds.decode_image("value"), memory=32 << 20)):
            time.sleep(0.01)
        print(peak() - before)
        """,
        tmp_path / "flat.png",
    )
    assert int(growth) < 80
