"""Sources that read no files, and Datasets made of others."""

import collections
import pickle
import threading

import numpy as np
import pytest
from support import column, plain, raises

import infeed


def numbers(*bounds):
    return infeed.from_arrays({"id": range(*bounds)})


def three():
    return ({"id": n} for n in range(3))


def test_from_arrays():
    ds = infeed.from_arrays(
        {
            "image": np.arange(8, dtype=np.uint8).reshape(2, 2, 2),
            "label": [3, 4],
            "pair": [[1, 2], [3, 4.5]],
            "name": ["é", ""],
            "raw": [b"\0", b"a\0"],
            "word": np.array(["a", "bc"]),
        }
    )
    assert list(ds.fields.values()) == [
        ("uint8", (2, 2)),
        ("int64", ()),
        ("float64", (2,)),
        ("str", ()),
        ("bytes", ()),
        ("str", ()),
    ]
    assert list(plain(list(ds)[1]).values()) == [[[4, 5], [6, 7]], 4, [3, 4.5], "", b"a\0", "bc"]


def test_from_arrays_that_vary_in_size():
    boxes = [np.ones((n, 4), np.float32) for n in (1, 0, 2)]
    ds = infeed.from_arrays({"boxes": boxes, "id": [0, 1, 2], "words": [[], ["a"], ["b", "c"]]})
    assert list(ds.fields.values()) == [("float32", (-1, 4)), ("int64", ()), ("str", (-1,))]
    assert [record["boxes"].shape for record in ds] == [(1, 4), (0, 4), (2, 4)]
    loader = infeed.Loader(ds.shuffle(3).batch(3, lengths={"boxes": "n"}))
    assert len(loader) == 1
    (batch,) = plain(list(loader))
    assert sorted(zip(batch["id"], batch["n"], batch["words"], strict=True)) == [
        (0, 1, ["", ""]),
        (1, 0, ["a", ""]),
        (2, 2, ["b", "c"]),
    ]


def test_writes_on_either_side_change_no_later_output():
    fixed, varying, names = np.zeros((2, 1)), [np.zeros(1), np.zeros(2)], ["a", "b"]
    ds = infeed.from_arrays({"fixed": fixed, "varying": varying, "name": names})
    expected = plain(list(ds))
    fixed += 1
    varying[1] += 1
    names.reverse()
    for element in *ds, *ds.batch(1):
        element["fixed"] += 1
        element["varying"] += 1
    assert plain(list(ds)) == plain(list(pickle.loads(pickle.dumps(ds)))) == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "no arrays"),
        ({"a": 1}, "'a' has no axis"),
        ({"a": "text"}, "'a' has no axis"),
        ({"a": [1], "b": [1, 2]}, "'a' has 1 records, but 'b' has 2"),
        ({"a": [[1], [[2]]]}, r"\['a'\]\[1\] has 2 axes"),
        ({"a": [[1], ["b", "c"]]}, "several dtypes: int64, str"),
        ({"a": [{1}]}, "is a set"),
        ({"a": [1, None]}, "holds None"),
    ],
)
def test_bad_arrays(arrays, message):
    with raises("InvalidArgument", message):
        infeed.from_arrays(arrays)


def test_empty_arrays():
    assert list(infeed.from_arrays({"a": np.zeros((0, 3)), "b": []}).shuffle(5).batch(2)) == []


@pytest.mark.parametrize("rows", [lambda n: [1, n], lambda n: [[1], [2, n]]])
def test_a_state_of_other_arrays_is_refused(rows):
    state = infeed.Loader(infeed.from_arrays({"a": rows(2)})).state_dict()
    infeed.Loader(infeed.from_arrays({"a": rows(2)})).load_state_dict(state)
    with raises("FailedPrecondition"):
        infeed.Loader(infeed.from_arrays({"a": rows(3)})).load_state_dict(state)


def test_from_iterable_starts_anew_in_each_pass():
    loader = infeed.Loader(infeed.from_iterable(three).batch(2))
    assert column(loader, "id") == column(loader, "id") == [[0, 1], [2]]
    ds = pickle.loads(pickle.dumps(infeed.from_iterable(three, fields={"id": "int8"})))
    assert (ds.fields, column(ds, "id")) == ({"id": ("int8", ())}, [0, 1, 2])
    assert column(infeed.from_iterable(lambda: [{"id": 5}]), "id") == [5]


def test_from_iterable_wants_a_function():
    with pytest.raises(TypeError, match="makes an iterator for each pass"):
        infeed.from_iterable(three())
    with raises("InvalidArgument", "returned None"):
        list(infeed.from_iterable(lambda: None))


def test_an_abandoned_generator_is_closed():
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield {"id": 0}
        finally:
            closed.set()

    loader = infeed.Loader(infeed.from_iterable(endless))
    next(iter(loader))
    loader.set_epoch(1)
    assert closed.is_set()


