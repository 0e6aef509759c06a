"""Ranks that are real processes, with gloo on loopback.

The second test runs this file, which imports PyTorch once and then forks the ranks.
"""

import datetime
import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import infeed

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/many_ranks.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", EXAMPLE, *arguments]
    env = os.environ | LOOPBACK
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def test_three_ranks_crash_and_two_finish_the_epoch(tmp_path):
    crashed = torchrun(3, tmp_path, "--crash-at=25")
    assert (crashed.returncode, crashed.stdout) == (1, ""), crashed.stderr
    assert "SIGKILL" in crashed.stderr
    resumed = torchrun(2, tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.splitlines()[:3] == [
        "Resuming on 2 ranks, after step 20",
        "Trained on 3000 records, each 1 to 1 times",
        "Evaluated 501 records, each 1 to 1 times",
    ]
    assert float(re.search(r"Accuracy: (.*)%", resumed.stdout)[1]) > 90


def test_warnings_interrupts_and_lost_peers(tmp_path):
    command = [sys.executable, __file__, tmp_path]
    assert subprocess.run(command, env=os.environ | LOOPBACK, timeout=300).returncode == 0


def numbers(count=1001):
    return infeed.from_arrays({"id": np.arange(count)})


def warns_once(rank, early):
    for dataset, options, expected in [
        (numbers().shard(), {}, ["different numbers of batches"]),
        (numbers(1000).shard().filter(bool), {}, ["different numbers of batches"]),
        (early, {}, ["before torch.distributed"]),
        (numbers().shard(), {"even": "stop"}, []),
        (numbers().shard(), {"steps": 3}, []),
        (numbers().shard().repeat(), {}, []),
        (numbers(1000).shard(), {}, []),
        (numbers(), {}, []),
    ]:
        loader = infeed.Loader(dataset, **options)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            next(iter(loader))
            next(iter(loader))
        assert len(caught) == len(expected), (dataset, options)
        assert all(text in str(caught[0].message) for text in expected)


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
    early = numbers().shard()
    timeout = datetime.timedelta(seconds=seconds)
    dist.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    for check in checks:
        check(rank, early)


def main():
    together = [warns_once, shares_the_loop_with_collectives, ctrl_c_costs_nothing, a_peer_dies]
    for checks, seconds in (together, 120), ([a_peer_stalls], 3):
        arguments = Path(sys.argv[1], f"store-{seconds}"), checks, seconds
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run_rank, args=(rank, *arguments)) for rank in (0, 1)]
        for process in ranks:
            process.start()
        ranks[0].join(200)
        code = ranks[0].exitcode
        for process in ranks:
            process.kill()
        assert code == 0


if __name__ == "__main__":
    main()
