"""Ranks end on the same step. Here each is a thread."""

import concurrent.futures
import itertools
import threading

import numpy as np
import pytest
from support import plain, raises

import infeed
from infeed import Feature, Loader

FEATURES = {"id": Feature("int64"), "tokens": Feature("int64", [-1])}


class Ranks:
    def __init__(self, world, combine=np.max):
        self.world = world
        self.calls = 0
        self.combine = combine
        self.values = [None] * world
        self.barrier = threading.Barrier(world, timeout=30)

    def loader(self, dataset, rank, **options):
        caller = threading.current_thread()

        def all_reduce(values):
            assert threading.current_thread() is caller
            assert np.array_equal(values, values.astype(np.int32))
            self.calls += rank == 0
            self.values[rank] = values
            self.barrier.wait()
            result = self.combine(self.values, axis=0)
            self.barrier.wait()
            return result

        return Loader(dataset, threads=1, all_reduce=all_reduce, **options)

    def run(self, function):
        with concurrent.futures.ThreadPoolExecutor(self.world) as pool:
            return list(pool.map(function, range(self.world)))

    def passes(self, make, **options):
        """Each rank's batches, and its statistics."""

        def one(rank):
            loader = self.loader(make(rank), rank, **options)
            return plain(list(loader)), loader.stats()

        return zip(*self.run(one), strict=True)

    def errors(self, make, prepare=lambda loader, rank: None, **options):
        """How many batches each rank got, and then which exception, twice."""

        def one(rank):
            loader = self.loader(make(rank), rank, **options)
            prepare(loader, rank)
            batches, taken = iter(loader), []
            with pytest.raises((infeed.Error, KeyError)) as caught:
                taken.extend(batches)
            with pytest.raises(caught.type):
                next(batches)
            assert loader.state_dict()
            return len(taken), caught.value

        return self.run(one)


@pytest.fixture
def files(write):
    def files(*sizes):
        numbers = itertools.count()
        parts = [itertools.islice(numbers, size) for size in sizes]
        return [
            write([{"id": n, "tokens": [n + 1] * (1 + n % 7)} for n in part], f"part{i}")
            for i, part in enumerate(parts)
        ]

    return files


def parsed(names, rank, world):
    return infeed.read_tfrecord(names).shard(rank, world).parse_example(FEATURES)


def lopsided(names, rank):
    """Rank 0 keeps all its records, and rank 1 a third."""
    return parsed(names, rank, 2).filter(lambda record: rank == 0 or record["id"] % 3 == 0)


def valid_ids(ranks):
    batches = itertools.chain(*ranks)
    return sorted(n for b in batches for n in itertools.compress(b["id"], b["valid"]))


@pytest.mark.parametrize("keep", [None, lambda n: n % 3, lambda n: n < 9])
def test_files_of_10_10_and_3_records(files, keep):
    names = files(10, 10, 3)
    kept = list(filter(keep or (lambda n: True), range(23)))

    def make(rank):
        ds = parsed(names, rank, 2)
        return (ds.filter(lambda r: keep(r["id"])) if keep else ds).batch(4, valid="valid")

    alone = [plain(list(make(rank))) for rank in range(2)]
    most, least = max(map(len, alone)), min(map(len, alone))
    padded, stats = Ranks(2).passes(make, even="pad")
    assert [len(each) for each in padded] == [most] * 2
    assert valid_ids(padded) == kept
    assert [each.padding_batches for each in stats] == [most - len(each) for each in alone]

    stopped, stats = Ranks(2).passes(make, even="stop")
    assert list(stopped) == [each[:least] for each in alone]
    assert [each.elements_left for each in stats] == [len(each) - least for each in alone]
    left = len(kept) - len(valid_ids(stopped))
    assert sum(s.records_left for s in stats) == sum(s.records_dropped for s in stats) == left


