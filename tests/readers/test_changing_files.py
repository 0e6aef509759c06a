"""Files that change under a Dataset give the old records or an error, and never a mixture."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import tar
from support import column, raises

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAMES = ["part0", "part1", "part2"]
RECORDS = 100
SIZE = 8000
OLD = "a" * SIZE


def write_records(name, values, compression="none"):
    with infeed.RecordWriter(name, compression) as writer:
        for value in values:
            writer.write(value.encode())


def write_parquet(name, values):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"value": values}), name, row_group_size=20, **options)


def text(line, head=""):
    return lambda name, values: Path(name).write_text(head + "".join(line % v for v in values))


# How to write a file of the values, and how to read some.
FORMATS = {
    "tfrecord": (write_records, infeed.read_tfrecord),
    "zstd": (lambda name, values: write_records(name, values, "zstd"), infeed.read_tfrecord),
    "lines": (text("%s\n"), infeed.read_lines),
    "fixed": (text("%s"), lambda files: infeed.read_fixed_length(files, SIZE)),
    "csv": (text("1,%s\n", "id,value\n"), infeed.read_csv),
    "jsonl": (text('{"value": "%s"}\n'), infeed.read_jsonl),
    "tar": (
        lambda name, values: Path(name).write_bytes(
            tar({f"{i}.value": value.encode() for i, value in enumerate(values)})
        ),
        infeed.read_tar,
    ),
    "files": (lambda name, values: Path(name).write_text(values[0]), infeed.read_files),
    "parquet": (write_parquet, infeed.read_parquet),
}
ORDERS = {
    "in-order": lambda data: data,
    "shuffle": lambda data: data.shuffle(4),
    "global": lambda data: data.shuffle_global(),
}


def write_at(name, offset):
    with open(name, "r+b") as file:
        file.seek(offset)
        file.write(Path("new").read_bytes())


CHANGES = {
    "shrinks": lambda name: os.truncate(name, os.path.getsize(name) // 2),
    "grows": lambda name: write_at(name, os.path.getsize(name)),
    "vanishes": os.remove,
    "is replaced": lambda name: os.replace(shutil.copy("new", "next"), name),
    "is overwritten": lambda name: write_at(name, 0),
}


@pytest.fixture(params=FORMATS)
def lay_out(request):
    """Writes the files afresh, and beside them `new`, with other records of the same size."""
    write, read = FORMATS[request.param]
    write("old", [OLD] * RECORDS)
    write("new", ["b" * SIZE] * RECORDS)
    assert os.path.getsize("old") == os.path.getsize("new")

    def lay_out():
        for name in NAMES:
            os.utime(shutil.copy("old", name), (1e9, 1e9))
        return read(NAMES)

    lay_out.count = len(NAMES) * (1 if request.param == "files" else RECORDS)
    lay_out.orders = [order for order in ORDERS if (request.param, order) != ("parquet", "global")]
    return lay_out


def read_on(iterator):
    """How many records came, all of them old, and the error after them."""
    count = 0
    try:
        for record in iterator:
            assert record["value"] in (OLD, OLD.encode())
            count += 1
    except infeed.Error as error:
        assert error.code in ("FailedPrecondition", "NotFound"), error
        assert "'part" in error.message
        return count, error
    return count, None


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_neither_read_nor_skipped_as_damage(lay_out, change):
    for order in lay_out.orders:
        loader = infeed.Loader(ORDERS[order](lay_out()).skip_errors(999), threads=2, memory=200_000)
        running = iter(loader)
        next(running)
        for name in NAMES:
            CHANGES[change](name)
        count, error = read_on(running)
        assert error or 1 + count == lay_out.count
        assert loader.skipped() == []
        count, error = read_on(loader)  # The next epoch.
        assert (count, error.code) == (
            0,
            "NotFound" if change == "vanishes" else "FailedPrecondition",
        )


def test_a_run_goes_on_once_the_file_is_back(lay_out):
    def batches(**options):
        return infeed.Loader(lay_out().shuffle(7).batch(2), **options)

    loader = batches()
    whole = list(map(len, column(loader, "value")))
    loader = batches()
    os.rename(NAMES[1], "away")
    sizes = []
    with raises("NotFound"):
        for batch in loader:
            sizes.append(len(batch["value"]))
    os.rename("away", NAMES[1])
    loader.load_state_dict(loader.state_dict())
    assert sizes + list(map(len, column(loader, "value"))) == whole


def test_a_new_dataset_takes_up_the_state_after_a_file_was_touched(write):
    path = write([b"a", b"b", b"c"])
    loader = infeed.Loader(infeed.read_tfrecord(path))
    next(iter(loader))
    state = loader.state_dict()
    os.utime(path, (1e9, 1e9))
    loader.load_state_dict(state)
    with raises("FailedPrecondition", "modified.*new Dataset"):
        list(loader)
    loader = infeed.Loader(infeed.read_tfrecord(path))
    loader.load_state_dict(state)
    assert column(loader, "value") == [b"b", b"c"]


@pytest.mark.parametrize(
    "spoil", ["os.truncate(index, 0)", "os.pwrite(os.open(index, 1), bytes(9999), 0)"]
)
def test_an_index_may_be_spoilt_while_it_is_in_use(spoil, run_script, index_folder):
    Path("lines").write_text("".join(f"{number:200}\n" for number in range(30_000)))
    script = f"""
        import glob, os, sys
        import infeed

        data = infeed.read_lines("lines").shuffle_global().batch(500)
        loader = infeed.Loader(data, memory=99_999)
        for _ in range(2):
            seen = []
            for batch in loader:
                seen += map(int, batch["value"])
                [index] = glob.glob(sys.argv[1] + "/*.index")
                {spoil}
            assert sorted(seen) == list(range(30_000))
    """
    run_script(script, index_folder)


@pytest.mark.parametrize("read", [infeed.read_files, infeed.read_lines])
def test_an_empty_file_that_is_filled_has_changed(read):
    Path("empty").touch()
    data = read("empty")
    Path("empty").write_text("new\n")
    with raises("FailedPrecondition", "has 4 bytes, but had 0"):
        list(data)


@pytest.mark.parametrize("files", [1, 3, 50])
def test_a_state_knows_files_that_were_written_anew_at_the_same_size(files):
    def loader_over(contents):
        for i in range(files):
            Path(f"tokens{i:02}").write_bytes(contents)
        return infeed.Loader(infeed.read_fixed_length("tokens*", 100))

    old = bytes(range(200)) * 50
    saved = loader_over(old)
    next(iter(saved))
    state = saved.state_dict()
    assert len(state["samples"]) == min(files, 4)
    with raises("FailedPrecondition", "other data: 'tokens00'.*other contents"):
        loader_over(old[::-1]).load_state_dict(state)
    # Damage may be mended, and a copy has another time.
    for contents in old, old[:4500] + bytes(1000) + old[5500:]:
        resumed = loader_over(contents)
        resumed.load_state_dict(state)
        assert len(list(resumed)) == files * 100 - 1


def test_it_knows_parquet_likewise():
    write_parquet("table", ["a" * 1000] * 10)
    state = infeed.Loader(infeed.read_parquet("table")).state_dict()
    write_parquet("table", ["b" * 1000] * 10)
    with raises("FailedPrecondition", "other contents"):
        infeed.Loader(infeed.read_parquet("table")).load_state_dict(state)
