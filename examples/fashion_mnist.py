"""Trains a PyTorch classifier on Fashion-MNIST, and can be killed and resumed at any moment.

    apt-get install dataset-fashion-mnist
    python examples/fashion_mnist.py /tmp/fashion

Run the same command again to go on from the last checkpoint. Under torchrun it trains with DDP.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import torch.distributed as dist

import infeed
from infeed import Feature

SOURCE = Path("/usr/share/datasets/fashion-mnist")
BATCH = 128
SHARDS = 16

Bytes = npt.NDArray[np.uint8]


def read_idx(source: Path, part: str) -> tuple[Bytes, Bytes]:
    """The images and labels of "train" or "t10k"."""
    images = gzip.decompress((source / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((source / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784),
        np.frombuffer(labels, np.uint8, offset=8),
    )


def is_first_rank() -> bool:
    """Whether this process writes the files."""
    return not dist.is_initialized() or dist.get_rank() == 0


def write_shards(base: Path, images: Bytes, labels: Bytes) -> str:
    """Writes the records in order, and returns the name of all the shards."""
    shards = np.array_split(np.arange(len(labels)), SHARDS) if is_first_rank() else []
    for shard, rows in enumerate(shards):
        with infeed.RecordWriter(infeed.sharded_filename(base, shard, SHARDS)) as writer:
            for row in rows:
                record = {"image": images[row].tobytes(), "label": int(labels[row])}
                writer.write(infeed.encode_example(record))
    if dist.is_initialized():
        dist.barrier()
    return f"{base}@{SHARDS}"


def make_loader(records: infeed.Dataset, device: str = "cpu") -> infeed.Loader:
    """Batches of images and labels, as tensors."""
    batches = (
        records.parse_example({"image": Feature("bytes"), "label": Feature("int64")})
        .decode_raw("image", "uint8", [784])
        .batch(BATCH)
    )
    return infeed.Loader(batches, framework="torch", device=device, even="stop")


class Classifier:
    """A small MLP and its optimizer, for a run of `steps` batches."""

    def __init__(self, steps: int, seed: int, device: str = "cpu") -> None:
        torch.manual_seed(seed)
        torch.set_num_threads(1)  # More do not help so small a model.
        self.model = torch.nn.Sequential(
            torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
        ).to(device)
        if dist.is_initialized():
            self.model = torch.nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(self.optimizer, 5e-3, steps)

    def logits(self, batch: dict[str, Any]) -> Any:
        """A score for each class."""
        return self.model(batch["image"] / 127.5 - 1)

    def step(self, batch: dict[str, Any]) -> None:
        """Learns from one batch."""
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.logits(batch), batch["label"]).backward()
        self.optimizer.step()
        self.schedule.step()

    def accuracy(self, loader: infeed.Loader) -> float:
        """The share of a pass's images that it gets right."""
        with torch.no_grad():
            right = [self.logits(batch).argmax(1) == batch["label"] for batch in loader]
        return float(torch.cat(right).float().mean())


def train(classifier: Classifier, loader: infeed.Loader, epochs: int, checkpoint: Path) -> None:
    """Trains, from the checkpoint if there is one."""
    parts = {**vars(classifier), "data": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
        print(f"Resuming in epoch {loader.epoch}, after step {classifier.schedule.last_epoch}")

    def save() -> None:
        states = {name: part.state_dict() for name, part in vars(classifier).items()}
        states["data"] = loader.gather_states()  # Every rank's.
        if is_first_rank():
            partial = checkpoint.with_suffix(".partial")
            torch.save(states, partial)
            partial.replace(checkpoint)  # Atomic, so that a kill never leaves half a file.

    for _ in range(loader.epoch, epochs):
        for batch in loader:
            classifier.step(batch)
            if classifier.schedule.last_epoch % 50 == 0:
                save()
    save()


def main() -> None:
    """Writes the shards, trains and tests."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the shards and the checkpoint")
    parser.add_argument("--source", type=Path, default=SOURCE, help="has the four .gz files")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--images", type=int, help="use only the first so many")
    parser.add_argument("--device", default="cpu", help="such as cuda:0")
    options = parser.parse_args()
    if not options.source.is_dir():
        parser.error(f"There is no {options.source}. Install dataset-fashion-mnist.")
    options.folder.mkdir(parents=True, exist_ok=True)
    world = 1
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
        world = dist.get_world_size()

    images, labels = (array[: options.images] for array in read_idx(options.source, "train"))
    train_files = write_shards(options.folder / "train", images, labels)
    test_files = write_shards(options.folder / "test", *read_idx(options.source, "t10k"))

    records = infeed.read_tfrecord(train_files).shard().shuffle(10_000, seed=7)
    steps = options.epochs * -(-len(labels) // (BATCH * world))
    classifier = Classifier(steps, seed=0, device=options.device)
    loader = make_loader(records, options.device)
    train(classifier, loader, options.epochs, options.folder / "checkpoint.pt")
    test = infeed.read_tfrecord(test_files).shard(0, 1)  # Each rank tests on all.
    print(f"Test accuracy: {classifier.accuracy(make_loader(test, options.device)):.2%}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
