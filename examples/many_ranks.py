"""Trains with DDP on batches of similar lengths, and goes on from a crash on fewer ranks.

    torchrun --nproc-per-node 3 examples/many_ranks.py /tmp/ranks --crash-at 25
    torchrun --nproc-per-node 2 examples/many_ranks.py /tmp/ranks

It counts how often each record is trained on, and evaluated.
"""

import argparse
import os
import signal
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import infeed
from infeed import Feature

TRAIN_SIZES = [1500, 90, 700, 3, 707]  # Records in each file.
TEST_SIZES = [401, 100]
VOCABULARY = 32
SAVE_EVERY = 10


def write_files(base: Path, sizes: list[int]) -> None:
    """Sequences of 4 to 63 tokens, whose label says whether they lean to high or low ones."""
    rng = np.random.default_rng(len(sizes))
    for file, size in enumerate(sizes):
        with infeed.RecordWriter(infeed.sharded_filename(base, file, len(sizes))) as writer:
            for number in range(sum(sizes[:file]), sum(sizes[:file]) + size):
                label = int(rng.integers(2))
                tokens = rng.integers(1, 22, rng.integers(4, 64)) + 10 * label
                record = {"id": number, "tokens": tokens, "label": label}
                writer.write(infeed.encode_example(record))


def make_loader(files: str) -> infeed.Loader:
    """This rank's batches, of which every rank gets equally many."""
    features = {"id": Feature("int64"), "tokens": Feature("int64", [-1]), "label": Feature("int64")}
    dataset = (
        infeed.read_tfrecord(files)
        .shard()
        .shuffle(500, seed=7)
        .parse_example(features)
        .batch_by_length(["tokens"], budget=768, window=200, valid="valid")
    )
    return infeed.Loader(dataset, framework="torch", even="pad")


def count(batch: dict[str, Any], records: int) -> Any:
    """How often each record is in this step's batches, on all ranks."""
    counts = torch.bincount(batch["id"][batch["valid"]], minlength=records)
    dist.all_reduce(counts)
    return counts


def train(model: Any, folder: Path, crash_at: int | None) -> Any:
    """One epoch, from the last checkpoint. Returns how often each record reached the weights."""
    loader = make_loader(f"{folder}/train@{len(TRAIN_SIZES)}")
    seen = torch.zeros(sum(TRAIN_SIZES), dtype=torch.int64)
    state = {"model": model, "data": loader, "seen": seen, "step": 0}
    if complete := sorted(folder.glob("step-*/.metadata")):
        dcp.load(state, checkpoint_id=complete[-1].parent)
        report(f"Resuming on {dist.get_world_size()} ranks, after step {state['step']}")

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=2.0)
    for batch in loader:
        losses = torch.nn.functional.cross_entropy(
            parallel(batch["tokens"]), batch["label"], reduction="none"
        )
        counts = count(batch, len(seen))
        optimizer.zero_grad()
        # DDP averages over ranks, and this makes it an average over the valid rows of all.
        (losses[batch["valid"]].sum() * dist.get_world_size() / counts.sum()).backward()
        optimizer.step()
        seen += counts
        state["step"] += 1
        if state["step"] % SAVE_EVERY == 0:
            dcp.save(state, checkpoint_id=folder / f"step-{state['step']:06}")
        if state["step"] == crash_at and dist.get_rank() == 1:
            print(f"Killing rank 1 after step {crash_at}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
    return seen


def evaluate(model: Any, folder: Path) -> tuple[float, Any]:
    """The accuracy, and how often each record counted towards it."""
    seen = torch.zeros(sum(TEST_SIZES), dtype=torch.int64)
    right = torch.tensor(0)
    for batch in make_loader(f"{folder}/test@{len(TEST_SIZES)}"):
        right += (model(batch["tokens"]).argmax(1) == batch["label"])[batch["valid"]].sum()
        seen += count(batch, len(seen))
    dist.all_reduce(right)
    return float(right / seen.sum()), seen


def report(text: str) -> None:
    """Prints on one rank."""
    if dist.get_rank() == 0:
        print(text, flush=True)


def main() -> None:
    """Writes the files, trains and evaluates."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the files and the checkpoints")
    parser.add_argument("--crash-at", type=int, help="kill rank 1 after this step")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        options.folder.mkdir(parents=True, exist_ok=True)
        write_files(options.folder / "train", TRAIN_SIZES)
        write_files(options.folder / "test", TEST_SIZES)
    dist.barrier()

    torch.manual_seed(0)
    model = torch.nn.EmbeddingBag(VOCABULARY, 2, padding_idx=0)
    seen = train(model, options.folder, options.crash_at)
    report(f"Trained on {len(seen)} records, each {seen.min()} to {seen.max()} times")
    accuracy, seen = evaluate(model, options.folder)
    report(f"Evaluated {len(seen)} records, each {seen.min()} to {seen.max()} times")
    report(f"Accuracy: {accuracy:.1%}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