def pack(ds):
    rows = ds.select("tokens").pack(["tokens"], 8, split=True, cumulative_lengths="ends")
    return rows.batch(2, valid="valid")


BATCHINGS = {
    "batch": lambda ds: ds.batch(3, masks={"tokens": "mask"}, multiple_of=4, valid="valid"),
    "ragged": lambda ds: ds.batch(3, ragged=["tokens"], valid="valid"),
    "bucket": lambda ds: ds.bucket(
        ["tokens"], [4, 9], [4, 2, 1], pad_to_boundary=True, valid="valid"
    ),
    "by_length": lambda ds: ds.batch_by_length(["tokens"], 16, window=9, valid="valid"),
    "pack": pack,
    "mapped": lambda ds: ds.map(dict).batch(3, valid="valid").map(dict),
    "later": lambda ds: ds.batch(3, valid="valid").skip(1).shuffle(3).cast("id", "int32"),
}


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("even", ["stop", "pad"])
def test_resumes_at_every_step(files, batching, even):
    names = files(30, 12)
    ranks = Ranks(2)

    def check(rank):
        ds = BATCHINGS[batching](lopsided(names, rank))
        own = plain(list(Loader(ds)))
        loader = ranks.loader(ds, rank, even=even)
        states = [loader.state_dict()]
        whole = []
        for batch in loader:
            whole.append(plain(batch))
            states.append(loader.state_dict())
        assert whole[: len(own)] == own[: len(whole)]
        assert not any(any(batch["valid"]) for batch in whole[len(own) :])
        assert {tuple(batch) for batch in whole} == {tuple(own[0])}
        for step, state in enumerate(states):
            assert state["epoch"] == 0
            loader = ranks.loader(ds, rank, even=even)
            loader.load_state_dict(state)
            assert plain(list(loader)) == whole[step:]
        return len(whole), len(own)

    (steps, first), (same, second) = ranks.run(check)
    assert first != second
    assert steps == same == {"stop": min, "pad": max}[even](first, second)


@pytest.mark.parametrize("batching", ["batch", "by_length", "mapped"])
@pytest.mark.parametrize("worlds", [(3, 2, 4), (1, 5, 2), (2, 2, 1)])
def test_pads_across_changes_in_the_number_of_ranks(files, batching, worlds):
    names = files(60, 3, 27)
    states, batches = None, []
    for world, steps in zip(worlds, (3, 2, None), strict=True):
        ranks = Ranks(world)

        def leg(rank, ranks=ranks, states=states, steps=steps):
            ds = parsed(names, rank, ranks.world).filter(lambda r: r["id"] < 70).shuffle(7)
            loader = ranks.loader(BATCHINGS[batching](ds), rank, even="pad")
            if states:
                loader.load_state_dict(states)
            return plain(list(itertools.islice(loader, steps))), loader.gather_states()

        taken, (states, *_) = zip(*ranks.run(leg), strict=True)
        assert len(set(map(len, taken))) == 1
        batches += taken
    assert valid_ids(batches) == list(range(70))


def test_what_a_padding_batch_holds(files):
    names = files(12)

    def last(batching):
        def make(rank):
            return batching(parsed(names, rank, 2).filter(lambda record: record["id"] < 3))

        return next(Ranks(2).passes(make, even="pad"))[1][-1]

    options = {"pad": -100, "lengths": {"tokens": "length"}, "masks": {"tokens": "mask"}}
    assert last(lambda ds: ds.batch(2, multiple_of=3, valid="valid", **options)) == {
        "id": [0, 0],
        "tokens": [[-100] * 3] * 2,
        "length": [0, 0],
        "mask": [[False] * 3] * 2,
        "valid": [False, False],
    }
    assert last(BATCHINGS["bucket"])["tokens"] == [[0] * 3] * 4
    assert last(pack)["ends"] == [0, 8, 16]
    images = last(lambda ds: ds.map(lambda _: {"x": np.ones((5, 6))}).batch(2, valid="valid"))
    assert np.array_equal(images["x"], np.zeros((2, 5, 6)))


