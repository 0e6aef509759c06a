"""read_parquet, against what pyarrow reads."""

import datetime
import decimal
import itertools
import json
import pickle

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from support import column, plain, raises

import infeed

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def save(tmp_path):
    def save(columns, name="data.parquet", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.fixture
def ids(save):
    """Files whose `id` counts up, in uneven row groups."""

    def ids(*counts, group=7):
        edges = np.cumsum([0, *counts])
        return [
            save({"id": np.arange(*edges[i : i + 2])}, f"{i}.parquet", row_group_size=group + i)
            for i in range(len(counts))
        ]

    return ids


def test_types_that_become_tensors(save):
    numbers = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    numbers += ["float16", "float32", "float64"]
    cases = {name: (np.array([1, 2, 100], name), name, ()) for name in numbers}
    words = ["", "é", "longer than twelve bytes"]
    cases |= {
        "bool": ([True, False, True], "bool", ()),
        "str": (words, "str", ()),
        "large": (pa.array(words, pa.large_string()), "str", ()),
        "view": (pa.array(words, pa.string_view()), "str", ()),
        "category": (pa.array(words).dictionary_encode(), "str", ()),
        "bytes": ([b"\xff", b"", b"\0"], "bytes", ()),
        "hash": (pa.array([b"ab", b"cd", b"ef"], pa.binary(2)), "bytes", ()),
        "tokens": (pa.array([[1, 2], [], [3]], pa.list_(pa.int32())), "int32", (-1,)),
        "long": (pa.array([[1], [2, 3], []], pa.large_list(pa.int64())), "int64", (-1,)),
        "flags": ([[True], [False, True], []], "bool", (-1,)),
        "words": ([words, [], ["a"]], "str", (-1,)),
        "vector": (pa.array([[1, 2]] * 3, pa.list_(pa.float32(), 2)), "float32", (2,)),
        "points": (
            pa.array([[[1, 2]], [], [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.int8(), 2))),
            "int8",
            (-1, 2),
        ),
        "a.b": ([1, 2, 3], "int64", ()),
    }
    path = save({name: case[0] for name, case in cases.items()}, row_group_size=2)
    ds = infeed.read_parquet(path)
    assert ds.fields == {name: case[1:] for name, case in cases.items()}
    assert plain(list(ds)) == pq.read_table(path).to_pylist()
    assert plain(list(pickle.loads(pickle.dumps(ds)))) == plain(list(ds))
    (batch,) = infeed.read_parquet(path, ["tokens", "a.b"]).batch(3, pad=-1)
    assert plain(batch) == {"tokens": [[1, 2], [-1, -1], [3, -1]], "a.b": [1, 2, 3]}


def test_times_are_integers_and_decimals_floats(save):
    price = [decimal.Decimal("-12.34")]
    columns = {
        "day": [datetime.date(1970, 1, 3)],
        "time": pa.array([5], pa.timestamp("ms", "UTC")),
        "price": pa.array(price, pa.decimal128(9, 2)),
        "wide": pa.array(price, pa.decimal256(50, 10)),
    }
    expected = {"day": 2, "time": 5, "price": -12.34, "wide": -12.34}
    assert plain(list(infeed.read_parquet(save(columns)))) == [expected]


def test_other_nested_values_are_json(save):
    columns = {
        "chat": [[{"role": 'a"\\\n\x01é', "score": 1.0}, None], None, []],
        "meta": [{"n": 2**63 - 1, "in": {"ok": True, "xs": [0.1, None]}}, {"n": None}, None],
        "ragged": [[[1], [2, 3]], [[]], []],
        "nothing": [None] * 3,
    }
    path = save(columns)
    ds = infeed.read_parquet(path)
    assert set(ds.fields.values()) == {("json", ())}
    assert list(ds) == pq.read_table(path).to_pylist()
    path = save({"map": pa.array([[("k", 1), ("l", 2)]], pa.map_(pa.string(), pa.int8()))})
    assert column(infeed.read_parquet(path), "map") == [{"k": 1, "l": 2}]


def test_members_of_structs(save):
    objects = [[{"box": [1, 2], "tag": "a"}, {"box": [3, 4], "tag": "b"}], []]
    images = [{"bytes": b"\xff\xd8", "path": None}, {"bytes": b"\x89", "path": "b.png"}]
    path = save({"image": images, "objects": objects})
    assert plain(next(iter(infeed.read_parquet(path)))) == {
        "image.bytes": b"\xff\xd8",
        "image.path": None,
        "objects": objects[0],
    }
    ds = infeed.read_parquet(path, ["objects.tag", "objects.box", "image.bytes"])
    assert column(ds, "objects.tag") == [["a", "b"], []]
    assert column(ds, "objects.box") == [[[1, 2], [3, 4]], []]
    boxes = infeed.read_parquet(path, "objects.box", shapes={"objects.box": [-1, 2]})
    assert [record["objects.box"].shape for record in boxes] == [(2, 2), (0, 2)]
    with raises("InvalidArgument", "no column 'objects.size'.*'objects.box', 'objects.tag'"):
        infeed.read_parquet(path, "objects.size")


def test_rows_that_do_not_fit_their_shape(save):
    path = save({"x": [[[1, 2]], [[1], [2, 3]], [[4], [5]]]})
    with raises("InvalidArgument", "record 1.*lists of 1 and of 2 items"):
        list(infeed.read_parquet(path, shapes={"x": [-1, -1]}))
    ds = infeed.read_parquet(path, shapes={"x": [-1, -1]}).skip_errors(1)
    assert plain(next(iter(ds.batch(2)))["x"]) == [[[1, 2], [0, 0]], [[4, 0], [5, 0]]]
    with raises("InvalidArgument", r"list of 1 items, where its shape \[-1, 2\] needs 2"):
        list(infeed.read_parquet(path, shapes={"x": [-1, 2]}))
    with raises("InvalidArgument", r"\[2\] does not fit"):
        infeed.read_parquet(path, shapes={"x": [2]})


@pytest.mark.parametrize(
    ("values", "default", "filled"),
    [
        ([1, None, 3], -1, -1),
        ([True, None, False], True, True),
        (["a", None, "c"], "?", "?"),
        (pa.array(["a", None, "a"]).dictionary_encode(), "", ""),
        ([[1], None, [3]], 0, []),
        ([[1.5], [2.5, None], []], 0.5, [2.5, 0.5]),
        ([["a"], [None], []], "?", ["?"]),
    ],
)
def test_a_null_is_an_error_or_a_default(save, values, default, filled):
    path = save({"x": values})
    first, _, last = pq.read_table(path)["x"].to_pylist()
    with raises("InvalidArgument", "'x' has a null.*`defaults`") as caught:
        list(infeed.read_parquet(path))
    assert (caught.value.file, caught.value.record) == (str(path), 1)
    assert column(infeed.read_parquet(path).skip_errors(1), "x") == [first, last]
    assert column(infeed.read_parquet(path, defaults={"x": default}), "x") == [first, filled, last]


def test_a_null_of_fixed_shape_is_filled(save):
    path = save({"s": [{"v": [1, 2]}, None, {"v": None}]})
    ds = infeed.read_parquet(path, "s.v", shapes={"s.v": [2]}, defaults={"s.v": 9})
    assert column(ds, "s.v") == [[1, 2], [9, 9], [9, 9]]


def test_mistakes_are_refused_early(save, tmp_path):
    path = save({"x": [1], "s": [{"a": 1}]})
    for options, message in [
        ({"columns": ["y"]}, "has no column 'y'. It has: 'x', 's'"),
        ({"columns": []}, "columns is empty"),
        ({"defaults": {"y": 0}}, "`defaults` names 'y'"),
        ({"defaults": {"x": "a"}}, "default of 'x'.*int64"),
        ({"defaults": {"s": 0}}, "keeps its nulls"),
        ({"shapes": {"s": []}}, "can have no shape"),
    ]:
        with raises("InvalidArgument", message):
            infeed.read_parquet(path, **options)
    for contents in (b"", b"a,b\n1,2\n3,4\n", path.read_bytes()[:-20]):
        (tmp_path / "bad").write_bytes(contents)
        with raises("DataLoss", "bad' cannot be read as Parquet"):
            infeed.read_parquet([path, tmp_path / "bad"])


def test_files_whose_columns_differ(save):
    first = save({"x": np.int32([1]), "s": [None]}, "a")
    second = save({"s": ["text"], "x": [2**40]}, "b")
    ds = infeed.read_parquet([first, second], defaults={"s": ""})
    assert plain(list(ds)) == [{"x": 1, "s": ""}, {"x": 2**40, "s": "text"}]
    extra = save({"x": [3], "s": ["a"], "more": [1]}, "c")
    with raises("InvalidArgument", "Only one of.*'more'"):
        infeed.read_parquet([first, extra])
    assert column(infeed.read_parquet([first, extra], "x"), "x") == [1, 3]
    with raises("InvalidArgument", "d' disagree.*x"):
        infeed.read_parquet([first, save({"x": ["a"], "s": ["a"]}, "d")])


def test_a_folder_as_spark_writes_it(save, tmp_path):
    save({"x": [1, 2]}, "t/year=2020/lang=en%2Dus/part-0.parquet")
    save({"x": [3]}, "t/year=2021/lang=fr/part-0.parquet")
    save({"x": [0]}, "t/_temporary/part-1.parquet")
    for name in ("_SUCCESS", "README.md", ".part-0.parquet.crc", "year=2021/lang=fr/_SUCCESS"):
        (tmp_path / "t" / name).touch()
    assert plain(list(infeed.read_parquet(tmp_path / "t"))) == [
        {"x": 1, "year": 2020, "lang": "en-us"},
        {"x": 2, "year": 2020, "lang": "en-us"},
        {"x": 3, "year": 2021, "lang": "fr"},
    ]
    assert column(infeed.read_parquet(tmp_path / "t", "year"), "year") == [2020, 2020, 2021]
    assert column(infeed.read_parquet(tmp_path / "t/year=2021/*/*"), "x") == [3]


def test_a_code_in_a_folder_name_keeps_its_zeros(save, tmp_path):
    save({"x": [1]}, "t/month=01/zip=01067/0.parquet")
    assert plain(list(infeed.read_parquet(tmp_path / "t"))) == [
        {"x": 1, "month": 1, "zip": "01067"}
    ]


@pytest.mark.parametrize("kind", [pa.decimal128(38, 0), pa.decimal256(50, 0)])
def test_whole_decimals_keep_their_digits(save, kind):
    ids = [2**53 + 1, 2**63, -(2**63), -(2**63) - 1, -1]
    columns = {
        "id": pa.array(ids, kind),
        "list": pa.array([[1, i] for i in ids], pa.list_(kind)),
        "json": pa.array([{"id": i} for i in ids], pa.struct({"id": kind})),
    }
    path = save(columns)
    with raises("InvalidArgument", "record 1.*'id' has a decimal that int64 cannot hold"):
        list(infeed.read_parquet(path))
    assert plain(list(infeed.read_parquet(path).skip_errors(2))) == [
        {"id": i, "list": [1, i], "json": {"id": i}} for i in ids[::2]
    ]


def test_a_column_may_be_categorical_in_some_files(save):
    files = [save({"c": pa.array(["a"]).dictionary_encode()}), save({"c": ["b"]}, "b.parquet")]
    assert column(infeed.read_parquet(files), "c") == ["a", "b"]


def test_a_value_that_cannot_be_widened_is_not_called_damage(save):
    files = [save({"n": [2**60 + 1]}), save({"n": [0.5]}, "b.parquet")]
    with raises("InvalidArgument", "'n' is int64 here, but must be double"):
        list(infeed.read_parquet(files))


def test_a_damaged_row_group_costs_only_its_rows(save):
    path = save({"id": range(30)}, row_group_size=10, write_page_checksum=True)
    chunk = pq.read_metadata(path).row_group(1).column(0)
    contents = bytearray(path.read_bytes())
    contents[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(contents)
    ds = infeed.read_parquet(path)
    with raises("DataLoss", "record 10: .*Row group 1 cannot be read") as caught:
        list(ds)
    assert (caught.value.record, caught.value.offset) == (10, None)
    loader = infeed.Loader(ds.skip_errors(10))
    assert column(loader, "id") == [*range(10), *range(20, 30)]
    assert [skipped.error.record for skipped in loader.skipped()] == list(range(10, 20))
    path.write_bytes(contents + b"more")
    with raises("FailedPrecondition", "bytes, but had"):
        list(ds.skip_errors(30))
    path.unlink()
    with raises("NotFound"):
        list(ds.skip_errors(30))


def test_a_shuffle_reads_row_groups_in_turn(ids):
    loader = infeed.Loader(infeed.read_parquet(ids(2000, 0, 2000, group=100)).shuffle(1))
    assert len(loader) == 4000
    first, second = column(loader, "id"), column(loader, "id")
    assert sorted(first) == sorted(second) == list(range(4000))
    assert first != second
    assert len({n // 100 for n in first[:150]}) >= 10


def test_order_and_resuming_do_not_depend_on_threads_or_memory(ids):
    files = ids(9000, 50, 11_000, group=8500)

    @hypothesis.given(st.booleans(), st.integers(1, 200), st.sampled_from([1, 3]))
    @hypothesis.settings(max_examples=12)
    def check(shuffled, done, threads):
        ds = infeed.read_parquet(files)
        ds = (ds.shuffle(1) if shuffled else ds).batch(100)
        loader = infeed.Loader(ds)
        pairs = [(plain(batch), loader.state_dict()) for batch in loader]
        assert len(json.dumps(pairs[done - 1][1])) < 1000
        resumed = infeed.Loader(ds, threads=threads, memory=4 << 20)
        resumed.load_state_dict(pairs[done - 1][1])
        assert plain(list(resumed)) == [batch for batch, _ in pairs[done:]]

    check()


def test_resuming_a_shuffle_at_every_row(ids, save):
    files = [*ids(30, 3, 25, group=3), save({"id": range(58, 98)})]
    ds = infeed.read_parquet(files).shuffle(1)
    loader = infeed.Loader(ds)
    pairs = [(plain(record), loader.state_dict()) for record in loader]
    assert len(pairs) == 98
    for done, (_, state) in enumerate(pairs[:-1], 1):
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(state)
        assert plain(list(resumed)) == [record for record, _ in pairs[done:]]


@pytest.mark.parametrize("world", [2, 7, 60])
def test_ranks_get_equal_shares(ids, world):
    ds = infeed.read_parquet(ids(40, 0, 13))
    loaders = [infeed.Loader(ds.shard(rank, world).shuffle(4)) for rank in range(world)]
    shares = [column(loader, "id") for loader in loaders]
    assert sorted(n for share in shares for n in share) == list(range(53))
    assert list(map(len, shares)) == list(map(len, loaders))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_resuming_on_other_ranks(ids):
    ds = infeed.read_parquet(ids(100, 55))
    seen, states = [], []
    for rank in range(2):
        loader = infeed.Loader(ds.shard(rank, 2).shuffle(10))
        seen += column(itertools.islice(loader, 25), "id")
        states.append(loader.state_dict())
    for rank in range(3):
        loader = infeed.Loader(ds.shard(rank, 3).shuffle(10))
        loader.load_state_dict(states)
        seen += column(loader, "id")
    assert sorted(seen) == list(range(155))
    with raises("InvalidArgument", "which read_parquet cannot"):
        ds.shuffle_global()


def test_a_forked_child_reads_while_its_parent_does(ids, run_script):
    code = """
        import os, sys, warnings, infeed
        warnings.simplefilter("ignore", DeprecationWarning)
        ds = infeed.read_parquet(sys.argv[1])
        rows = iter(infeed.Loader(ds.repeat().batch(500)))
        for _ in range(10):
            next(rows)
            if (child := os.fork()) == 0:
                os._exit(len(list(ds.take(60))))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_script(code, *ids(3000, group=50)).split() == ["60"] * 10


def test_exit_in_mid_pass_and_without_pyarrow(ids, run_script):
    code = """
        import sys, infeed
        sys.modules["pyarrow"] = None
        try:
            infeed.read_parquet(sys.argv[1])
        except infeed.Error as error:
            print(error.code, "infeed[parquet]" in error.message)
        del sys.modules["pyarrow"]
        rows = iter(infeed.read_parquet(sys.argv[1]).repeat().shuffle(10))
        next(rows)
    """
    assert run_script(code, *ids(3000, group=50)) == "FailedPrecondition True"


def test_long_row_groups_of_every_kind_of_column(save):
    ids = np.arange(5000)
    columns = {
        "id": ids,
        "pair": pa.FixedSizeListArray.from_arrays(np.repeat(ids, 2).astype(np.int16), 2),
        "grid": [[[n] * (n % 3)] * 2 for n in range(5000)],
        "odd": ids % 2 == 1,
        "text": [None if n % 1500 == 1499 else str(n) for n in range(5000)],
    }
    loader = infeed.Loader(infeed.read_parquet(save(columns)).skip_errors(3))
    expected = [row for row in pa.table(columns).to_pylist() if row["text"] is not None]
    assert plain(list(itertools.islice(loader, 2100))) == expected[:2100]
    loader.load_state_dict(loader.state_dict())
    assert plain(list(loader)) == expected[2100:]
    assert [each.error.record for each in loader.skipped()] == [2999, 4499]


def test_row_groups_are_dealt_afresh_in_each_epoch(ids):
    ds = infeed.read_parquet(ids(60, 41))
    loaders = [infeed.Loader(ds.shard(rank, 3).shuffle(4, seed=rank)) for rank in range(3)]
    epochs = [[sorted(column(loader, "id")) for loader in loaders] for _ in range(2)]
    assert all(sorted(itertools.chain(*parts)) == list(range(101)) for parts in epochs)
    assert epochs[0][0] != epochs[1][0]


def test_ranks_get_as_many_rows_as_from_other_sources(ids):
    for ds in infeed.read_parquet(ids(10)), infeed.from_arrays({"id": np.arange(10)}):
        assert [len(list(ds.shard(rank, 4))) for rank in range(4)] == [3, 3, 2, 2]
