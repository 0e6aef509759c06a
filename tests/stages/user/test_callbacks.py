"""map, flat_map, filter, random_map and map_many."""

import collections
import gc
import pickle
import threading
import traceback
import weakref

import numpy as np
import pytest
from support import column, here, plain, raises

import infeed


def numbers(count):
    return infeed.from_arrays({"id": np.arange(count)})


def doubled(record):
    return {"id": record["id"] * 2}


def returning(*values, **options):
    """A record for each value, as its field `x`."""
    return numbers(len(values)).map(lambda record: {"x": values[record["id"]]}, **options)


class ArrayLike:  # As a CPU torch tensor is.
    def __array__(self, dtype=None, copy=None):
        return np.array([1, 2], np.int16)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_results_replace_records_in_order(ids, concurrency):
    ds = ids(3000).map(lambda r: {"square": r["id"] ** 2}, concurrency=concurrency)
    assert plain(list(ds)) == [{"square": n * n} for n in range(3000)]


def test_flat_map_takes_lists_and_generators():
    expected = [1, 2, 2, 3, 3, 3]
    assert column(numbers(4).flat_map(lambda r: [r] * int(r["id"])), "id") == expected
    assert column(numbers(4).flat_map(lambda r: (r for _ in range(r["id"]))), "id") == expected


def test_filter_goes_by_truth_and_keeps_the_fields():
    ds = numbers(6).filter(lambda r: r["id"] % 2)
    assert ds.fields == {"id": ("int64", ())}
    assert column(ds, "id") == [1, 3, 5]


def test_random_map_depends_on_seed_epoch_and_record_alone():
    def epochs(seed, **options):
        ds = numbers(50).random_map(lambda r, rng: {"x": rng.random()}, seed, **options)
        loader = infeed.Loader(ds)
        return column(loader, "x") + column(loader, "x")

    assert epochs(1) == epochs(1, concurrency=3)
    assert len({*epochs(1), *epochs(2)}) == 200


def test_map_many_gets_unpadded_lists_and_takes_any_mapping():
    calls = []

    def tokenize(columns):
        calls.append(plain(columns))
        ids = [list(map(ord, text)) for text in columns["text"]]
        return collections.UserDict(ids=ids, size=np.array([len(row) for row in ids]))

    ds = infeed.from_arrays({"text": ["", "a", "bc"], "v": [[1], [2, 3], []]}).map_many(tokenize, 2)
    assert plain(list(ds.batch(3))) == [{"ids": [[0, 0], [97, 0], [98, 99]], "size": [0, 1, 2]}]
    assert calls == [{"text": ["", "a"], "v": [[1], [2, 3]]}, {"text": ["bc"], "v": [[]]}]


def groups_after_a_callback_that_may_raise(errors):
    def check(record):
        if record["id"] == 7 and errors:
            raise errors.pop()
        return record

    numbers = infeed.from_arrays({"id": np.arange(15)}).map(check)
    return infeed.Loader(numbers.map_many(lambda group: {"id": group["id"][::-1]}, 5))


def test_map_many_gives_every_record_once_across_an_exception():
    loader, seen = groups_after_a_callback_that_may_raise([ConnectionError()]), []
    with pytest.raises(ConnectionError):
        seen.extend(record["id"] for record in loader)
    loader.load_state_dict(loader.state_dict())
    assert sorted(seen + column(loader, "id")) == list(range(15))


@pytest.mark.parametrize("comes_again", [False, True])
def test_map_many_resumes_within_a_group_that_an_exception_cut_short(comes_again):
    errors = [ConnectionError()]
    loader, seen, states = groups_after_a_callback_that_may_raise(errors), [], []
    with pytest.raises(ConnectionError):
        for record in loader:
            seen.append(record["id"])
            states.append(loader.state_dict())
    for taken, state in enumerate(states, 1):
        errors[:] = [ConnectionError()] * comes_again
        loader.load_state_dict(state)
        if comes_again:
            rest = []
            with pytest.raises(ConnectionError):
                rest.extend(record["id"] for record in loader)
            assert rest == seen[taken:]
        else:
            assert sorted(seen[:taken] + column(loader, "id")) == list(range(15))


def test_an_exception_in_a_resumed_group_arrives_as_itself():
    errors = []
    loader = groups_after_a_callback_that_may_raise(errors)
    states = [loader.state_dict() for _ in loader]
    errors.append(ConnectionError())
    loader.load_state_dict(states[8])
    with pytest.raises(ConnectionError):
        list(loader)


def test_map_many_may_give_any_number():
    ds = numbers(10).map_many(lambda c: {"id": [n for n in c["id"] if n > 5] * 2}, 4)
    assert column(ds, "id") == [6, 7, 6, 7, 8, 9, 8, 9]


