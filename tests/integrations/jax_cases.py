"""One process of those whose results test_jax_sharding.py checks. Each has two devices."""

import os
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P
from jax_processes import case, join

import infeed

join(devices=2)
index = jax.process_index()
devices = np.array(jax.devices())
by_rows = NamedSharding(Mesh(devices, ("data",)), P("data"))


def numbers(count=16):
    return infeed.from_arrays({"id": np.arange(count)})


def lists():
    """Record i has i + 1 tokens."""
    return infeed.from_arrays({"tokens": [np.arange(i + 1) for i in range(8)]}).shard()


def load(dataset, sharding=by_rows, **options):
    return infeed.Loader(dataset, framework="jax", device=sharding, **options)


def whole(array):
    """What all processes' devices hold between them."""
    replicated = NamedSharding(array.sharding.mesh, P())
    return np.asarray(jax.jit(identity, out_shardings=replicated)(array)).tolist()


def identity(array):
    return array


def ids(loader):
    return [whole(batch["id"]) for batch in loader]


def own_ids(batch):
    """Those of the valid rows on this process's first device."""
    own = {name: np.asarray(array.addressable_data(0)) for name, array in batch.items()}
    return own["id"][own["valid"]].tolist()


def four_processes():
    # Processes 0 and 1 hold the first half of the rows, and 2 and 3 the second.
    halves = NamedSharding(Mesh(devices.reshape(2, 4), ("data", "model")), P("data"))

    @case
    def replicas():
        loader = load(numbers(9).shard().batch(2, valid="valid"), halves, even="pad")
        own = [own_ids(batch) for batch in loader]
        ranks = [state["rank"] for state in loader.gather_states()]
        return {"ids": own, "ranks": ranks}

    @case
    def mixed_files():
        path = f"{sys.argv[1]}/lines{index}/data.txt"
        os.mkdir(os.path.dirname(path))
        infeed.write_file(path, b"0\n1\n2\n3\n")
        lines = infeed.read_lines(path).shard().map(lambda line: {"id": int(line["value"])})
        others = numbers(4).shard().map(lambda record: {"id": record["id"] + 100})
        dataset = infeed.mix([lines, others], [1, 1], until="all").batch(8, valid="valid")
        (batch,) = load(dataset, halves, even="stop")
        return own_ids(batch)

    @case
    def by_process():
        load(numbers().shard(index, 4).batch(2), halves)

    @case
    def one_replica_differs():
        return ids(load(numbers().shard().shuffle(8, seed=int(index == 3)).batch(4), halves))


