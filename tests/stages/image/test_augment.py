"""The stages that augment images, against Pillow. tests/integrations has torchvision's draws."""

import colorsys
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import encode, of, only, picture
from PIL import Image, ImageEnhance
from support import raises

import infeed

sides = st.integers(1, 70)
ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
}


@pytest.mark.parametrize("name", ENHANCERS)
@given(sides, sides, st.booleans(), st.floats(0, 3))
def test_color_jitter_gives_pillows_pixels(name, height, width, grey, factor):
    pixels = picture(height, width)[..., 0] if grey else picture(height, width)
    expected = ENHANCERS[name](Image.fromarray(pixels)).enhance(factor)
    assert np.array_equal(only(of(pixels).color_jitter("value", **{name: [factor] * 2})), expected)


@pytest.mark.parametrize("turns", [-0.5, -0.1, 0.01, 0.3])
def test_the_hue_turns(turns):
    pixels = np.vstack([picture(9, 31), picture(9, 31) % 2 * 255])

    def turned(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*map(float, rgb))
        return colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value)

    actual = only(of(pixels).color_jitter("value", hue=(turns, turns)))
    assert np.abs(actual - np.apply_along_axis(turned, 2, pixels)).max() < 0.501


def test_grey_keeps_its_channels():
    pixels = picture(20, 33)
    expected = Image.fromarray(pixels).convert("L").convert("RGB")
    assert np.array_equal(only(of(pixels).random_grayscale("value", 1)), expected)


@given(sides, sides, st.integers(0, 12), st.integers(0, 12), st.floats(0.1, 6))
def test_blur_is_a_gaussian_with_reflected_edges(height, width, across, down, sigma):
    pixels = picture(height, width, 2)
    expected = np.pad(pixels, [(down, down), (across, across), (0, 0)], "reflect")
    for axis, radius in enumerate([down, across]):
        weights = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
        windows = np.lib.stride_tricks.sliding_window_view(expected, len(weights), axis)
        expected = windows @ (weights / weights.sum())
    blurred = of(pixels).gaussian_blur("value", (2 * across + 1, 2 * down + 1), sigma)
    assert np.abs(only(blurred) - expected).max() < 1.1


@pytest.mark.parametrize("stage", ["rand_augment", "trivial_augment"])
def test_masks_and_boxes_follow_the_warps(stage):
    ids = np.zeros((90, 120), np.int32)
    ids[35:55, 45:80] = 70_000
    boxes = np.float32([[45, 35, 80, 55], [30, 0, 30, 90]])
    ds = infeed.from_arrays({"x": [np.uint8(ids > 0) * 100], "ids": [ids], "boxes": [boxes]})
    ds = getattr(ds.repeat(150), stage)("x", masks="ids", mask_fill=-1, boxes="boxes")
    moved = 0
    for record in ds:
        inside, (box, flat) = record["ids"] == 70_000, record["boxes"]
        assert flat[0] == flat[2]
        if np.array_equal(record["ids"], ids):
            assert box.tolist() == boxes[0].tolist()
            continue
        moved += 1
        if not inside.any():
            continue
        if stage == "trivial_augment":
            assert np.array_equal(record["x"] == 100, inside)
        assert set(np.unique(record["ids"])) <= {-1, 0, 70_000}
        y, x = np.nonzero(inside)
        tight = np.array([x.min(), y.min(), x.max() + 1, y.max() + 1])
        slack = (tight - box) * [1, 1, -1, -1]
        assert slack.min() > -1.5
        if stage == "trivial_augment":  # One operation, so the box is tight unless it is cut.
            assert slack.max() < 2 or box[:2].min() == 0 or box[2] == 120 or box[3] == 90
    assert moved > 30


def test_what_follows_an_image_must_follow_its_warps():
    ds = infeed.from_arrays({"x": [picture(9, 9)], "ids": np.ones((1, 9, 9))})
    with raises("InvalidArgument", "'ids' has moved with 'x' so far"):
        ds.random_flip("x", masks="ids").rand_augment("x")
    with raises("InvalidArgument", "has moved 'x' without 'ids'"):
        ds.trivial_augment("x").random_flip("x", masks="ids")
    ds.random_flip("x", masks="ids").color_jitter("x", 0.1).random_erase("x")


def erased_part(before, after):
    """The rectangle in which two [H, W, C] images differ."""
    y, x = np.nonzero((before != after).any(axis=2))
    return slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_erasing_changes_one_rectangle_in_either_layout(dtype):
    image = picture(30, 40).astype(dtype)
    erased = only(of(image).random_erase("value", 1, value=(0, 1, 2)))
    expected = image.copy()
    expected[erased_part(image, erased)] = (0, 1, 2)
    assert np.array_equal(erased, expected)
    planar = of(image.transpose(2, 0, 1)).random_erase("value", 1, value=(0, 1, 2))
    assert np.array_equal(only(planar).transpose(1, 2, 0), expected)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_erasing_after_normalize_is_that_of_its_floats(layout):
    ds = of(*(picture(20, 33, seed=i) for i in range(8))).normalize("value", 0.5, 0.25, layout)
    options = {"p": 0.7, "value": "random"}
    floats = of(*(record["value"] for record in ds)).random_erase("value", **options)
    assert np.array_equal(only(ds.random_erase("value", **options).batch(8)), only(floats.batch(8)))


