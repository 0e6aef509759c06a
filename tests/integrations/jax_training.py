"""One process of a JAX training run that saves through Orbax. test_jax_sharding.py runs it."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jax_processes import case, die_together, join
from orbax.checkpoint import v1 as ocp

import infeed
import infeed.orbax

RECORDS, VOCABULARY = 101, 16


def records():
    """The filter drops only even ids, so that without a shuffle rank 0 has fewer batches."""
    ids = np.arange(RECORDS)
    tokens = [(i + np.arange(6 if i % 6 == 2 else 1 + i % 5)) % VOCABULARY for i in ids]
    arrays = {"id": ids, "tokens": tokens, "target": np.float32(ids % 7)}
    return infeed.from_arrays(arrays).filter_length("tokens", max=5)


def make_loader(mesh, even):
    dataset = (
        records()
        .shard()
        .shuffle(20, seed=7)
        .batch(4, shapes={"tokens": [8]}, masks={"tokens": "mask"}, valid="valid")
    )
    sharding = NamedSharding(mesh, PartitionSpec("data"))
    return infeed.Loader(dataset, framework="jax", device=sharding, even=even)


@jax.jit
def update(weights, batch):
    def loss(weights):
        predicted = (weights[batch["tokens"]] * batch["mask"]).sum(axis=1)
        return ((predicted - batch["target"]) ** 2 * batch["valid"]).sum() / batch["valid"].sum()

    return weights - 0.01 * jax.grad(loss)(weights)


def train(mesh, folder, kill_at=None):
    """Two epochs, with a checkpoint after step 5."""
    loader = make_loader(mesh, even="stop")
    weights = jnp.zeros(VOCABULARY, device=NamedSharding(mesh, PartitionSpec()))
    step = 0
    with ocp.training.Checkpointer(folder) as checkpointer:
        if checkpointer.latest:
            step = checkpointer.latest.step
            parts = {"model": {"weights": weights}, "data": infeed.orbax.Checkpointable(loader)}
            weights = checkpointer.load_checkpointables(step, parts)["model"]["weights"]
        first = step
        for _ in range(loader.epoch, 2):
            for batch in loader:
                weights = update(weights, batch)
                step += 1
                if step == 5:
                    data = infeed.orbax.Checkpointable(loader)
                    parts = {"model": {"weights": weights}, "data": data}
                    checkpointer.save_checkpointables_async(step, parts)
                if step == kill_at:
                    checkpointer.wait()
                    weights.block_until_ready()
                    die_together()
    return {"steps": [first, step], "weights": np.asarray(weights).tolist()}


@jax.jit
def tally(counts, batch):
    return counts.at[batch["id"]].add(batch["valid"].astype(int))


def main():
    folder, phase = join(devices=2)
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,))
    if phase == "first":

        @case
        def whole():
            return train(mesh, Path(folder, "whole"))

        train(mesh, Path(folder, "killed"), kill_at=8)

    @case
    def resumed():
        return train(mesh, Path(folder, "killed"))

    @case
    def evaluated():
        dataset = records().select("id").shard().batch(4, valid="valid")
        sharding = NamedSharding(mesh, PartitionSpec("data"))
        loader = infeed.Loader(dataset, framework="jax", device=sharding, even="pad")
        counts = jnp.zeros(RECORDS, int, device=NamedSharding(mesh, PartitionSpec()))
        for batch in loader:
            counts = tally(counts, batch)
        return {"counts": np.asarray(counts).tolist(), "padded": loader.stats().padding_batches}

    @case
    def with_a_manager():
        args = orbax.checkpoint.args
        saved, loader = make_loader(mesh, even="stop"), make_loader(mesh, even="stop")
        next(iter(saved))
        with orbax.checkpoint.CheckpointManager(Path(folder, "manager")) as manager:
            manager.save(1, args=args.Composite(data=args.JsonSave(saved.gather_states())))
            manager.wait_until_finished()
            restored = manager.restore(1, args=args.Composite(data=args.JsonRestore()))
            loader.load_state_dict(restored["data"])
        return [loader.state_dict(), saved.state_dict()]


if __name__ == "__main__":
    main()
