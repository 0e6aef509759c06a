"""States of format version 1, and a hash of what followed them in the release that wrote them.

Each pipeline here is the one that was saved, after the upgrade steps of CHANGELOG.md. The states
cannot be recorded again, since no later build writes that version.
"""

import io
import itertools
import json
import wave
from pathlib import Path

import golden_orders
import numpy as np
from golden_orders import RECORDS, digest
from media import encode, picture

import infeed

FILE = Path(__file__).with_suffix(".json")
# Those of golden_states.py, as that release had them, and its states around changes of ranks.
STATES = FILE.with_name("golden_version1_states.json")
RANKS = FILE.with_name("golden_version1_ranks.json")
REST = None  # Of the pass.


def clip(n):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.arange(n + 5, dtype="<i2").tobytes())
    return file.getvalue()


def write_data(folder):
    """Uncompressed, since a state knows the files' sizes and compressors change."""
    golden_orders.write_data(folder)
    for n in range(12):
        png = encode(picture(20 + n, 30, seed=n), "PNG", compress_level=0)
        infeed.write_file(folder / f"png/{n}", png.ljust(4000, b"\0"))
        infeed.write_file(folder / f"wav/{n}", clip(n))
        array = io.BytesIO()
        np.save(array, np.arange(4 * n + 4, dtype="<f4").reshape(-1, 2))
        infeed.write_file(folder / f"npy/{n}", array.getvalue())
    lines = (json.dumps({"id": n, "tokens": [n] * (n % 7 + 1)}) + "\n" for n in range(60))
    (folder / "lists").write_text("".join(lines))


def media(folder):
    def files(kind):
        return infeed.read_files(folder / kind).select("value").shuffle(5, seed=1)

    def crop(ds, field, **options):
        return ds.random_resized_crop(field, 8, seed=3, **options)

    images = files("png").decode_image("value")
    pixels = (np.arange(12 * 6 * 8 * 3) * 7919 % 251).astype("uint8").reshape(12, 6, 8, 3)
    pairs = infeed.from_arrays({"id": np.arange(12), "image": pixels, "mask": pixels[..., 0]})
    flipped = pairs.random_flip("image", seed=1, masks="mask")
    cropped = crop(pairs, "image", masks="mask")
    return {
        "decode_image": images,
        "decode_image, exif": files("png").decode_image("value", exif=True),
        "resize": images.resize("value", (9, 9)),
        "center_crop": images.resize("value", shorter=12).center_crop("value", 10),
        "random_resized_crop": crop(images, "value").random_flip("value", seed=2),
        "normalize": images.normalize("value", (0.4, 0.5, 0.6), 0.25, "CHW").batch(2),
        "normalize, levels": images.cast("value", "float32").normalize("value", 120, 60),
        "flipped masks": flipped.select("id", "image").shuffle(5),
        "cropped masks": cropped.select("id", "image").shuffle(5),
        "decode_audio": files("wav").decode_audio("value", "any"),
        "decode_audio, rate": files("wav").decode_audio("value", 8000, channels=1).batch(2),
        "decode_npy": files("npy").decode_npy("value"),
        "decode_npy, shape": files("npy").decode_npy("value", "float32", [-1, 2]).batch(2),
    }


def upgraded(folder):
    """Pipelines whose text in a state has changed."""
    ids = golden_orders.sources(folder)["tfrecord"]
    rows = [[n] * (n % 7 + 1) for n in range(60)]
    pairs = infeed.from_arrays({"id": np.arange(60), "input_ids": rows, "labels": rows})
    texts = pairs.select("input_ids", "labels")
    numbers = infeed.from_iterable(lambda: ({"id": n} for n in range(40)))
    packed = texts.pack(
        ["input_ids", "labels"], 16, split=True, pad={"input_ids": 0, "labels": -100}
    )
    pad = {"input_ids": 9, "labels": -100}
    return {
        "split": ids.shuffle(50).split([3, 1], seed=2, by=infeed.POSITION)[1],
        "mix": infeed.mix([ids.shuffle(30), ids.take(500)], [1, 1], 3, "all"),
        "skip after shuffle": ids.shuffle(50).skip(7, allow_shuffled=True),
        "pack": packed.select("input_ids"),
        "batch": pairs.batch(4, pad=pad).select("id", "input_ids"),
        "bucket": pairs.bucket("labels", [3], 4, pad=pad).select("id", "input_ids"),
        "lists": infeed.read_jsonl(folder / "lists").shuffle(9).select("id"),
        "no shard": ids.shard(0, 1).shuffle(50),
        "no shard, iterable": numbers.take(30).shard(0, 1),
        "one shard, iterable": numbers.take(30).shard(0, 1),
    }


