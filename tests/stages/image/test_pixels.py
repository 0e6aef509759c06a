"""random_flip, normalize, and the casts that are done as a batch is filled."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from support import raises

import infeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RNG = np.random.default_rng(0)
FIXED = RNG.integers(0, 256, (20, 5, 37, 3), np.uint8)
VARIED = [RNG.integers(0, 256, (*RNG.integers(1, 40, 2), 3), np.uint8) for _ in range(20)]


def reference(image, mean=MEAN, std=STD):
    scaled = image / np.float32(255) if image.dtype == np.uint8 else image
    return (scaled - np.float32(mean)) / np.float32(std)


def rows(dataset, name="x", **options):
    return [element[name] for element in infeed.Loader(dataset, **options)]


def same(actual, expected):
    return [(a.dtype, a.shape, a.tobytes()) for a in actual] == [
        (e.dtype, e.shape, e.tobytes()) for e in expected
    ]


def sources(images):
    """With known fields, and with fields that only a callback decides."""
    known = infeed.from_arrays({"x": images, "id": np.arange(len(images))})
    return known, known.map(lambda record: record)


@pytest.mark.parametrize("images", [FIXED, VARIED, FIXED / np.float32(255)])
def test_normalize_is_torchvisions_arithmetic(images):
    expected = [reference(image) for image in images]
    for source in sources(images):
        assert same(rows(source.normalize("x", MEAN, STD)), expected)
        planar = source.normalize("x", np.array(MEAN), STD, layout="CHW")
        assert same(rows(planar), [image.transpose(2, 0, 1) for image in expected])


@pytest.mark.parametrize("shape", [(4, 6), (1, 33, 3), (4, 6, 1), (4, 6, 2), (5, 6, 5), (0, 6, 3)])
def test_one_mean_serves_any_channels(shape):
    images = RNG.integers(0, 256, (3, *shape), np.uint8)
    expected = reference(images, 0.5, 0.25)
    for source in sources(images):
        assert same(rows(source.normalize("x", 0.5, 0.25)), expected)
        planar = rows(source.random_flip("x", p=1).normalize("x", 0.5, [0.25], "CHW").batch(3))
        assert same(planar[0], [np.atleast_3d(e)[:, ::-1].transpose(2, 0, 1) for e in expected])


CHAINS = {
    "flip": lambda ds: ds.random_flip("x"),
    "two flips": lambda ds: ds.random_flip("x").random_flip("x"),
    "flip, cast": lambda ds: ds.random_flip("x").cast("x", "int32"),
    "HWC": lambda ds: ds.random_flip("x").normalize("x", MEAN, STD),
    "CHW": lambda ds: ds.random_flip("x").normalize("x", MEAN, STD, "CHW"),
    "bfloat16": lambda ds: ds.normalize("x", MEAN, STD, "CHW").cast("x", "bfloat16"),
    "cast first": lambda ds: ds.cast("x", "float32").normalize("x", MEAN, STD, scale=255),
    "two casts": lambda ds: ds.cast("x", "int16").cast("x", "float64"),
    "rearranged": lambda ds: ds.normalize("x", MEAN, STD).cast("id", "int8").select("id", "x"),
    "erased": lambda ds: ds.normalize("x", MEAN, STD).random_erase("x", value=(1, 2, 3)),
    "noise": lambda ds: (
        ds.random_flip("x")
        .normalize("x", MEAN, STD, "CHW")
        .random_erase("x", 0.8, value="random")
        .cast("x", "float16")
    ),
    "truncated": lambda ds: (
        ds.random_flip("x").normalize("x", 0, 1, "CHW").truncate("x", 2, axis=0)
    ),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_batch_has_the_bytes_of_its_records(chain):
    def batches(ds):
        options = {"pad": 7, "side": "left"}
        if ds.fields and -1 not in ds.fields["x"].shape:
            return [ds.batch(6)]
        axis = (
            ds.fields["x"].shape.index(-1)
            if ds.fields
            else int(chain in ("CHW", "bfloat16", "noise", "truncated"))
        )
        return [
            ds.batch(6, **options),
            ds.batch(6, ragged=["x"]),
            ds.bucket(["x"], [20], [3, 4], axis=axis, **options),
            ds.batch_by_length(["x"], 100, axis=axis, **options),
        ]

    for source in (*sources(FIXED), *sources(VARIED)):
        dataset = CHAINS[chain](source)
        records = rows(dataset)
        for batched in batches(dataset):
            seen = []
            for batch in infeed.Loader(batched):
                for number, row in zip(batch["id"], batch["x"], strict=True):
                    record = records[number]
                    gaps = [(a - b, 0) for a, b in zip(row.shape, record.shape, strict=True)]
                    assert same([row], [np.pad(record, gaps, constant_values=7)])
                    seen.append(number)
            assert sorted(seen) == list(range(20))


@pytest.mark.parametrize("simd", ["portable", "avx2"])
def test_every_instruction_set_gives_the_same_bytes(simd, run_script, tmp_path, monkeypatch):
    datasets = [CHAINS[chain](sources(VARIED)[0]).batch(20) for chain in ("HWC", "CHW")]
    (tmp_path / "in").write_bytes(pickle.dumps(datasets))
    monkeypatch.setenv("INFEED_SIMD", simd)
    code = """
        import pathlib, pickle, sys
        path = pathlib.Path(sys.argv[1])
        batches = [batch["x"] for ds in pickle.loads(path.read_bytes()) for batch in ds]
        path.write_bytes(pickle.dumps(batches))
    """
    run_script(code, tmp_path / "in")
    assert same(pickle.loads((tmp_path / "in").read_bytes()), [rows(ds)[0] for ds in datasets])


def test_a_cast_after_normalize_rounds_the_floats():
    normalized = sources(FIXED)[0].normalize("x", MEAN, STD)
    for dtype in (np.float16, ml_dtypes.bfloat16, np.float64, np.int8):
        cast = normalized.cast("x", np.dtype(dtype).name)
        assert same(rows(cast.batch(20))[0], reference(FIXED).astype(dtype))


def test_a_cast_fails_only_for_values_that_are_there():
    source = infeed.from_arrays({"x": np.uint8([[[1, 2]], [[3, 255]]])})
    batches = iter(infeed.Loader(source.normalize("x", 0, 1e-5).cast("x", "float16").batch(2)))
    assert next(batches)["x"].shape == (1, 1, 2)
    with raises("InvalidArgument", "beyond the range of float16"):
        next(batches)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_large_batch_is_shared_out(threads):
    images = np.random.default_rng(1).integers(0, 256, (13, 200, 200, 3), np.uint8)
    dataset = sources(images)[0].random_flip("x").normalize("x", MEAN, STD, "CHW")
    (batch,) = rows(dataset.batch(16, valid="valid"), threads=threads)
    assert same(batch[:13], rows(dataset))
    assert not batch[13:].any()


def test_a_large_dequeue_is_shared_out():
    queue = infeed.PaddingFIFOQueue(["int64"], [[-1]])
    for row in range(9):
        queue.enqueue((np.full(20_000 * row, row),))
    (batch,) = queue.dequeue_many(9)
    assert batch.sum(1).tolist() == [20_000 * row * row for row in range(9)]


def flips(dataset, epoch=0, **options):
    loader = infeed.Loader(dataset, **options)
    loader.set_epoch(epoch)
    return {int(record["id"]): int(record["x"][0, 0]) for record in loader}


def test_the_seed_the_epoch_and_the_record_decide_a_flip():
    source = sources(np.tile(np.uint8([0, 1]), (2000, 1, 1)))[0]
    dataset = source.random_flip("x", p=0.3, seed=5)
    first = flips(dataset)
    assert 520 < sum(first.values()) < 680
    assert first == flips(pickle.loads(pickle.dumps(dataset)), threads=1)
    assert first == flips(dataset.shuffle(100))
    assert first != flips(dataset, epoch=1)
    assert first != flips(source.random_flip("x", p=0.3, seed=6))
    assert [sum(flips(source.random_flip("x", p=p)).values()) for p in (0, 1)] == [0, 2000]


def test_boxes_go_with_the_image():
    boxes = [np.float32(np.sort(RNG.integers(0, 9, (i % 3, 4)))) for i in range(20)]
    source = infeed.from_arrays({"x": VARIED, "boxes": boxes, "id": np.arange(20)})
    for dataset in (source, source.map(lambda record: record)):
        flipped = dataset.random_flip("x", p=1, boxes="boxes")
        expected = [
            np.stack([image.shape[1] - b[:, 2], b[:, 1], image.shape[1] - b[:, 0], b[:, 3]], 1)
            for image, b in zip(VARIED, boxes, strict=True)
        ]
        assert same(rows(flipped), [image[:, ::-1] for image in VARIED])
        assert same(rows(flipped, "boxes"), expected)
        (batch,) = infeed.Loader(flipped.bucket(["x"], [], [20], ragged=["boxes"], axis=0))
        assert same(batch["boxes"], expected)
        assert same(rows(dataset.random_flip("x", p=0, boxes="boxes"), "boxes"), boxes)


def test_an_image_with_other_channels_is_damage():
    images = [np.zeros((2, 2, channels), np.uint8) for channels in (3, 4, 3)]
    dataset = sources(images)[0].normalize("x", MEAN, STD, "CHW")
    assert dataset.fields["x"] == ("float32", (3, 2, 2))
    with raises("InvalidArgument", r"for 3 channels.*\[2, 2, 4\]"):
        rows(dataset.batch(3))
    assert rows(dataset.skip_errors(1).batch(3), "id")[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (lambda ds: ds.normalize("x", [0, 0], [1, 1]), "for 2 channels"),
        (lambda ds: ds.normalize("x", MEAN, [1, 1]), "3 means and 2 standard"),
        (lambda ds: ds.normalize("x", [], []), "0 means"),
        (lambda ds: ds.normalize("x", 0, 0), "deviation is 0"),
        (lambda ds: ds.normalize("x", float("nan"), 1), "mean is nan"),
        (lambda ds: ds.normalize("x", 0, 1, "NCHW"), "'HWC' or 'CHW'"),
        (lambda ds: ds.normalize("id", 0, 1), "needs a uint8 or float32 image"),
        (lambda ds: ds.normalize("x", 0, 1, "CHW").random_flip("x"), "before normalize"),
        (lambda ds: ds.random_flip("x", p=1.5), "p is 1.5"),
        (lambda ds: ds.random_flip("x", boxes="id"), r"float32\[N, 4\]"),
        (lambda ds: ds.batch(2).random_flip("x"), "must come before batch"),
        (lambda ds: ds.batch(2).take(1).normalize("x", 0, 1), "must come before batch"),
    ],
)
def test_mistakes_are_refused_when_built(stage, words):
    with raises("InvalidArgument", words):
        stage(sources(FIXED)[0])


@pytest.mark.parametrize("width", [64, 80, 67])
def test_a_batch_that_no_cache_holds_is_normalized(width):
    images = RNG.integers(0, 256, (200, 61, width, 3), np.uint8)
    ds = infeed.from_arrays({"x": images}).normalize("x", MEAN, STD, layout="CHW").batch(200)
    assert same(rows(ds), [reference(images).transpose(0, 3, 1, 2)])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_that_no_cache_holds_is_padded(side):
    sizes = [0, 1, 1023, 1024, 1089, 300_001, *RNG.integers(0, 300_000, 26)]
    records = [RNG.integers(1, 256, size, np.uint8) for size in sizes]
    (batch,) = rows(infeed.from_arrays({"x": records}).batch(32, side=side))
    for padded, record in zip(batch, records, strict=True):
        gap = 300_001 - len(record)
        assert np.array_equal(padded, np.pad(record, (gap, 0) if side == "left" else (0, gap)))