@pytest.mark.parametrize("batching", ["batch", "mapped"])
def test_a_rank_with_no_record(files, batching):
    names = files(1)

    def make(rank):
        return BATCHINGS[batching](parsed(names, rank, 3))

    padded, _ = Ranks(3).passes(make, even="pad")
    assert ([len(each) for each in padded], valid_ids(padded)) == ([1, 1, 1], [0])
    stopped, stats = Ranks(3).passes(make, even="stop")
    assert (stopped, sum(each.records_left for each in stats)) == (([], [], []), 1)


@pytest.mark.filterwarnings("ignore:Each of the 4 ranks reads all")
def test_pads_after_a_shard_of_batches():
    ds = infeed.from_arrays({"id": np.arange(9)}).batch(2, valid="valid")
    padded, _ = Ranks(4).passes(lambda rank: ds.shard(rank, 4), even="pad")
    assert (list(map(len, padded)), valid_ids(padded)) == ([2] * 4, list(range(9)))


@pytest.mark.parametrize(
    "batching",
    [
        lambda ds: ds.bucket("seconds", [1.5], 2, valid="valid"),
        lambda ds: ds.batch_by_length("seconds", 4.5, valid="valid"),
    ],
)
def test_pads_batches_that_are_chosen_before_their_files_are_read(tmp_path, batching):
    (tmp_path / "clip").write_bytes(b"abc")

    def make(rank):
        numbers = np.arange(9 * rank + 1) + rank
        rows = {"id": numbers, "seconds": numbers % 3 + 0.5, "path": ["clip"] * len(numbers)}
        ds = infeed.from_arrays(rows).shard(0, 1).read_file("path", root=tmp_path)
        return batching(ds.decode_raw("path", "uint8"))

    padded, _ = Ranks(2).passes(make, even="pad")
    assert (len(padded[0]), valid_ids(padded)) == (len(padded[1]), list(range(11)))
    assert padded[0][-1]["valid"] == [False, False]


def test_padding_batches_share_no_memory():
    ranks = Ranks(2)

    def check(rank):
        ds = infeed.from_arrays({"id": np.zeros(8 * rank, int)}).shard(0, 1).batch(2, valid="valid")
        for batch in ranks.loader(ds, rank, even="pad"):
            assert not batch["id"].any()
            batch["id"] += 1

    ranks.run(check)


def test_stop_counts_a_long_remainder_of_records_or_batches():
    for size, elements in (None, 9990), (10, 999):

        def make(rank, size=size):
            ds = infeed.from_arrays({"id": np.arange([10, 10_000][rank])}).shard(0, 1)
            return ds.batch(size) if size else ds

        _, stats = Ranks(2).passes(make, even="stop")
        assert (stats[1].elements_left, stats[1].records_left) == (elements, 9990)


@pytest.mark.parametrize("steps", [1, 2, 3, 16, 17, 64, 65, 128])
@pytest.mark.parametrize("memory", [None, 1])
def test_stop_has_counted_by_the_last_step_of_a_known_length(steps, memory):
    ranks = Ranks(2)

    def check(rank):
        ds = infeed.from_arrays({"id": np.arange(4 * steps + 1)}).shard(rank, 2).batch(2)
        loader = ranks.loader(ds, rank, even="stop", memory=memory)
        assert plain(list(itertools.islice(loader, len(loader)))) == plain(list(ds))[:steps]
        states = loader.state_dict(), loader.stats().records_left
        assert len(list(loader)) == steps
        assert loader.stats().records_left == 2 * states[1]
        loader.load_state_dict(states[0])
        assert not list(loader)
        return states[1]

    assert sum(ranks.run(check)) == 1


