"""Callbacks in worker processes. test_worker_faults.py has what goes wrong there."""

import os
import random
import threading

import numpy as np
import pytest
from on_workers import check_same_run, random_pipeline, with_processes
from support import column, measures_memory, plain, raises

import infeed
from infeed import Loader


def numbers(count):
    return infeed.from_arrays({"id": np.arange(count)})


@pytest.mark.filterwarnings("ignore:skip.. after shuffle")
@pytest.mark.parametrize("seed", range(16))
def test_a_random_pipeline_has_the_batches_and_states_of_threads(seed, tmp_path):
    ds, chance = random_pipeline(seed, tmp_path), random.Random(seed)
    options = {"steps": chance.choice([None, None, 7])}
    in_processes = Loader(
        with_processes(ds, seed % 4 + 1), threads=chance.choice([1, 3]), **options
    )
    check_same_run(Loader(ds, **options), in_processes, chance)


def test_workers_last_across_epochs_and_serve_all_callbacks_of_their_number():
    ds = numbers(40).map(lambda r: {"first": os.getpid()}, processes=1).shuffle(4)
    loader = Loader(ds.map(lambda r: {**r, "second": os.getpid()}, processes=1))
    records = [loader.peek(), *loader, *loader]
    [worker] = {int(number) for record in records for number in record.values()}
    assert worker != os.getpid()


def test_every_kind_of_value_crosses_both_ways():
    record = {
        "bytes": b"a\0",
        "text": "\u00e9",
        "texts": [["a", ""], ["b", "cd"]],
        "json": {"a": [1, None]},
        "empty": np.zeros((0, 3), np.float16),
        "flag": True,
        "strided": np.arange(12).reshape(3, 4).T,
    }
    ds = numbers(3).map(lambda _: record).batch(2, ragged="strided")
    assert plain(list(ds.map(dict, processes=1))) == plain(list(ds))


def test_the_global_generators_follow_the_record_and_the_epoch_alone():
    def draw(record):
        import numpy  # Its `random` is first imported during a call.

        more = [random.random(), numpy.random.random(), hash("text") % 1000 / 1000 + record["id"]]
        return {"id": record["id"], "x": [*record.get("x", []), *more]}

    def run(first, second):
        loader = Loader(numbers(60).map(draw, processes=first).map(draw, processes=second))
        return np.array([column(loader, "x") for _ in range(2)])

    drawn = run(1, 1)
    np.testing.assert_array_equal(run(2, 1), drawn)
    assert len(np.unique(drawn[..., [0, 1, 3, 4]])) == 2 * 60 * 4


def test_generators_that_a_function_holds_are_seeded_too(tmp_path, monkeypatch):
    (tmp_path / "with_generator.py").write_text(
        "import random\nclass Noise:\n  def draw(own=random.Random(5)): return own.random()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import with_generator

    def run(count, seed=1):
        held = [np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)]
        draws = [each.random for each in held]
        draws += random.random, np.random.rand, lambda: with_generator.Noise.draw()
        twin = random.Random(seed)
        ds = numbers(50).map(
            lambda _: {"x": [draw() for draw in [*draws, twin.random]]}, processes=count
        )
        loader = Loader(ds)
        return np.array([column(loader, "x") for _ in range(2)])

    drawn = run(1)
    random.random()  # The trainer's own position does not count.
    np.testing.assert_array_equal(run(2), drawn)
    assert len(np.unique(drawn)) == 2 * 50 * 6
    np.testing.assert_array_equal(drawn[..., 2], drawn[..., 6])
    assert (run(1, seed=2) != drawn)[..., :3].all()


def test_too_many_generators_are_refused():
    held = [random.Random(n) for n in range(1001)]
    with raises("InvalidArgument", "1,001 random generators"):
        list(numbers(1).map(lambda _: {"x": held[0].random()}, processes=1))


def test_chunks_are_seeded_and_resume_in_their_middle():
    class Noisy:
        def __len__(self):
            return 100

        def __getitem__(self, index):
            raise AssertionError

        def __getitems__(self, indices):
            return [(index, random.random()) for index in indices]

    def loader(count, seed=0):
        return Loader(infeed.from_sequence(Noisy(), count, seed=seed).shuffle(8).batch(5))

    check_same_run(loader(1), loader(2), random.Random(0), resumes=8)
    noise = [x for seed in (0, 1) for row in column(loader(1, seed), "1") for x in row]
    assert len(set(noise)) == 200