def test_a_map_after_batch_gets_batches():
    assert column(numbers(5).batch(2).map(lambda b: {"sum": b["id"].sum()}), "sum") == [1, 5, 4]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3, "int64", 3),
        (0.1, "float64", 0.1),
        (True, "bool", True),
        (np.float32(0.5), "float32", 0.5),
        (np.uint64(2**63), "uint64", 2**63),
        (np.array(7, np.int8), "int8", 7),
        (np.ones(2, np.float16), "float16", [1, 1]),
        ([], "int64", []),
        ([[], []], "int64", [[], []]),
        ((1, 2), "int64", [1, 2]),
        ([1, 2.5], "float64", [1, 2.5]),
        ([True, False], "bool", [True, False]),
        ([[1], [2]], "int64", [[1], [2]]),
        (range(2), "int64", [0, 1]),
        ([np.ones(1, np.uint8)] * 2, "uint8", [[1], [1]]),
        (np.arange(6, dtype=np.int32).reshape(2, 3).T, "int32", [[0, 3], [1, 4], [2, 5]]),
        (np.array([1, 2], ">i2"), "int16", [1, 2]),
        (np.zeros((0, 3), np.float32), "float32", []),
        (ArrayLike(), "int16", [1, 2]),
        ("é\0", None, "é\0"),
        (b"\xff\0", None, b"\xff\0"),
        (bytearray(b"a"), None, b"a"),
        (np.str_("a"), None, "a"),
        (["a\0", ""], None, ["a\0", ""]),
        ([[b"a"], [b"\0"]], None, [[b"a"], [b"\0"]]),
        (np.array(["a", "bc"]), None, ["a", "bc"]),
        (np.array([b"a"], object), None, [b"a"]),
    ],
)
def test_values_that_a_function_may_return(value, dtype, expected):
    for record in returning(value, value):  # The second takes a shorter way.
        assert plain(record["x"]) == expected
        assert dtype is None or record["x"].dtype == dtype


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({1}, "'x' is a set"),
        ([1, None], "'x' is a list that holds None"),
        ([[1], [2, 3]], "'x' is not an array"),
        ([1, "a"], "cannot hold"),
        (["a", 1], "cannot hold 1"),
        (2**63, "cannot hold"),
        ([2**63, -1], "cannot hold"),
        (2**70, "cannot hold"),
        (1j, "complex128"),
        (np.datetime64("2020"), "datetime64"),
        (np.ma.array([1], mask=[True]), "masked"),
    ],
)
def test_values_that_it_may_not(value, message):
    with raises("InvalidArgument", message):
        list(returning(value))


@pytest.mark.parametrize(
    ("stage", "result", "message"),
    [
        ("map", [1, 2], "type list, but must give a dict"),
        ("map", (), "tuple with no fields"),
        ("map", {}, "no fields"),
        ("map", {1: 2}, "keys must be str"),
        ("flat_map", None, "must return an iterable of dicts"),
        ("flat_map", {"x": 1}, "must return an iterable of dicts"),
        ("flat_map", [1], "must give a dict"),
        ("map_many", [{"x": 1}], "must give a dict"),
        ("map_many", {"x": "ab"}, "a list with a value per record"),
        ("map_many", {"x": np.array(1)}, "a list with a value per record"),
        ("map_many", {"x": [1], "y": []}, "different lengths"),
    ],
)
def test_a_wrong_result_names_the_line_of_its_stage(stage, result, message):
    size = [2] * (stage == "map_many")
    ds, line = getattr(numbers(2), stage)(lambda _: result, *size), here()
    with raises("InvalidArgument", rf"{stage} at .*test_callbacks.py:{line} .*{message}"):
        list(ds)


def test_the_first_result_settles_the_fields():
    assert returning(1).fields == {}
    assert column(returning([0.5], [], [1.0, 2.0]), "x") == [[0.5], [], [1, 2]]
    assert column(returning(["a"], []), "x") == [["a"], []]
    for second in 0.5, [1], "a":
        records = iter(returning(1, second))
        next(records)
        with raises("InvalidArgument", "as in the first record"):
            next(records)


def test_keys_may_come_in_any_order():
    results = [{"a": 1, "b": 2}, {"b": 4, "a": 3}]
    assert plain(list(numbers(2).map(lambda r: results[r["id"]]))) == results


def test_declared_fields_convert_values_and_check_later_stages():
    ds = returning([], [1, 2], np.array([3]), fields={"x": ("uint8", [None])})
    assert ds.fields == {"x": ("uint8", (-1,))}
    (batch,) = ds.map(lambda r: r, fields=ds.fields).batch(3)
    assert (batch["x"].dtype, plain(batch["x"])) == ("uint8", [[0, 0], [1, 2], [3, 0]])
    with raises("InvalidArgument", "'y'"):
        ds.select("y")
    assert column(returning("a", fields={"x": bytes}), "x") == [b"a"]
    for value in 256, 0.5, "a", [1]:
        with raises("InvalidArgument", "'x'"):
            list(returning(value, fields={"x": "uint8"}))


def test_without_them_the_loader_reports_the_mistake():
    ds = returning(1).select("y")
    with raises("InvalidArgument", "'y'"):
        list(ds)


def test_bad_arguments():
    with pytest.raises(TypeError, match="callable"):
        numbers(1).map("doubled")
    with pytest.raises(TypeError, match="fields"):
        numbers(1).map(doubled, fields=["id"])
    with raises("InvalidArgument", "concurrency"):
        numbers(1).map(doubled, concurrency=0)
    with raises("InvalidArgument", "size"):
        numbers(1).map_many(doubled, 0)


