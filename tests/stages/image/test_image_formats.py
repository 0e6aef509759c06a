"""GIF, BMP, TIFF and AVIF, against Pillow."""

import base64
import struct

import numpy as np
import pytest
from image_files import avif_grid, bmp, packed, tiff
from media import distance, encode, of, only, picture, pillow
from PIL import Image, ImageOps
from support import raises

import infeed

RGB, RGBA, FIVE = (picture(19, 21, channels) for channels in (3, 4, 5))
GREY = RGB[..., 0]
WIDE = RGBA.astype(np.uint16) * 256 + RGBA[::-1]
COLORS = np.random.default_rng(0).bytes(1024)
LATER_FRAMES = {"save_all": True, "append_images": [Image.fromarray(RGB[::-1])]}
# A ramp, from `avifenc -d 10 -y 422 -r limited --cicp 9/16/9`.
TEN_BITS = base64.b64decode(
    "AAAAHGZ0eXBhdmlmAAAAAGF2aWZtaWYxbWlhZgAAAPJtZXRhAAAAAAAAAChoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAbGliYXZpZgAAAAAOcGl0bQAAAAAAAQAAAB5pbG9jAAAAAEQAAAEAAQAAAAEAAAEWAAAALwAAAChpaW5mAAAAAAAB"
    "AAAAGmluZmUCAAAAAAEAAGF2MDFDb2xvcgAAAABqaXBycAAAAEtpcGNvAAAAFGlzcGUAAAAAAAAADgAAAAoAAAAQcGl4"
    "aQAAAAADCgoKAAAADGF2MUOBQEgAAAAAE2NvbHJuY2x4AAkAEAAJAAAAABdpcG1hAAAAAAAAAAEAAQQBAoMEAAAAN21k"
    "YXQSAAoIWAz2WJCRAJEyIReADDDDBAAxtmDoJNHIp2kn2dR6a6heDxEXa6Ty/+mTjA=="
)


def rows_of(pixels, bits=None):
    return [packed(row, bits) if bits else row.tobytes() for row in pixels]


def gif(canvas=(21, 19), corner=(0, 0), frame=(21, 19), **options):
    """The three are what the header says, each with the horizontal number first."""
    data = bytearray(encode(RGB, "GIF", **options))
    struct.pack_into("<HH", data, 6, *canvas)
    struct.pack_into("<4H", data, data.index(b",\0\0\0\0\x15\0") + 1, *corner, *frame)
    return bytes(data)


def saved(format, pixels, *modes, **options):
    """By name, a file for each of the modes."""
    name = "-".join([format, *map(str, options.values())])
    return {f"{name}-{mode}": encode(pixels, format, mode, **options) for mode in modes}


