import gzip
import json
import math
import pickle
import random

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
from support import SANITIZED, column, plain, raises

import infeed
from infeed import Feature

TEXTS = st.text(st.sampled_from('a "\\\n\0é😀\u2028'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
MIXED = [{"a": [1, {"b": None}]}, [1, 2], [], "text", 3, 2.5, True, None, "é😀", 10**30]


@pytest.fixture
def lines(tmp_path):
    def lines(content, features=None, **options):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / "t.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return infeed.read_jsonl(path, features, **options)

    return lines


def rows(ds):
    return plain(list(ds))


def test_inference(lines):
    records = [
        {"n": 1, "x": 1, "t": "é\n", "b": True, "l": [1], "o": {}, "m": 1, "z": 1, "a.b": 2**64},
        {
            "n": 2,
            "x": 0.5,
            "t": "",
            "b": False,
            "l": [],
            "o": {"k": 1},
            "m": "1",
            "z": None,
            "a.b": 1,
        },
    ]
    ds = lines(records)
    dtypes = [field.dtype for field in ds.fields.values()]
    assert dtypes == ["int64", "float64", "str", "bool", "int64"] + ["json"] * 4
    assert rows(pickle.loads(pickle.dumps(ds))) == records
    assert rows(lines([{"a": 1}, {"b": 2}])) == [{"a": 1, "b": None}, {"a": None, "b": 2}]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\n\ufeff", 1),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-32")),
        lambda text: text.replace("\n", "\r\n").rstrip(),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n " + text.replace("\n", " \n\t\n\n") + " ",
    ],
)
def test_a_file_as_people_save_it(lines, save):
    assert rows(lines(save('{"a": "é"}\n{"a" : "b" }\n'))) == [{"a": "é"}, {"a": "b"}]


def test_paths_lists_and_defaults(lines):
    features = {
        "meta": Feature("json"),
        "meta.lang": Feature("str", default="?"),
        "turns.1.text": Feature("bytes", default=b""),
        "ids": Feature("uint16", [-1]),
        "boxes": Feature("float32", [-1, 2]),
        "grid": Feature("bool", [-1, -1]),
        "words": Feature("str", [-1]),
        "pair": Feature("int64", [2], default=7),
        "any": Feature("json", [-1]),
    }
    full = {
        "meta": {"lang": "de"},
        "turns": [{"text": "a"}, {"text": "b"}],
        "ids": list(range(200)),
        "boxes": [[1, 2.5]],
        "grid": [[True], [False], [1]],
        "words": ["a", 'b"'],
        "pair": [1, 2],
        "any": [None, {"a": 1}],
    }
    ds = lines([full, {"meta.lang": "fr", "ids": None, "boxes": [], "grid": [[]]}], features)
    assert [list(row.values()) for row in rows(ds)] == [
        [full["meta"], "de", b"b", *list(full.values())[2:]],
        [None, "fr", b"", [], [], [[]], [], [7, 7], []],
    ]
    (batch,) = ds.batch(2, lengths={"ids": "n"})
    assert (batch["grid"].shape, batch["n"].tolist()) == ((2, 3, 1), [200, 0])
    assert batch["any"] == [full["any"], [None, None]]
    assert rows(lines([full], columns=["meta.lang", "ids.3"])) == [{"meta.lang": "de", "ids.3": 3}]


def test_numbers_that_python_writes(lines):
    floats = [math.nan, math.inf, -math.inf, 1e-320, 10**30, 0.1]
    np.testing.assert_equal(
        column(lines([{"x": x} for x in floats], {"x": Feature("float64")}), "x"),
        list(map(float, floats)),
    )
    for dtype, x in [("uint64", 2**64 - 1), ("int64", -(2**63)), ("int64", 2**63 - 1)]:
        assert column(lines([{"x": x}], {"x": Feature(dtype)}), "x") == [x]


