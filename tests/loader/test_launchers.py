"""What a process can tell of its ranks by itself. tests/integrations has real ones."""

import itertools
import os
import pickle
import subprocess

import numpy as np
import pytest
from layouts import all_ids
from support import plain, raises

import infeed

SRUN = {"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "0"}
PTY = SRUN | {"SLURM_PTY_PORT": "40000"}


@pytest.fixture
def launch(monkeypatch):
    def launch(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return launch


def numbers():
    return infeed.from_arrays({"id": np.arange(16)})


def share():
    state = infeed.Loader(numbers().shard()).state_dict()
    return state["rank"], state["world"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PMI_RANK": "2", "PMI_SIZE": "3", "MPI_LOCALNRANKS": "3"}, (2, 3)),
        ({"HOROVOD_RANK": "1", "HOROVOD_SIZE": "4"}, (1, 4)),
        ({"MV2_COMM_WORLD_RANK": "3", "MV2_COMM_WORLD_SIZE": "4"}, (3, 4)),
        (SRUN, (0, 8)),
        (PTY, (0, 1)),
        (PTY | {"PMI_RANK": "0", "PMI_SIZE": "8"}, (0, 1)),
        (PTY | {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, (1, 2)),
        (PTY | {"RANK": "1", "WORLD_SIZE": "2"}, (1, 2)),
        (PTY | {"SLURM_TASK_PID": str(os.getpid())}, (0, 8)),
        (PTY | {"SLURM_PROCID": "5"}, (5, 8)),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, (0, 1)),
    ],
)
def test_shard_finds_its_share(launch, variables, expected):
    launch(variables)
    assert share() == expected


def test_a_process_under_a_real_shell_of_srun_is_alone(launch):
    with subprocess.Popen(
        ["bash", "--norc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as shell:
        shell.stdin.write(b"echo\n")
        shell.stdin.flush()
        shell.stdout.readline()
        launch(PTY | {"SLURM_TASK_PID": str(shell.pid)})
        assert share() == (0, 1)


@pytest.mark.parametrize("options", [{}, {"steps": 5}, {"even": "stop"}])
def test_a_source_that_nobody_shards_is_refused_under_a_launcher(launch, options):
    early = infeed.Loader(numbers(), **options)
    launch({"RANK": "1", "WORLD_SIZE": "2"})
    for start in lambda: infeed.Loader(numbers(), **options), early.__iter__, numbers().__iter__:
        with raises("FailedPrecondition", r"from_arrays.*test_launchers.py.*shard\(0, 1\)"):
            start()
    assert all_ids(infeed.Loader(numbers().shard(0, 1), **options))[:5] == [0, 1, 2, 3, 4]


def test_so_is_one_input_of_a_mix_with_or_without_one():
    with raises("InvalidArgument", r"has no shard.*shard\(0, 1\)"):
        infeed.Loader(infeed.mix([numbers().shard(1, 2), numbers()], [1, 1]))
    ds = infeed.mix([numbers().shard(0, 1), numbers().shard(1, 2)], [1, 1], until="all")
    loader = infeed.Loader(ds)
    assert sorted(all_ids(loader)) == sorted([*range(16), *range(1, 16, 2)])
    assert (loader.state_dict()["rank"], loader.state_dict()["world"]) == (1, 2)


def test_an_input_that_the_user_divides_stays_whole_on_other_ranks():
    def build(*share):
        own = infeed.from_arrays({"id": np.arange(100, 116)}).shard(0, 1)
        return infeed.concatenate([numbers().shard(*share), own])

    loaders = [infeed.Loader(build(rank, 2)) for rank in range(2)]
    ids = [n for loader in loaders for n in all_ids(itertools.islice(loader, 3))]
    states = [loader.state_dict() for loader in loaders]
    for rank in range(3):
        loader = infeed.Loader(build(rank, 3))
        loader.load_state_dict(states)
        ids += all_ids(loader)
    assert sorted(ids) == sorted([*range(16), *range(100, 116), *range(100, 116)])


def test_even_keeps_the_length_of_a_process_that_is_alone(launch):
    for ds in numbers().shard(), numbers().shard(0, 1):
        assert len(infeed.Loader(ds.batch(3), even="stop")) == 6
    launch({"RANK": "0", "WORLD_SIZE": "2"})
    with pytest.raises(TypeError):
        len(infeed.Loader(numbers().shard(0, 1), even="stop"))


def test_a_queue_is_each_ranks_own(launch):
    launch({"RANK": "1", "WORLD_SIZE": "2"})
    queue = infeed.FIFOQueue("int64", [[]])
    queue.enqueue_many(np.arange(3))
    queue.close()
    assert all_ids(infeed.from_queue(queue, "id")) == [0, 1, 2]


def test_a_shard_of_one_fits_anywhere_and_need_not_match_a_state():
    iterable = infeed.from_iterable(lambda: ({"id": n} for n in range(16)))
    for ds in numbers().shuffle(4), iterable.take(12), numbers().batch(2):
        for saved, loaded in itertools.permutations([ds, ds.shard(0, 1)]):
            first, second = infeed.Loader(saved), infeed.Loader(loaded)
            elements = iter(first)
            next(elements)
            second.load_state_dict(first.state_dict())
            assert all_ids(second) == all_ids(elements)
    infeed.from_queue(infeed.FIFOQueue("int64"), "id").shard(0, 1)


def test_a_shard_that_looks_for_a_launcher_is_as_strict_without_one():
    with raises("InvalidArgument", "must come before shuffle"):
        numbers().shuffle(4).shard()


def test_a_shard_that_found_no_launcher_is_refused_once_there_is_one(launch):
    pickled = pickle.dumps(numbers().shard())
    launch({"RANK": "1", "WORLD_SIZE": "2"})
    with raises("FailedPrecondition", "rank 0 of 1, but it is now rank 1 of 2"):
        infeed.Loader(pickle.loads(pickled))


@pytest.mark.parametrize("steps", [None, 3])
def test_peek_moves_nothing(steps):
    ds = numbers().shuffle(16).map(dict).batch(4)
    loader, undisturbed = infeed.Loader(ds, steps=steps), infeed.Loader(ds, steps=steps)
    peeked, taken = [loader.peek()], []
    for _ in range(3):
        for batch in loader:
            state = loader.state_dict()
            taken.append(batch)
            peeked.append(loader.peek())
            assert loader.state_dict() == state
    assert plain(taken) == plain(peeked[:-1]) == plain([b for _ in range(3) for b in undisturbed])
    assert loader.stats().elements == len(taken)
    with raises("OutOfRange"):
        infeed.Loader(numbers().take(0)).peek()


def test_peek_involves_no_other_rank():
    loader = infeed.Loader(numbers().shard(1, 2), even="stop", all_reduce=pytest.fail)
    assert loader.peek()["id"] == 1