def test_a_fault_right_after_the_last_step_stops_nobody():
    def make(rank):
        ds = infeed.from_arrays({"id": np.arange(3 + rank)}).shard(0, 1)
        return ds.map(lambda record: {}["mine"] if record["id"] == 3 else record)

    with pytest.warns(UserWarning, match="failed after the step on which all ranks stopped"):
        taken, _ = Ranks(2).passes(make, even="stop")
    assert list(map(len, taken)) == [3, 3]


def test_holds_a_quarter_of_the_memory():
    held = []

    def all_reduce(values):
        held.append(loader.stats().elements)

    ds = infeed.from_arrays({"x": np.zeros((100, 100_000), np.uint8)}).batch(1)
    loader = Loader(ds, memory=2_000_000, even="stop", all_reduce=all_reduce)
    assert len(list(loader)) == 100
    assert max(np.diff(held)) <= 5


def test_round_trips_are_rare():
    ranks = Ranks(2)
    ds = infeed.from_arrays({"id": np.arange(4000)})
    batches, _ = ranks.passes(lambda rank: ds.shard(rank, 2).batch(2), even="stop")
    assert len(batches[0]) == 1000
    assert ranks.calls <= 1000 / 10


def test_a_source_that_waits_for_the_trainer():
    queue = infeed.FIFOQueue(["int64"], [[]])
    records = iter(Loader(infeed.from_queue(queue, ["n"]), even="stop"))
    for n in range(2):
        queue.enqueue((n,))
        assert next(records)["n"] == n


def test_epochs_breaks_and_steps(files):
    names = files(40)
    ranks = Ranks(2)

    def check(rank):
        ds = lopsided(names, rank).batch(2)
        loader = ranks.loader(ds, rank, even="stop")
        whole = plain(list(loader))
        next(iter(loader))
        assert (plain(list(loader)), loader.epoch) == (whole, 3)
        loader = ranks.loader(ds, rank, even="stop", steps=5)
        assert plain([*loader, *loader, *loader]) == (whole * 15)[:15]

    ranks.run(check)


@pytest.mark.parametrize(("even", "length"), [("stop", 1), ("pad", 2)])
def test_len_is_that_of_all_ranks_and_asks_none(even, length):
    ds = infeed.from_arrays({"id": np.arange(13)})
    for rank in range(3):
        batches = ds.shard(rank, 3).batch(4, valid="valid")
        assert len(Loader(batches, even=even, all_reduce=pytest.fail)) == length
    with pytest.raises(TypeError, match="no len"):
        len(Loader(ds.shard(0, 3).filter(bool).batch(4, valid="valid"), even=even))


def test_ranks_that_disagree_fail_on_the_first_step(files):
    names = files(10, 10, 3)
    for make, prepare, text in [
        (lambda rank: parsed(names[rank:], rank, 2), None, "step 1, which here is 'ReadTFRecord"),
        (lambda rank: parsed(names, rank, 2).shuffle(5, seed=rank), None, "step 4, .*Shuffle"),
        (lambda rank: parsed(names, rank, 2 + rank), None, "shard 2 ways, and others shard 3"),
        (lambda rank: parsed(names, rank, 4), None, "4 ways, but .* only ranks 0 to 1"),
        (lambda rank: parsed(names, 1, 2), None, "2 ways, but .* only ranks 1 to 1"),
        (lambda rank: parsed(names, rank, 2), Loader.set_epoch, "epochs 0 to 1"),
    ]:
        for taken, error in Ranks(2).errors(make, prepare or (lambda *_: None), even="stop"):
            with raises("FailedPrecondition", text):
                raise error
            assert taken == 0


