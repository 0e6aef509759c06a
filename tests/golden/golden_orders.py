"""Whole epochs and changes of ranks, whose results are kept in golden_orders.json.

golden_states.py keeps a few elements around each kind of state. This has data that is large enough
for many pieces, blocks and windows, and keeps a hash of every byte. To record the cases that the
file lacks:

    PYTHONPATH=build/python python tests/golden/golden_orders.py
"""

import hashlib
import io
import itertools
import json
import os
import tarfile
import tempfile
import warnings
import wave
from pathlib import Path

import golden_files
import numpy as np
from support import drain, plain
from token_files import write_megatron

import infeed
from infeed import Feature

FILE = Path(__file__).with_suffix(".json")
RECORDS = 4000


def tokens(n):
    return [n % 100] * (n * 37 % 401 + 1)


def write_data(folder):
    golden_files.copy_data(folder)
    for shard, numbers in enumerate(np.split(np.arange(RECORDS), [500, 3000])):
        with infeed.RecordWriter(folder / f"tokens-{shard}") as writer:
            for n in numbers:
                writer.write(infeed.encode_example({"id": n, "tokens": np.array(tokens(n))}))
    rows = [(n, "x" * (n % 90)) for n in range(RECORDS)]
    (folder / "csv").write_text("id,text\n" + "".join(f'{n},"{text}\n,"\n' for n, text in rows))
    (folder / "jsonl").write_text("".join(f'{{"id": {n}, "text": "{t}"}}\n' for n, t in rows))
    (folder / "json").write_text(json.dumps({"rows": [{"id": n} for n in range(RECORDS)]}))
    write_megatron(folder / "megatron", [[[n, *tokens(n)]] for n in range(RECORDS)])
    with tarfile.open(folder / "tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for n, extension in itertools.product(range(200), ["id", "txt"]):
            member = tarfile.TarInfo(f"{n}.{extension}")
            member.size = len(str(n))
            archive.addfile(member, io.BytesIO(b"%d" % n))
    for n in range(40):
        infeed.write_file(folder / f"classes/{n % 3}/{n}", b"%d" % n)


def sources(folder):
    """Each has the field `id`."""
    lines = infeed.read_lines(folder / "jsonl").rename({"value": "id"})
    found = {
        "tfrecord": golden_files.ids(folder / "tokens-*"),
        "gzip": golden_files.ids([folder / "records.gzip", folder / "records.zlib"]),
        "zstd": golden_files.ids(folder / "records.zstd"),
        "csv": infeed.read_csv(folder / "csv", columns="id"),
        "jsonl": infeed.read_jsonl(folder / "jsonl", columns="id"),
        "tar": infeed.read_tar(folder / "tar", "id", dtypes={"id": "int64"}).select("id"),
        "lines": lines.cast("id", str),
        "fixed": infeed.read_fixed_length(folder / "jsonl", 64, "drop").decode_raw(
            "value", "uint8"
        ),
        "files": infeed.read_files(folder / "classes", "id")
        .select("id", "value")
        .cast("value", str),
        "arrays": infeed.from_arrays({"id": np.arange(RECORDS)}),
    }
    return found | {"parquet": lambda: infeed.read_parquet(folder / "*.parquet")}


def arrow_files(folder):
    """A stream and a file. They are written on first use, since that needs pyarrow."""
    import pyarrow as pa

    paths = [folder / "first.arrow", folder / "second.arrow"]
    table = pa.table({"id": np.arange(RECORDS), "tokens": list(map(tokens, range(RECORDS)))})
    parts = (pa.ipc.new_stream, table[:1500]), (pa.ipc.new_file, table[1500:])
    for path, (new, part) in zip(paths, parts, strict=True):
        if not path.exists():
            with new(str(path), table.schema) as writer:
                writer.write_table(part, 700)
    return paths


def newer_sources(folder):
    """Those that no state of version 1 has."""
    return {
        "json": infeed.read_json(folder / "json", key="rows"),
        "arrow": lambda: infeed.read_arrow(arrow_files(folder)),
        "documents": infeed.read_tokens(folder / "megatron"),
        "windows": infeed.read_tokens(folder / "megatron", 129, 1),
    }


ORDERS = {
    "in order": lambda ds, rank, world: ds.shard(rank, world),
    "shuffle": lambda ds, rank, world: ds.shard(rank, world).shuffle(20, seed=1),
    "global": lambda ds, rank, world: ds.shuffle_global(seed=2).shard(rank, world),
}


def stages(folder):
    features = {"id": Feature("int64"), "tokens": Feature("int64", [-1])}
    records = infeed.read_tfrecord(folder / "tokens-*").shuffle(900, 5).parse_example(features)
    ids, texts = records.select("id"), records.select("tokens")
    pixels = (np.arange(24 * 30 * 40 * 3) * 7919 % 251).astype("uint8").reshape(24, 30, 40, 3)
    boxes = np.tile(np.float32([[[3, 4, 20, 25]]]), (24, 1, 1))
    labelled = infeed.from_arrays({"image": pixels, "label": np.arange(24)}).repeat(4).batch(5)
    images = infeed.from_arrays({"image": pixels, "boxes": boxes})
    crops = images.random_resized_crop("image", 16, seed=3, boxes="boxes")
    numbers = np.arange(600)
    paths = [f"{n % 3}/{n}" for n in numbers % 40]
    manifest = infeed.from_arrays({"path": paths, "seconds": numbers * 37 % 101 / 8})
    files = manifest.read_file("path", root=folder / "classes").shuffle(200, 5)
    return {
        "read_file": files.batch(64),
        "bucket_by_scalar": files.bucket("seconds", [2.5, 7], 16, max_wait=90),
        "batch_by_scalar": files.batch_by_length("seconds", 60.5, 250, seed=4),
        "batch": records.batch(64, masks={"tokens": "mask"}, valid="valid"),
        "bucket": records.bucket("tokens", [20, 100, 300], 32, max_wait=300),
        "batch_by_length": records.batch_by_length("tokens", 4000, 1500, seed=4),
        "mixup": labelled.mixup("image", "label", 24, alpha=0.2, cutmix_alpha=3, p=0.9, seed=2),
        "pack_split": texts.pack("tokens", 512, split=True, segments="segments").batch(8),
        "pack_whole": texts.pack("tokens", 512, split=False, window=700).batch(8),
        "split": ids.split([1, 2, 3], seed=6, by=infeed.POSITION)[1].batch(100),
        "split_by_content": ids.split([1, 2, 3], seed=6)[1].batch(100),
        "mix": infeed.mix([ids, ids.take(900)], [2, 1], 7, "first").batch(100),
        "mix_by_length": infeed.mix([texts, texts.take(900)], [2, 1], 7, by="tokens").batch(100),
        "mix_all_seen": infeed.mix([ids, ids.take(900)], [2, 1], 7).batch(100),
        "repeat": ids.repeat(2).batch(100),
        "shard_after_take": sources(folder)["tfrecord"].take(999).shard(1, 4).batch(100),
        "random_flip": images.random_flip("image", seed=8, boxes="boxes").batch(5),
        "random_resized_crop": crops.normalize("image", 0.5, 0.25, "CHW").batch(5),
        "bicubic": images.random_resized_crop("image", 16, interpolation="bicubic").batch(5),
        "random_crop": images.random_crop("image", 16, 5, seed=1, boxes="boxes").batch(5),
        "color_jitter": images.color_jitter("image", 0.4, 0.4, 0.4, 0.1, p=0.8).batch(5),
        "random_grayscale": images.random_grayscale("image", 0.5).batch(5),
        "gaussian_blur": images.gaussian_blur("image", 7, p=0.8).batch(5),
        "rand_augment": images.rand_augment("image", 4, boxes="boxes").batch(5),
        "trivial_augment": images.trivial_augment("image", interpolation="bicubic").batch(5),
        "random_erase": crops.normalize("image", 0, 1)
        .random_erase("image", value="random")
        .batch(5),
        "resize": images.resize("image", shorter=21).center_crop("image", 20).batch(5),
    }


def audio_stages():
    """Of noise and saws that are made of integers alone, and of two tones that LAME encoded."""

    def clip(n, rate):
        file = io.BytesIO()
        at = np.arange(2 * (3000 + 331 * n))
        with wave.open(file, "wb") as sound:
            sound.setparams((2, 2, rate, 0, "NONE", ""))
            sound.writeframes((at * at * 7919 % 2003 + at * (n + 9) % 9001).astype("<i2").tobytes())
        return file.getvalue()

    rates = [8000, 16_000, 22_050, 44_100, 44_101, 48_000]
    files = infeed.from_arrays({"a": [clip(n, rate) for n, rate in enumerate(rates)]})
    clips = files.decode_audio("a", resample=16_000, mono=True)
    mp3 = infeed.from_arrays({"a": [(golden_files.FOLDER / "sound.mp3").read_bytes()]})
    return {
        "mp3": mp3.decode_audio("a"),
        "resample": files.decode_audio("a", resample=24_000, offset=0.01, duration=0.2),
        "log_mel, whisper": clips.log_mel("a", bands=128, pad_to=50, transpose=True).batch(4),
        "log_mel, kaldi": clips.log_mel("a", "kaldi").batch(4),
        "log_mel, parameters": clips.log_mel("a", "plain", n_fft=441, power=1).batch(4),
        "spec_augment": clips.log_mel("a", "kaldi").spec_augment("a", seed=9).batch(4),
    }


def digest(batches):
    hashed = hashlib.sha256()
    for batch in batches:
        for name, value in batch.items():
            is_array = isinstance(value, np.ndarray | np.generic)
            hashed.update(repr((name, value.shape if is_array else value)).encode())
            hashed.update(value.tobytes() if is_array else b"")
    return hashed.hexdigest()[:16]


def two_epochs(loader):
    return digest(itertools.chain(loader, loader))


def after_a_change_of_ranks(make, saved):
    """From 2 ranks to 3, and then to 2 again. The states come from `saved`, if it has them."""
    result = {"states": [], "rest": []}
    states = None
    for change, world in enumerate([2, 3, 2]):
        loaders = [infeed.Loader(make(rank, world).batch(3)) for rank in range(world)]
        for loader in loaders:
            if states:
                loader.load_state_dict(states)
                result["rest"].append(two_epochs(loader))
                loader.load_state_dict(states)
            list(itertools.islice(loader, 2))
        result["states"].append([loader.state_dict() for loader in loaders])
        states = (saved or result)["states"][change]
    return result


def underneath():
    """The seeded orders of a queue and of a producer."""
    queue = infeed.RandomShuffleQueue("int64", [[]], seed=1, seed2=2)
    queue.enqueue_many(np.arange(12))
    with infeed.Coordinator() as coordinator:
        names = infeed.filename_producer("records.*", epochs=3, seed=3).start(coordinator)
        order = [name.decode().split(".")[-1] for (name,) in drain(names.dequeue)]
    return [plain(queue.dequeue_many(12)[0]), order]


def cases(folder):
    """By name, a function from the recorded result, or None, to this build's result."""

    def whole(make):
        shares = (0, 1), (0, 3), (2, 3)
        return lambda _: [two_epochs(infeed.Loader(make(*share).batch(100))) for share in shares]

    def ordered(source, order):
        return lambda *share: order(source() if callable(source) else source, *share)

    found = {"underneath": lambda _: underneath()}
    every_source = sources(folder) | newer_sources(folder)
    for (source, ds), (order, apply) in itertools.product(every_source.items(), ORDERS.items()):
        if (source, order) in [("parquet", "global"), ("gzip", "global"), ("json", "global")]:
            continue
        make = ordered(ds, apply)
        found[f"{source}, {order}"] = whole(make)
        if source in ("tfrecord", "zstd", "parquet", "windows", "arrow") or order == "shuffle":
            found[f"{source}, {order}, other ranks"] = lambda saved, make=make: (
                after_a_change_of_ranks(make, saved)
            )
    for name, ds in (stages(folder) | audio_stages()).items():
        found[name] = lambda _, ds=ds: two_epochs(infeed.Loader(ds))
    return found


def main():
    golden = json.loads(FILE.read_text()) if FILE.exists() else {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["INFEED_INDEX_DIR"] = folder
        write_data(Path(folder))
        for name, run in cases(Path(folder)).items():
            if name not in golden:
                golden[name] = run(None)
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in golden.items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
