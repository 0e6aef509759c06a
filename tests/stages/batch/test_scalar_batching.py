"""Batches and filters that go by a scalar field, such as a duration."""

import itertools
import os
import pickle

import numpy as np
import pytest
from cli_support import png, wav
from manifests import CountingStore, check_resumes, op_types, write_jsonl
from remote_support import register
from support import column, plain, raises

import infeed

__all__ = ["register"]

COUNT = 60
FRAMES = [n * 37 % 29 + 1 for n in range(COUNT)]
SECONDS = [frames / 4 for frames in FRAMES]
GROUPINGS = {
    "bucket": lambda ds, **options: ds.bucket("seconds", [1.75, 4.5], 4, max_wait=20, **options),
    "by length": lambda ds, **options: ds.batch_by_length("seconds", 14.5, 25, seed=1, **options),
}
groupings = pytest.mark.parametrize("group", GROUPINGS.values(), ids=GROUPINGS)


@pytest.fixture
def rows(in_tmp_path):
    for n, frames in enumerate(FRAMES):
        with open(f"{n}.wav", "wb") as file:
            file.write(wav(frames))
    rows = [{"id": n, "audio": f"{n}.wav", "seconds": SECONDS[n]} for n in range(COUNT)]
    return infeed.read_jsonl(write_jsonl("rows.jsonl", rows))


def clips(rows, root="."):
    return rows.read_file("audio", root=root).decode_audio("audio", channels=1)


def values(*numbers, dtype="float32"):
    return infeed.from_arrays({"x": np.array(numbers, dtype), "id": np.arange(len(numbers))})


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_limit_is_met_by_the_value_that_is_written_the_same(dtype):
    ds = values(0.1, 0.3, 0.7, 0.9, np.nan, -1, dtype=dtype)
    assert column(ds.filter_length("x", 0.3, 0.7), "id") == [1, 2]
    ds = ds.filter_length("x")
    assert column(ds.bucket("x", [0.1, 0.7], 9), "id") == [[0, 1], [2, 3]]
    for n, limit in enumerate([0.1, 0.3, 0.7]):
        assert column(ds.skip(n).take(1).batch_by_length("x", limit), "id") == [[n]]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64", "float32"])
def test_the_budget_is_rows_times_the_largest_value(dtype):
    ds = values(3, 0, 7, 2, 13, 5, 0, 3, 0, 0, dtype=dtype)
    batches = column(ds.batch_by_length("x", 10, too_long="drop", max_size=3), "x")
    assert sorted(batches) == [[0, 0, 0], [3, 2, 0], [5, 3], [7]]
    with raises("InvalidArgument", "record 4 .* 'x' is 13, which is over the budget of 10"):
        list(ds.batch_by_length("x", 10))


def test_several_scalars_count_by_the_largest_also_after_a_function():
    ds = infeed.from_arrays({"a": [1, 9, 2, 3], "b": [8.5, 1, 1, 2]}).map(dict)
    assert column(ds.bucket(["a", "b"], [-1, 5], 2), "a") == [[1, 9], [2, 3]]


@groupings
def test_a_value_that_is_no_number_is_refused_with_its_record(group):
    with raises("InvalidArgument", "record 1 .* 'seconds' is nan.* filter_length"):
        list(group(values(1, np.nan).rename({"x": "seconds"})))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ds: ds.bucket("ids", [1.5], 2), "must be an integer"),
        (lambda ds: ds.batch_by_length("ids", 9.5), "must be an integer"),
        (lambda ds: ds.filter_length("ids", max=1.5), "must be an integer"),
        (lambda ds: ds.filter_length("text", 1.0, 30.0), "must be an integer.* Feature"),
        (lambda ds: ds.bucket("text", [2], 2), "neither an array nor a number.* Feature"),
        (lambda ds: ds.bucket(["x", "ids"], [2], 2), "only scalar numbers, or only arrays"),
        (lambda ds: ds.bucket("x", [2], 2, pad_to_boundary=True), "how far to pad"),
        (lambda ds: ds.bucket("x", [np.nan], 2), "finite"),
        (lambda ds: ds.batch_by_length("x", 2, axis=0), "no axis 0"),
        (lambda ds: ds.batch_by_length("x", np.inf), "finite"),
        (lambda ds: ds.filter_length("x", max=np.nan), "No length"),
    ],
)
def test_a_mistake_is_reported_when_the_dataset_is_built(build, message):
    with raises("InvalidArgument", message):
        build(infeed.from_arrays({"x": [1.0, 2.0], "ids": [[1], [1, 2]], "text": ["1", "?"]}))


@groupings
def test_batches_are_chosen_first_and_then_read_decoded_and_padded(rows, group):
    ds = group(clips(rows).shuffle(30).cast("audio", "float64"), lengths={"audio": "frames"})
    assert op_types(ds)[-4:] == ["ReadFile", "DecodeAudio", "Cast", "Collate"]
    batches = check_resumes(pickle.loads(pickle.dumps(ds)), every=3)
    assert column(batches, "id") == column(group(rows.shuffle(30)), "id")
    for batch in batches:
        assert batch["frames"] == [FRAMES[n] for n in batch["id"]]
        assert np.shape(batch["audio"]) == (len(batch["id"]), max(batch["frames"]), 1)
    assert plain(list(infeed.Loader(ds, threads=3, memory=1 << 16))) == batches


def test_images_in_an_archive_are_bucketed_by_aspect_before_they_are_decoded():
    sizes = [(8, 4), (4, 8), (9, 4), (4, 9)]
    ds = infeed.from_arrays({"x": [png(*size) for size in sizes], "r": [w / h for w, h in sizes]})
    ds = ds.decode_image("x").rename({"r": "aspect"}).bucket("aspect", [1.0], 2)
    assert op_types(ds)[1] == "Bucket"
    assert [batch["x"].shape for batch in ds] == [(2, 4, 9, 3), (2, 9, 4, 3)]


