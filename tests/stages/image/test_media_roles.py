"""Images and clips are not taken for what they are not, and masks move with their images."""

import io
import wave

import numpy as np
import pytest
from media import encode, of, only, picture, pillow
from PIL import Image, ImageOps
from support import plain, raises

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def clip(rate=8000, channels=1):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, 2, rate, 0, "NONE", ""))
        sound.writeframes(bytes(40))
    return file.getvalue()


@pytest.mark.parametrize(("option", "odd"), [("rate", 48_000), ("channels", 2)])
def test_the_clips_of_a_pass_must_be_alike(option, odd):
    clips = of(b"damaged", *[clip()] * 100, clip(**{option: odd}))
    with raises("FailedPrecondition", f"record 101 .*{option}={odd}, but the first.*'any'"):
        list(clips.decode_audio("value").skip_errors(9).batch(4))
    assert len(list(clips.decode_audio("value", **{option: "any"}).skip_errors(1))) == 101
    assert len(list(clips.decode_audio("value", 8000, channels=1).skip_errors(2))) == 100


def test_so_must_those_of_joined_inputs():
    low, high = of(clip()), of(clip(48_000))
    for rates in (None, None), (8000, 48_000):
        inputs = [
            ds.decode_audio("value", r, channels=1)
            for ds, r in zip((low, high), rates, strict=True)
        ]
        with raises("InvalidArgument", "may differ in their sample rates"):
            infeed.mix(inputs, [1, 1])
    assert len(list(infeed.concatenate([low.decode_audio("value", 8000, channels=1)] * 2))) == 2


@pytest.mark.parametrize("most", [20, 255, 4095, 10_000])
def test_sixteen_bits_that_are_no_picture_keep_their_values_or_are_refused(most):
    ids = (np.arange(35).reshape(5, 7) * most // 34).astype(np.uint16)
    ds = of(encode(ids, "PNG"))
    decoded = only(ds.decode_image("value", mode="unchanged"))
    assert decoded.dtype == np.uint16 and plain(decoded) == plain(ids)
    for mode in "RGB", "L", "RGBA":
        with raises("InvalidArgument", f"no value above {most},.*mode='unchanged'"):
            only(ds.decode_image("value", mode=mode))


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "unchanged"])
@pytest.mark.parametrize(
    ("format", "stored"),
    [
        *(("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("JPEG", mode) for mode in ("L", "RGB")),
        *(("WEBP", mode) for mode in ("RGB", "RGBA")),
    ],
)
def test_each_mode_gives_what_pillow_does(format, stored, mode):
    exif = Image.Exif()
    exif[0x112] = 6
    data = encode(picture(21, 34, 4), format, stored, exif=exif, lossless=True, exact=True)
    upright = ImageOps.exif_transpose(pillow(data))
    expected = np.array(upright if mode == "unchanged" else upright.convert(mode)).astype(np.uint8)
    decoded = of(data).decode_image("value", exif=True, mode=mode)
    assert plain(only(decoded)) == plain(expected)
    assert plain(only(decoded.center_crop("value", (20, 9)))) == plain(expected[7:27, 6:15])


def test_unchanged_images_of_a_pass_must_be_alike():
    ds = of(encode(picture(4, 4), "PNG"), encode(picture(4, 4, 4), "PNG"))
    with raises("FailedPrecondition", "4 channels of uint8, but the first one with 3"):
        list(ds.decode_image("value", mode="unchanged").skip_errors(1))


def pairs(count=40):
    """A mask's value is its pixel's place, which the image's first two channels also hold."""
    y, x = np.mgrid[:40, :60]
    image = np.dstack([4 * y, 4 * x, 0 * x]).astype(np.uint8)
    return infeed.from_arrays({"image": [image] * count, "mask": [np.int32(100 * y + x)] * count})


def test_masks_move_with_their_image():
    for ds in pairs(), pairs().map(dict):
        ds = ds.resize("image", shorter=50, masks="mask").center_crop("image", 48, masks=["mask"])
        ds = ds.random_resized_crop("image", 32, masks="mask").random_flip("image", masks="mask")
        (batch,) = ds.batch(40)
        assert batch["mask"].dtype == np.int32 and len(np.unique(batch["mask"][:, 0, 0])) > 20
        places = np.stack(np.divmod(batch["mask"], 100), -1)
        assert np.abs(batch["image"][..., :2] / 4 - places).max() < 2.5


@pytest.mark.parametrize("size", [(16, 120), (40, 60), (64, 24)])
def test_a_mask_takes_the_nearest_pixel_as_in_pillow(size):
    (record,) = pairs(1)
    expected = Image.fromarray(record["mask"]).resize(size[::-1], Image.Resampling.NEAREST)
    assert plain(only(pairs(1).resize("image", size, masks="mask"), "mask")) == plain(
        np.array(expected)
    )


def test_a_mask_is_padded_as_its_image_and_must_have_its_size():
    padded = only(pairs(1).center_crop("image", (42, 60), masks="mask"), "mask")
    assert not padded[[0, -1]].any() and padded[1, 5] == 5
    with raises(
        "InvalidArgument", r"mask 'mask' has the shape \[40, 60\], but the image is 9 by 9"
    ):
        list(pairs(1).resize("image", (9, 9)).random_flip("image", masks="mask"))


def test_a_stage_of_its_own_for_a_mask_is_refused():
    ds = pairs().cast("mask", "uint8")
    with raises("InvalidArgument", "masks='mask'"):
        ds.random_flip("image", seed=1).random_flip("mask", seed=1)
    with raises("InvalidArgument", "masks='mask'"):
        ds.random_resized_crop("image", 8).map(dict).random_resized_crop("mask", 8)
    assert ds.random_flip("image", seed=1).random_flip("mask", seed=2).fields == ds.fields


def test_what_has_moved_with_an_image_must_go_on_doing_so():
    cropped = pairs().center_crop("image", 8, masks="mask").rename({"mask": "ids"})
    with raises("InvalidArgument", "'ids' has moved with 'image' so far"):
        cropped.random_flip("image")
    assert len(list(cropped.select("image").random_flip("image"))) == 40
    with raises("InvalidArgument", "An earlier stage has moved 'image' without 'mask'"):
        pairs().random_flip("image").center_crop("image", 8, masks="mask")


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 8, 8)])
def test_channels_first_is_refused(shape):
    known = infeed.from_arrays({"x": np.zeros((2, *shape), np.uint8)})
    for ds in known, known.map(dict):
        for stage in (
            lambda ds: ds.random_flip("x"),
            lambda ds: ds.normalize("x", 0.5, 0.5),
            lambda ds: ds.center_crop("x", 2),
        ):
            with raises("InvalidArgument", "channels"):
                list(stage(ds).batch(2))
    with raises("InvalidArgument", "channels seem to come first"):
        pairs().normalize("image", MEAN, STD, "CHW").normalize("image", 0, 1)