@pytest.mark.parametrize(
    ("line", "place", "message"),
    [
        ('{"é": 1, "x": "1"}', 15, "The value is '\"1\"', but 'x' is int8"),
        ('{"x": 1.5}', 7, "The value is '1.5'"),
        ('{"x": 128}', 7, "The value is '128'"),
        ('{"x": [1]}', 7, "needs an axis"),
        ('{"x": null}', 1, "'x' is missing or null.*default"),
        ('{"x": 1, "l": [[1], [1, 2]]}', 21, "has 2 values, but the one before it has 1"),
        ('{"x": 1, "l": [1]}', 16, r"'l' is int64\[-1, -1\]"),
        ('{"x": 1, "t": "\\ud83d\\ude0"}', 22, "malformed"),
        ('{"x": 1, "other": [tru]}', 20, "malformed at 'tru"),
        ('{"x": 1, "other": "\\q"}', 20, "malformed"),
        ('{"x": 1, "other": "a\tb"}', 21, "control character"),
        ('{"x": 1,}', 9, "malformed"),
        ('{"x": 1 "t": ""}', 9, "malformed"),
        ('{"x": 1}{"x": 2}', 9, "malformed"),
        ('{"x": 1', 8, "ends too early"),
        ('{"x": 1, "t": "cu', 18, "ends inside a string"),
        ('[{"x": 1}]', 1, "one JSON object"),
        ('{"x": 1, "t": "\udce9"}', 16, "not UTF-8.*encoding"),
    ],
)
def test_a_bad_line_has_its_place(lines, line, place, message):
    features = {
        "x": Feature("int8"),
        "l": Feature("int64", [-1, -1]),
        "t": Feature("str", default=""),
    }
    good = '{"x": 0, "l": []}\n'
    ds = lines((good + "\n" + line + "\n" + good).encode(errors="surrogateescape"), features)
    with raises("InvalidArgument", rf"t\.jsonl.*Line 3, column {place}: .*{message}"):
        rows(ds)
    assert column(ds.skip_errors(1), "x") == [0, 0]


@pytest.mark.parametrize(
    ("last", "message"),
    [('{"x": 0.5}', "column 7: .*inferred"), ('{"x": 1, "y": 2}', "column 15: The key 'y'")],
)
def test_a_line_after_the_sample_never_changes_the_fields(lines, last, message):
    with raises("InvalidArgument", f"Line 10001, {message}"):
        rows(lines('{"x": 1}\n' * 10_000 + last).batch(5000))


def test_mistakes_are_found_when_it_is_built(lines):
    with raises("InvalidArgument", "has 'txet'. Their keys are: 'text'"):
        lines([{"text": "a"}], {"txet": Feature("int64", [-1])})
    with raises("InvalidArgument", "spans several lines.*read_json"):
        lines(json.dumps({"a": 1}, indent=1))
    with raises("InvalidArgument", "must then be json"):
        lines([{"a": [1]}], {"a": Feature("int64", [-1]), "a.0": Feature("int64")})
    assert rows(lines("", {"a": Feature("str")})) == []


@pytest.mark.parametrize(
    "text", ['[{"a": 1}]\n', json.dumps([{"a": 1}], indent=1), '\n[{"a": 1},\n{"a": 2}\n]']
)
@pytest.mark.parametrize("features", [None, {"a": Feature("int64")}])
def test_a_file_of_one_list_is_named(lines, text, features):
    with raises("InvalidArgument", r"t\.jsonl.*holds one JSON list.*read_json"):
        lines(text, features)


def test_a_list_on_the_first_line_spoils_only_that(lines):
    assert rows(lines('[1]\n{"a": 1}\n').skip_errors(1)) == [{"a": 1}]


HALVES = [
    "cut \ud83d",
    "\ude00",
    "\ud83dA\n",
    "\ud83dé",
    "\ud83d😀\ude00",
    "\ude00\ud83d",
    "\\ud83d",
]


@pytest.mark.parametrize("half", HALVES, ids=ascii)
def test_half_an_emoji_becomes_a_replacement_character(lines, write, tmp_path, half):
    text = half.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

    def record(s):
        return {"s": s, s: 1, "list": [s, "x"], "nested": {s: [s]}, "after": "y" * 99}

    assert rows(lines([record(half)])) == [record(text)]
    features = {"list": Feature("str", [-1]), f"nested.{text}.0": Feature("bytes")}
    assert list(rows(lines([record(half)], features))[0].values()) == [[text, "x"], text.encode()]

    stored = json.dumps([half])
    (tmp_path / "t.csv").write_text("a\tb\n" + f"{stored}\t{stored}\n")
    cells = infeed.read_csv(tmp_path / "t.csv", {"a": Feature("json"), "b": Feature("str", [-1])})
    assert rows(cells) == [{"a": [text], "b": [text]}]
    cast = infeed.from_arrays({"a": [stored], "b": [["1", stored]]})
    assert rows(cast.cast("a", "json").cast("b", "json")) == [{"a": [text], "b": [1, [text]]}]
    assert column(cast, "a") == [stored]
    examples = infeed.read_tfrecord(write([{"v": stored}])).parse_example({"v": Feature("json")})
    assert column(examples, "v") == [[text]]


