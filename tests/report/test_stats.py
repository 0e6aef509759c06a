"""The figures of Loader.stats(). Those that depend on time are in test_verdict.py."""

import json

import numpy as np
import pytest
from media import encode, picture
from support import compares_costs, here, raises

import infeed
from infeed import Feature, Loader


def run(dataset, **options):
    loader = Loader(dataset, **options)
    for _ in loader:
        pass
    return loader.stats()


def records(stats):
    return [(op.name.split("_")[0], op.records) for op in stats.ops]


@pytest.fixture
def sentences(write):
    def sentences(*lengths):
        path = write([{"ids": list(range(1, n + 1))} for n in lengths])
        return infeed.read_tfrecord(path).parse_example({"ids": Feature("int64", shape=[-1])})

    return sentences


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_counts_are_exact_over_epochs(ids, threads):
    dataset = (
        ids(3000)
        .shard(0, 1)
        .shuffle(500)
        .filter(lambda record: record["id"] % 3 == 0)
        .cast("id", "int32")
        .batch(64, drop_remainder=True)
    )
    loader = Loader(dataset, threads=threads)
    for epochs in 1, 2:
        assert len(list(loader)) == 15
        stats = loader.stats()
        counts = [op.records / epochs for op in stats.ops]
        assert counts == [3000, 3000, 3000, 3000, 1000, 1000, 15]
        assert stats.ops[-1].bytes == epochs * 15 * 64 * 4
        assert (stats.records_dropped, stats.files_completed) == (40 * epochs, 4 * epochs)
    assert stats.threads == threads
    assert 0 < stats.driver_seconds < stats.cpu_seconds
    assert 0 < sum(op.cpu_seconds for op in stats.ops) <= stats.cpu_seconds
    assert stats.first_wait_seconds <= stats.wait_seconds <= stats.loop_seconds


def test_ops_have_names_lines_and_inputs(ids):
    source = ids(10)
    dataset, line = source.map(dict, concurrency=3), here()
    read, parse, mapped = run(dataset).ops
    assert [op.kind for op in (read, parse, mapped)] == ["source", "stage", "callback"]
    assert (read.inputs, mapped.inputs, mapped.concurrency) == ([], [parse.name], 3)
    assert mapped.location == f"{__file__}:{line}"
    assert "ids0" in read.data


def test_a_resumed_loader_counts_what_it_did(ids):
    dataset = ids(1000).batch(10)
    first = Loader(dataset)
    for _ in zip(range(30), first, strict=False):
        pass
    second = Loader(dataset)
    second.load_state_dict(first.state_dict())
    assert [op.records for op in second.stats().ops] == [0, 0, 0]
    list(second)
    assert [op.records for op in second.stats().ops] == [700, 700, 70]


def test_an_op_with_two_readers_has_one_row(ids):
    shared = ids(100)
    arrays = infeed.from_arrays({"id": np.arange(7)})
    stats = run(
        infeed.concatenate([infeed.mix([shared, arrays], [1, 1], until="all"), shared.repeat(2)])
    )
    assert [count for _, count in records(stats)] == [300, 300, 7, 107, 200, 307]
    assert stats.ops[-1].inputs == [stats.ops[3].name, stats.ops[4].name]


def test_ops_that_the_source_does_for_them_are_counted(write):
    source = infeed.read_tfrecord(write([b"x"] * 100))
    stats = run(source.shuffle_global().shard(1, 4))
    assert [op.records for op in stats.ops] == [25, 25, 25]
    assert [op.tasks > 0 for op in stats.ops] == [True, False, False]


def test_a_damaged_record_is_not_counted(write):
    path = write([{"id": 1}, {"id": 2}, b"\xff", {"id": 4}])
    parsed = infeed.read_tfrecord(path).parse_example({"id": Feature("int64")})
    assert [op.records for op in run(parsed.skip_errors(1)).ops] == [4, 3, 3]

    loader = Loader(parsed.batch(2))
    with raises("InvalidArgument"):
        list(loader)
    stats = loader.stats()
    assert (stats.elements, [op.records for op in stats.ops]) == (1, [4, 3, 1])


def test_padding(sentences):
    dataset = sentences(1, 4, 2, 2, 3)
    assert run(dataset).padding_share is None
    assert run(dataset.batch(2, ragged=["ids"])).padding_share is None
    assert run(dataset.batch(2)).padding_share == 3 / 15
    assert run(dataset.batch(2, valid="valid")).padding_share == 6 / 18
    assert run(dataset.bucket(["ids"], [3], [3, 2])).padding_share == 2 / 14
    packed = run(dataset.pack(["ids"], 5, split=True).batch(2))
    assert [op.padding_share for op in packed.ops] == [None, None, 3 / 15, None]
    assert packed.padding_share == 3 / 15


def test_padding_on_two_axes():
    grids = [{"x": np.ones((2, 3))}, {"x": np.ones((4, 1))}]
    assert run(infeed.from_iterable(lambda: grids).batch(2)).padding_share == 14 / 24


@pytest.mark.serial
@compares_costs
def test_fused_image_stages_are_told_apart(write):
    path = write([encode(picture(300, 300), "PNG")] * 8)
    dataset = (
        infeed.read_tfrecord(path)
        .decode_image("value")
        .resize("value", size=(40, 40))
        .center_crop("value", (32, 32))
        .random_flip("value")
        .normalize("value", [0.5] * 3, [0.5] * 3)
    )
    stats = run(dataset.batch(4))
    _, decode, resize, crop, flip, normalize, batch = stats.ops
    assert [op.records for op in stats.ops] == [8, 8, 8, 8, 8, 8, 2]
    assert decode.cpu_seconds > resize.cpu_seconds > 0
    assert (decode.tasks, resize.tasks, resize.awaited_seconds) == (0, 0, None)
    assert [op.done_by for op in (crop, flip, normalize)] == ["", batch.name, batch.name]
    assert f"{batch.name} includes the work of {flip.name} and {normalize.name}." in str(stats)

    flip, normalize = run(dataset).ops[-2:]
    assert (flip.done_by, normalize.done_by) == (normalize.name, "")


def test_as_dict_is_for_loggers(sentences):
    stats = run(sentences(1, 3).batch(2))
    nested, flat = stats.as_dict(), stats.as_dict(flat=True)
    batch = stats.ops[-1].name
    assert json.loads(json.dumps(nested, allow_nan=False)) == nested
    assert nested["ops"][batch]["padding_share"] == flat[f"ops/{batch}/padding_share"] == 1 / 3
    assert nested["verdict"]["text"] == str(stats.verdict)
    assert flat["verdict/input_bound"] == stats.verdict.input_bound
    assert {type(value) for value in flat.values()} == {int, float}


def test_the_table_ends_in_the_verdict(ids):
    loader = Loader(ids(1234).batch(100))
    assert loader.stats().verdict.limit == "unknown"
    assert str(loader.stats()).endswith("nothing has been handed out.")
    list(loader)
    stats = loader.stats()
    lines = str(stats).splitlines()
    assert lines[0].split()[:6] == ["op", "made", "at", "records", "bytes", "CPU"]
    assert [line.split()[::2][:2] for line in lines[1:4]] == [
        [op.name, count] for op, count in zip(stats.ops, ["1,234", "1,234", "13"], strict=True)
    ]
    assert " ".join(lines).endswith(stats.verdict.text)
