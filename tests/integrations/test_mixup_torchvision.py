"""mixup against torchvision's MixUp and CutMix."""

import numpy as np
import pytest

import infeed

DRAWS = 3000


def mixed(images, batches, **options):
    rows = len(images)
    ds = infeed.from_arrays({"x": images, "y": np.arange(rows)}).repeat(batches).batch(rows)
    return ds.mixup("x", "y", rows, **options)


def find_box(pasted):
    """As x1, y1, x2, y2."""
    ys, xs = np.nonzero(pasted)
    return (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) if len(ys) else (0, 0, 0, 0)


@pytest.mark.parametrize("shape", [(6, 3, 20, 31), (6, 2, 3, 20, 31)])
@pytest.mark.parametrize("option", ["alpha", "cutmix_alpha"])
def test_the_same_draw_gives_the_same_batch(option, shape):
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    images = np.random.default_rng(0).standard_normal(shape, np.float32)
    given = (tv_tensors.Image if len(shape) == 4 else tv_tensors.Video)(images)
    theirs, labels = (v2.MixUp if option == "alpha" else v2.CutMix)(num_classes=6), torch.arange(6)
    for batch in mixed(images, 10, **{option: 1}):
        x1, y1, x2, y2 = box = find_box((batch["x"] != images).reshape(-1, 20, 31)[0])
        draw = {"labels": labels, "batch_size": 6, "lam": float(batch["y"][0, 0]), "box": box}
        draw["lam_adjusted"] = 1 - (x2 - x1) * (y2 - y1) / (20 * 31)
        assert np.allclose(batch["x"], theirs.transform(given, draw).numpy(), 0, 1e-6)
        assert np.allclose(batch["y"], theirs.transform(labels, draw).numpy(), 0, 1e-7)


@pytest.mark.parametrize("alpha", [0.2, 0.8, 1.0, 2.5, 32.0])
def test_the_weights_follow_beta(alpha):
    from scipy import stats

    (batch,) = mixed(np.zeros((2, 1), "f"), 20_000, alpha=alpha).batch(20_000)
    # Near 1 a float32 is too coarse, so the smaller of the two weights is compared.
    weights = batch["y"][:, 0].astype("d")
    assert stats.kstest(weights.min(1), lambda x: 2 * stats.beta.cdf(x, alpha, alpha)).pvalue > 1e-3
    assert (weights[:, 0] > 0.5).mean() == pytest.approx(0.5, abs=0.012)


def test_the_boxes_have_torchvisions_distribution():
    import torch
    from scipy import stats
    from torchvision.transforms import v2

    images = np.stack([np.zeros((20, 31), "B"), np.ones((20, 31), "B")])
    ours = [find_box(batch["x"][0]) for batch in mixed(images, DRAWS, cutmix_alpha=0.7)]
    torch.manual_seed(0)
    cutmix, theirs = v2.CutMix(alpha=0.7), []
    for _ in range(DRAWS):
        x1, y1, x2, y2 = box = cutmix.make_params([torch.empty(2, 1, 20, 31)])["box"]
        theirs.append(box if x1 < x2 and y1 < y2 else (0, 0, 0, 0))

    def measures(boxes):
        x1, y1, x2, y2 = np.array(boxes).T
        return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)

    for one, other in zip(measures(ours), measures(theirs), strict=True):
        assert stats.ks_2samp(one, other).pvalue > 1e-3