def test_records_are_the_functions_own():
    kept = []

    def change(record):
        record["x"] += 1
        kept.append(record["x"])
        return record

    ds = infeed.from_arrays({"x": np.zeros((2, 1))}).repeat(2).map(change)
    assert column(ds, "x") == column(ds, "x") == [[1]] * 4
    assert plain(kept) == [[1]] * 8


def test_a_function_may_reuse_the_array_that_it_returns():
    scratch = np.zeros(1)

    def count(_=None):
        for scratch[0] in range(3):
            yield {"x": scratch}

    for ds in numbers(1).flat_map(count), infeed.from_iterable(count):
        assert column(ds, "x") == [[0], [1], [2]]


def test_calls_run_at_once_only_when_asked():
    threads, together = set(), threading.Event()
    list(numbers(500).filter(lambda r: threads.add(threading.get_ident())))
    assert len(threads) == 1 and threading.get_ident() not in threads

    def meet(record):
        if record["id"] > 0:  # The first call runs alone.
            waiting.add(threading.get_ident())
            if len(waiting) == 3:
                together.set()
            assert together.wait(30)

    waiting = set()
    list(numbers(500).filter(meet, concurrency=3))
    assert len(waiting) == 3


def test_thread_locals_last_through_a_pass():
    local = threading.local()

    def count(record):
        local.calls = getattr(local, "calls", 0) + 1
        return {"calls": local.calls}

    assert column(numbers(3000).map(count), "calls") == list(range(1, 3001))


class Oops(BaseException):
    pass


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize(
    "make", [lambda: ValueError("7"), Oops, lambda: infeed.Error("DataLoss", "Not damage.")]
)
def test_an_exception_arrives_as_itself_in_order(make, concurrency):
    error = make()  # As a parameter, its traceback would keep the Loader until the exit.

    def fails_on_the_seventh(record):
        if record["id"] == 6:
            raise error
        return record

    ds = numbers(1000).map(fails_on_the_seventh, concurrency=concurrency).skip_errors(5)
    loader = infeed.Loader(ds)
    records = iter(loader)
    assert [next(records)["id"] for _ in range(6)] == list(range(6))
    for _ in range(2):
        with pytest.raises(type(error)) as caught:
            next(records)
        assert caught.value is error
        assert "fails_on_the_seventh" in "".join(traceback.format_tb(error.__traceback__))

    mended = infeed.Loader(numbers(1000).map(lambda r: r).skip_errors(5))
    mended.load_state_dict(loader.state_dict())
    assert column(mended, "id") == list(range(6, 1000))


def test_stop_iteration_does_not_look_like_the_end():
    with pytest.raises(RuntimeError, match="StopIteration") as caught:
        list(numbers(2).map(lambda r: next(iter(()))))
    assert isinstance(caught.value.__cause__, StopIteration)


def test_passes_end_while_functions_are_running_ahead():
    ds = numbers(10_000).map(doubled).take(3)
    loader = infeed.Loader(ds, steps=7)
    assert column(loader, "id") + column(loader, "id") == ([0, 2, 4] * 5)[:14]
    assert column(ds, "id") == [0, 2, 4]


def test_a_function_may_run_a_loader():
    ds = numbers(4).map(lambda r: {"sum": sum(column(numbers(r["id"]).map(doubled), "id"))})
    assert column(ds, "sum") == [0, 0, 2, 6]


def test_pickles_hold_functions():
    ds = numbers(3).map(doubled, fields={"id": "int32"}).filter(len)
    copy = pickle.loads(pickle.dumps(ds))
    assert (copy.fields, column(copy, "id")) == (ds.fields, [0, 2, 4])


def test_an_iterator_keeps_its_functions_alive():
    records = iter(infeed.Loader(infeed.concatenate([numbers(3).map(lambda r: r)]).repeat(500)))
    gc.collect()
    assert len(list(records)) == 1500


class Trainer:
    def same(self, record):
        return record

    def fail(self, record):
        raise ValueError

    def fail_unseen(self, record):
        if record["id"] == 1:
            raise ValueError
        return record

    def generate(self):
        while True:
            yield {"id": 0}


@pytest.mark.parametrize(
    "make",
    [
        lambda trainer: numbers(5).map(trainer.same).repeat(),
        lambda trainer: numbers(5).map(trainer.fail),
        lambda trainer: numbers(5).map(trainer.fail_unseen).shuffle(9),
        lambda trainer: infeed.from_iterable(trainer.generate),
    ],
)
def test_a_cycle_through_a_function_is_collected(make):
    def train():
        trainer = Trainer()
        trainer.loader = infeed.Loader(make(trainer), memory=1000)
        trainer.records = iter(trainer.loader)
        try:
            next(trainer.records)
        except ValueError:
            assert trainer.loader.stats().elements == 0
        gone = threading.Event()
        weakref.finalize(trainer, gone.set)
        return gone

    gone = train()
    # A call that is under way holds it.
    assert any(gc.collect() >= 0 and gone.wait(0.02) for _ in range(500))
