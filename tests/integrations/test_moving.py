"""The manual's DataLoader and tf.data pipelines give the batches of their infeed versions."""

import json

import numpy as np
import pytest
import tensorflow as tf
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler

import infeed
from infeed import Feature

RECORDS = [{"tokens": list(range(1, 2 + i % 23)), "label": i} for i in range(200)]


class Sentences(torch.utils.data.Dataset):
    def __init__(self, path):
        self.lines = path.read_text().splitlines()

    def __len__(self):
        return len(self.lines)

    def __getitem__(self, index):
        record = json.loads(self.lines[index])
        return {"tokens": torch.tensor(record["tokens"]), "label": record["label"]}


def collate(records):
    tokens = pad_sequence([record["tokens"] for record in records], batch_first=True)
    return {"tokens": tokens, "label": torch.tensor([record["label"] for record in records])}


def with_dataloader(path, rank, world, step):
    dataset = Sentences(path)
    sampler = DistributedSampler(dataset, world, rank, seed=7)
    loader = DataLoader(dataset, 32, sampler=sampler, collate_fn=collate, num_workers=2)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        for batch in loader:
            step(batch)


def with_infeed(path, rank, world, step):
    features = {"tokens": Feature("int64", [-1]), "label": Feature("int64")}
    dataset = infeed.read_jsonl(path, features).shuffle_global(seed=7).shard(rank, world).batch(32)
    loader = infeed.Loader(dataset, framework="torch")
    for _ in range(3):
        for batch in loader:
            step(batch)


def with_the_old_dataset(path, rank, world, step):
    sentences = infeed.from_sequence(Sentences(path), processes=2)
    dataset = sentences.shuffle_global(seed=7).shard(rank, world).batch(32)
    loader = infeed.Loader(dataset, framework="torch")
    for _ in range(3):
        for batch in loader:
            step(batch)


def with_tf_data(pattern):
    features = {
        "tokens": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    batches = (
        tf.data.Dataset.list_files(pattern, seed=7)
        .interleave(tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE)
        .shuffle(10_000, seed=7)
        .map(lambda record: tf.io.parse_single_example(record, features), tf.data.AUTOTUNE)
        .padded_batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )
    return list(batches)


def with_read_tfrecord(pattern):
    features = {"tokens": Feature("int64", [-1]), "label": Feature("int64")}
    dataset = infeed.read_tfrecord(pattern).shard().shuffle(10_000, seed=7).parse_example(features)
    batches = infeed.Loader(dataset.batch(32))
    return list(batches)


def order_of(batches):
    """The batches' labels, after checking that they hold each record once, rightly padded."""
    order = []
    for batch in batches:
        tokens, labels = np.asarray(batch["tokens"]), np.asarray(batch["label"])
        assert set(batch) == {"tokens", "label"} and tokens.dtype == labels.dtype == np.int64
        rows = [RECORDS[label]["tokens"] for label in labels]
        width = max(map(len, rows))
        assert tokens.tolist() == [row + [0] * (width - len(row)) for row in rows]
        order += labels.tolist()
    assert order != sorted(order) == list(range(len(RECORDS)))
    return tuple(order)


@pytest.mark.parametrize("train", [with_dataloader, with_infeed, with_the_old_dataset])
def test_two_ranks_get_each_record_once_in_each_epoch(train, tmp_path, monkeypatch):
    monkeypatch.setenv("INFEED_INDEX_DIR", str(tmp_path / "indexes"))
    path = tmp_path / "train.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    ranks = [[], []]
    for rank, batches in enumerate(ranks):
        train(path, rank, 2, batches.append)
        assert all(isinstance(batch["tokens"], torch.Tensor) for batch in batches)
        assert [len(batch["label"]) for batch in batches] == [32, 32, 32, 4] * 3
    assert len({order_of(ranks[0][at : at + 4] + ranks[1][at : at + 4]) for at in (0, 4, 8)}) == 3


@pytest.mark.parametrize("read", [with_tf_data, with_read_tfrecord])
def test_shards_give_each_record_once(read, write, tmp_path):
    for shard in range(4):
        write(RECORDS[shard::4], f"train-{shard}")
    batches = read(f"{tmp_path}/train-*")
    assert [len(batch["label"]) for batch in batches] == [32] * 6 + [8]
    order_of(batches)