# Two rows of runs, literal pixels and a jump, with the bottom row first.
RUNS = b"\3\x12\0\3\x03\x04\5\0\0\0\0\2\2\0\4\x07\0\0\0\1"
MASKS = (0xFF, 0xFF00, 0xFF0000, 0xFF000000)
FILES = {
    **saved("GIF", RGB, "P", "L", "1"),
    "GIF-plain-rows": gif(interlace=False),
    "GIF-transparent": gif(transparency=5, comment=b"x" * 300),
    "GIF-animated": gif(**LATER_FRAMES),
    "GIF-small-frame": gif((30, 25), (4, 3)),
    "GIF-small-transparent-frame": gif((30, 25), (4, 3), transparency=5),
    "GIF-large-frame": gif((8, 8), (2, 1)),
    **saved("BMP", RGBA, "1", "L", "P", "RGB", "RGBA"),
    "BMP-top-down": bmp(rows_of(RGB), 21, 24, top_down=True),
    "BMP-4-bits": bmp(rows_of(GREY % 16, 4), 21, 4, table=COLORS[:64]),
    "BMP-OS/2": bmp(rows_of(GREY), 21, 8, header=12, table=COLORS[:768]),
    "BMP-555": bmp(rows_of(WIDE[..., 0]), 21, 16),
    "BMP-565": bmp(rows_of(WIDE[..., 0]), 21, 16, coding=3, masks=(0xF800, 0x7E0, 0x1F)),
    "BMP-alpha": bmp(rows_of(RGBA), 21, 32, header=124, coding=3, masks=MASKS),
    "BMP-runs-of-8": bmp((2, RUNS), 6, 8, coding=1, table=COLORS[:128]),
    "BMP-runs-of-4": bmp((2, RUNS.replace(b"\5\0", b"")), 6, 4, coding=2, table=COLORS[:64]),
    **saved("TIFF", RGBA, "1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"),
    **saved("TIFF", RGB, "1", compression="group4"),
    **saved("TIFF", RGB, "1", compression="group3"),
    **saved("TIFF", RGB, "L", "RGB", "YCbCr", compression="jpeg"),
    **saved("TIFF", RGB, "P", "RGB", "YCbCr", compression="tiff_lzw"),
    **saved("TIFF", RGB, "L", compression="packbits"),
    **saved("TIFF", RGB, "L", compression="lzma"),
    **saved("TIFF", RGB, "L", compression="zstd"),
    "TIFF-big": encode(GREY, "TIFF", big_tiff=True),
    "TIFF-predictor": encode(RGB, "TIFF", compression="tiff_lzw", tiffinfo={317: 2}),
    "TIFF-tiles": tiff(RGB, 2, tile=(16, 16)),
    "TIFF-planes": tiff(RGB, 2, planar=True, order=">"),
    "TIFF-tiled-planes": tiff(RGBA, 2, tile=(16, 32), planar=True, tags={338: [2]}),
    "TIFF-white-is-0": tiff(GREY, 0),
    "TIFF-white-is-0-in-1-bit": tiff(GREY % 2, 0, bits=1, tile=(16, 16)),
    "TIFF-4-bit-palette": tiff(GREY % 16, 3, bits=4, tags={320: list(WIDE.flat[:48])}),
    "TIFF-premultiplied": tiff(RGBA, 2, tags={338: [1]}),
    "TIFF-undeclared-alpha": tiff(RGBA, 2),
    "TIFF-extra-samples": tiff(FIVE, 2, tags={338: [0, 0]}),
    "TIFF-inks": tiff(RGBA, 5),
    **saved("AVIF", RGBA, "L", "RGB", "RGBA", speed=10),
    **saved("AVIF", RGB, "RGB", subsampling="4:4:4", speed=10),
    **saved("AVIF", RGB, "RGB", subsampling="4:2:2", speed=10),
    **saved("AVIF", RGB, "RGB", range="limited", speed=10),
    "AVIF-animated": encode(RGB, "AVIF", speed=10, **LATER_FRAMES),
    "AVIF-grid": avif_grid(picture(70, 100)),
}
every_file = pytest.mark.parametrize("name", FILES)


def decode(data, **options):
    return only(of(data).decode_image("value", **options))


def check_close(ours, theirs, name):
    """Pillow rounds AVIF's colours coarsely. All else is exact."""
    apart = distance(ours, theirs)
    assert apart.max() <= (3 if "AVIF" in name else 0)
    assert apart.mean() < 0.7


@every_file
def test_each_mode_is_pillows(name):
    for mode in ("RGB", "L", "RGBA", "unchanged"):
        image = pillow(FILES[name])
        expected = image if mode == "unchanged" else image.convert(mode)
        pixels = decode(FILES[name], mode=mode)
        assert pixels.dtype == np.uint8
        check_close(pixels, expected, name)


@every_file
def test_a_crop_is_a_part_of_the_whole(name):
    ds = of(*[FILES[name]] * 8).decode_image("value", mode="RGBA")
    fused, apart = (
        before.random_resized_crop("value", 5, scale=(0.01, 1))
        for before in (ds, ds.select("value"))
    )
    assert all(np.array_equal(a["value"], b["value"]) for a, b in zip(fused, apart, strict=True))