def test_a_count_is_of_its_own_epoch():
    loader = Loader(numbers(200).filter(lambda _: random.random() < 0.5, processes=1))
    assert [loader.count(epoch) for epoch in range(3)] == [len(list(loader)) for _ in range(3)]


@pytest.mark.parametrize("memory", [None, 1 << 20])
def test_large_arrays_are_the_receivers_own(memory):
    reused = np.zeros(1 << 20, np.uint8)

    def fill(record):
        reused[:] = record["id"]
        return {"x": reused[: 1 << 20 if record["id"] % 5 else record["id"] * 999]}

    records = list(Loader(numbers(60).map(fill, processes=2), memory=memory))
    for n, record in enumerate(records):
        assert record["x"].flags.writeable
        np.testing.assert_array_equal(record["x"], fill({"id": n})["x"])


def test_a_window_may_hold_more_than_the_shared_memory():
    ds = numbers(300).map(lambda r: {"x": np.full(1 << 20, r["id"] % 251, np.uint8)}, processes=2)
    ends = [(record["x"][0], record["x"][-1]) for record in ds.shuffle(300)]
    assert sorted(ends) == sorted((n % 251, n % 251) for n in range(300))


def test_it_needs_no_dev_shm():
    def shared(_):
        with open("/proc/self/maps") as maps:
            return {"x": np.zeros(1 << 20), "maps": maps.read()}

    *_, last = numbers(4).map(shared, processes=1)
    assert "/memfd:infeed" in last["maps"] and "/dev/shm" not in last["maps"]


@measures_memory
def test_large_arrays_and_mapped_files_are_not_copied_for_each_worker(tmp_path):
    held = np.arange(8 << 20)
    with open(tmp_path / "tokens", "wb") as file:
        file.truncate(1 << 40)
    tokens = np.memmap(tmp_path / "tokens", np.uint16, "r+", offset=64)
    view = tokens[1000::3]
    view[2] = 7

    def read(_):
        with open("/proc/self/status") as status:
            [own] = [int(line.split()[1]) for line in status if line.startswith("RssAnon")]
        return {"sum": held.sum(), "tokens": view[:3], "own": own << 10}

    [record] = numbers(1).map(read, processes=1)
    assert (record["sum"], record["tokens"].tolist()) == (held.sum(), [0, 0, 7])
    assert record["own"] < held.nbytes


def test_a_mapped_file_that_has_been_replaced_is_not_read_anew(tmp_path):
    for name, first in ("a", 0), ("b", 100):
        np.save(tmp_path / name, np.arange(first, first + 3))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    os.replace(tmp_path / "b.npy", tmp_path / "a.npy")
    assert column(infeed.from_sequence(mapped, processes=1), "value") == [0, 1, 2]


def test_the_trainer_may_have_closed_its_standard_streams(run_script):
    code = """
        import os, infeed
        out = os.dup(1)
        os.closerange(0, 3)
        [record] = infeed.from_arrays({"id": [5]}).map(dict, processes=1)
        os.write(out, b"%d" % record["id"])
    """
    assert run_script(code) == "5"


def test_a_script_needs_no_guard_and_its_workers_may_print(run_script):
    code = """
        import numpy as np, infeed
        class Scale:
            factor = 3
        print("once", flush=True)
        def triple(record):
            print("called")
            return {"id": record["id"] * Scale.factor}
        [record] = infeed.from_arrays({"id": [5]}).map(triple, processes=2)
        print(record["id"])
    """
    assert run_script(code).split() == ["once", "called", "15"]


def test_workers_outlive_the_thread_that_started_them():
    loader = Loader(numbers(3).map(lambda _: {"pid": os.getpid()}, processes=1))
    seen = []
    thread = threading.Thread(target=lambda: seen.extend(column(loader, "pid")))
    thread.start()
    thread.join()
    assert column(loader, "pid") == seen


def test_the_statistics_show_the_workers():
    ds = numbers(100).filter(lambda r: r["id"] % 2, processes=2).map(dict, processes=2)
    loader = Loader(ds.batch(10))
    list(loader)
    ops = loader.stats().ops
    assert [(op.records, op.workers) for op in ops] == [(100, 0), (50, 2), (50, 2), (5, 0)]
    assert [op.worker_seconds > 0 for op in ops] == [False, True, True, False]
    assert "on workers" in str(loader.stats())


def test_wrong_numbers_of_processes_are_refused():
    with raises("InvalidArgument", "processes is -1"):
        numbers(1).map(dict, processes=-1)
    with raises("InvalidArgument", "concurrency or processes, but not both"):
        numbers(1).filter(bool, concurrency=2, processes=2)
