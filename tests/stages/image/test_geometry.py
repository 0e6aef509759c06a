"""resize and the crops."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import CORPUS, corpus, distance, encode, of, only, picture
from PIL import Image
from support import here, plain, raises

import infeed

sides = st.integers(1, 150)


LEVELS_FROM_PILLOW = {"bilinear": 1, "bicubic": 2, "nearest": 0}


def pillows(pixels, height, width, interpolation):
    planes = [Image.fromarray(plane) for plane in np.atleast_3d(pixels).transpose(2, 0, 1)]
    resampling = Image.Resampling[interpolation.upper()]
    return np.dstack([plane.resize((width, height), resampling) for plane in planes])


@pytest.mark.parametrize("interpolation", LEVELS_FROM_PILLOW)
@given(sides, sides, st.tuples(sides, sides), st.integers(1, 5), st.booleans())
def test_resize_is_close_to_pillow(interpolation, height, width, size, channels, harsh):
    pixels = picture(height, width, channels)
    if harsh:  # Black and white noise, on which a cubic filter overshoots the most.
        pixels = pixels % 2 * 255
    resized = only(of(pixels).resize("value", size, interpolation=interpolation))
    errors = distance(resized, pillows(pixels, *size, interpolation))
    assert errors.max() <= LEVELS_FROM_PILLOW[interpolation]


@pytest.mark.parametrize("file", corpus("jpeg", "png", folder="photos"))
def test_photographs_are_resized_as_by_pillow(file):
    pixels = only(infeed.read_files(CORPUS / file["path"]).decode_image("value"))
    for interpolation, levels in LEVELS_FROM_PILLOW.items():
        resized = only(of(pixels).resize("value", (224, 224), interpolation=interpolation))
        errors = distance(resized, pillows(pixels, 224, 224, interpolation))
        assert errors.mean() < 0.25
        assert errors.max() <= levels


def test_a_tall_sliver_is_not_widened_first():
    """That would take 300 GB."""
    sliver = of(np.full((3_000_000, 1), 9, np.uint8))
    assert (only(sliver.resize("value", (1, 100_000), interpolation="bicubic")) == 9).all()


@pytest.mark.parametrize("level", [0, 1, 127, 255])
def test_a_flat_image_keeps_its_level_at_any_ratio(level):
    ds = of(np.full((3, 40_000), level, np.uint8)).resize("value", (70, 2))
    assert only(ds).tolist() == [[level] * 2] * 70


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        ((375, 500), {"shorter": 256}, (256, 341)),
        ((500, 375), {"shorter": 256}, (341, 256)),
        ((10, 10), {"shorter": 20}, (20, 20)),
        ((100, 400), {"shorter": 80, "max_longer": 133}, (33, 133)),
        ((1, 400), {"shorter": 80, "max_longer": 100}, (1, 100)),
        ((30, 40), {"size": (7, 7)}, (7, 7)),
    ],
)
def test_sizes(size, options, expected):
    assert only(of(np.zeros(size, np.uint8)).resize("value", **options)).shape == expected


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (1, [[3]]),  # Offsets of 2.5 and 1.5 both round to 2.
        (2, [[3, 4]]),
        (3, [[3, 4, 5]]),
        (7, [[1, 2, 3, 4, 5, 6, 0]]),
        (9, [[0, 1, 2, 3, 4, 5, 6, 0, 0]]),
    ],
)
def test_center_crop_rounds_and_pads_as_torchvision(size, expected):
    row = np.arange(1, 7, dtype=np.uint8)[None]
    assert only(of(row).center_crop("value", (1, size))).tolist() == expected
    assert only(of(row.T).center_crop("value", (size, 1))).T.tolist() == expected


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, (11, 0), (1, 2, 3, 14)])
def test_random_crop_takes_every_place_in_the_padded_image(mode, padding):
    image, ids = picture(5, 6), np.arange(30, dtype=np.int16).reshape(5, 6)
    left, top, right, bottom = np.resize(padding, 4)

    def padded(values, fill):
        constant = {"constant_values": fill} if mode == "constant" else {}
        return np.pad(values, [(top, bottom), (left, right)], mode, **constant)

    whole = np.dstack([*(padded(image[..., c], 7 + c) for c in range(3)), padded(ids, -1)])
    height, width = whole.shape[0] - 1, whole.shape[1] - 2
    expected = {whole[y : y + height, x : x + width].tobytes() for y in (0, 1) for x in (0, 1, 2)}
    ds = infeed.from_arrays({"image": [image], "ids": [ids]}).repeat(60)
    options = {"fill": (7, 8, 9), "padding_mode": mode, "masks": "ids", "mask_fill": -1}
    ds = ds.random_crop("image", (height, width), padding, **options)
    assert {np.dstack([r["image"], r["ids"]]).tobytes() for r in ds} == expected


def test_an_image_too_small_to_crop_is_damage_or_is_padded():
    ds = infeed.from_arrays({"x": np.ones((1, 2, 9), np.uint8), "b": np.float32([[[0, 0, 9, 2]]])})
    with raises("InvalidArgument", "record 0.* 2 by 9.*pad_if_needed=True"):
        list(ds.random_crop("x", (4, 9)))
    tops = set()
    for record in ds.repeat(40).random_crop("x", (4, 9), pad_if_needed=True, boxes="b"):
        top, bottom = np.flatnonzero(record["x"][:, 0])
        assert record["b"].tolist() == [[0, top, 9, bottom + 1]]
        tops.add(top)
    assert tops == {0, 1, 2}


def crops(height, width, count, **options):
    """Left, top, width and height of each, from where points along the diagonal end up."""
    x = np.arange(max(height, width) + 1, dtype=np.float32)
    points = np.stack([x] * 4, axis=1)
    ds = infeed.from_arrays(
        {"image": np.zeros((1, height, width), np.uint8), "boxes": points[None]}
    )
    ds = ds.repeat(count).random_resized_crop("image", 1, boxes="boxes", **options)
    moved = only(ds.batch(count), "boxes")[:, :, :2]
    begin, end = (moved == 0).sum(axis=1) - 1, (moved < 1).sum(axis=1)
    return np.hstack([begin, end - begin])


def reference_crop(random, height, width):
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if w <= width and h <= height:
            return random.integers(width - w + 1), random.integers(height - h + 1), w, h
    return 0, 0, width, height


def test_the_distribution_of_random_crops():
    random, count = np.random.default_rng(0), 4000
    expected = np.array([reference_crop(random, 75, 100) for _ in range(count)])
    actual = crops(75, 100, count)
    for ours, theirs in zip(actual.T, expected.T, strict=True):
        shares = [(values[:, None] <= np.arange(101)).mean(axis=0) for values in (ours, theirs)]
        assert np.abs(shares[0] - shares[1]).max() < 0.044  # Kolmogorov-Smirnov, at 0.1%.


def test_a_crop_that_cannot_be_drawn_is_central():
    assert crops(6, 100, 1, scale=(0.9, 1)).tolist() == [[46, 0, 8, 6]]
    assert crops(100, 6, 1, scale=(0.9, 1)).tolist() == [[0, 46, 6, 8]]
    assert crops(10, 10, 1, scale=(2, 3)).tolist() == [[0, 0, 10, 10]]


def test_boxes_stay_on_their_objects():
    image = np.zeros((200, 300), np.uint8)
    image[60:140, 90:220] = 255
    boxes = np.float32([[90, 60, 220, 140], [0, 0, 1, 1]])
    ds = infeed.from_arrays({"image": image[None], "boxes": boxes[None]}).repeat(50)
    ds = ds.resize("image", shorter=150, boxes="boxes").center_crop(
        "image", (160, 200), boxes="boxes"
    )
    for record in ds.random_resized_crop("image", (96, 128), boxes="boxes"):
        (x1, y1, x2, y2), outside = record["boxes"]
        assert record["image"].sum() / 255 == pytest.approx((x2 - x1) * (y2 - y1), abs=130)
        assert (
            record["image"][int(y1) + 3 : max(int(y2) - 3, 0), int(x1) + 3 : max(int(x2) - 3, 0)]
            > 200
        ).all()
        assert outside[0] == outside[2] == 0


def test_boxes_of_any_number_and_fields_that_a_function_decides():
    boxes = [
        np.zeros((0, 4), np.float32),
        np.float32([[-2, 1, 4, 30]]),
        np.zeros((1, 5), np.float32),
    ]
    ds = infeed.from_iterable(lambda: ({"image": picture(10, 20), "boxes": b} for b in boxes))
    resized = ds.resize("image", (20, 10), boxes="boxes")
    cropped = resized.center_crop("image", 10, boxes="boxes")
    assert [plain(r["boxes"]) for r in resized.skip_errors(1)] == [[], [[-1, 2, 2, 60]]]
    assert [plain(r["boxes"]) for r in cropped.skip_errors(1)] == [[], [[0, 0, 2, 10]]]
    assert boxes[1].tolist() == [[-2, 1, 4, 30]]
    with raises("InvalidArgument", "5 numbers each"):
        list(cropped)


def test_crops_are_fixed_by_seed_epoch_and_record(write):
    path = write([encode(picture(40, 50, seed=i), "JPEG") for i in range(90)])

    def make(seed=0):
        ds = infeed.read_tfrecord(path).shuffle(30).decode_image("value")
        return ds.random_resized_crop("value", 6, seed=seed).batch(7)

    loader = infeed.Loader(make())
    first, second = plain(list(loader)), plain(list(loader))
    assert first != second
    assert plain(list(infeed.Loader(make(seed=1)))) != first
    for options in ({"threads": 1}, {"threads": 5}, {"memory": 1 << 20}):
        assert plain(list(infeed.Loader(pickle.loads(pickle.dumps(make())), **options))) == first
    loader = infeed.Loader(make())
    for done, _ in enumerate(loader, 1):
        resumed = infeed.Loader(make())
        resumed.load_state_dict(loader.state_dict())
        assert plain(list(resumed)) == first[done:]


def test_resuming_between_the_records_of_one_block():
    ds = of(*[picture(9, 9, seed=i) for i in range(150)]).random_resized_crop("value", 2)
    expected, loader = plain(list(infeed.Loader(ds))), infeed.Loader(ds)
    for done, _ in enumerate(loader, 1):
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(loader.state_dict())
        assert plain(next(iter(resumed), None)) == next(iter(expected[done:]), None)


def test_an_error_names_the_stage_at_fault():
    ds = of(encode(picture(1, 900), "PNG")).decode_image("value")
    ds, line = ds.resize("value", shorter=1000), here()
    with raises(
        "InvalidArgument", rf"900000 wide.*max_pixels of resize.*{Path(__file__).name}:{line}\]"
    ):
        list(ds.center_crop("value", 8))
    with raises("InvalidArgument", "is 0 by 5,"):
        list(of(np.zeros((0, 5, 3), np.uint8)).resize("value", (4, 4)))


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (lambda ds: ds.resize("image"), "either size or shorter"),
        (lambda ds: ds.resize("image", (4, 4), shorter=4), "either size or shorter"),
        (lambda ds: ds.resize("image", (4, 4), max_longer=4), "max_longer goes with shorter"),
        (lambda ds: ds.resize("image", shorter=0), "shorter is 0"),
        (lambda ds: ds.resize("image", (1, 2, 3)), "two numbers"),
        (lambda ds: ds.resize("name", (4, 4)), "Decode it first"),
        (lambda ds: ds.batch(2).resize("image", (4, 4)), "must come before batch"),
        (lambda ds: ds.cast("image", "float32").resize("image", (4, 4)), "needs a uint8 image"),
        (lambda ds: ds.center_crop("image", (4, 0)), "size is 4 by 0"),
        (lambda ds: ds.center_crop("image", 4, boxes="name"), r"float32\[N, 4\]"),
        (lambda ds: ds.random_resized_crop("image", 4, scale=(1, 0.5)), "scale is"),
        (lambda ds: ds.random_resized_crop("image", 4, ratio=(0, math.nan)), "ratio is"),
    ],
)
def test_mistakes_are_refused_when_built(stage, message):
    with raises("InvalidArgument", message):
        stage(infeed.from_arrays({"image": picture(4, 4)[None], "name": [b"a"]}))