@pytest.mark.parametrize("through_a_queue", [False, True])
def test_a_producer_throws_on_its_seventh_record(through_a_queue):
    error = OSError("The seventh.")

    def produce():
        yield from range(6)
        raise error

    coordinator, queue = infeed.Coordinator(), infeed.FIFOQueue("int64", [[]], capacity=2)
    if through_a_queue:
        infeed.QueueRunner(queue, [produce()]).start(coordinator)
        records = iter(infeed.from_queue(queue, ["id"]))
    else:
        records = iter(infeed.from_iterable(lambda: ({"id": n} for n in produce())))
    assert [next(records)["id"] for _ in range(6)] == list(range(6))
    with pytest.raises(OSError, match="seventh") as caught:
        next(records)
    assert caught.value is error


def test_from_queue_runs_until_it_is_closed_and_drained():
    queue = infeed.PaddingFIFOQueue(["int32", "str"], [[None], []], capacity=2)
    ds = infeed.from_queue(queue, ["x", "name"]).batch(2)
    with infeed.Coordinator() as coordinator:
        infeed.QueueRunner(queue, [(([n] * n, str(n)) for n in (1, 2, 3))]).start(coordinator)
        assert plain(list(ds)) == [
            {"x": [[1, 0], [2, 2]], "name": ["1", "2"]},
            {"x": [[3, 3, 3]], "name": ["3"]},
        ]
    with raises("InvalidArgument", "2 components"):
        infeed.from_queue(queue, "x")
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(ds)


def test_cancelling_wakes_a_producer_and_a_loader():
    full, empty = infeed.FIFOQueue("int64", [[]], capacity=1), infeed.FIFOQueue("int64", [[]])
    full.enqueue(0)
    woken = []

    def produce():
        with raises("Cancelled"):
            full.enqueue(1)
        woken.append("producer")

    def consume():
        woken.append(list(infeed.from_queue(empty, "id")) or "loader")

    threads = [threading.Thread(target=target) for target in (produce, consume)]
    for thread in threads:
        thread.start()
        thread.join(0.02)
    assert woken == []
    for queue, thread in zip((full, empty), threads, strict=True):
        queue.close(cancel_pending_enqueues=True)
        thread.join()
    assert woken == ["producer", "loader"]


def test_concatenate():
    a, b = (infeed.from_arrays({"x": np.ones((1, size))}) for size in (1, 2))
    ds = infeed.concatenate([a, b, a])
    assert ds.fields == {"x": ("float64", (-1,))}
    assert column(pickle.loads(pickle.dumps(ds)), "x") == [[1], [1, 1], [1]]
    with raises("InvalidArgument", "'x'"):
        infeed.concatenate([a, numbers(1)])
    with raises("InvalidArgument"):
        infeed.concatenate([])
    for wrong in a, [a, None]:
        with pytest.raises(TypeError, match="datasets"):
            infeed.concatenate(wrong)


def test_mix_draws_by_weight_and_names_the_source():
    ds = infeed.mix([numbers(10).repeat(), numbers(10, 20).repeat()], [3, 1], seed=1, source="from")
    records = plain(list(ds.take(4000)))
    assert all(record["from"] == record["id"] // 10 for record in records)
    assert 2850 < collections.Counter(column(records, "from"))[0] < 3150


def test_mix_ends_with_all_of_its_inputs_or_the_first():
    inputs = [numbers(5), numbers(5, 200)]
    assert sorted(column(infeed.mix(inputs, [1, 1], until="all"), "id")) == list(range(200))
    drawn = sorted(column(infeed.mix(inputs, [1, 1], until="first"), "id"))
    assert drawn == list(range(len(drawn))) and 5 <= len(drawn) < 50
    for weights, until in ([1], "all"), ([1, -1], "all"), ([0, 0], "all"), ([1, 1], "last"):
        with raises("InvalidArgument"):
            infeed.mix(inputs, weights, until=until)


def numbered(count, first=0):
    return infeed.from_arrays({"id": np.arange(first, first + count)})


def test_a_state_that_would_reread_a_queue_is_refused():
    def loader(stages):
        queue = infeed.FIFOQueue("int64", [[]])
        queue.enqueue_many(np.arange(8))
        queue.close()
        return infeed.Loader(stages(infeed.from_queue(queue, "id")))

    def resumed(stages):
        first, second = loader(stages), loader(stages)
        next(iter(first))
        second.load_state_dict(first.state_dict())
        return list(second)

    assert len(resumed(lambda ds: ds.map(dict).batch(2))) == 4
    for stages in (lambda ds: ds.shuffle(4), lambda ds: ds.flat_map(lambda r: [r, r])):
        with pytest.raises(infeed.Error, match="cannot give them twice"):
            resumed(stages)


def test_a_split_draws_anew_for_each_source():
    parts = infeed.concatenate([numbered(1, i) for i in range(100)]).split([0.8, 0.2])
    assert 5 < len(list(parts[1])) < 40


def test_the_parts_of_nested_expansions_get_different_random_numbers():
    parts = numbered(2).flat_map(lambda r: [r, r]).flat_map(lambda r: [r, r])
    drawn = parts.random_map(lambda _, rng: {"id": rng.integers(1 << 60)})
    assert len({int(record["id"]) for record in drawn}) == 8


def test_an_endless_stream_outlives_a_round_that_is_empty_by_chance():
    sparse = numbered(5).shuffle(5).take(1).filter(lambda r: r["id"] < 2)
    assert len(list(infeed.Loader(sparse, steps=20))) == 20
    assert len(list(infeed.Loader(sparse.repeat().take(20)))) == 20