def test_erasing_with_noise():
    ds = of(np.full((300, 300, 3), 9, np.float32))
    noise = only(ds.random_erase("value", 1, scale=(0.5, 0.5), ratio=(1, 1), value="random"))
    noise = noise[noise != 9].reshape(-1, 3)
    assert np.abs(noise.mean(axis=0)).max() < 0.02
    assert np.abs(np.cov(noise.T) - np.eye(3)).max() < 0.03
    assert abs(np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1]) < 0.02
    assert abs((np.abs(noise) > 2).mean() - 0.0455) < 0.003
    levels = only(of(np.zeros((200, 200), np.uint8)).random_erase("value", 1, value="random"))
    assert len(np.unique(levels)) == 256


STAGES = {
    "resize": lambda ds, size, **o: ds.resize("x", size, **o),
    "bicubic": lambda ds, size, **o: ds.resize("x", size, interpolation="bicubic", **o),
    "nearest": lambda ds, size, **o: ds.resize("x", size, interpolation="nearest", **o),
    "center_crop": lambda ds, size, **o: ds.center_crop("x", size, **o),
    "random_resized_crop": lambda ds, size, **o: ds.random_resized_crop("x", size, **o),
    "random_crop": lambda ds, size, **o: ds.random_crop("x", size, 4, pad_if_needed=True, **o),
    "random_flip": lambda ds, _, **o: ds.random_flip("x", **o),
    "rand_augment": lambda ds, _, **o: ds.rand_augment("x", 3, interpolation="bicubic", **o),
    "trivial_augment": lambda ds, _, **o: ds.trivial_augment("x", interpolation="bilinear", **o),
    "hue": lambda ds, _, **o: ds.color_jitter("x", 0.3, hue=0.2),
    "contrast": lambda ds, _, **o: ds.color_jitter("x", contrast=0.5, saturation=0.5),
    "random_grayscale": lambda ds, _, **o: ds.random_grayscale("x", 0.5),
    "gaussian_blur": lambda ds, _, **o: ds.gaussian_blur("x", 7, p=0.8),
    "random_erase": lambda ds, _, **o: ds.random_erase("x", value="random", layout="HWC"),
}
chains = st.lists(
    st.tuples(st.sampled_from(list(STAGES)), st.tuples(st.integers(5, 70), sides)),
    min_size=1,
    max_size=5,
)


@given(chains, st.booleans())
def test_stages_that_run_as_one_give_the_bytes_of_separate_ones(chain, encoded):
    images = [picture(60, 90), picture(33, 20), picture(5, 1)]
    fused = infeed.from_arrays(
        {
            "x": [encode(image, "JPEG") for image in images] if encoded else images,
            "boxes": np.float32([[[0, 0, 9, 12]]] * 3),
            "ids": [image[..., 0] for image in images],
        }
    )
    apart = fused = fused.decode_image("x") if encoded else fused
    for name, size in chain:
        fused = STAGES[name](fused, size, boxes="boxes", masks="ids")
        apart = STAGES[name](apart.select("x", "boxes", "ids"), size, boxes="boxes", masks="ids")
    for a, b in zip(infeed.Loader(fused), infeed.Loader(apart), strict=True):
        assert all(np.array_equal(a[name], b[name]) for name in a)


@given(chains, st.sampled_from(["HWC", "CHW"]), st.booleans())
def test_each_frame_of_a_clip_gets_what_an_image_would(chain, layout, encoded):
    def result(x, ids, boxes):
        ds = infeed.from_arrays({"x": [x], "ids": [ids], "boxes": [boxes]})
        ds = ds.decode_image("x") if encoded else ds
        for name, size in chain:
            ds = STAGES[name](ds, size, boxes="boxes", masks="ids")
        ds = ds.random_flip("x", boxes="boxes", masks="ids").normalize("x", 0.4, 0.2, layout)
        (batch,) = ds.random_erase("x", 1).batch(1)
        return {name: value[0] for name, value in batch.items()}

    frames = np.stack([picture(24, 40, seed=t) for t in range(3)])
    ids, boxes = frames[..., 0], np.float32([[[t, 2, 20, 9 + t]] for t in range(3)])
    frames = [encode(frame, "PNG") for frame in frames] if encoded else frames
    clip = result(frames, ids, boxes)
    for t in range(3):
        frame = result(frames[t], ids[t], boxes[t])
        assert all(np.array_equal(clip[name][t], frame[name]) for name in clip)


