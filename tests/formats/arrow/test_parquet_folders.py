"""Which files of a folder, a glob or a list read_parquet reads, and what their names add."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from parquet_tables import as_released, save
from support import SHARED, column, plain, raises

import infeed

DELTA = SHARED / "field" / "delta-0.8.0"


def put(path, contents="text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents)


def command(*arguments):
    """The exit status, the result and the messages of the package's command."""
    line = [sys.executable, "-m", "infeed", *map(str, arguments), "--json"]
    # The test may have left the folder to which PYTHONPATH is relative.
    env = os.environ | {"PYTHONPATH": os.path.dirname(infeed.__path__[0])}
    done = subprocess.run(line, capture_output=True, text=True, check=False, env=env)
    return done.returncode, json.loads(done.stdout or "{}"), done.stderr


def xs(files):
    return column(infeed.read_parquet(files), "x")


def test_every_parquet_file_of_a_folder_is_read_whatever_its_name(tmp_path):
    names = [
        "000001_0",
        "a.PARQ",
        "blob",
        "data.bin",
        "df.parquet.gzip",
        "p.c000",
        "part-0.parquet",
    ]
    for x, name in enumerate(names):
        save(tmp_path / name, {"x": [x]})
    save(tmp_path / "_temporary/0/part-1.parquet", {"x": [-1]})
    papers = ["README", "README.md", "LICENSE", "NOTES", "SHA256SUMS", "dataset_info.json"]
    for name in [*papers, "stats.json", "part-0.parquet.crc", "_SUCCESS", "plots/1.png"]:
        put(tmp_path / name)
    assert xs(tmp_path) == xs(tmp_path / "*") == xs(tmp_path / "**") == list(range(len(names)))
    for name in "verify", "inspect":
        status, result, messages = command(name, tmp_path)
        assert (status, result["records"], messages) == (0, len(names), "")


@pytest.mark.parametrize(
    ("name", "is_parquet", "code", "message"),
    [
        ("rest.csv", False, "InvalidArgument", "may hold data"),
        ("part-1.json", False, "InvalidArgument", "may hold data"),
        ("b.data", False, "InvalidArgument", "may hold data"),
        ("000002_0", False, "DataLoss", ""),
        ("_x1.parquet", True, "InvalidArgument", "underscore"),
        ("old.parquet.bak", True, "InvalidArgument", "stray copy"),
    ],
)
def test_what_may_be_data_is_not_passed_over(tmp_path, name, is_parquet, code, message):
    good = [save(tmp_path / "a.parquet", {"x": [1]}), save(tmp_path / "a.data", {"x": [2]})]
    if is_parquet:
        assert xs([*good, save(tmp_path / name, {"x": [3]})]) == [1, 2, 3]
    else:
        put(tmp_path / name)
    if name.startswith("_"):
        assert xs(tmp_path / "*") == [3, 2, 1]
    for files in [tmp_path] if name.startswith("_") else [tmp_path, tmp_path / "*"]:
        with raises(code, f"{name}.*{message}"):
            infeed.read_parquet(files)


@pytest.fixture
def table(tmp_path):
    """It lies below a folder that only looks like a partition."""
    root = tmp_path / "lr=0.1" / "t"
    for x, folders in enumerate(["year=1/lang=en", "year=1/lang=fr", "year=2/lang=en"]):
        save(root / folders / "part-0.parquet", {"x": [x, x]})
    return root


def test_a_glob_or_a_list_gives_the_fields_of_the_folder(table):
    rows = plain(list(infeed.read_parquet(table)))
    assert rows[2] == {"x": 1, "year": 1, "lang": "fr"}
    files = sorted(table.rglob("*.parquet"))
    globs = ["*/*/*.parquet", "**", "year=*/lang=*/*", "year={1..2}/*/*"]
    for spec in [*(table / glob for glob in globs), files, sorted(table.iterdir())]:
        assert plain(list(infeed.read_parquet(spec))) == rows
    assert plain(list(infeed.read_parquet(files[:2]))) == rows[:4]
    assert list(infeed.read_parquet(table / "year=1/*/*").fields) == ["x", "lang"]
    assert list(infeed.read_parquet(table / "year=1").fields) == ["x", "lang"]
    assert list(infeed.read_parquet(files[0]).fields) == ["x"]
    other = save(table.parent.parent / "other.parquet", {"x": [9]})
    assert list(infeed.read_parquet([files[0], other]).fields) == ["x"]
    features = command("inspect", table / "*/*/*")[1]["features"]
    assert sorted(feature["name"] for feature in features) == ["lang", "x", "year"]


def test_a_released_state_of_a_glob_goes_on_with_the_new_fields(table):
    then = infeed.Loader(infeed.read_parquet(table / "*/*/*", "x"))
    next(iter(then))
    state = as_released(then.state_dict(), then)
    now = infeed.Loader(infeed.read_parquet(table / "*/*/*"))
    now.load_state_dict(state)
    assert column(now, "year") == [1, 1, 1, 2, 2]
    with raises("FailedPrecondition", "other data"):
        infeed.Loader(infeed.read_parquet(table)).load_state_dict(state)
    with raises("FailedPrecondition", "other data"):
        now.load_state_dict(state | {"version": 2})


