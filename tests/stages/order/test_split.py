"""A record's part follows the record, and not its place."""

import io
import json
import random
import tarfile

import numpy as np
import pytest
from layouts import LAYOUTS, all_ids
from support import column, raises

import infeed


def held_out(ds, **options):
    train, test = (all_ids(part) for part in ds.split([0.9, 0.1], **options))
    assert not set(train) & set(test)
    return set(test)


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_parts_survive_adding_removing_renaming_and_editing_files(tmp_path, kind, seed):
    chance, (write, read) = random.Random(seed), LAYOUTS[kind]
    files = np.array_split(np.arange(1000), chance.choice([1, 4, 30]))

    def dataset(name, parts):
        (tmp_path / name).mkdir()
        for i, ids in enumerate(parts):
            write(tmp_path / name / f"{chance.random():.8f}-{i}", [int(n) for n in ids], 30)
        return read(tmp_path / name / "*")

    before = held_out(dataset("before", files))
    assert 60 < len(before) < 140
    kept = [[n for n in ids if chance.random() > 0.05] for ids in files[: len(files) // 2 + 1]]
    after = dataset("after", [range(2000, 2100), *kept])
    assert held_out(after) - set(range(2000, 2100)) == before & {n for ids in kept for n in ids}
    assert held_out(after.shard(0, 1).shuffle(50)) == held_out(after)


def test_a_thousand_files_on_thirty_two_ranks(tmp_path):
    write, read = LAYOUTS["tfrecord"]
    for i in range(1000):
        write(tmp_path / f"{i}", [2 * i, 2 * i + 1], 10)
    ds = read(tmp_path / "*")
    assert set().union(
        *(held_out(ds.shard(rank, 32).shuffle(9)) for rank in range(32))
    ) == held_out(ds)


def test_an_images_name_and_folder_do_not_count(tmp_path):
    def test_part(name, numbers, place):
        for n in numbers:
            infeed.write_file(tmp_path / name / place(n), b"image %d" % n)
        return set(column(infeed.read_files(tmp_path / name, "label").split([9, 1])[1], "value"))

    before = test_part("a", range(2000), lambda n: f"{n % 3}/{n}.jpg")
    after = test_part("b", range(1, 2000), lambda n: f"c{n % 5}/{2000 - n}.jpeg")
    assert after == before - {b"image 0"} and 150 < len(before) < 250


def test_a_tar_samples_key_times_and_order_of_members_do_not_count(tmp_path):
    def test_part(name, extensions, mtime):
        with tarfile.open(tmp_path / name, "w") as archive:
            for n in range(300):
                for extension in extensions:
                    member = tarfile.TarInfo(f"{name}{n}.{extension}")
                    data = f"{n}{extension}".encode()
                    member.size, member.mtime = len(data), mtime
                    archive.addfile(member, io.BytesIO(data))
        return column(infeed.read_tar(tmp_path / name).split([9, 1])[1], "txt")

    assert test_part("a", ["txt", "cls"], 1) == test_part("b", ["cls", "txt"], 2) != []


def test_the_columns_that_are_read_and_the_line_ends_do_not_count(tmp_path):
    lines = [json.dumps({"id": n, "text": f"t{n}"}) for n in range(500)]
    (tmp_path / "unix").write_text("\n".join(lines))
    (tmp_path / "windows").write_bytes("\r\n".join(lines).encode("utf-8-sig") + b"\r\n")
    expected = held_out(infeed.read_jsonl(tmp_path / "unix"))
    assert held_out(infeed.read_jsonl(tmp_path / "windows", columns="id")) == expected


def test_later_stages_do_not_count(ids):
    noisy = ids(500).random_map(lambda record, rng: {**record, "noise": rng.random()})
    assert held_out(noisy.shuffle(30).flat_map(lambda r: [r, r]).repeat(2)) == held_out(ids(500))


def test_a_split_after_a_take_is_of_those_records(ids):
    assert held_out(ids(500).take(200)) == {n for n in held_out(ids(500)) if n < 200}


def test_a_mix_and_one_of_its_inputs_agree(ids):
    other = infeed.from_arrays({"id": np.arange(1000, 1400)})
    for first in ids(500), ids(500).split([1, 1])[0]:
        mixed = infeed.mix([first, other], [1, 1])
        assert held_out(mixed) == held_out(first) | held_out(other)
        assert len(held_out(first)) > 10


def test_a_generator_that_shuffles_leaks_nothing():
    chance = random.Random(0)
    ds = infeed.from_iterable(lambda: ({"id": n} for n in chance.sample(range(500), 500)))
    assert held_out(ds) == held_out(ds) == held_out(infeed.from_arrays({"id": np.arange(500)}))


def test_arrays_of_varying_size_go_by_their_values():
    def test_part(numbers):
        ds = infeed.from_arrays({"x": [[n] * (n % 3 + 1) for n in numbers]})
        return {row[0] for row in column(ds.split([9, 1])[1], "x")}

    assert test_part(range(1, 500)) == test_part(range(500)) - {0} != set()


def test_equal_records_land_in_one_part():
    parts = infeed.from_arrays({"id": np.arange(1000) % 50}).split([1, 1, 1])
    assert sorted(len(all_ids(part)) % 20 for part in parts) == [0, 0, 0]


def test_a_field_keeps_its_groups_together_whatever_its_dtype():
    ds = infeed.from_arrays({"n": np.arange(3000), "id": np.arange(3000) // 10})
    speakers = held_out(ds, by="id")
    assert 15 < len(speakers) < 45
    for same in ds.cast("id", "int16"), ds.cast("id", "float32"), ds.map_many(dict, 7):
        assert held_out(same, by="id") == speakers
    assert held_out(ds, by="id", seed=1) != speakers
    inner = ds.split([1, 1], by="id")[0]
    assert 0 < len(held_out(inner, by="id")) < 30
    with raises("InvalidArgument", "no field 'speaker'"):
        ds.split([1, 1], by="speaker")


def test_parquet_must_be_told(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"id": range(500)}), tmp_path / "a.parquet")
    ds = infeed.read_parquet(tmp_path)
    with raises("InvalidArgument", "by=.*infeed.POSITION"):
        ds.split([9, 1])
    assert held_out(ds, by="id") == held_out(infeed.from_arrays({"id": np.arange(500)}), by="id")
    assert 25 < len(held_out(ds, by=infeed.POSITION)) < 75
    with pytest.raises(TypeError, match="by must be a str"):
        held_out(ds, by=np.array(["id", "x"]))


def test_a_field_that_changes_at_random_cannot_decide_a_split():
    ds = infeed.from_arrays(
        {
            "image": np.zeros((4, 8, 8), np.uint8),
            "mel": np.zeros((4, 9, 5), "f4"),
            "id": np.arange(4),
        }
    )
    flipped = ds.random_flip("image").shuffle(2).normalize("image", 0, 1).rename({"image": "x"})
    for changed, name in [(flipped, "x"), (ds.spec_augment("mel", axis=0), "mel")]:
        with raises("InvalidArgument", "in every epoch.*Split before"):
            changed.split([1, 1], by=name)
        assert sum(len(list(part)) for part in changed.split([1, 1], by="id")) == 4
    assert len(ds.random_flip("image", to="view").split([1, 1], by="image")) == 2
