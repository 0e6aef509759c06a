"""Pipelines whose saved states, and what follows them, are kept in golden_states.json.

Users have such states in their checkpoints, so a change that breaks one needs a new version of
the state's format. To record the cases that the file lacks:

    PYTHONPATH=build/python python tests/golden/golden_states.py
"""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
from support import plain
from tokenizing import saved, tiny_tokenizer

import infeed
from infeed import Feature

FILE = Path(__file__).with_suffix(".json")
BEFORE_SAVING = 5  # Elements of the second pass.
AFTER_SAVING = 12  # At most, of each of two passes.


def tokens(n):
    return [n + 1] * (n * 5 % 7 + 1)


def write_data(folder):
    """Uncompressed, since a state knows the files' sizes and compressors change."""
    for shard in range(3):
        numbers = range(shard * 10, shard * 10 + 10)
        with infeed.RecordWriter(folder / f"records-{shard}") as writer:
            for n in numbers:
                writer.write(infeed.encode_example({"id": n, "tokens": tokens(n)}))
        (folder / f"lines-{shard}").write_bytes(b"".join(b"%02d\n" % n for n in numbers))
    damaged = bytearray((folder / "records-0").read_bytes())
    damaged[13] ^= 1
    (folder / "damaged").write_bytes(damaged)
    with infeed.RecordWriter(folder / "large") as writer:
        for n in range(400):
            writer.write(infeed.encode_example({"id": n, "tokens": [1] * 500}))
    for n in range(9):
        (folder / f"whole-{n}").write_text(str(n))
    rows = (
        f"{n},whole-{n % 10},{n * 7 % 11 / 4 + 0.5}\n" for n in range(40)
    )  # whole-9 is missing.
    (folder / "manifest").write_text("id,path,seconds\n" + "".join(rows))