@pytest.mark.parametrize("even", ["stop", "pad"])
def test_a_failed_pipeline_fails_every_rank_on_the_same_step(even):
    def make(rank):
        seen = itertools.count()
        ds = infeed.from_arrays({"id": np.arange(1000)}).shard(rank, 3)
        ds = ds.map(lambda record: {}["mine"] if (rank, next(seen)) == (1, 200) else record)
        return ds.batch(2, valid="valid")

    taken, errors = zip(*Ranks(3).errors(make, even=even), strict=True)
    assert taken == (100, 100, 100)
    assert isinstance(errors[1], KeyError)
    assert all(e.code == "Aborted" and "rank 1 has failed" in e.message for e in errors[::2])


def test_an_interrupted_all_reduce_is_made_again():
    seen = []

    def all_reduce(values):
        seen.append(values.tolist())
        if len(seen) == 1:
            raise KeyboardInterrupt
        assert loader.state_dict()["epoch"] == 0

    loader = Loader(infeed.from_arrays({"id": np.arange(5)}), even="stop", all_reduce=all_reduce)
    records = iter(loader)
    with pytest.raises(KeyboardInterrupt):
        next(records)
    assert [record["id"] for record in records] == list(range(5))
    assert seen[0] == seen[1]


def test_gathers_states(files):
    names = files(30)
    ranks = Ranks(3)

    def gather(rank):
        loader = ranks.loader(parsed(names, rank, 3).shuffle(4), rank)
        next(iter(loader))
        return loader.state_dict(), loader.gather_states()

    own, gathered = zip(*ranks.run(gather), strict=True)
    assert gathered == (list(own),) * 3
    with raises("FailedPrecondition", "No process gave the state of rank 1 of 2"):
        Loader(parsed(names, 0, 2), all_reduce=lambda values: values).gather_states()


def test_mistakes_are_named():
    ds = infeed.from_arrays({"id": np.arange(8)})
    for unfit in ds, ds.batch(2), ds.batch(2, valid="valid").batch(2):
        with raises("InvalidArgument", "needs the option valid"):
            Loader(unfit, even="pad")
    with raises("InvalidArgument", "even is True"):
        Loader(ds, even=True)
    with raises("FailedPrecondition", "init_process_group"):
        list(Loader(ds.shard(0, 2), even="stop"))
    with raises("InvalidArgument", "must return their maxima"):
        list(Loader(ds, even="stop", all_reduce=max))
    for _, error in Ranks(2, np.sum).errors(lambda rank: ds.shard(rank, 2), even="stop"):
        assert "not their sum" in error.message


LAUNCHERS = [
    ("", (0, 1)),
    ("RANK=2 WORLD_SIZE=4 SLURM_PROCID=0 SLURM_NTASKS=2", (2, 4)),
    ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=5 SLURM_PROCID=0 SLURM_NTASKS=2", (3, 5)),
    ("SLURM_PROCID=1 SLURM_NTASKS=8", (1, 8)),
    ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=3", (0, 3)),
    ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8", (0, 1)),  # The script of sbatch.
    ("WORLD_SIZE=4", "RANK is not set and WORLD_SIZE is '4'"),
    ("RANK=4 WORLD_SIZE=4", "RANK is '4'"),
]


@pytest.mark.parametrize(("variables", "expected"), LAUNCHERS)
def test_shard_finds_its_rank(monkeypatch, variables, expected):
    monkeypatch.setattr("os.environ", dict(pair.split("=") for pair in variables.split()))
    ds = infeed.from_arrays({"id": np.arange(40)})
    if isinstance(expected, str):
        with raises("FailedPrecondition", expected):
            ds.shard()
    else:
        assert plain(list(ds.shard())) == plain(list(ds.shard(*expected)))


def test_a_batch_of_padding_goes_through_mixup():
    images = infeed.from_arrays({"x": np.ones((1, 8, 8), "uint8"), "y": [1]})

    def make(rank):
        return images.shard(rank, 2).batch(2, valid="valid").mixup("x", "y", 2)

    batches, _ = Ranks(2).passes(make, even="pad")
    assert sorted(batch["y"] for (batch,) in batches) == [[[0, 0], [0, 0]], [[0, 1], [0, 0]]]