def shapes_and_ranks():
    @case
    def rows():
        return ids(load(numbers().shard().batch(4)))

    @case
    def interleaved():
        sharding = NamedSharding(Mesh(devices[[2, 0, 3, 1]], ("data",)), P("data"))
        return ids(load(numbers().shard().batch(4), sharding))

    @case
    def two_axes():
        sharding = NamedSharding(Mesh(devices.reshape(2, 2), ("data", "time")), P("data", "time"))
        dataset = lists().batch(2, shapes={"tokens": [8]}, lengths={"tokens": "length"})
        batch = next(iter(load(dataset, sharding)))
        return {name: [each.addressable_data(0).shape, whole(each)] for name, each in batch.items()}

    columns = Mesh(devices.reshape(2, 2).T, ("data", "model"))
    model_parallel = NamedSharding(columns, P("data"))

    @case
    def replicated():
        with_shard = load(numbers(8).shard().batch(4), model_parallel, even="stop")
        without = load(numbers(8).batch(4), model_parallel, even="stop")
        return [len(with_shard), ids(with_shard), ids(without)]

    @case
    def length_across_processes():
        batch = next(iter(load(lists().batch(4), NamedSharding(columns, P("data", "model")))))
        return [batch["tokens"].addressable_data(0).shape, whole(batch["tokens"])]

    @case
    def strings_of_replicas():
        dataset = infeed.from_arrays({"id": [0, 1], "name": ["a", "b"]}).batch(2)
        return [batch["name"] for batch in load(dataset, model_parallel)]

    @case
    def steps():
        return ids(load(numbers(10).shard().batch(2, drop_remainder=True), steps=3))

    @case
    def peek():
        loader = load(numbers().shard().batch(4))
        if index == 0:
            loader.peek()
        return [whole(loader.peek()["id"]), ids(loader)[0]]

    @case
    def count():
        dataset = numbers(20).shard().filter(lambda record: record["id"] % 2 or record["id"] < 4)
        loader = load(dataset.batch(2, valid="valid"), even="pad")
        return [loader.count(), len(list(loader))]

    @case
    def under_another_mesh():
        with jax.set_mesh(jax.make_mesh((2,), ("own",), devices=jax.local_devices())):
            return len(list(load(numbers().shard().batch(4), even="stop")))

    @case
    def local_sharding():
        sharding = NamedSharding(Mesh(jax.local_devices(), ("d",)), P("d"))
        loader = load(numbers(9).shard().batch(2, drop_remainder=True), sharding, even="stop")
        return [np.asarray(batch["id"]).tolist() for batch in loader]

    @case
    def no_sharding():
        loader = infeed.Loader(numbers(9).shard().batch(4, valid="valid"), even="pad")
        return [[int(batch["valid"].sum()) for batch in loader], len(loader.gather_states())]

    @case
    def divided_by_the_user():
        own = infeed.from_arrays({"id": 100 * index + np.arange(4)}).shard(0, 1).batch(2)
        saved, loader = load(own), load(own)
        next(iter(saved))
        loader.load_state_dict(saved.gather_states())
        return ids(loader)

    @case
    def state_before_a_refusal():
        loader = load(numbers(14).shard().batch(4))
        batches = iter(loader)
        next(batches)
        before = loader.state_dict()
        try:
            next(batches)
        except infeed.Error:
            return loader.state_dict() == before
        return None

    @case
    def replicas_differ():
        return ids(load(numbers().shard().shuffle(16, seed=index).batch(4), model_parallel))

    @case
    def shard_of_replicas():
        load(numbers().shard(index, 2).batch(4), model_parallel)


def refused(name, make):
    def iterate():
        return len(list(make()))

    iterate.__name__ = name
    case(iterate)


def in_epoch(loader, epoch):
    loader.set_epoch(epoch)
    return loader


def mistakes():
    sharded = numbers().shard()
    named = infeed.from_arrays({"name": ["a"] * 8}).shard()
    packed = lists().pack("tokens", 8, split=True, cumulative_lengths="ends")
    unequal = NamedSharding(Mesh(devices[:3], ("data",)), P("data"))
    other = devices[2 * (1 - index)]
    for name, make in {
        "no_shard": lambda: load(numbers().batch(4)),
        "wrong_rank": lambda: load(numbers().shard(1 - index, 2).batch(4)),
        "no_even": lambda: load(numbers(17).shard().batch(4), even=False),
        "lengths": lambda: load(lists().batch(2)),
        "undeclared_lengths": lambda: load(lists().map(dict).batch(2)),
        "short_batch": lambda: load(numbers(14).shard().batch(4)),
        "unequal_last_batches": lambda: load(numbers(13).shard().batch(4)),
        "strings": lambda: load(named.batch(2)),
        "ragged": lambda: load(lists().batch(2, ragged="tokens")),
        "records": lambda: load(sharded),
        "cumulative_lengths": lambda: load(packed.batch(2, valid="valid"), even="pad"),
        "other_axis": lambda: load(sharded.batch(4).map(lambda b: b | {"w": np.ones(2, "f")})),
        "too_wide": lambda: load(infeed.from_arrays({"id": [2**40] * 4}).shard().batch(2)),
        "epochs": lambda: in_epoch(load(sharded.batch(4)), index),
        "seeds": lambda: load(numbers().shuffle_global(index).shard().batch(4)),
        "ends_early": lambda: load(numbers(4 + 2 * index).shard(0, 1).batch(2, valid="valid")),
        "unequal_parts": lambda: load(sharded.batch(4), unequal),
        "foreign_mesh": lambda: load(sharded, NamedSharding(Mesh([other], ("data",)), P())),
        "foreign_device": lambda: load(sharded, SingleDeviceSharding(other)),
    }.items():
        refused(name, make)


if jax.process_count() == 4:
    four_processes()
else:
    shapes_and_ranks()
    mistakes()
