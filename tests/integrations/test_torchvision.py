"""The image stages give torchvision's pixels and draws, and timm's predictions."""

import collections
import itertools

import numpy as np
import pytest
import timm
import torch
from media import CORPUS, picture
from PIL import Image
from scipy import stats
from torchvision.transforms import InterpolationMode, v2

import infeed

CHANCE = 1e-3  # That a right stage would fail a comparison of draws, under some other seed.


def ours(image, count, stage):
    (batch,) = stage(infeed.from_arrays({"x": image[None]}).repeat(count)).batch(count)
    return batch["x"]


def outcomes(transform, image, bins):
    """Each result that one operation can have on a PIL image, with its chance."""
    space = transform._AUGMENTATION_SPACE
    for name, (make_magnitudes, signed) in space.items():
        magnitudes = make_magnitudes(transform.num_magnitude_bins, image.height, image.width)
        values = [0.0] if magnitudes is None else [float(magnitudes[i]) for i in bins]
        values += [-value for value in values if signed]
        for value in values:
            result = transform._apply_image_or_video_transform(
                image, name, value, transform.interpolation, transform._fill
            )
            yield name, np.asarray(result), 1 / len(space) / len(values)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("magnitude", [9, 30, None])
def test_auto_augment_gives_the_same_pixels_as_often(magnitude, channels):
    pixels, count = picture(41, 57, channels).squeeze(), 6000
    if magnitude is None:
        theirs, bins = v2.TrivialAugmentWide(fill=90), range(31)
        results = ours(pixels, count, lambda ds: ds.trivial_augment("x", fill=90))
    else:
        theirs, bins = v2.RandAugment(fill=90), [magnitude]
        results = ours(pixels, count, lambda ds: ds.rand_augment("x", 1, magnitude, fill=90))
    expected = collections.Counter()
    for _, result, chance in outcomes(theirs, Image.fromarray(pixels), bins):
        expected[result.tobytes()] += chance * count
    seen = collections.Counter(result.tobytes() for result in results)
    assert not len(set(seen) - set(expected))
    assert stats.chisquare([seen[key] for key in expected], list(expected.values())).pvalue > CHANCE


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3])
def test_interpolated_warps_are_within_a_level_on_average(interpolation, channels):
    pixels = picture(41, 57, channels).squeeze()
    theirs = v2.RandAugment(interpolation=InterpolationMode(interpolation))
    results = ours(pixels, 300, lambda ds: ds.rand_augment("x", 1, 20, interpolation=interpolation))
    for name, result, _ in outcomes(theirs, Image.fromarray(pixels), [20]):
        errors = np.abs(results.astype(int) - result).reshape(len(results), -1)
        assert errors.mean(axis=1).min() < 0.7, name


def test_hue_and_blur_are_within_a_level_on_average():
    pixels = picture(41, 57)
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    for theirs, stage in [
        (v2.ColorJitter(hue=(0.2, 0.2)), lambda ds: ds.color_jitter("x", hue=(0.2, 0.2))),
        (v2.GaussianBlur((23, 3), 1.7), lambda ds: ds.gaussian_blur("x", (23, 3), 1.7)),
    ]:
        errors = np.abs(ours(pixels, 1, stage)[0] - theirs(tensor).permute(1, 2, 0).int().numpy())
        assert errors.mean() < 0.5
        assert errors.max() <= 1


def test_color_jitter_takes_every_order_as_often():
    pixels, factors = picture(9, 9), (1.5, 1.7, 0.3)
    adjust = [
        getattr(v2.functional, f"adjust_{n}") for n in ("brightness", "contrast", "saturation")
    ]
    expected = collections.Counter()
    for order in itertools.permutations(range(3)):
        image = Image.fromarray(pixels)
        for i in order:
            image = adjust[i](image, factors[i])
        expected[np.asarray(image).tobytes()] += 200
    results = ours(pixels, 1200, lambda ds: ds.color_jitter("x", *([f, f] for f in factors)))
    seen = collections.Counter(result.tobytes() for result in results)
    assert stats.chisquare([seen[key] for key in expected], list(expected.values())).pvalue > CHANCE


def extent(images):
    """Of each image: how many of its rows and columns have a zero, and the first of each."""
    zeros = [(images == 0).any(axis=(other, 3)) for other in (2, 1)]
    return [measure(axis, axis=1) for axis in zeros for measure in (np.sum, np.argmax)]


def moments(images):
    return [*images.mean(axis=(1, 2)).T.round(), images.std(axis=(1, 2, 3)).round()]


@pytest.mark.parametrize(
    ("theirs", "stage", "measures"),
    [
        (v2.RandomErasing(0.7), lambda ds: ds.random_erase("x", 0.7), extent),
        (
            v2.RandomErasing(1, ratio=(2, 5)),
            lambda ds: ds.random_erase("x", 1, ratio=(2, 5)),
            extent,
        ),
        (
            v2.RandomCrop((40, 20), (1, 2, 3, 4), pad_if_needed=True),
            lambda ds: ds.random_crop("x", (40, 20), (1, 2, 3, 4), pad_if_needed=True),
            lambda images: [*moments(images), images.any(axis=(2, 3)).argmax(axis=1)],
        ),
        (
            v2.ColorJitter(0.4, 0.5, 0.6, 0.2),
            lambda ds: ds.color_jitter("x", 0.4, 0.5, 0.6, 0.2),
            moments,
        ),
        (
            v2.RandomGrayscale(),
            lambda ds: ds.random_grayscale("x"),
            lambda i: [i[:, 0, 0, 0] == i[:, 0, 0, 1]],
        ),
        (v2.GaussianBlur(9), lambda ds: ds.gaussian_blur("x", 9), lambda i: moments(i)[3:]),
    ],
    ids=["erase", "tall erase", "crop", "jitter", "grey", "blur"],
)
def test_the_draws_have_torchvisions_distributions(theirs, stage, measures):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    pixels, count = picture(24, 32), 1000
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    expected = np.stack([theirs(tensor).permute(1, 2, 0) for _ in range(count)])
    for a, b in zip(measures(ours(pixels, count, stage)), measures(expected), strict=True):
        assert stats.ks_2samp(a.astype(float), b.astype(float), method="asymp").pvalue > CHANCE


@pytest.mark.skipif(not CORPUS.is_dir(), reason=f"{CORPUS} is absent")
def test_a_pretrained_resnet_predicts_as_from_timms_pipeline(model_folder):
    folder = model_folder("timm/resnet18.a1_in1k", weights=True)
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    files = sorted((CORPUS / "photos").iterdir())
    transform = timm.data.create_transform(**config)
    theirs = torch.stack([transform(Image.open(file).convert("RGB")) for file in files])

    side = config["input_size"][-1]
    ds = (
        infeed.read_files(files)
        .decode_image("value")
        .resize(
            "value", shorter=int(side / config["crop_pct"]), interpolation=config["interpolation"]
        )
        .center_crop("value", side)
        .normalize("value", config["mean"], config["std"], "CHW")
    )
    (batch,) = infeed.Loader(ds.batch(len(files)), framework="torch")
    assert (batch["value"] - theirs).abs().max() * max(config["std"]) * 255 < 2.1
    with torch.no_grad():
        actual, expected = model(batch["value"]), model(theirs)
    assert torch.equal(actual.argmax(dim=1), expected.argmax(dim=1))
    assert (actual.softmax(dim=1) - expected.softmax(dim=1)).abs().max() < 0.01