FORMATS = {
    "Delta Lake": ("_delta_log/00000000000000000000.json", "."),
    "Iceberg": ("metadata/00001-a.metadata.json", "data"),
    "Hudi": (".hoodie/hoodie.properties", "."),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_table_formats_files_are_read_only_if_named(tmp_path, monkeypatch, kind):
    log, data = FORMATS[kind]
    root = tmp_path / "lake" / "t"
    put(root / log, "{}")
    files = [save(root / data / f"day={x}" / "0.parquet", {"x": [x]}) for x in (1, 2)]
    (tmp_path / "link").symlink_to(files[0].parent)
    monkeypatch.chdir(files[0].parent)
    inside = [root / "**/*.parquet", files[0].parent, tmp_path / "link", ".", "*.parquet"]
    for spec in root, root.parent, *inside:
        with raises("InvalidArgument", f"{kind} table.*Name the live files"):
            infeed.read_parquet(spec)
    assert plain(list(infeed.read_parquet(files))) == [{"x": 1, "day": 1}, {"x": 2, "day": 2}]
    status, _, messages = command("verify", root)
    assert status == 1 and f"{kind} table" in messages


class Bucket(infeed.FileSystem):
    """A folder as a store, which only lets `allowed` be listed."""

    def __init__(self, folder, allowed):
        self.folder, self.allowed = folder, allowed

    def stat(self, url):
        path = self.folder / url.removeprefix("lake://b/")
        return infeed.FileInfo(url, path.stat().st_size) if path.is_file() else None

    def list(self, prefix, recursive):
        if not prefix.startswith(self.allowed):
            raise infeed.Error("PermissionDenied", "Not here.")
        urls = (f"lake://b/{path.relative_to(self.folder)}" for path in self.folder.rglob("*"))
        return filter(None, (self.stat(url) for url in urls if url.startswith(prefix)))

    def read(self, file, offset, size):
        return (self.folder / file.name.removeprefix("lake://b/")).read_bytes()[offset:][:size]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_table_format_in_a_store(tmp_path, kind):
    log, data = FORMATS[kind]
    save(tmp_path / "t" / data / "day=1/0.parquet", {"x": [1]})
    partition = f"lake://b/{Path('t', data)}/day=1/"
    infeed.register_file_system("lake://", Bucket(tmp_path, "lake://b/t/"))
    try:
        assert xs("lake://b/t/") == xs(partition) == [1]
        put(tmp_path / "t" / log, "{}")
        for spec in "lake://b/t/", partition, partition + "*.parquet":
            with raises("InvalidArgument", f"{kind} table"):
                infeed.read_parquet(spec)
    finally:
        infeed.register_file_system("lake://", None)


@pytest.mark.skipif(not DELTA.exists(), reason="The shared files are absent.")
def test_a_real_delta_table():
    for spec in DELTA, DELTA / "*.parquet":
        with raises("InvalidArgument", "Delta Lake table.*file_uris"):
            infeed.read_parquet(spec)
    live = sorted(DELTA.glob("part-00000-*"))
    assert sorted(column(infeed.read_parquet(live), "value")) == [0, 1, 2, 4]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet", "test"),
        ("train/0.parquet", "validation/0.parquet", "validation"),
        ("squad_train.parquet", "squad_dev.parquet", "dev"),
        ("train-00000-of-00001.parquet", "extra-00000-of-00001.parquet", "extra"),
    ],
)
def test_splits_are_not_merged(tmp_path, train, other, split):
    files = [save(tmp_path / name, {"x": [x]}) for x, name in enumerate([train, other])]
    for spec in tmp_path, tmp_path / "**/*.parquet":
        with raises("InvalidArgument", "several splits") as caught:
            infeed.read_parquet(spec)
        assert "'train'" in caught.value.message and repr(split) in caught.value.message
    assert xs(files) == xs([f"{file}*" for file in files]) == [0, 1]


def test_the_command_names_the_splits_too(tmp_path):
    for split in "train", "test":
        save(tmp_path / split / "0.parquet", {"x": [1]})
    status, _, messages = command("inspect", tmp_path)
    assert status == 1 and "several splits" in messages


@pytest.mark.parametrize(
    "names",
    [
        ["en/train-00000-of-00001", "fr/train-00000-of-00001"],
        ["a-00000-of-00001", "b-00000-of-00001"],
        ["contest", "strain", "train"],
        ["split=test/0", "split=train/0"],
    ],
)
def test_names_that_are_no_splits(tmp_path, names):
    for x, name in enumerate(names):
        save(tmp_path / "test" / f"{name}.parquet", {"x": [x]})
    assert xs(tmp_path / "test") == list(range(len(names)))


def test_the_command_reads_each_shard_with_the_columns_of_all(tmp_path):
    save(tmp_path / "0.parquet", {})
    save(tmp_path / "1.parquet", {"x": [1]})
    save(tmp_path / "2.parquet", {"x": [2], "s": ["a"]})
    assert command("verify", tmp_path)[0] == 1
    status, result, _ = command("inspect", tmp_path, "--default", "s=1")
    assert (status, result["records"]) == (0, 2)
    put(tmp_path / "3.parquet")
    status, result, _ = command("verify", tmp_path, "--default", "s=1")
    assert (status, result["records"], len(result["errors"])) == (1, 2, 1)


def test_a_glob_finds_names_that_a_folder_would_hide(tmp_path):
    for x, name in enumerate(
        ["_extra/a", "_temporary/a", "en/_b", "unit-test/train-0", "z/train-0"]
    ):
        path = save(tmp_path / f"{name}.parquet", {"x": [x]})
    assert xs(tmp_path / "*/*.parquet") == [0, 2, 3, 4]
    (tmp_path / "z/train-0.parquet_backup").write_bytes(path.read_bytes())
    with raises("InvalidArgument", "stray copy"):
        xs(tmp_path / "z")


def test_verify_knows_a_table_format_behind_a_glob_that_the_shell_expanded(tmp_path):
    put(tmp_path / "_delta_log/0.json")
    for name in "ab":
        save(tmp_path / f"{name}.parquet", {"x": [1]})
    status, result, _ = command("verify", *tmp_path.glob("*.parquet"))
    assert status == 1 and "Delta Lake" in result["errors"][0]["message"]
