"""Mistakes with ranks are errors, in real processes over gloo on loopback."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import infeed

PRELUDE = """
import datetime, json, os, sys
import numpy as np, torch, torch.distributed as dist
import infeed

rank, world, folder = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
numbers = infeed.from_arrays({"id": np.arange(1000)})
results = {}


def set_up():
    dist.init_process_group(
        "gloo",
        f"file://{folder}/store",
        rank=rank,
        world_size=world,
        timeout=datetime.timedelta(seconds=60),
    )


def train(loader, group=None):
    '''The ids of a pass, with a collective in each step.'''
    ids = []
    for batch in loader:
        dist.all_reduce(torch.zeros(1), group=group)
        ids += np.ravel(batch["id"]).tolist()
    return ids


def case(function):
    try:
        results[function.__name__] = function()
    except infeed.Error as error:
        results[function.__name__] = str(error)
    with open(f"{folder}/{rank}.json", "w") as file:
        json.dump(results, file)
    if dist.is_initialized() and not function.__name__.startswith("last"):
        dist.barrier()
"""


def run_ranks(folder, world, code):
    """By case, each rank's result or error."""
    script = folder / "ranks.py"
    script.write_text(PRELUDE + textwrap.dedent(code))
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "JAX_PLATFORMS": "cpu"}
    commands = ([sys.executable, script, str(rank), str(world), folder] for rank in range(world))
    processes = [subprocess.Popen(command, env=env) for command in commands]
    try:
        assert [process.wait(180) for process in processes] == [0] * world
    finally:
        for process in processes:
            process.kill()
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(world)]
    return {name: [each.get(name) for each in ranks] for name in ranks[0]}


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    code = """
    from unittest import mock
    early = numbers.shard()
    set_up()

    def good(**options):
        return infeed.Loader(numbers.shard().shuffle(50, seed=rank).batch(4), **options)

    @case
    def no_shard():
        return train(infeed.Loader(numbers.batch(4)))

    @case
    def no_shard_with_even():
        return train(infeed.Loader(numbers.batch(4), even="stop"))

    @case
    def no_shard_with_steps():
        return train(infeed.Loader(numbers.batch(4), steps=5))

    @case
    def no_shard_on_one_input():
        return train(infeed.Loader(infeed.mix([numbers.shard(), numbers], [1, 1]), steps=5))

    @case
    def shard_too_early():
        return train(infeed.Loader(early.batch(4)))

    @case
    def a_look_on_one_rank():
        loader = good()
        if rank == 0:
            next(iter(loader))
        return train(loader)

    @case
    def a_look_on_one_rank_with_steps():
        loader = good(steps=20)
        if rank == 0:
            next(iter(loader))
        return train(loader)

    @case
    def a_longer_look_before_a_short_pass():
        loader = infeed.Loader(numbers.shard().shuffle(50).batch(20))
        if rank == 0:
            list(zip(range(3), loader))
        return train(loader)

    @case
    def a_shuffle_on_one_rank():
        dataset = numbers.shard().shuffle(50) if rank else numbers.shard()
        return train(infeed.Loader(dataset.batch(4)))

    @case
    def a_whole_pass_on_one_rank():
        loader = good()
        if rank == 0:
            list(loader)
        dist.barrier()
        return train(loader)

    @case
    def seeds_differ():
        ds = numbers.shuffle_global(seed=42 + rank).shard().batch(4)
        return train(infeed.Loader(ds, steps=20))

    @case
    def seeds_of_a_split_differ():
        return train(infeed.Loader(numbers.shard().split([9, 1], rank)[0], steps=20))

    @case
    def files_differ():
        ds = infeed.from_arrays({"id": np.arange(1000) + rank}).shard()
        return train(infeed.Loader(ds, steps=20))

    @case
    def worlds_differ():
        return train(infeed.Loader(numbers.shard(rank, 2 + rank), steps=20))

    @case
    def local_rank():
        return train(infeed.Loader(numbers.shard(0, 2).batch(4), steps=20))

    @case
    def epochs_differ():
        loader = good()
        loader.set_epoch(3 * rank)
        return train(loader)

    @case
    def uneven():
        return train(infeed.Loader(numbers.shard().filter(lambda r: r["id"] < 101)))

    @case
    def good_uneven():
        ds = numbers.shard().filter(lambda r: r["id"] % 2 or r["id"] < 6).batch(4)
        loader = infeed.Loader(ds, even=False)
        return [[n for batch in loader for n in batch["id"].tolist()] for _ in range(3)][-1]

    @case
    def good_replicated():
        return train(infeed.Loader(numbers.shard(0, 1).batch(100)))

    @case
    def good_peek():
        loader = good(even=None)
        if rank == 0:
            loader.peek()
        return [train(loader), train(loader)][1]

    @case
    def good_look_and_set_epoch():
        loader = good()
        if rank == 0:
            list(zip(range(10), loader))
        return [loader.set_epoch(epoch) or train(loader) for epoch in range(3)][-1]

    @case
    def good_break():
        loader = good()
        for steps in 1, 3, 40:
            train(batch for _, batch in zip(range(steps), loader))
        return train(loader)

    @case
    def good_alone():
        if rank == 0:
            assert len(list(good())) == 125
        return train(good())

    @case
    def no_interface():
        with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="absent0"):
            return train(good(even="stop"))

    @case
    def no_gloo():
        with mock.patch.object(dist, "new_group", side_effect=ValueError("built without gloo")):
            return good().gather_states()

    @case
    def last_a_look_on_one_rank_with_even():
        infeed._rank_watch._WAIT_AFTER_ONE_STEP_SECONDS = 1
        loader = infeed.Loader(numbers.shard().batch(4), even="stop")
        if rank == 0:
            next(iter(loader))
        try:
            return train(loader)
        except RuntimeError:  # Rank 0 has ended.
            return None

    os._exit(0)
    """
    return run_ranks(tmp_path_factory.mktemp("two"), 2, code)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("no_shard", "shard(0, 1)"),
        ("no_shard_with_even", "shard(0, 1)"),
        ("no_shard_with_steps", "shard(0, 1)"),
        ("no_shard_on_one_input", "shard(0, 1)"),
        ("shard_too_early", "rank 0 of 1, but it is now rank"),
        ("a_look_on_one_rank", "epochs 0 and 1"),
        ("a_look_on_one_rank_with_steps", "peek()"),
        ("a_longer_look_before_a_short_pass", "epochs 0 and 1"),
        ("a_shuffle_on_one_rank", "Shuffle"),
        ("a_whole_pass_on_one_rank", "epochs 0 and 1"),
        ("seeds_differ", "ShuffleGlobal(seed=43)"),
        ("seeds_of_a_split_differ", "Split("),
        ("files_differ", "FromArrays("),
        ("worlds_differ", "disagree on their number"),
        ("local_rank", "global rank, not its local one"),
        ("epochs_differ", "epochs 0 and 3"),
        ("uneven", "even=False"),
    ],
)
def test_every_rank_gets_the_error(two, case, words):
    assert [words in str(result)[:600] for result in two[case]] == [True, True], str(two[case])[
        :900
    ]


