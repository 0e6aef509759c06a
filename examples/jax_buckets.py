"""Trains a JAX model on sequences of many lengths, and compiles its step once per bucket.

    python examples/jax_buckets.py

The model learns whether most of a sequence's tokens are odd. Under a launcher, each process
trains a model of its own on its share.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import infeed
from infeed import Feature

VOCABULARY = 50


def write_sequences(path: Path, count: int) -> None:
    """Random sequences of 1 to 127 tokens, with their labels."""
    random = np.random.default_rng(0)
    with infeed.RecordWriter(path) as writer:
        for length in 2 * random.integers(0, 64, count) + 1:
            tokens = random.integers(0, VOCABULARY, length)
            label = int(np.mean(tokens % 2) > 0.5)
            writer.write(infeed.encode_example({"tokens": tokens, "label": label}))


def make_loader(path: Path) -> infeed.Loader:
    """Batches in four shapes: every row is padded to its bucket's end, and every batch is full."""
    dataset = (
        infeed.read_tfrecord(path)
        .shard()
        .shuffle(10_000, seed=7)
        .parse_example({"tokens": Feature("int64", [-1]), "label": Feature("int64")})
        .cast("tokens", "int32")  # JAX's own width, which it takes without a copy.
        .cast("label", "int32")
        .bucket(
            ["tokens"],
            boundaries=[17, 33, 65, 129],
            sizes=[256, 128, 64, 32, 32],
            pad_to_boundary=True,
            masks={"tokens": "mask"},
            valid="valid",
        )
    )
    return infeed.Loader(dataset, framework="jax", even=False)  # No collective follows.


def loss_and_hits(weights: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    """The mean loss of the valid rows, and how many of them are right."""
    logits = jnp.where(batch["mask"], weights[batch["tokens"]], 0).sum(axis=1)
    margins = logits * (2 * batch["label"] - 1)
    loss = jnp.mean(jax.nn.softplus(-margins), where=batch["valid"])
    return loss, jnp.sum((margins > 0) & batch["valid"])


def main() -> None:
    """Trains, and prints each epoch's accuracy."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sequences", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()

    def update(weights: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
        print("Compiling for", batch["tokens"].shape)  # Runs only while JAX traces.
        gradient, hits = jax.grad(loss_and_hits, has_aux=True)(weights, batch)
        return weights - 0.3 * gradient, hits

    step = jax.jit(update)
    # Arrays that are placed alike share a compilation, and a step's result is on this device.
    weights = jax.device_put(jnp.zeros(VOCABULARY), jax.local_devices(backend="cpu")[0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sequences")
        write_sequences(path, options.sequences)
        loader = make_loader(path)
        for epoch in range(options.epochs):
            right = seen = 0
            for batch in loader:
                weights, hits = step(weights, batch)
                right += int(hits)
                seen += int(batch["valid"].sum())
            print(f"Epoch {epoch}: accuracy {right / seen:.1%}")


if __name__ == "__main__":
    main()
