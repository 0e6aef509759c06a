"""A glob's matches must be the whole of the data, once."""

import pytest
from cli_support import run
from support import column, raises

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def touch(*names):
    for name in names:
        infeed.write_file(name, name.encode() + b"\n")
    return list(names)


def shards(count, form="train-{:05}-of-{:05}", first=0):
    return [form.format(i + first, count) for i in range(count)]


def names(spec):
    return [file.name for file in infeed.expand_files(spec)]


FORMS = ["train-{:05}-of-{:05}", "train.{:05}-of-{:05}.json.gz", "train_{}_of_{}.txt"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("missing", [0, 1, 7, 10, 11])
def test_a_missing_shard(form, first, missing):
    wanted = shards(12, form, first)
    gone = wanted.pop(missing)
    touch(*wanted)
    with raises("NotFound", "only 11 of 12 shards") as caught:
        infeed.read_lines("train*")
    # Without one end, there is no telling whether they count from 0 or 1.
    assert gone in str(caught.value) or (first, missing) == (1, 11)
    assert names(wanted) == wanted
    touch(gone)
    assert sorted(names("train*")) == sorted([gone, *wanted])


def test_a_pattern_may_pick_some_shards():
    every = touch(*shards(16), *shards(12, "b-{:05}-of-{:05}", 1))
    assert names("train-0000[2-4]*") == every[2:5]
    assert names("train-*5-of-*") == [every[5], every[15]]
    assert names("train-0001*") == every[10:16]
    assert names("b-0000*") == every[16:25]


def test_the_hub_adds_a_hash_to_each_name():
    every = touch(*[f"data/{name}-{i:x}ab.parquet" for i, name in enumerate(shards(3))])
    assert names("data/*") == every
    touch("data/train-00001-of-00003-ffff.parquet")
    with raises("FailedPrecondition", "one shard twice"):
        names("data/*")


def test_two_generations():
    touch(*shards(16), *shards(8))
    with raises("FailedPrecondition", "two sets of shards.*00008.*00016"):
        infeed.read_lines("train-*")
    assert names("train-*-of-00008") == names("train@8") == shards(8)


def test_sets_may_lie_side_by_side():
    every = touch(*shards(2, "a/t-{:05}-of-{:05}.rec"), *shards(2, "a/t-{:05}-of-{:05}.idx"))
    every += touch(*shards(3, "a/v-{:05}-of-{:05}.rec"), *shards(4, "b/t-{:05}-of-{:05}.rec"))
    every += touch("b/page-1-of-3.jpg", "b/_temporary/x.tmp", "_y.tmp", "b/day.20240101")
    assert names("**") == sorted(every)


@pytest.mark.parametrize("suffix", [".part", ".crdownload", ".aria2", ".tmp", ".3fA9c01B"])
def test_an_unfinished_download(suffix):
    touch("d/a.txt", "d/b.txt" + suffix)
    for read, spec in (infeed.read_lines, "d/*"), (infeed.read_files, "d"):
        with raises("FailedPrecondition", f"b.txt{suffix}' looks like an unfinished download"):
            read(spec)
    assert names("d/*.txt") == ["d/a.txt"]
    assert names("d/b.txt" + suffix) == ["d/b.txt" + suffix]


@pytest.mark.parametrize("suffix", [".gz", ".bak", "~"])
def test_a_copy_beside_its_original(suffix):
    touch("a.txt", "a.txt" + suffix)
    with raises("FailedPrecondition", "a copy of 'a.txt'"):
        names("a*")


def test_a_download_under_its_final_name():
    infeed.write_file("a.txt", bytes(1 << 20))
    touch("a.txt.aria2")
    with raises("FailedPrecondition", "'a.txt' looks like an unfinished download"):
        names("*.txt")


def test_one_set_may_be_spread_over_folders():
    every = touch(*[f"disk{i % 2}/{name}" for i, name in enumerate(shards(4))])
    assert names("*/train-*") == sorted(every)
    touch("disk2/" + shards(4)[0])
    with raises("NotFound", "only 2 of 4"):
        names("*/train-*")


def test_a_shard_that_was_downloaded_again():
    touch(*shards(4), "train-00002-of-00004.1")
    with raises("FailedPrecondition", "one shard twice"):
        names("train-*")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (shards(11)[:10], "only 10 of 11"),
        (shards(4) + shards(2), "two sets"),
        ([*shards(4), shards(4)[1] + ".part"], "unfinished"),
    ],
)
def test_verify_finds_it_whoever_expands_the_glob(files, cause):
    touch(*files)
    assert cause in "".join(run("verify", "train-*", status=1))
    assert cause in run("verify", *files, status=1)[0]
    run("verify", *files[:2])


def test_braces_hold_choices():
    touch("a0", "a1", "b", "c.gz", "c", "{x}", "{y,z}/f")
    assert names("{b,a{0..1}}") == ["b", "a0", "a1"]
    assert names("c{,.gz}") == ["c", "c.gz"]
    assert names("{a*,a1}") == ["a0", "a1"]
    assert names("{x}") == ["{x}"]
    assert names("{y,z}/*") == column(infeed.read_files("{y,z}"), "key") == ["{y,z}/f"]
    with raises("NotFound", "'d'.*part of '{b,d}'"):
        names("{b,d}")
    with raises("ResourceExhausted", "max_shards"):
        infeed.expand_files("{a,b}" * 40, max_shards=1000)