def cases(folder):
    """By name, a Dataset and the Loader's steps."""

    def parsed(*names):
        features = {"id": Feature("int64"), "tokens": Feature("int64", [-1])}
        return infeed.read_tfrecord([folder / name for name in names]).parse_example(features)

    def twice(record):
        return [record, {"id": -record["id"]}]

    def random(record, rng):
        return {"id": rng.bit_generator.random_raw() % 1000}  # The part that NumPy keeps stable.

    def draw(record):
        import random  # Both keep these numbers stable.

        return {"x": [int(each.random() * 1000) for each in (random, np.random)]}

    class Chunked(list):
        def __len__(self):
            return 70

        def __getitems__(self, indices):
            return [(index, indices[0]) for index in indices]

    tokenizer = infeed.Tokenizer(saved(folder, tiny_tokenizer(["0 1", "2 2"])))
    records = parsed("records-*")
    ids, texts = records.select("id"), records.select("tokens")
    arrays = infeed.from_arrays({"id": np.arange(100, 112)})
    squares = np.arange(14 * 9, dtype="uint8").reshape(14, 3, 3)
    labelled = infeed.from_arrays({"image": squares, "label": np.arange(14) % 3})
    lines = infeed.read_lines(folder / "lines-*")
    fixed = infeed.read_fixed_length(folder / "lines-*", 3)
    manifest = infeed.read_csv(folder / "manifest")
    files = manifest.read_file("path", "text", folder).cast("text", str).skip_errors(4)
    datasets = {
        "read_tfrecord": ids,
        "read_lines": lines.cast("value", str),
        "read_fixed_length": fixed.cast("value", str),
        "read_files": infeed.read_files(folder / "whole-*").select("value").cast("value", str),
        "from_arrays": arrays,
        "from_arrays_shuffled": arrays.shuffle(4, seed=1),
        "from_arrays_varying": infeed.from_arrays({"tokens": list(map(tokens, range(8)))}),
        "from_iterable": infeed.from_iterable(lambda: ({"id": n} for n in range(9))),
        "shuffle": ids.shuffle(8, seed=7),
        "shuffle_twice": ids.shuffle(8, seed=7).batch(2).shuffle(3),
        "shuffle_pieces": parsed("large").select("id").shuffle(8, seed=7),
        "shard": ids.shard(1, 2),
        "shard_pieces": parsed("large").select("id").shard(1, 3).shuffle(8, seed=7),
        "shard_fixed_length": fixed.shard(1, 2).shuffle(4).cast("value", str),
        "shuffle_global": ids.shuffle_global(seed=3).shard(1, 2),
        "split": ids.split([2, 1], seed=3, by=infeed.POSITION)[0],
        "split_by_content": lines.split([2, 1], seed=3)[0].cast("value", str),
        "split_of_arrays": arrays.split([9, 1], seed=3)[0],
        "split_by_field": ids.split([2, 1], seed=3, by="id")[0],
        "repeat": arrays.take(4).shuffle(4).repeat(3),
        "take_and_skip": ids.skip(3).take(9),
        "skip_errors": parsed("damaged", "damaged").skip_errors(2).select("id"),
        "concatenate": infeed.concatenate([arrays.take(3), ids.shuffle(4)]),
        "mix": infeed.mix(
            [arrays.take(2), ids.shuffle(4), arrays], [4, 2, 1], 5, "all", source="from"
        ),
        "mix_all_seen": infeed.mix({"a": arrays, "b": ids}, [1, 1]).shard(1, 2).shuffle(4),
        "mix_by_length": infeed.mix(
            {"a": texts.select("tokens"), "b": texts.select("tokens").shuffle(4)},
            [1, 3],
            by="tokens",
        ).pack("tokens", 5, split=True),
        "concatenate_shuffled": infeed.concatenate([arrays, ids]).shuffle(4),
        "skip_shuffled": ids.take(25).skip(3).shuffle(4),
        "map_and_filter": ids.map(dict).filter(lambda record: record["id"] % 3),
        "flat_map": ids.flat_map(twice),
        "random_map": ids.random_map(random, seed=2),
        "map_many": ids.map_many(lambda columns: {"id": columns["id"][::-1]}, 4),
        "from_sequence": infeed.from_sequence(range(50, 80)).shard(1, 2).shuffle(4, seed=1),
        "from_sequence_chunks": infeed.from_sequence(Chunked()).shuffle_global(seed=3),
        "seeded_in_a_process": ids.map(draw, processes=1),
        "filter_length": texts.filter_length("tokens", 2, 5).truncate("tokens", 3),
        "read_file": files.filter_length("seconds", 0.75, 2.5).shuffle(8, seed=7),
        "bucket_by_scalar": files.bucket("seconds", [1.25, 2], 3, max_wait=9),
        "batch_by_scalar": files.batch_by_length("seconds", 7.5, window=11, seed=4),
        "batch_by_scalar_alone": manifest.batch_by_length("seconds", 7.5, window=11, seed=4),
        "batch": ids.batch(4),
        "bucket": records.bucket("tokens", [3, 6], 3, max_wait=9).select("id"),
        "batch_by_length": records.batch_by_length("tokens", 12, window=11, seed=4).select("id"),
        "mixup": labelled.shuffle(6).batch(2).mixup("image", "label", 3, alpha=0.8, cutmix_alpha=1),
        "pack_split": texts.pack("tokens", 8, split=True),
        "pack_whole": texts.pack("tokens", 8, split=False, window=12),
        "pack_pieces": texts.pack("tokens", 4, split=False, window=12, too_long="split"),
        "tokenize": lines.tokenize("value", tokenizer, prepend=[1], append=[2], max_length=9),
        "next_token": texts.segment("tokens", 3, positions="p").next_token("tokens"),
    }
    return {name: (ds, None) for name, ds in datasets.items()} | {"steps": (arrays.shuffle(5), 8)}


def following(loader):
    return [plain(list(itertools.islice(loader, AFTER_SAVING))) for _ in range(2)]


def run_to_the_saving_point(ds, steps):
    loader = infeed.Loader(ds, steps=steps)
    list(loader)
    assert len(list(itertools.islice(loader, BEFORE_SAVING))) == BEFORE_SAVING
    return loader


def resume(ds, steps, state):
    loader = infeed.Loader(ds, steps=steps)
    loader.load_state_dict(state)
    return loader


def main():
    golden = json.loads(FILE.read_text()) if FILE.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        for name, case in cases(Path(folder)).items():
            state = run_to_the_saving_point(*case).state_dict()
            golden.setdefault(name, {"state": state, "following": following(resume(*case, state))})
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in golden.items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