def test_depth_has_a_limit(lines):
    def nested(depth):
        return '{"a": 1}\n{"a": 2, "b": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert column(lines(nested(512), columns="a"), "a") == [1, 2]
    for depth in (513, 1_000_000):
        with raises("InvalidArgument", "Line 2, column 526: .*512 deep.*max_json_depth"):
            rows(lines(nested(depth), columns="a"))
    deepest = 1024 if SANITIZED else 4096  # Its stack frames are many times larger.
    assert column(lines(nested(deepest), columns="a", max_json_depth=4096), "a") == [1, 2]


@hypothesis.given(st.lists(VALUES, min_size=1, max_size=4), st.booleans())
def test_what_python_writes_is_read_back(tmp_path_factory, values, escaped):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    text = "\n".join(json.dumps({"v": value}, ensure_ascii=escaped) for value in values)
    path.write_bytes(text.encode())
    assert column(infeed.read_jsonl(path), "v") == values


def test_damaged_json_is_refused_exactly_when_python_refuses_it():
    rng = random.Random(1)
    texts, valid = [], []
    for _ in range(4000):
        letters = list('{"a": [1, -2.5e3, "x\\u00e9\\n", true, null, NaN], "b": {"c": {}}}')
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(letters))
            letters[at : at + rng.choice([0, 1, 1, 99])] = rng.choice([*'{}[]",:\\0-e. ', ""])
            letters = letters or ["0"]
        texts.append("".join(letters))
        try:
            json.loads(texts[-1])
            valid.append(texts[-1])
        except ValueError:
            pass
    ds = infeed.from_arrays({"v": texts}).cast("v", "json").skip_errors(len(texts))
    assert column(ds.cast("v", "str"), "v") == valid


def test_pieces_of_lines(lines, tmp_path):
    rng = random.Random(2)
    text = "".join(
        f'{{"id": {i}}}' + rng.choice(["\n", "\r\n", "\r", "\r\n\n"]) for i in range(50_000)
    )
    ds = lines(text)
    found = [
        n for rank in range(7) for b in ds.shard(rank, 7).batch(4096) for n in b["id"].tolist()
    ]
    assert sorted(found) == list(range(50_000))
    ds = infeed.read_lines(tmp_path / "t.jsonl")
    found = [
        line for rank in range(7) for b in ds.shard(rank, 7).batch(4096) for line in b["value"]
    ]
    assert sorted(found) == sorted(text.encode().splitlines())


def test_json_fields_are_objects_and_lists_of_them(lines):
    ds = lines([{"v": value} for value in MIXED])
    assert column(ds, "v") == MIXED
    (batch,) = ds.batch(len(MIXED) + 1, valid="real")
    assert batch["v"] == [*MIXED, None]
    assert column(ds.cast("v", "str"), "v") == list(map(json.dumps, MIXED))
    assert column(infeed.from_arrays({"v": MIXED}), "v") == MIXED


@pytest.mark.parametrize(
    "stage",
    [
        lambda ds: ds.map(dict).map(dict),
        lambda ds: ds.filter(bool),
        lambda ds: ds.flat_map(lambda record: [record]),
        lambda ds: ds.random_map(lambda record, rng: record),
        lambda ds: ds.map_many(dict, 3),
        lambda ds: ds.map(lambda r: {"w": r["v"]}, fields={"w": "json"}).rename({"w": "v"}),
    ],
)
def test_json_passes_through_callbacks(lines, stage):
    ds = lines([{"v": value} for value in MIXED])
    assert column(stage(ds).batch(100), "v") == [MIXED]
    assert column(stage(ds).batch(100).map(dict), "v") == [MIXED]