@pytest.mark.parametrize(
    "name",
    [
        *("GIF-transparent", "GIF-animated", "BMP-1", "BMP-565", "BMP-runs-of-4", "BMP-runs-of-8"),
        *("TIFF-L", "TIFF-group4-1", "TIFF-jpeg-L", "TIFF-4-bit-palette", "TIFF-tiles", "TIFF-big"),
        *("AVIF-10-RGBA", "AVIF-animated", "AVIF-grid"),
    ],
)
def test_every_cut_is_an_error_or_loses_nothing(name, capfd):
    data = FILES[name]
    cuts = of(*(data[:end] for end in range(len(data)))).decode_image("value")
    loader = infeed.Loader(cuts.center_crop("value", 2).skip_errors(len(data)))
    crops = [record["value"] for record in loader]
    assert len(crops) + len(loader.skipped()) == len(data)
    # End markers and padding may be missing, and whole frames of a GIF.
    assert len(crops) <= (16 if name.startswith("TIFF") else 4)
    whole = only(of(data).decode_image("value").center_crop("value", 2))
    assert all(np.array_equal(crop, whole) for crop in crops)
    with raises("DataLoss", "cut short"):
        decode(data[: len(data) * 2 // 3])
    assert capfd.readouterr().err == ""


@every_file
def test_flipped_bytes_give_an_image_or_damage_and_print_nothing(name, capfd):
    random, count = np.random.default_rng(0), 100
    copies = np.tile(np.frombuffer(FILES[name], np.uint8), (count, 1))
    places = random.integers(0, copies.shape[1], count)
    places[::2] %= 300
    copies[range(count), places] ^= random.integers(1, 256, count, np.uint8)
    ds = of(*map(bytes, copies)).decode_image("value", exif=True, mode="RGBA", max_pixels=10**5)
    loader = infeed.Loader(ds.skip_errors(count))
    assert len(list(loader)) + len(loader.skipped()) == count
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("compression", ["jpeg", "group4", "tiff_lzw", "packbits"])
def test_a_tiff_whose_strip_is_too_short(compression):
    data = encode(
        picture(64, 64), "TIFF", "1" if "4" in compression else "L", compression=compression
    )
    (size,) = pillow(data).tag_v2[279]
    entry = struct.pack("<HHI", 279, 4, 1)
    short = data.replace(entry + struct.pack("<I", size), entry + struct.pack("<I", size // 2))
    with raises("DataLoss", "TIFF image cannot be decoded"):
        decode(short)


@pytest.mark.parametrize("format", ["TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(format, orientation):
    """Pillow turns a TIFF as it reads it."""
    exif = Image.Exif()
    exif[0x112] = orientation
    data = encode(RGB, format, exif=exif, compression="tiff_lzw", speed=10)
    check_close(decode(data), pillow(data).convert("RGB"), format)
    check_close(decode(data, exif=True), ImageOps.exif_transpose(pillow(data)), format)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_tiff_depth_maps_keep_their_values(dtype, order):
    depths = (GREY * -37.25).astype(np.int64 if dtype[0] != "f" else float).astype(dtype)
    for samples in (depths, np.stack([depths, depths[::-1]], -1)):
        for layout in ({}, {"tile": (16, 16), "planar": True}):
            pixels = decode(tiff(samples, 1, order=order, **layout), mode="unchanged")
            assert pixels.dtype == dtype
            assert np.array_equal(pixels, samples)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_wide_tiff_samples_are_narrowed_only_without_loss(dtype):
    mask = encode(GREY.astype(dtype), "TIFF")
    assert np.array_equal(decode(mask, mode="L"), pillow(mask).convert("L"))
    for depths in (GREY * 2.0, GREY * -1.0, GREY / 255 + 256 * (dtype == np.int32)):
        with raises("InvalidArgument", f"{dtype.__name__} values.*mode='unchanged'"):
            decode(encode(depths.astype(dtype), "TIFF"))


def test_16_bit_tiffs_follow_the_rule_for_png():
    assert np.array_equal(decode(tiff(WIDE[..., 0], 1, order=">"), mode="L"), RGBA[..., 0])
    assert np.array_equal(decode(tiff(WIDE[..., 0], 0), mode="L"), 255 - RGBA[..., 0])
    for data in (tiff(WIDE[..., :3], 2), tiff(WIDE, 2, tags={338: [2]}), tiff(WIDE, 5)):
        assert np.array_equal(decode(data, mode="RGBA"), pillow(data).convert("RGBA"))
    low = WIDE[..., 0] >> 4
    for data in (tiff(low, 1), tiff(low, 1, bits=12)):
        assert np.array_equal(decode(data, mode="unchanged"), low)
        with raises("InvalidArgument", f"TIFF image has 16 bits, but no value above {low.max()}"):
            list(of(data).decode_image("value").center_crop("value", 1))


@pytest.mark.parametrize("bits", [2, 4])
def test_greys_of_few_bits_are_stretched_unless_unchanged(bits):
    levels = GREY % 2**bits
    data = tiff(levels, 1, bits=bits)
    assert np.array_equal(decode(data, mode="L"), pillow(data))
    assert np.array_equal(decode(data, mode="unchanged"), levels)


@pytest.mark.parametrize("matrix", [1, 4, 7, 8, 9, 12])
def test_avif_colour_matrices(matrix):
    data = avif_grid(picture(64, 64), matrix=matrix)
    check_close(decode(data), pillow(data), "AVIF")


def test_avif_of_10_bits_and_limited_range():
    """Pillow's blue is too weak for such files, so the ramp itself is the reference."""
    y, x = np.mgrid[:10, :14]
    ramp = np.stack([x * 18, y * 25, 255 - x * 9 - y * 9], -1)
    pixels, theirs = decode(TEN_BITS, mode="unchanged"), np.asarray(pillow(TEN_BITS))
    assert pixels.dtype == np.uint8
    assert distance(pixels, theirs)[..., :2].max() <= 3
    assert distance(pixels, ramp)[..., 2].mean() < distance(theirs, ramp)[..., 2].mean() / 2


def test_premultiplied_avif():
    data = encode(RGBA | np.uint8([0, 0, 0, 128]), "AVIF", alpha_premultiplied=True, speed=10)
    assert distance(decode(data, mode="RGBA"), pillow(data)).mean() < 1
    assert np.array_equal(decode(data), decode(data, mode="RGBA")[..., :3])


def test_what_loses_no_pixel_is_tolerated():
    data = gif()
    frame = data.index(b",\0\0\0\0\x15\0")
    assert np.array_equal(decode(data[:frame] + b"\0" + data[frame:]), decode(data))
    for name in ("GIF-P", "BMP-P", "TIFF-tiles", "AVIF-10-RGB"):
        assert np.array_equal(decode(FILES[name] + b"\nmore"), decode(FILES[name]))
    pages = encode(RGB, "TIFF", **LATER_FRAMES)
    assert np.array_equal(decode(pages), RGB)


REFUSED = {
    "compression 34661 .ISO JBIG": tiff(GREY, 1, tags={259: [34661]}),
    "compression 34887 .LERC": tiff(GREY, 1, tags={259: [34887]}),
    "compression 34712 .unknown": tiff(GREY, 1, tags={259: [34712]}),
    "Lab colour": tiff(RGB, 8),
    "complex samples of 64 bits": tiff(GREY.astype(np.complex64), 1),
    "5 bands.*mode='unchanged'": tiff(FIVE, 1),
    "17 bands, and at most 16": tiff(picture(2, 2, 17), 1),
    "24 bits per pixel and compression 4": bmp([b"abc"], 1, 24, coding=4),
    "item of the type 'hvc1'": FILES["AVIF-10-RGB"].replace(b"av01", b"hvc1"),
    "no still image": FILES["AVIF-animated"].replace(b"meta", b"free"),
    "matrix coefficients 14": avif_grid(picture(64, 64), matrix=14),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_decoded_is_named(message):
    with raises("InvalidArgument", message):
        decode(REFUSED[message])


@pytest.mark.parametrize("name", ["GIF-P", "BMP-RGB", "TIFF-tiles", "AVIF-10-RGBA"])
def test_max_pixels(name):
    assert decode(FILES[name], max_pixels=19 * 21).shape == RGB.shape
    with raises("InvalidArgument", "19 pixels high and 21 wide.*398.*max_pixels"):
        decode(FILES[name], max_pixels=19 * 21 - 1)


def test_max_pixels_bounds_tiles_and_frames_too():
    one_tile = picture(64, 64)
    thin = {256: [16 * 40], 257: [1], 323: [1 << 23]}
    for data, part in [
        (gif((1, 1), frame=(60000, 60000)), "image is 60000"),
        (tiff(RGB, 2, tile=(32, 32), tags={322: [32768], 323: [32768]}), "tile is 32768"),
        (tiff(picture(16, 16 * 40), 2, tile=(16, 16), tags=thin), "area of the image's tiles"),
        (avif_grid(one_tile, tile_size=(60000, 60000)), "tile is 60000"),
    ]:
        with raises("InvalidArgument", f"{part}.*max_pixels"):
            decode(data)
    for side in (8, 100):
        with raises("DataLoss", "a frame has another size than its header says"):
            decode(avif_grid(one_tile, tile_size=(side, side), size=(side, side)))


def test_a_header_that_lies_is_refused_before_decoding():
    huge = bytearray(FILES["BMP-RGB"])
    struct.pack_into("<II", huge, 18, 16000, 16000)
    one_strip = tiff(GREY[:3], 1, tags={256: [16000], 257: [16000], 278: [16000]})
    for data in (gif(frame=(16000, 16000)), bytes(huge), one_strip):
        with raises("DataLoss", "bytes cannot hold one that is 16000 pixels high"):
            decode(data)


def test_no_decoder_starts_a_thread(tmp_path, run_script):
    """Only dav1d could, and it names its threads."""
    (tmp_path / "a.avif").write_bytes(FILES["AVIF-grid"])
    script = """
        import os, sys, threading, infeed
        ds = infeed.from_arrays({"value": [open(sys.argv[1], "rb").read()] * 50})
        names, done = set(), threading.Event()
        def watch():
            while not done.is_set():
                for task in os.listdir("/proc/self/task"):
                    try:
                        names.add(open(f"/proc/self/task/{task}/comm").read())
                    except OSError:
                        pass
        watcher = threading.Thread(target=watch)
        watcher.start()
        count = len(list(ds.decode_image("value")))
        done.set()
        watcher.join()
        print(count, [name for name in names if "dav1d" in name])
    """
    assert run_script(script, tmp_path / "a.avif") == "50 []"