def test_with_even_the_rank_that_looked_gets_it(two):
    assert "peek()" in two["last_a_look_on_one_rank_with_even"][0]


@pytest.mark.parametrize(
    "case", ["good_peek", "good_look_and_set_epoch", "good_break", "good_alone"]
)
def test_what_is_right_is_let_through(two, case):
    assert sorted(two[case][0] + two[case][1]) == list(range(1000))


def test_ranks_may_say_that_they_differ_or_are_alike(two):
    assert [len(ids) for ids in two["good_uneven"]] == [3, 500]
    assert two["good_replicated"] == [list(range(1000))] * 2


def test_a_group_gives_the_share_and_serves_even_and_gather_states(tmp_path):
    code = """
    from torch.distributed.device_mesh import init_device_mesh
    set_up()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    ds = infeed.from_arrays({"id": np.arange(41)})

    @case
    def shares():
        return train(infeed.Loader(ds.shard(group=mesh["dp"]).batch(4), even="stop"))

    @case
    def one_group_alone():
        group = mesh["dp"].get_group()
        if mesh["tp"].get_local_rank() == 0:
            loader = infeed.Loader(ds.shard(group=group).batch(4, valid="v"), even="pad")
            steps = len(train(loader, group)) // 4
            return steps, [(each["rank"], each["world"]) for each in loader.gather_states()]

    @case
    def explicit_shares_of_replicas():
        return train(infeed.Loader(numbers.shard(rank // 2, 2), steps=6))

    @case
    def whole_mesh():
        ds.shard(group=mesh)

    os._exit(0)
    """
    results = run_ranks(tmp_path, 4, code)
    assert results["shares"] == [list(range(first, 40, 2)) for first in (0, 0, 1, 1)]
    assert results["one_group_alone"] == [[6, [[0, 2], [1, 2]]], None] * 2
    assert results["explicit_shares_of_replicas"] == [list(range(n, 12, 2)) for n in (0, 0, 1, 1)]
    assert "mesh['dp']" in results["whole_mesh"][0]


@pytest.mark.parametrize("case", ["no_interface", "no_gloo"])
def test_a_group_that_cannot_be_set_up_gives_the_cause(two, case):
    for message in two[case]:
        assert "could not be set up" in message and "GLOO_SOCKET_IFNAME" in message
        assert ("absent0" if case == "no_interface" else "built without") in message
        assert "died" not in message


def test_jax_distributed_gives_the_share(tmp_path):
    code = """
    import jax, socket, time
    if rank == 0:
        with socket.create_server(("127.0.0.1", 0)) as server:
            infeed.write_file(f"{folder}/port", b"%d" % server.getsockname()[1])
    while not os.path.exists(f"{folder}/port"):
        time.sleep(0.05)
    address = "127.0.0.1:" + open(f"{folder}/port").read()
    jax.distributed.initialize(
        address, world, rank, cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )

    @case
    def sharded():
        dataset = infeed.from_arrays({"id": np.arange(6)}).shard()
        return [int(record["id"]) for record in infeed.Loader(dataset)]

    @case
    def unsharded():
        infeed.Loader(numbers)

    @case
    def first_device():
        loader = infeed.Loader(numbers.shard(), framework="jax", device=jax.devices()[0])
        return loader.peek()["id"].device.id
    """
    results = run_ranks(tmp_path, 2, code)
    assert results["sharded"] == [[0, 2, 4], [1, 3, 5]]
    assert all("one of 2 ranks" in error for error in results["unsharded"])
    assert results["first_device"][0] == 0
    assert "jax.local_devices()" in results["first_device"][1]


@pytest.mark.parametrize("how", ["no shard", "shard()", "by worker"])
def test_the_workers_of_a_dataloader_do_not_each_give_every_record(how):
    torch = pytest.importorskip("torch")

    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            ds = infeed.from_arrays({"id": np.arange(10)})
            if how == "by worker":
                ds = ds.shard(torch.utils.data.get_worker_info().id, 2)
            try:
                return (int(r["id"]) for r in infeed.Loader(ds.shard() if how == "shard()" else ds))
            except infeed.Error as error:
                return iter([str(error)])

    got = sorted(torch.utils.data.DataLoader(Wrapped(), batch_size=None, num_workers=2))
    if how == "by worker":
        assert got == list(range(10))
    else:
        assert len(got) == 2 and all("2 workers would give the same" in each for each in got)
