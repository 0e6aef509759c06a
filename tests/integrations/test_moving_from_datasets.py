"""The manual's `datasets` streaming and its infeed version give the same rows.

Run as a program, it prints both. `datasets` reads HF_ENDPOINT only when it is imported.
"""

import io
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
from mock_hub import MockHub, client_variables

import infeed


def with_datasets(rank, world, step):
    from datasets import load_dataset
    from datasets.distributed import split_dataset_by_node

    files = "hf://datasets/owner/name/data/train-*.parquet"
    dataset = load_dataset("parquet", data_files=files, split="train", streaming=True)
    dataset = split_dataset_by_node(dataset.select_columns(["text"]), rank, world)
    dataset = dataset.shuffle(seed=7, buffer_size=10_000)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        for batch in dataset.iter(32):
            step(batch)


def with_infeed(rank, world, step):
    files = "hf://datasets/owner/name/data/train-*.parquet"
    dataset = infeed.read_parquet(files, ["text"]).shard(rank, world).shuffle(10_000, seed=7)
    loader = infeed.Loader(dataset.batch(32))
    for _ in range(2):
        for batch in loader:
            step(batch)


def test_datasets_streaming_and_infeed_give_the_same_rows(tmp_path):
    texts = [f"document {i}" for i in range(400)]
    files = {}
    for shard in range(4):
        out = io.BytesIO()
        pq.write_table(pa.table({"text": texts[shard::4], "id": range(100)}), out)
        files[f"data/train-{shard:05}-of-00004.parquet"] = out.getvalue()
    with MockHub() as hub:
        hub.commit(files)
        hub.page_size = 3
        variables = os.environ | client_variables(hub.url, tmp_path)
        variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        hub.token = variables["HF_TOKEN"]
        done = subprocess.run(
            [sys.executable, __file__], env=variables, capture_output=True, text=True, check=False
        )
    assert done.returncode == 0, done.stderr
    before, after = map(json.loads, done.stdout.splitlines())
    assert sorted(before) == sorted(after) == sorted(texts * 2)


if __name__ == "__main__":
    for train in with_datasets, with_infeed:
        batches = []
        for rank in range(2):
            train(rank, 2, batches.append)
        print(json.dumps([text for batch in batches for text in batch["text"]]))
