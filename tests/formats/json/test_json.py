"""read_json: one list of objects, alone or under a key."""

import gzip
import itertools
import json
import pickle

import pytest
from cli_support import put
from support import SHARED, column, plain, raises

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

CHATS = [
    {"id": n, "messages": [{"role": "user", "content": f'{n}: ]}},"\\ é'}] * (n % 3)}
    for n in range(200)
]
OTHERS = {"n": -1.5e3, "s": 'a\\"]}', "t": None, "o": {"data": [1], "x": [{}, "]"]}, "l": [[], 2]}


def records(*args, **options):
    return plain(list(infeed.read_json(*args, **options)))


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize(
    ("key", "whole"),
    [
        (None, CHATS),
        ("data", {"data": CHATS}),
        ("data", OTHERS | {"data": CHATS} | {name + "2": value for name, value in OTHERS.items()}),
        ("données", {"données": CHATS, "last": 1}),
        ("a.b.c", {"a": {"x": 1, "b": {"c": CHATS, "y": 2}, "z": []}, "b": {}}),
        ("v1.0", {"v1": {"1": []}, "v1.0": CHATS}),
    ],
    ids=["list", "key", "among others", "escaped", "path", "dot"],
)
def test_the_records_are_those_of_the_list(key, whole, indent):
    assert records(put("a.json", json.dumps(whole, indent=indent)), key=key) == CHATS


def test_features_encodings_compression_and_pickling():
    text = json.dumps({"data": CHATS}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    files = [put("a", gzip.compress(text.encode("utf-16"))), put("b", '\ufeff{"data": []}')]
    dataset = infeed.read_json(files, {"messages.0.role": infeed.Feature(str, [], "")}, "data")
    roles = ["user" if n % 3 else "" for n in range(200)]
    assert column(pickle.loads(pickle.dumps(dataset)), "messages.0.role") == roles


def test_a_real_file():
    path = SHARED / "field/torchtitan_sft.json"
    if not path.exists():
        pytest.skip(f"There is no {path}.")
    assert records(path) == json.loads(path.read_text())


def test_nothing_larger_than_a_record_is_held():
    """The reader refuses to look 4 MiB beyond the limit, and these are larger."""
    large = {"text": "x\\" * 2_000_000, "list": [{"a": "y" * 900}] * 6000}
    put("a.json", json.dumps(large | {"data": large["list"], "after": large}))
    dataset = infeed.read_json("a.json", key="data", max_line_bytes=1000)
    assert sum(len(batch["a"]) for batch in dataset.batch(1000)) == 6000


@pytest.mark.parametrize("order", ["in order", "shuffle", "global"])
def test_ranks_and_resuming(order):
    put("a.json", json.dumps({"first": [1], "data": CHATS, "last": [2]}))
    dataset = infeed.read_json("a.json", key="data", columns="id")
    dataset = dataset.shuffle_global() if order == "global" else dataset
    seen = []
    for rank in range(2):
        share = dataset.shard(rank, 2).shuffle(9) if order == "shuffle" else dataset.shard(rank, 2)
        first, second = infeed.Loader(share), infeed.Loader(share)
        seen += column(itertools.islice(first, 30), "id")
        second.load_state_dict(first.state_dict())
        seen += column(second, "id")
    assert sorted(seen) == list(range(200))


LINES = '{"data": [{"a": 1}]}\n' * 3


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        (LINES, None, "as JSON Lines does.*read_jsonl"),
        (LINES, "other", "as JSON Lines does.*read_jsonl"),
        (LINES, "data", "as JSON Lines does.*read_jsonl"),
        ('{"a": 1}\n', None, "No key of it has a list.*read_jsonl"),
        ('{"v": 1, "data": [{}]}', None, "a list under 'data'. Give key='data'"),
        ('{"train": [], "test": []}', "dev", "no list under 'dev'.*under 'train', 'test'"),
        ('{"data": {"rows": []}}', "data.row", "Give key='data.rows'"),
        ('[{"a": 1}]', "data", "itself a JSON list, so leave out key"),
        ('{"data": [{"a": 1}], "data": [{"a": 2}]}', "data", "'data' comes twice"),
        ('{"v" 1, "data": []}', "data", "should have ':' at byte 5"),
        ('{"data": [{"a": 1}]} x', "data", "More text follows"),
        ('{"data": [\n{"a": 1},\n{"a": tru}]}', "data", "record 1 at offset 21: Line 3"),
        ("<!DOCTYPE html><html>", None, "a web page"),
    ],
)
def test_other_json_is_named(text, key, message):
    with pytest.raises(infeed.Error, match=rf"a\.json.*{message}"):
        records(put("a.json", text), key=key)


@pytest.mark.parametrize("whole", [CHATS, {"data": CHATS}], ids=["list", "key"])
def test_read_jsonl_names_it(whole):
    with raises("InvalidArgument", r"read it with read_json\.|Read it with read_json\."):
        infeed.read_jsonl(put("a.json", json.dumps(whole, indent=2)))


def test_no_cut_goes_unnoticed():
    text = '{"v": "\\"", "data": [{"a": 1} , {"a": 2}], "w": [{"x": 12}], "n": 34}'
    assert records(put("whole", text), key="data") == [{"a": 1}, {"a": 2}]
    for size in range(len(text)):
        with raises("DataLoss", "The file ends before"):
            records(put(str(size), text[:size]), key="data")