def test_what_a_callback_makes_of_json(lines):
    ds = lines([{"v": [1, 2]}, {"v": [3]}], {"v": Feature("json")})
    (batch,) = ds.map(lambda r: {"v": np.array(r["v"]), "d": {"n": np.int64(1)}}).batch(2)
    assert plain(batch) == {"v": [[1, 2], [3, 0]], "d": [{"n": 1}] * 2}
    with raises("InvalidArgument", "must be json.*set"):
        rows(ds.map(lambda r: {"v": {1}}))


def test_json_in_queues_and_examples(write):
    queue = infeed.FIFOQueue(["json"], [[]])
    queue.enqueue(([1, 2],))
    queue.enqueue_many((MIXED,))
    assert queue.dequeue_many(1 + len(MIXED)) == ([[1, 2], *MIXED],)
    padded = infeed.PaddingFIFOQueue(["json"], [[-1]], padding_values=['"\n'])
    padded.enqueue(([[1], {}],))
    padded.enqueue(([],))
    assert padded.dequeue_many(2) == ([[[1], {}], ['"\n'] * 2],)
    ds = infeed.read_tfrecord(write([{"v": '{"a": 1}'}, {}, {"v": "{"}]))
    ds = ds.parse_example({"v": Feature("json", default={"b": 2})})
    assert column(ds.skip_errors(1), "v") == [{"a": 1}, {"b": 2}]


def test_a_star_asks_for_every_key_beside_the_features(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"a": 1, "b": {"c": 2}}')
    features = {"a": infeed.Feature("float32"), "z": infeed.Feature("int64", default=7)}
    assert list(infeed.read_jsonl(path, features, columns="*")) == [
        {"a": 1.0, "b": {"c": 2}, "z": 7}
    ]
    with pytest.raises(infeed.Error, match="cannot be a path"):
        infeed.read_jsonl(path, {"b.c": infeed.Feature("int64", default=0)}, columns="*")


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint64"])
def test_lists_of_whole_numbers_however_they_are_spaced(lines, dtype):
    draw = random.Random(0)
    lists = [
        [draw.randrange(10 ** draw.randint(1, most)) for _ in range(draw.randrange(90))]
        for most in (1, 5, 7, 9) * 30
    ]
    gaps = [", ", ",", " ,", ",  ", ",\t"]
    text = "".join(
        f'{{"x":[{gaps[i % 5].join(map(str, numbers))}],"y":{i}}}\n'
        for i, numbers in enumerate(lists)
    )
    ds = lines(text, {"x": Feature(dtype, [-1]), "y": Feature("int64")})
    assert rows(ds) == [{"x": numbers, "y": i} for i, numbers in enumerate(lists)]


def test_a_list_that_only_begins_with_small_numbers(lines):
    ds = lines('{"x": [[1, 2], [3, -4], [5 , 6]]}\n', {"x": Feature("int16", [-1, 2])})
    assert rows(ds) == [{"x": [[1, 2], [3, -4], [5, 6]]}]


@pytest.mark.parametrize(
    "wrong", ["[1,]}", "[1, 02]}", "[1,,2]}", "[1 2]}", "[1, 2", "[1, 2}", "[1]]}", "[1, 256]}"]
)
def test_a_wrong_list_of_small_numbers_is_refused(lines, wrong):
    with raises("InvalidArgument", "Line 2"):
        rows(lines('{"x": [7]}\n{"x": ' + wrong + "\n", {"x": Feature("uint8", [-1])}))


@pytest.mark.parametrize("wide", [2**53 + 1, -(2**53) - 1, 10**30])
def test_a_late_integer_is_not_rounded_among_inferred_floats(lines, wide):
    records = [{"x": 0.5}] * 10_000 + [{"x": 2**53}, {"x": 1e300}, {"x": wide}]
    loader = infeed.Loader(lines(records).skip_errors(1).skip(10_000))
    assert column(loader, "x") == [2.0**53, 1e300]
    assert f"'{wide}', but 'x' was inferred" in loader.skipped()[0].error.message
    assert rows(lines(records[-1:], {"x": Feature("float64")})) == [{"x": float(wide)}]
