"""MixUp and CutMix. tests/integrations/test_mixup_torchvision.py compares them with torchvision."""

import os
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from support import plain, raises

import infeed

BOTH = {"alpha": 0.8, "cutmix_alpha": 1.0}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def records(images, labels=None):
    labels = np.arange(len(images)) if labels is None else labels
    return infeed.from_arrays({"x": images, "y": labels})


def flat(*shape):
    """Each image is its own number everywhere."""
    return np.broadcast_to(np.arange(shape[0], dtype="uint8"), shape[::-1]).T


@pytest.mark.parametrize(
    ("dtype", "error"),
    [
        ("uint8", 0.51),
        ("float16", 0.063),
        (ml_dtypes.bfloat16, 0.501),
        ("float32", 1e-4),
        ("d", 1e-4),
    ],
)
def test_mixup_blends_each_image_with_the_one_before(dtype, error):
    images = noise(5, 7, 9, 3).astype(dtype)
    wide, weights = images.astype("d"), set()
    for batch in records(images).repeat(8).batch(5).mixup("x", "y", 5):
        weight = float(batch["y"][0, 0])
        weights.add(weight)
        assert (batch["x"].dtype, batch["y"].dtype) == (images.dtype, np.float32)
        for got, own in (batch["x"].astype("d"), wide), (batch["y"], np.eye(5)):
            assert abs(got - weight * own - (1 - weight) * np.roll(own, 1, 0)).max() < error
        assert np.allclose(batch["y"].sum(1), 1)
    assert len(weights) == 8


