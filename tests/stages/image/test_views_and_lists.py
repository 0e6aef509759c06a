"""Several images in one record: views that `to=` makes, lists, and clips."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from media import encode, of, only, picture
from support import raises

import infeed

PIXELS = picture(40, 50)


@pytest.mark.parametrize(
    "stage",
    [
        lambda ds, **o: ds.resize("value", (9, 8), **o),
        lambda ds, **o: ds.center_crop("value", (40, 50), **o),
        lambda ds, **o: ds.random_crop("value", 9, **o),
        lambda ds, **o: ds.random_resized_crop("value", 9, **o),
        lambda ds, **o: ds.random_flip("value", p=1, **o),
        lambda ds, **o: ds.color_jitter("value", 0.5, **o),
        lambda ds, **o: ds.random_grayscale("value", 1, **o),
        lambda ds, **o: ds.gaussian_blur("value", 5, **o),
        lambda ds, **o: ds.rand_augment("value", **o),
        lambda ds, **o: ds.trivial_augment("value", **o),
        lambda ds, **o: ds.random_erase("value", 1, **o),
        lambda ds, **o: ds.random_erase("value", 0, **o),
        lambda ds, **o: ds.normalize("value", 0.5, 0.5, "CHW", **o),
    ],
)
def test_to_keeps_the_input(stage):
    ds = of(encode(PIXELS[:, ::-1], "PNG")).decode_image("value").random_flip("value", p=1, seed=1)
    for source in (ds, ds.map(lambda record: record)):
        (record,), (batch,) = stage(source, to="view"), stage(source, to="view").batch(1, pad=0)
        assert np.array_equal(record["value"], PIXELS)
        assert np.array_equal(record["view"], only(stage(source)))
        assert not np.shares_memory(record["value"], record["view"])
        assert all(np.array_equal(batch[name][0], record[name]) for name in record)
    with raises("InvalidArgument", "to='view' names a field that exists"):
        stage(stage(ds, to="view"), to="view")


def test_views_of_one_decode_are_independent_without_seeds_of_their_own():
    ds = of(encode(PIXELS, "PNG")).repeat(30).decode_image("value", to="image")
    for view in "ab":
        ds = ds.random_crop("image", (40, 50), to=view).random_flip(view)
    (batch,) = ds.random_flip("image", p=0).batch(30)
    assert batch["value"][0] == encode(PIXELS, "PNG")
    assert (batch["image"] == PIXELS).all()
    flipped = [(batch[view] != PIXELS).any(axis=(1, 2, 3)) for view in "ab"]
    assert len(set(zip(*flipped, strict=True))) == 4


def test_what_may_be_meant_to_move_alike_is_still_refused():
    ds = infeed.from_arrays({"x": [PIXELS], "ids": [PIXELS[..., 0]]})
    with raises("InvalidArgument", "masks='ids'"):
        ds.random_crop("x", 9, to="a").random_crop("ids", 9, to="b")
    with raises("InvalidArgument", "masks='noisy'"):
        ds.color_jitter("x", 0.5, to="noisy").random_flip("x").random_flip("noisy")


def test_a_mask_goes_with_one_view():
    ds = infeed.from_arrays({"x": [PIXELS], "ids": [PIXELS[..., 0]]})
    ds = ds.random_flip("x", p=1, to="a", masks="ids").rename({"ids": "mask"})
    (record,) = ds.center_crop("a", 9, masks="mask").center_crop("x", 7)
    assert np.array_equal(record["a"][..., 0], record["mask"])
    with raises("InvalidArgument", "'mask' has moved with a view of 'x'"):
        ds.center_crop("x", 9, to="b", masks="mask")


@pytest.fixture
def albums(tmp_path):
    """Makes a Parquet column of lists, and reads it."""

    def albums(*lists):
        pq.write_table(pa.table({"x": pa.array(lists, pa.list_(pa.binary()))}), tmp_path / "a")
        return infeed.read_parquet(tmp_path / "a")

    return albums


def test_lists_of_any_length_and_any_sizes_are_batched(albums):
    files = [encode(picture(20 + i, 40 - i), kind) for i, kind in enumerate(["JPEG", "PNG"] * 2)]

    def prepared(ds, field):
        return ds.decode_image(field).resize(field, (8, 9)).normalize(field, 0.5, 0.5, "CHW")

    each = [record["value"] for record in prepared(of(*files), "value")]
    ds = prepared(albums(files[:3], [], files[3:]), "x")
    assert ds.fields["x"].shape == (-1, 3, 8, 9)
    (batch,) = ds.batch(3, lengths={"x": "count"})
    assert batch["count"].tolist() == [3, 0, 1]
    assert np.array_equal(np.concatenate([batch["x"][0], batch["x"][2, :1]]), each)
    assert [len(record["x"]) for record in ds.filter_length("x", min=1, max=2)] == [1]

    with raises(
        "FailedPrecondition", "record 0.* 20 by 40, and 21 by 39.*right after decode_image"
    ):
        list(albums(files).decode_image("x").skip_errors(1))


def test_a_list_keeps_its_axis_of_channels(albums):
    depths = [encode(np.full((4, 5), level, np.uint16), "PNG") for level in (300, 7)]
    stored = only(albums(depths).decode_image("x", mode="unchanged"), "x")
    assert (stored.shape, stored[:, 0, 0, 0].tolist()) == ((2, 4, 5, 1), [300, 7])
    grey = albums([encode(PIXELS, "PNG")]).decode_image("x", mode="L")
    assert only(grey, "x").shape == (1, 40, 50, 1)


def test_one_bad_image_damages_its_list(albums):
    good = encode(PIXELS, "PNG")
    ds = albums([good, b"text"], [good, good[:-99]], [good] * 3, [good] * 2)
    with raises("InvalidArgument", "record 0.*Image 1 of the list"):
        list(ds.decode_image("x"))
    with raises("InvalidArgument", "3 images together.*max_pixels"):
        list(ds.skip(2).decode_image("x", max_pixels=5999))
    assert len(only(ds.decode_image("x", max_pixels=5999).skip_errors(3), "x")) == 2


def test_video_from_a_callback():
    clip = np.stack([PIXELS] * 4)
    ds = infeed.from_arrays({"id": np.arange(6)}).map(lambda _: {"x": clip})
    ds = ds.random_resized_crop("x", 16).random_flip("x").color_jitter("x", 0.4, 0.4, 0.4, 0.1)
    batch = only(ds.normalize("x", 0.5, 0.5, "CHW").batch(6), "x")
    assert batch.shape == (6, 4, 3, 16, 16)
    assert (batch == batch[:, :1]).all()
    assert len({row.tobytes() for row in batch}) == 6

    floats = of(clip / np.float32(255)).normalize("value", 0.5, 0.5, "CHW")
    assert np.array_equal(only(floats), only(of(clip).normalize("value", 0.5, 0.5, "CHW")))
    with raises("InvalidArgument", r"channels seem to come first.*\[T, H, W, C\]"):
        list(of(clip.transpose(0, 3, 1, 2)).random_flip("value"))