def test_a_value_that_a_stage_may_change_is_taken_after_that_stage(rows):
    halved = clips(rows).map(lambda record: record | {"seconds": record["seconds"] / 2})
    assert max(column(halved.filter_length("seconds", max=3), "seconds")) == 3
    whole = clips(rows).cast("seconds", "int64").batch_by_length("seconds", 7)
    assert sorted(itertools.chain(*column(whole, "id"))) == list(range(COUNT))
    swapped = clips(rows).rename({"id": "seconds", "seconds": "id"})
    assert column(swapped.filter_length("seconds", max=2), "id") == SECONDS[:3]


@groupings
def test_damaged_files_and_rows_are_skipped_and_counted_across_a_resume(rows, group):
    planned = column(group(rows), "id")
    lost = {*planned[1], planned[2][0], planned[3][-1], planned[-1][-1]}
    for n in lost:
        os.truncate(f"{n}.wav", 9) if n % 2 else os.remove(f"{n}.wav")
    batches = check_resumes(group(clips(rows).skip_errors(len(lost))), every=2)
    kept = [[n for n in ids if n not in lost] for ids in planned]
    assert column(batches, "id") == [ids for ids in kept if ids]

    with open("rows.jsonl", "r+b") as file:
        file.seek(len(b"".join(file.readlines()[:30])))
        file.write(b"?")
    lost.add(30)
    features = {name: infeed.Feature(field.dtype) for name, field in rows.fields.items()}
    ds = group(clips(infeed.read_jsonl("rows.jsonl", features)).skip_errors(len(lost)))
    given = itertools.chain(*column(check_resumes(ds, every=2), "id"))
    assert sorted(given) == sorted(set(range(COUNT)) - lost)
    for stop in range(1, 6):
        first, second = infeed.Loader(ds), infeed.Loader(ds)
        list(itertools.islice(first, stop))
        second.load_state_dict(first.state_dict())
        list(second)
        skipped = [each.error.record for each in (*first.skipped(), *second.skipped())]
        assert sorted(skipped) == sorted(lost)


@groupings
def test_without_skipping_the_batches_before_a_damaged_file_come_first(rows, group):
    planned = column(group(rows), "id")
    os.remove(f"{planned[3][-1]}.wav")
    batches = iter(group(clips(rows)))
    assert column(itertools.islice(batches, 3), "id") == planned[:3]
    with raises("NotFound", f"record {planned[3][-1]} "):
        next(batches)


def test_a_bucket_of_a_fixed_size_keeps_it_when_a_record_is_lost(rows):
    os.remove("1.wav")
    ds = clips(rows).skip_errors(1)
    loader = infeed.Loader(ds.bucket("seconds", [], 4, drop_remainder=True))
    kept = [n for n in range(COUNT) if n != 1]
    assert column(loader, "id") == [kept[at : at + 4] for at in range(0, len(kept) - 3, 4)]
    first = next(iter(ds.bucket("seconds", [], 4, valid="valid")))
    assert plain(first["valid"]) == [True, True, True, False]


@groupings
def test_a_resume_reads_no_file_of_the_window_that_it_has_given(rows, register, group):
    store = CountingStore({f"{n}.wav": wav(frames) for n, frames in enumerate(FRAMES)})
    register("mem://", store)
    loader = infeed.Loader(group(clips(rows, "mem://set").filter_length("seconds", 1).shuffle(99)))
    states = [loader.state_dict() for _ in loader]
    assert len(store.asked) == sum(seconds >= 1 for seconds in SECONDS)
    store.asked.clear()
    loader.load_state_dict(states[3])
    given = [f"{n}.wav" for ids in column(loader, "id") for n in ids]
    assert sorted(store.asked) == sorted(given) != []


@groupings
@pytest.mark.parametrize("endless", [False, True])
def test_other_ranks_go_on_with_each_record_once(rows, group, endless):
    def loader(rank, world):
        ds = clips(rows).shard(rank, world).shuffle(10)
        return infeed.Loader(group((ds.repeat() if endless else ds).skip_errors(1)))

    old = [loader(rank, 2) for rank in range(2)]
    seen = [n for each in old for batch in itertools.islice(each, 3) for n in batch["id"]]
    for rank in range(3):
        new = loader(rank, 3)
        new.load_state_dict([each.state_dict() for each in old])
        seen += [n for batch in itertools.islice(new, 40) for n in batch["id"]]
    assert sorted(set(seen) if endless else seen) == list(range(COUNT))


def test_an_unknown_duration_fits_no_bucket():
    ds = infeed.from_arrays({"x": [0.5, -1.0]})
    with raises("InvalidArgument", "record 1.*'x' is -1, which fits no bucket"):
        list(ds.bucket("x", [1.0], 2))
    assert column(ds.bucket("x", [0.0], 1), "x") == [[0.5], [-1.0]]


def test_a_repeat_may_not_fill_the_window_with_decoded_records(rows):
    ds = clips(rows).skip_errors(9)
    with raises("InvalidArgument", r"Put repeat after this stage.*\[batch_by_length, made at"):
        ds.repeat().batch_by_length("seconds", 14.5)
    for sound in (
        ds.batch_by_length("seconds", 14.5).repeat(2),
        clips(rows).repeat(2).batch_by_length("seconds", 14.5),
    ):
        assert sum(map(len, column(sound, "id"))) == 2 * COUNT
