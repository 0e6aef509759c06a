"""Ranks that are real processes, with gloo on loopback.

Importing PyTorch is most of their cost, so all but the resumed job's are forked from one server.
"""

import collections
import datetime
import itertools
import multiprocessing
import os
import re
import runpy
import signal
import socket
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.distributed.run

import infeed

pytestmark = pytest.mark.serial  # Ranks meet on a port that was free, and within short time limits.
ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/many_ranks.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    ["pytest", "torch._dynamo", "torch.distributed.checkpoint", "torch.distributed.run"]
)


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)


def exit_code(*processes):
    """That of the first, after which the others are ended."""
    try:
        for process in processes:
            process.start()
        processes[0].join(200)
        return processes[0].exitcode
    finally:
        for process in filter(SERVER.Process.is_alive, processes):
            process.kill()


def run_torchrun(arguments, out, err):
    with out.open("w") as stdout, err.open("w") as stderr:
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
    torch.distributed.run.main(arguments)


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = ["--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)]
    logs = folder / "out", folder / "err"
    code = exit_code(SERVER.Process(target=run_torchrun, args=(arguments, *logs)))
    return code, *(log.read_text() for log in logs)


def test_three_ranks_crash_and_two_finish_the_epoch(tmp_path):
    forked = "--nproc-per-node=3", "--run-path", "--start-method=fork"
    code, out, err = torchrun(tmp_path, *forked, EXAMPLE, tmp_path, "--crash-at=25")
    # torchrun reports whichever rank it first finds dead, which may be one that lost its peer.
    assert (code, out) == (1, "Killing rank 1 after step 25\n"), err
    code, out, err = torchrun(tmp_path, "--nproc-per-node=2", EXAMPLE, tmp_path)
    assert code == 0, err
    assert out.splitlines()[:3] == [
        "Resuming on 2 ranks, after step 20",
        "Trained on 3000 records, each 1 to 1 times",
        "Evaluated 501 records, each 1 to 1 times",
    ]
    assert float(re.search(r"Accuracy: (.*)%", out)[1]) > 90


FORKED = "--nproc-per-node=2", "--run-path", "--start-method=fork"


@pytest.mark.parametrize("group", [False, True])
def test_the_readmes_ranks_get_different_records(tmp_path, monkeypatch, group):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    script = tmp_path / "readme.py"
    script.write_text(
        "import os, torch.distributed as dist\n"
        + ("dist.init_process_group('gloo')\n" if group else "")
        + code
        + f"    with open({str(tmp_path)!r} + '/rank' + os.environ['RANK'], 'a') as file:\n"
        + "        print(*(''.join(map(chr, row)) for row in batch['input_ids']), file=file)\n"
    )
    status, _, err = torchrun(tmp_path, *FORKED, script)
    assert status == 0, err
    # Its ids are ASCII codes, and 0 ends a document. Only whole documents count.
    texts = [(tmp_path / f"rank{rank}").read_text() for rank in range(2)]
    first, second = (set(re.findall(r"\0Document(\d+)(?=\0)", text)) for text in texts)
    assert [text.count("\n") for text in texts] == [8, 8]
    assert min(len(first), len(second)) > 500
    assert first.isdisjoint(second)


def test_fashion_mnist_trains_one_model_on_two_ranks(tmp_path):
    arguments = tmp_path, "--images=12800", "--epochs=2"
    code, out, err = torchrun(tmp_path, *FORKED, ROOT / "examples/fashion_mnist.py", *arguments)
    assert code == 0, err
    first, second = re.findall(r"Test accuracy: (.*?)%", out)
    assert first == second and float(first) > 78
    checkpoint = torch.load(tmp_path / "checkpoint.pt")
    assert [state["rank"] for state in checkpoint["data"]] == [0, 1]
    assert 96 <= checkpoint["schedule"]["last_epoch"] <= 100


def test_the_language_model_trains_on_two_ranks(tmp_path):
    arguments = ROOT / "examples/packed_language_model.py", ROOT / "LICENSE", tmp_path, "--steps=20"
    code, out, err = torchrun(tmp_path, *FORKED, *arguments)
    assert code == 0, err
    first, second = re.findall(r"Loss: (.*?) untrained, (.*?) trained", out)
    assert first == second and float(first[1]) < float(first[0]) - 0.5
    assert len(list(tmp_path.glob("checkpoint-20/infeed_state_*.json"))) == 2


def tokens_trained_on(folder, world, rank, steps):
    """Of the pre-training example: the rank's inputs and their sources, less padding."""
    batches = [torch.load(folder / f"batch-{world}-{rank}-{step}.pt") for step in steps]
    inputs, targets, sources = (
        torch.cat([batch[name] for batch in batches]).numpy()
        for name in ("input_ids", "targets", "source")
    )
    return np.hstack([inputs, targets[:, -1:]]), sources


def test_pretraining_goes_on_with_other_ranks_and_weights(tmp_path):
    example = ROOT / "examples/pretraining.py"
    command = (
        "--run-path",
        "--start-method=fork",
        example,
        tmp_path,
        "--steps=100",
        "--keep-batches",
    )
    code, before, err = torchrun(tmp_path, "--nproc-per-node=4", *command, "--crash-at=53")
    assert code == 1 and before.endswith("Killing rank 1 after step 53\n"), err
    code, after, err = torchrun(
        tmp_path, "--nproc-per-node=2", *command, "--weights", 0.2, 0.3, 0.5
    )
    assert code == 0 and after.startswith("Resuming on 2 ranks, after step 50"), err
    tenths = re.findall(r"loss (.*); web (.*)%, code (.*)%, books (.*)%", before + after)
    losses, shares = np.hsplit(np.array(tenths, float), [1])
    assert np.abs(shares - ([[60, 30, 10]] * 5 + [[20, 30, 50]] * 5)).max() < 1
    assert losses[-1] < losses[0] / 2

    # The model: what each old rank's share of each corpus holds, in order.
    read_corpora = runpy.run_path(str(example))["read_corpora"]

    def records(rank, name):
        ds = infeed.mix({name: read_corpora(tmp_path, rank, 4)[name]}, [1])
        return collections.deque(record["tokens"].tolist() for record in ds)

    names = "web", "code", "books"
    queues = [[records(rank, name) for name in names] for rank in range(4)]

    def follow(tokens, sources, choices):
        """Every token must be the next of a record that is first in one of the queues."""
        width = tokens.shape[1]
        real = np.hstack([sources >= 0, tokens[:, -1:] >= 0]).ravel()
        places = np.flatnonzero(real)
        flat, at = tokens.ravel()[real].tolist(), 0
        while at < len(flat):
            row, column = divmod(places[at], width)
            # A row's last token is only a target, and so has no source.
            possible = [sources[row, column]] if column < width - 1 else range(len(names))
            (queue, *_) = (
                each
                for each in (choice[source] for choice in choices for source in possible)
                if each and each[0][: len(flat) - at] == flat[at : at + len(each[0])]
            )
            record = queue.popleft()
            if rest := record[len(flat) - at :]:
                queue.appendleft(rest)
            at += len(record)

    for rank in range(4):
        follow(*tokens_trained_on(tmp_path, 4, rank, range(1, 51)), [queues[rank]])
    saved = [[len(queue) for queue in each] for each in queues]
    for rank in range(2):
        follow(*tokens_trained_on(tmp_path, 2, rank, range(51, 101)), queues[2 * rank :][:2])
    # A new rank finishes the record that each of its two old ranks had cut, and then reads their
    # shares one after the other.
    taken = np.array(saved) - [[len(queue) for queue in each] for each in queues]
    for first, second, counts in zip(queues[::2], taken[1::2], taken[::2], strict=True):
        assert second.sum() >= 1 and (counts > 100).all()
        assert all(count <= 1 or not queue for count, queue in zip(second, first, strict=True))


def test_mistakes_interrupts_checkpoints_and_lost_peers(tmp_path):
    together = [refuses_what_would_hang_or_repeat, shares_the_loop_with_collectives]
    together += [ctrl_c_costs_nothing, checkpoints_keep_every_rank, a_peer_dies]
    for checks, seconds in (together, 120), ([a_peer_stalls], 3):
        arguments = tmp_path / f"store-{seconds}", checks, seconds
        ranks = [SERVER.Process(target=run_rank, args=(rank, *arguments)) for rank in (0, 1)]
        assert exit_code(*ranks) == 0


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_state_taken_beforehand_does_not_start_the_epoch_again(tmp_path):
    loader = infeed.Loader(numbers())
    next(iter(loader))
    dcp.save({"data": loader.state_dict()}, checkpoint_id=tmp_path)
    with pytest.raises(dcp.CheckpointException, match=r"Missing key.*data\.position"):
        dcp.load({"data": infeed.Loader(numbers()).state_dict()}, checkpoint_id=tmp_path)


def numbers(count=1001):
    return infeed.from_arrays({"id": np.arange(count)})


def refuses_what_would_hang_or_repeat(rank, early):
    for dataset, options, expected in [
        (numbers().shard(), {}, "different numbers of batches"),
        (numbers(1000).shard().filter(bool), {}, "different numbers of batches"),
        (early, {}, "took this process for rank 0 of 1"),
        (numbers(), {}, "has no shard"),
    ]:
        with pytest.raises(infeed.Error, match=expected):
            iter(infeed.Loader(dataset, **options))
    for dataset, options in [
        (numbers().shard(), {"even": "stop"}),
        (numbers().shard(), {"steps": 3}),
        (numbers().shard().repeat(), {}),
        (numbers(1000).shard(), {}),
        (numbers().shard(0, 1), {}),
    ]:
        loader = infeed.Loader(dataset, **options)
        with warnings.catch_warnings(action="error"):
            next(iter(loader))
            next(iter(loader))


def shares_the_loop_with_collectives(rank, _):
    dataset = numbers().shard().filter(lambda record: rank == 0 or record["id"] % 3 == 0)
    loader = infeed.Loader(dataset.batch(2, valid="valid"), framework="torch", even="pad")
    for _ in range(2):
        pending = []
        for step, _ in enumerate(loader):
            value = torch.tensor(step + rank)
            pending.append((value, dist.all_reduce(value, async_op=True)))
        assert len(pending) >= 250
        assert all(work.wait() and value == 2 * i + 1 for i, (value, work) in enumerate(pending))
    assert loader.gather_states()[rank] == loader.state_dict()


def ctrl_c_costs_nothing(rank, _):
    loader = infeed.Loader(numbers().shard(), even="stop")
    for _ in range(2):  # While the group is made, and in an all-reduce.
        records = iter(loader)
        if rank == 0:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                next(records)
        dist.barrier()
        assert len(list(records)) == 500


class Wrapper:
    def __init__(self, loader):
        self.loader = loader

    def state_dict(self):
        return {"data": self.loader.state_dict()}

    def load_state_dict(self, state):
        self.loader.load_state_dict(state["data"])


def checkpoints_keep_every_rank(rank, _):
    datasets = numbers().shard().shuffle(50), numbers(100 + rank).shard(0, 1).shuffle(50, seed=rank)
    for number, dataset in enumerate(datasets):
        loader, resumed = (infeed.Loader(dataset, even="stop") for _ in range(2))
        records = iter(loader)
        list(itertools.islice(records, 7))
        saving = dcp.async_save({"all": Wrapper(loader)}, checkpoint_id=f"saved-{number}")
        rest = [record["id"] for record in records]
        saving.result()
        dcp.load({"all": Wrapper(resumed)}, checkpoint_id=f"saved-{number}")
        assert [record["id"] for record in resumed] == rest


def a_peer_dies(rank, _):
    records = iter(infeed.Loader(numbers().shard().repeat().batch(1), even="stop"))
    next(records)
    dist.barrier()
    if rank == 1:
        os._exit(0)
    with pytest.raises(infeed.Error, match="Unavailable: Another rank has died"):
        list(records)


def a_peer_stalls(rank, _):
    loader = infeed.Loader(numbers().shard(), even="stop")
    list(loader)
    if rank == 1:
        time.sleep(300)
    with pytest.raises(infeed.Error, match="Unavailable: Another rank has died"):
        list(loader)


def run_rank(rank, store, checks, seconds):
    os.chdir(store.parent)
    # A run in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    early = numbers().shard()
    timeout = datetime.timedelta(seconds=seconds)
    dist.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    for check in checks:
        check(rank, early)