def test_one_number_is_no_size_to_resize_to():
    with raises("InvalidArgument", r"size=\(235, 235\).*shorter=235"):
        pairs().resize("image", 235)


def test_normalize_knows_the_range_of_its_values():
    ds = of(np.full((5, 5, 3), 200, np.uint8))
    floats = ds.cast("value", "float32")
    for source in ds, floats, ds.cast("value", "int16").cast("value", "float32"):
        for moments in (0.485, 0.229), (123.675, 58.395):
            assert only(source.normalize("value", *moments))[0, 0, 0] == pytest.approx(1.307, 1e-3)
    assert plain(only(floats.normalize("value", MEAN, STD))) == plain(
        only(ds.normalize("value", MEAN, STD))
    )
    with raises("InvalidArgument", "scale=255"):
        ds.normalize("value", 0.5, 60)
    assert only(ds.normalize("value", 0.5, 60, scale=1).batch(1))[0, 0, 0, 0] == np.float32(
        199.5 / 60
    )


def test_floats_from_elsewhere_must_show_the_range_that_the_means_have():
    levels, unit = (of(np.full((5, 5, 3), value, np.float32)) for value in (200, 200 / 255))
    for ds, moments, scale in (levels, (0.485, 0.229), 255), (unit, (123.675, 58.395), 1 / 255):
        with raises("FailedPrecondition", "Give scale="):
            list(ds.normalize("value", *moments).skip_errors(1))
        assert only(ds.normalize("value", *moments, scale=scale))[0, 0, 0] == pytest.approx(
            1.307, 1e-3
        )


@pytest.mark.parametrize(
    ("box", "advice"),
    [([150, 60, 30, 20], "width and height"), ([0.1, 0.2, 0.5, 0.6], "fractions")],
)
def test_boxes_that_are_no_corners_in_pixels_are_refused(box, advice):
    ds = infeed.from_arrays({"x": np.zeros((1, 99, 200, 3), np.uint8), "b": np.float32([[box]])})
    for moved in ds.random_flip("x", p=0, boxes="b"), ds.resize("x", (8, 8), boxes="b"):
        with raises("FailedPrecondition", advice):
            list(moved.skip_errors(1).batch(1))


def test_masks_and_boxes_are_remembered_across_a_callback():
    boxes = np.float32([[[2.3, 2.3, 20.5, 20.5]]])
    ds = infeed.from_arrays({"x": np.zeros((1, 40, 40), np.uint8), "b": boxes}).repeat(3000)
    ds = ds.random_crop("x", 16, boxes="b").map(lambda record: record)
    with raises("InvalidArgument", "'b' has moved with 'x' so far"):
        list(ds.random_flip("x"))
    # A box that was clipped to less than a pixel is not taken for one in fractions.
    clipped = only(ds.random_flip("x", p=0, boxes="b").batch(3000), "b")
    assert [0, 0, 0.5, 0.5] in clipped[:, 0].tolist()


def test_a_batch_pads_a_mask_with_no_class_by_accident():
    ids = [np.ones((5, width), np.uint8) for width in (5, 6)]
    ds = infeed.from_arrays({"x": ids, "ids": ids})

    def padding(ds, **options):
        return only(ds.normalize("x", 0, 1).batch(2, **options), "ids")[0, 0, -1]

    assert padding(ds.rand_augment("x", 0, masks="ids", mask_fill=255)) == 255
    assert padding(ds.random_flip("x", masks="ids"), pad={"ids": 9}) == 9
    with raises("InvalidArgument", "mask 'ids' would be padded with 0"):
        padding(ds.random_flip("x", masks="ids"))