def test_every_instruction_set_gives_the_same_bytes(run_script, monkeypatch):
    digests = set()
    for simd in ("portable", "avx2", "avx512"):
        monkeypatch.setenv("INFEED_SIMD", simd)
        digests.add(
            run_script("""
            import hashlib, numpy as np, infeed
            random, digest = np.random.default_rng(0), hashlib.sha256()
            for channels in (1, 3, 4):
                shapes = [(*random.integers(5, 120, 2), channels) for _ in range(50)]
                ds = infeed.from_arrays({"x": [random.integers(0, 256, s, "u1") for s in shapes]})
                views = [ds.random_flip("x"), ds.gaussian_blur("x", 9)]
                for how in ("bilinear", "bicubic"):
                    views.append(ds.random_resized_crop("x", (67, 41), interpolation=how))
                    if channels < 4:
                        views.append(ds.trivial_augment("x", interpolation=how))
                        views.append(ds.color_jitter("x", 0.9, 0.9, 0.9, 0.5).rand_augment("x"))
                for view in views:
                    for record in view:
                        digest.update(record["x"].tobytes())
            print(digest.hexdigest())
            """)
        )
    assert len(digests) == 1


def test_a_whole_recipe_pickles_and_resumes():
    ds = infeed.from_arrays({"x": [encode(picture(30, 40, seed=i), "JPEG") for i in range(12)]})
    ds = ds.shuffle(8, seed=1).decode_image("x")
    for stage in STAGES.values():
        ds = stage(ds, (20, 24))
    ds = ds.normalize("x", 0.5, 0.5, "CHW").random_erase("x").batch(2)
    loader = infeed.Loader(ds, threads=1)
    batches = iter(loader)
    next(batches)
    resumed = infeed.Loader(pickle.loads(pickle.dumps(ds)), threads=3)
    resumed.load_state_dict(loader.state_dict())
    for ours, theirs in zip(resumed, batches, strict=True):
        assert np.array_equal(ours["x"], theirs["x"])


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (lambda ds: ds.resize("x", (2, 2), interpolation="lanczos"), "'bicubic' or 'nearest'"),
        (lambda ds: ds.random_crop("x", 2, (1, 2, 3)), "1, 2 or 4"),
        (lambda ds: ds.random_crop("x", 2, -1), "padding has -1"),
        (lambda ds: ds.random_crop("x", 2, fill=256), "from 0 to 255"),
        (lambda ds: ds.random_crop("x", 2, fill=(1, 2)), "each of the image's 3 channels"),
        (lambda ds: ds.random_crop("x", 2, padding_mode="reflect", boxes="b"), "have no box"),
        (lambda ds: ds.random_crop("x", 2, masks="rgba", mask_fill=-1), "'rgba'.* cannot hold"),
        (lambda ds: ds.random_crop("x", 2, masks="rgba", mask_fill=0.5), "cannot hold"),
        (lambda ds: ds.color_jitter("x", -0.1), "at least 0"),
        (lambda ds: ds.color_jitter("x", hue=0.6), "from -0.5 to 0.5"),
        (lambda ds: ds.color_jitter("x", (2, 1)), "in order"),
        (lambda ds: ds.color_jitter("rgba", 0.1), "4 channels, but this needs 1 or 3"),
        (lambda ds: ds.normalize("x", 0, 1).color_jitter("x", 0.1), "before normalize"),
        (lambda ds: ds.batch(2).color_jitter("x", 0.1), "before batch"),
        (lambda ds: ds.random_grayscale("x", 2), "p is 2"),
        (lambda ds: ds.gaussian_blur("x", 4), "must be odd"),
        (lambda ds: ds.gaussian_blur("x", 3, 0), "positive"),
        (lambda ds: ds.rand_augment("x", 2, 31), "from 0 to 30"),
        (lambda ds: ds.rand_augment("x", -1), "num_ops is -1"),
        (lambda ds: ds.trivial_augment("x", num_magnitude_bins=1), "from 2 to"),
        (lambda ds: ds.random_erase("x", value=0.5), "cannot hold"),
        (lambda ds: ds.random_erase("x", value=(1, 2)), "3 channels"),
        (lambda ds: ds.random_erase("x", scale=(0, 2)), "from 0 to 1"),
        (lambda ds: ds.random_flip("x").random_erase("x", layout="CHW"), "earlier stage"),
        (lambda ds: ds.cast("x", "int32").random_erase("x"), "uint8 or floats"),
        (lambda ds: ds.batch(2).random_erase("x"), "before batch"),
    ],
)
def test_mistakes_are_refused_when_built(stage, words):
    ds = infeed.from_arrays({"x": picture(8, 8)[None], "rgba": picture(8, 8, 4)[None]})
    with raises("InvalidArgument", words):
        stage(ds)


def test_erasing_does_not_guess_where_the_channels_are():
    ds = of(np.ones((10, 32, 32), np.float32))
    with raises("FailedPrecondition", "Give layout="):
        list(ds.random_erase("value"))
    erased = only(ds.random_erase("value", 1, layout="CHW"))
    assert (erased == erased[0]).all()
    assert not erased.all()