@pytest.mark.parametrize(
    ("shape", "axes", "layout"),
    [
        ((9, 12), (0, 1), None),
        ((9, 12, 3), (0, 1), None),
        ((3, 9, 12), (1, 2), None),
        ((9, 12, 6), (0, 1), "HWC"),
        ((2, 9, 12, 3), (1, 2), None),
        ((2, 3, 9, 12), (2, 3), None),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_cutmix_pastes_one_box_and_weights_the_labels_by_area(shape, axes, layout, dtype):
    batches = records(flat(4, *shape).astype(dtype)).repeat(20).batch(4)
    areas = set()
    for batch in batches.mixup("x", "y", 4, cutmix_alpha=1, layout=layout):
        planes = np.moveaxis(batch["x"], [1 + axis for axis in axes], [-2, -1]).reshape(
            4, -1, 9, 12
        )
        box = planes[0, 0] == 3
        assert (box == np.outer(box.any(1), box.any(0))).all()
        assert all(np.count_nonzero(np.diff(box.any(axis))) <= 2 for axis in (0, 1))
        for row in range(4):
            assert (planes[row] == np.where(box, (row - 1) % 4, row)).all()
            assert np.allclose(batch["y"][row, [row, row - 1]], [1 - box.mean(), box.mean()])
        areas.add(box.sum())
    assert len(areas) > 5


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_normalize_tells_the_layout(layout):
    def mixed(ds):
        return [batch["x"] for batch in ds.batch(3).mixup("x", "y", 9, cutmix_alpha=9)]

    def normalized(layout):
        return records(noise(9, 4, 4, 3)).normalize("x", 0.5, 0.25, layout).cast("x", "float16")

    got = np.concatenate(mixed(normalized(layout)))
    expected = np.concatenate(mixed(normalized("HWC")))
    assert (got == (expected if layout == "HWC" else expected.transpose(0, 3, 1, 2))).all()
    with raises("InvalidArgument", "not clear whether the channels.*layout="):
        mixed(records(noise(9, 4, 4, 3)))
    other = {"HWC": "CHW", "CHW": "HWC"}[layout]
    with raises("InvalidArgument", "gave 'x'.* the other layout"):
        normalized(layout).batch(3).mixup("x", "y", 9, cutmix_alpha=1, layout=other)


def test_chances():
    batches = records(flat(2, 64, 64) * 200.0).repeat(600).batch(2)
    kinds = [
        "none" if batch["y"][0, 0] == 1 else "cut" if np.ptp(batch["x"][0]) else "blend"
        for batch in batches.mixup("x", "y", 2, alpha=5, cutmix_alpha=5, p=0.8, switch_p=0.25)
    ]
    shares = [kinds.count(kind) / 600 for kind in ("none", "cut", "blend")]
    assert shares == pytest.approx([0.2, 0.2, 0.6], abs=0.05)


@pytest.mark.parametrize("alpha", [1e-6, 0.2, 1, 4, 1e6])
def test_the_weight_has_betas_moments(alpha):
    mixed = records(flat(2, 1)).repeat(1000).batch(2).mixup("x", "y", 2, alpha=alpha)
    (batch,) = mixed.batch(1000)
    weights, variance = batch["y"][:, 0, 0].astype("d"), 1 / (8 * alpha + 4)
    assert weights.mean() == pytest.approx(0.5, abs=0.1 * variance**0.5)
    assert weights.var() == pytest.approx(variance, rel=0.12)


def test_soft_labels_and_smoothing():
    def labels(given, *classes, **options):
        (batch,) = records(noise(3, 8, 8), given).batch(3).mixup("x", "y", *classes, **options)
        return batch["y"]

    hot = np.eye(4)[[3, 0, 2]]
    assert np.allclose(labels([3, 0, 2], 4, p=0, label_smoothing=0.1), 0.9 * hot + 0.025)
    expected = labels(np.uint8([3, 0, 2]), 4, label_smoothing=0.1)
    for dtype in "bool", "int64", "float16", "float64":
        assert (labels(hot.astype(dtype), label_smoothing=0.1) == expected).all()
    twice = records(noise(3, 8, 8)).batch(3).mixup("x", "y", 3).mixup("x", "y", cutmix_alpha=9)
    assert twice.fields["y"] == infeed.Field("float32", (-1, 3))
    assert (next(iter(twice))["y"] > 0).all()


@pytest.mark.parametrize("options", [{"alpha": 9}, {"cutmix_alpha": 9}])
def test_padding_and_unlabelled_rows_take_no_part(options):
    def mixed(ds):
        (batch,) = ds.mixup("x", "y", 5, label_smoothing=0.1, **options)
        return batch

    images = noise(5, 8, 8, 3)
    short = mixed(records(images[:3]).batch(5))
    assert (short["x"] != images[:3]).any()
    filled = records(images[:3]).batch(5, valid="valid")
    marked = records(images[:3]).batch(5, pad={"y": -100}, valid="valid").select("x", "y")
    for batch in map(mixed, (filled, filled.rename({"valid": "real"}), marked)):
        for name in "xy":
            assert (batch[name][:3] == short[name]).all() and not batch[name][3:].any()
    batch = mixed(records(images[[0, 3, 1, 2, 4]], [0, -100, 1, 2, -100]).batch(5))
    assert all((batch[name][[0, 2, 3]] == short[name]).all() for name in "xy")
    assert (batch["x"][[1, 4]] == images[3:]).all() and not batch["y"][[1, 4]].any()
    assert (mixed(records(images[:1]).batch(5))["x"] == images[:1]).all()
    with raises("InvalidArgument", "'valid' marks a batch's real rows"):
        mixed(filled.select("x", "y"))


def test_it_is_repeatable_and_resumes():
    images = noise(24, 8, 8, 3)
    batches = records(images).batch(4).shuffle(3)
    ds = batches.mixup("x", "y", 24, **BOTH)
    loader = infeed.Loader(ds, threads=1)
    first, second = plain(list(loader)), plain(list(loader))
    assert not any(batch in first for batch in second)
    assert plain(list(batches.mixup("x", "y", 24, **BOTH, seed=1))) != first
    twice = plain(list(records(images).batch(24).mixup("x", "y", 24).repeat(2)))
    assert twice[0] != twice[1]
    loader = infeed.Loader(pickle.loads(pickle.dumps(ds)), threads=4)
    assert plain(loader.peek()) == first[0]
    for at, batch in enumerate(loader):
        assert plain(batch) == first[at]
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(loader.state_dict())
        assert at == 5 or plain(list(resumed)) == first[at + 1 :]
    with raises("FailedPrecondition", "Mixup"):
        infeed.Loader(batches.mixup("x", "y", 24)).load_state_dict(loader.state_dict())


def test_every_cpu_gives_the_same_bytes():
    program = """
import hashlib, ml_dtypes, numpy as np, infeed
images, digest = np.random.default_rng(0).uniform(-4, 4, (6, 1001)), hashlib.sha256()
for x in (images * 30 + 128).astype("B"), images, images * 1e-5:
    for dtype in ["uint8"] if x.dtype == "B" else ["float16", "bfloat16", "float32"]:
        ds = infeed.from_arrays({"x": x, "y": np.arange(6)}).cast("x", dtype).repeat(9).batch(6)
        for batch in ds.mixup("x", "y", 50, label_smoothing=0.1):
            digest.update(batch["x"].tobytes() + batch["y"].tobytes())
print(digest.hexdigest())"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"INFEED_SIMD": s}
        )
        for s in ("portable", "avx2", "avx512")
    }
    assert len(digests) == 1


def test_a_bad_label_is_named_after_the_batches_before_it():
    batches = iter(records(noise(6, 8, 8)).batch(3).mixup("x", "y", 5))
    next(batches)
    with raises("InvalidArgument", "record 3.*row 2 of 'y' is 5.*from 0 to 4.*mixup, made at"):
        next(batches)
    for labels, message in ([0, -1], "is -1"), ([[0], [7]], "holds 7"), ([[0], [np.nan]], "nan"):
        with raises("InvalidArgument", f"row 1 of 'y'.*{message}"):
            list(records(noise(2, 8, 8), np.array(labels)).batch(2).mixup("x", "y", 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": None}, "so give num_classes"),
        ({"num_classes": 0}, "at least 1"),
        ({"num_classes": 1 << 40}, "at most"),
        ({"alpha": 0}, "both 0"),
        ({"alpha": -1}, "alpha is -1"),
        ({"cutmix_alpha": float("nan")}, "cutmix_alpha is nan"),
        ({"p": 2}, "p is 2"),
        ({"switch_p": -1}, "switch_p is -1"),
        ({"label_smoothing": 10}, "label_smoothing is 10"),
        ({"layout": "NCHW"}, "'HWC' or 'CHW'"),
    ],
)
def test_bad_options(options, message):
    with raises("InvalidArgument", message):
        records(noise(2, 8, 8)).batch(2).mixup("x", "y", **{"num_classes": 2} | options)


def test_fields_that_cannot_be_mixed():
    images = noise(2, 8, 8, 3)
    uneven = records([images[0], images[1, :5]])
    masked = infeed.from_arrays({"x": images, "y": [0, 1], "mask": images[..., 0]})
    masked = masked.random_flip("x", masks="mask").batch(2)
    for ds, message in [
        (records(images), "must come after batch"),
        (uneven.batch(2), "may differ in size"),
        (uneven.batch(2, shapes={"x": (8, 8, 3)}), "may differ in size"),
        (uneven.batch(2, ragged="x"), "neither encoded nor ragged"),
        (records(images).map(dict).batch(2), "declare their shape"),
        (records(images.astype("int32")).batch(2), "uint8 or float"),
        (records(images, [0.5, 1]).batch(2), "must be indices of classes"),
        (records(images, np.eye(2, 3)).batch(2), r"num_classes is 2, but the labels are 'y'"),
        (records(images[:, 0, 0]).batch(2), "CutMix needs a batch of images"),
        (masked, "'mask' has moved with 'x'"),
    ]:
        with raises("InvalidArgument", message):
            list(ds.mixup("x", "y", 2, **BOTH))
    assert len(list(masked.select("x", "y").mixup("x", "y", 2))) == 1