def cases(folder):
    """By name: a function that makes the Dataset, the Loader's steps, how many elements preceded
    the state, and how many of those that followed it must be the same."""
    found = {}

    def add(name, ds, before=3, after=REST, steps=None):
        found[name] = (ds if callable(ds) else lambda: ds), steps, before, after

    for name, ds in (media(folder) | upgraded(folder)).items():
        add(name, ds)
    sources = golden_orders.sources(folder)
    for (name, ds), share in itertools.product(sources.items(), [(0, 1), (1, 3)]):
        make = ds if callable(ds) else lambda ds=ds: ds
        add(f"{name}, {share}", lambda m=make, s=share: m().shard(*s).shuffle(7, seed=1), 9)

    ids, csv, arrays = sources["tfrecord"], sources["csv"], sources["arrays"]
    features = {"id": infeed.Feature("int64"), "tokens": infeed.Feature("int64", [-1])}
    records = infeed.read_tfrecord(folder / "tokens-*").parse_example(features)
    endless = records.shuffle(50).repeat()
    add("first window", ids.shuffle(900, 5), 10)
    add("concatenate", infeed.concatenate([ids, csv, arrays]).shuffle(50), 120)
    add("mix, shuffle", infeed.mix([ids, arrays], [1, 2], until="all").shuffle(50), 120)
    add("mix, first", infeed.mix([ids, csv.take(99)], [2, 1], 7, "first"), 20, 200, steps=5000)
    add("skip, shuffle", ids.skip(100).shuffle(50), 120)
    add("take, shuffle", arrays.take(1000).shuffle(50), 120)
    add("steps", ids.shuffle(50), 120, RECORDS - 120, steps=3 * RECORDS)
    add("repeat", ids.shuffle(50).repeat(), RECORDS + 120, RECORDS - 120)
    add("repeat, shuffle", ids.repeat().shuffle(300), RECORDS + 500, 3300)
    add("a window of two trips", ids.repeat().shuffle(300), RECORDS - 50, 250)
    add("a window of many trips", ids.repeat().shuffle(3 * RECORDS + 9), 50, 3 * RECORDS - 41)
    add("buckets of two trips", endless.bucket("tokens", [100, 300], 64), 63, 1)
    add("batches of two trips", endless.batch_by_length("tokens", 9000, 3000), 80, 30)
    add("pack, repeat", endless.select("tokens").pack("tokens", 512, split=True), 5, 1500)
    both = infeed.mix([ids.shuffle(50).repeat(), csv.repeat()], [1, 1], until="all")
    add("endless mix", both.shuffle(40), 100, 7000)
    return found


def following(loader, count):
    return digest(itertools.islice(loader, count))


def rests_on_other_ranks(make, states):
    """What is left of the epoch on 3 ranks after the first list of states, and on 2 after the
    second."""
    rests = []
    for saved, world in zip(states, [3, 2], strict=True):
        for rank in range(world):
            loader = infeed.Loader(make(rank, world).batch(3))
            loader.load_state_dict(saved)
            rests.append(following(loader, REST))
    return rests


def cases_of_ranks(folder):
    """By name, a function from a rank and a world to a Dataset."""
    sources = golden_orders.sources(folder)
    found = {}
    for name, source in sources.items():
        make = source if callable(source) else lambda source=source: source
        found[name] = lambda *share, make=make: make().shard(*share).shuffle(20, seed=1)
    ids, arrays = sources["tfrecord"], sources["arrays"]
    return found | {
        "global": lambda *share: ids.shuffle_global(seed=2).shard(*share),
        "mix": lambda *share: infeed.mix([ids, arrays], [1, 2], 0, "all").shard(*share).shuffle(9),
    }
