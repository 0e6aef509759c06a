"""infeed.ray.Loader on a cluster. tests/workers/test_remote_workers.py has more pipelines."""

import gc
import itertools
import json
import os
import random
import re
import runpy
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import ray
from on_workers import augmented, check_same_run, digest, photos, random_pipeline, wait_until
from support import ROOT, column, raises

import infeed
import infeed.ray


def numbers(count):
    return infeed.from_arrays({"id": np.arange(count)})


def actors():
    """Their process ids. This namespace has no other cluster's."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().startswith(b"ray::InfeedWorker"):
                found.append(int(process.name))
        except OSError:
            continue
    return sorted(found)


@pytest.fixture(autouse=True)
def no_actor_is_left():
    yield
    gc.collect()
    wait_until(lambda: not actors())


@pytest.mark.filterwarnings("ignore:skip.. after shuffle", "ignore:.*runs at the trainer")
@pytest.mark.parametrize("seed", range(6))
def test_a_random_pipeline_has_the_batches_and_states_of_threads(seed, tmp_path):
    ds, chance = random_pipeline(seed, tmp_path), random.Random(seed)
    steps = chance.choice([None, 7])
    remote = infeed.ray.Loader(ds, workers=seed % 3 + 1, steps=steps)
    check_same_run(infeed.Loader(ds, steps=steps), remote, chance, resumes=2)


def test_each_record_is_worked_on_once_and_seeded_as_in_a_process(tmp_path):
    def draw(record):
        with open(tmp_path / str(os.getpid()), "a") as calls:
            calls.write(f"{record['id']}\n")
        return {"x": [random.random(), np.random.random(), hash("text") % 1000]}

    loader = infeed.ray.Loader(numbers(300).map(draw), workers=2)
    drawn = column(loader, "x")

    def both_work():
        """A pass does not wait for an actor that is still starting."""
        for file in tmp_path.iterdir():
            file.unlink()
        list(loader)
        calls = [file.read_text().split() for file in tmp_path.iterdir()]
        assert sorted(int(n) for each in calls for n in each) == list(range(300))
        return len(calls) == 2

    wait_until(both_work)
    assert drawn == column(numbers(300).map(draw, processes=1), "x")


def test_actors_and_then_a_node_are_killed_at_random(cluster):
    ds = augmented(photos(1500, side=200).shuffle(100), side=160).batch(10)
    expected = digest(infeed.Loader(ds))
    chance = random.Random(5)
    *actor_steps, node_step = sorted(chance.sample(range(10, 120), 4))

    def disturbed(loader):
        for step, batch in enumerate(loader):
            if step in actor_steps:
                wait_until(actors)
                os.kill(chance.choice(actors()), signal.SIGKILL)
            if step == node_step:
                wait_until(lambda: len(actors()) == 3)
                cluster.kill(chance.choice("ab"), wait=False)
            yield batch

    loader = infeed.ray.Loader(ds, workers=3, memory=32 << 20)
    assert digest(disturbed(loader)) == expected
    assert cluster.spills() == []
    assert [op.workers for op in loader.stats().ops if op.name.startswith("DecodeImage")] == [3]


def test_a_window_larger_than_the_stores_spills_nothing(cluster):
    ds = numbers(700).map(lambda r: {"x": np.full(1 << 20, r["id"] % 251, np.uint8)}).shuffle(700)
    ends = sorted(record["x"][-1] for record in infeed.ray.Loader(ds, workers=2))
    assert ends == sorted(n % 251 for n in range(700))
    assert cluster.spills() == []


def test_an_exception_arrives_as_itself_and_a_fatal_record_is_named():
    class Odd(Exception):
        pass

    def fail(record):
        if record["id"] == 3 and record["kind"] == "raises":
            raise Odd("three")
        if record["id"] == 3:
            os._exit(1)
        return record

    def loader(kind):
        ds = infeed.from_arrays({"id": range(4), "kind": [kind] * 4}).map(fail)
        return infeed.ray.Loader(ds, workers=1)

    with pytest.raises(Odd, match=r"(?s)three.*record 3.*in fail"):
        list(loader("raises"))
    with raises("Aborted", "record 3 .*died twice"):
        list(loader("exits"))


def test_a_pass_can_be_left_while_no_actor_can_be_placed():
    options = {"resources": {"absent": 1}}
    loader = infeed.ray.Loader(numbers(3).map(dict), workers=1, actor_options=options)
    running = iter(loader)
    loader.set_epoch(1)
    with raises("FailedPrecondition", "abandoned"):
        next(running)


def test_a_wait_for_a_cpu_is_explained(monkeypatch):
    monkeypatch.setattr("infeed._actors._WARNING_SECONDS", 0.1)
    monkeypatch.setattr("infeed._actors._PLACING_SECONDS", 0.3)
    loader = infeed.ray.Loader(numbers(3).map(dict), workers=1, actor_options={"num_cpus": 99})
    with pytest.warns(UserWarning, match="another Loader's"), raises("Unavailable", "no actor"):
        list(loader)


def test_a_call_that_hangs_does_not_hold_up_the_next_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("infeed._actors._ABANDONED_SECONDS", 0.2)

    def hang_once(record):
        if record["id"] == 1 and not (tmp_path / "hung").exists():
            (tmp_path / "hung").touch()
            time.sleep(1000)
        return record

    loader = infeed.ray.Loader(numbers(5).map(hang_once), workers=1)
    next(iter(loader))
    wait_until((tmp_path / "hung").exists)
    assert column(loader, "id") == list(range(5))


def test_it_starts_no_cluster_of_its_own(cluster):
    loader = infeed.ray.Loader(numbers(10**6).map(dict), workers=1)
    running = iter(loader)
    next(running)
    ray.shutdown()
    try:
        with raises("FailedPrecondition", "Ray"):
            list(itertools.islice(running, 10**6))
        with raises("FailedPrecondition", "not connected"):
            infeed.ray.Loader(numbers(1), workers=1)
        assert not ray.is_initialized()
    finally:
        cluster.connect()


def test_the_example_trains_in_ray_trains_workers(tmp_path, monkeypatch, capsys):
    for n, record in enumerate(photos(70)):
        infeed.write_file(tmp_path / f"images/{n % 2}/{n}.jpg", record["image"])
    arguments = [tmp_path / "images", tmp_path / "runs", "--actors=1", "--epochs=2", "--side=16"]
    monkeypatch.setattr(sys, "argv", ["ray_train.py", *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples/ray_train.py"), run_name="__main__")
    metrics = json.loads(re.search("of rank 0: (.*)", capsys.readouterr().out)[1])
    assert 30 <= metrics["images"] <= 40 and metrics["seconds_on_actors"] > 0
    last = sorted((tmp_path / "runs").glob("*/checkpoint*/loader.json"))[-1]
    assert [state["epoch"] for state in json.loads(last.read_text())] == [2, 2]
