"""read_file on local files. tests/remote/test_remote_manifests.py has URLs."""

import os
import pickle
import shutil
import socket
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from manifests import check_resumes, op_types, write_jsonl
from support import column, here, measures_memory, plain, raises

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")
COUNT = 40


def contents(n):
    return b"%d," % n * (n * 53 % 17 * (3000 if n % 9 == 4 else 1))


@pytest.fixture
def rows(in_tmp_path):
    """A manifest in data/, of files in data/files/."""
    os.makedirs("data/files")
    for n in range(COUNT):
        Path(f"data/files/{n}").write_bytes(contents(n))
    rows = [{"id": n, "path": f"files/{n}", "who": "abc"[n % 3]} for n in range(COUNT)]
    return infeed.read_jsonl(write_jsonl("data/rows.jsonl", rows))


def read(*paths, **options):
    manifest = infeed.read_jsonl(write_jsonl("data/some.jsonl", [{"path": p} for p in paths]))
    return manifest.read_file("path", **options)


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet", "lines", "iterable"])
def test_any_source_is_a_manifest(rows, source):
    paths = column(rows, "path")
    Path("rows.csv").write_text("id,path\n" + "".join(f"1,{path}\n" for path in paths))
    Path("rows.txt").write_text("\n".join(paths))
    pq.write_table(pa.table({"path": paths}), "rows.parquet")
    ds = {
        "csv": infeed.read_csv("rows.csv"),
        "jsonl": rows,
        "parquet": infeed.read_parquet("rows.parquet"),
        "lines": infeed.read_lines("rows.txt").rename({"value": "path"}),
        "iterable": infeed.from_iterable(lambda: ({"path": path} for path in paths)),
    }[source]
    assert column(ds.read_file("path", root="data"), "path") == list(map(contents, range(COUNT)))


def test_to_keeps_the_path_and_a_pickle_keeps_all(rows):
    ds = pickle.loads(pickle.dumps(rows.read_file("path", "bytes", Path("data")).skip(3)))
    assert ds.fields["bytes"] == infeed.Field("bytes", ())
    assert plain(next(iter(ds))) == {"id": 3, "path": "files/3", "who": "a", "bytes": contents(3)}


@pytest.mark.parametrize(("memory", "threads"), [(1 << 12, 1), (1 << 16, 3), (None, 2)])
def test_a_list_of_paths_gives_a_list_of_bytes(rows, memory, threads):
    lists = [[(n + i) % COUNT for i in range(n % 4)] for n in range(1, 60)]
    ds = read(*([f"files/{n}" for n in each] for each in lists), root="data")
    got = column(infeed.Loader(ds, memory=memory, threads=threads), "path")
    assert got == [list(map(contents, each)) for each in lists]


def test_lists_may_be_typed_and_json_must_hold_lists(rows):
    grid = infeed.from_arrays({"path": [[["files/1", "files/2"]], [["files/3", "files/1"]]]})
    first = next(iter(grid.read_file("path", root="data")))
    assert first["path"] == [[contents(1), contents(2)]]
    loader = infeed.Loader(read(None, [1], [], ["files/1", "x"], root="data").skip_errors(3))
    assert column(loader, "path") == [[]]
    causes = ["null or missing", "no list of strings", "data/x'"]
    assert all(a in str(b.error) for a, b in zip(causes, loader.skipped(), strict=True))
    with raises("InvalidArgument", r'holds a single one.* Feature\("str"\)'):
        list(read(None, "files/1", root="data").skip_errors(9))


CHOICES = {
    "shuffle": lambda ds: ds.shuffle(16, seed=1),
    "sharded": lambda ds: ds.shard(1, 3).shuffle(5),
    "global": lambda ds: ds.shuffle_global(2).shard(0, 2),
    "range": lambda ds: ds.skip(7).take(20).shuffle(6),
    "repeat": lambda ds: ds.repeat(2).shuffle(9),
    "split": lambda ds: ds.split([1, 1])[0].shuffle(9),
    "split by": lambda ds: ds.split([9, 1], by="who")[0],
    "filter": lambda ds: ds.filter_length("id", 5, 30),
}


@pytest.mark.parametrize("choose", CHOICES.values(), ids=CHOICES)
def test_rows_are_chosen_before_their_files_are_read(rows, choose):
    def work(ds):
        return ds.read_file("path", root="data").decode_raw("path", "uint8")

    late, early = choose(work(rows)), work(choose(rows))
    assert op_types(late) == op_types(early)
    records = check_resumes(late, every=7)
    assert records == plain(list(early))
    assert [bytes(each["path"]) for each in records] == [contents(each["id"]) for each in records]
    assert len(records) > 5


def test_a_shuffle_also_goes_ahead_of_functions_and_filters_but_a_count_does_not(rows):
    ds = rows.read_file("path", root="data").map(dict).filter(lambda r: r["path"]).skip_errors(1)
    assert op_types(ds.shuffle(8))[-5:] == ["Shuffle", "ReadFile", "Map", "Filter", "SkipErrors"]
    kept = [n for n in range(COUNT) if contents(n)]
    assert sorted(column(ds.shuffle(8), "id")) == kept
    assert column(ds.skip(2).take(20), "id") == kept[2:22]


def test_a_stage_that_goes_by_the_contents_stays_after_them(rows):
    ds = rows.cast("path", bytes).read_file("path", root="data")
    short = [n for n in range(COUNT) if len(contents(n)) <= 9]
    assert column(ds.filter_length("path", max=9), "id") == short
    assert op_types(ds.split([1, 1], by="path")[0])[-1] == "Split"
    assert op_types(ds.flat_map(lambda r: [r, r]).shuffle(4))[-1] == "Shuffle"


def test_the_length_is_known_without_the_files(rows):
    ds = infeed.from_arrays({"path": ["absent"] * 10}).read_file("path")
    assert len(infeed.Loader(ds.skip(1).shuffle(4).batch(2))) == 5


def test_a_state_fits_after_the_files_have_moved(rows):
    loader = infeed.Loader(rows.read_file("path", root="data").shuffle(8).batch(4))
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), plain(list(batches))
    shutil.move("data/files", "files")
    moved = infeed.Loader(rows.read_file("path", root=".").shuffle(8).batch(4))
    moved.load_state_dict(state)
    assert plain(list(moved)) == rest


def test_a_missing_file_is_damage_that_names_the_row_and_the_path(rows):
    os.remove("data/files/3")
    ds, line = rows.read_file("path", root="data"), here()
    pattern = rf"rows.jsonl', record 3 at .* no file '/.*/data/files/3'\. \[read_file.*:{line}\]"
    with raises("NotFound", pattern):
        list(ds.shuffle(8).batch(4))
    loader = infeed.Loader(ds.map(dict).skip_errors(1))
    assert column(loader, "id") == [n for n in range(COUNT) if n != 3]
    assert [each.error.record for each in loader.skipped()] == [3]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("", "is empty"),
        ("files/1\0", "NUL"),
        ("x" * 20_000, "too many"),
        ("x" * 300, "no file"),
        ("files/1/2", "no file"),
        ("files\\1", "backslashes"),
        ("C:\\data\\1", "Windows drive"),
        (" files/1", "with a space"),
        ("files/1\u00a0", "with a space"),
        ('"files/1"', "quotes"),
        ("e\u0301", "another Unicode normal form"),
        ("files/*", "never a glob"),
        ("files", "is a folder"),
        ("pipe", "pipe, socket or device"),
        ("socket", "pipe, socket or device"),
        ("device", "pipe, socket or device"),
        ("dangling", "link whose target is missing"),
        ("pointer", "Git LFS"),
        ("../secret", "leaves the root"),
        ("files/../../secret", "leaves the root"),
        ("../data/files/1", "leaves the root"),
        ("{here}/secret", "leaves the root"),
        ("{here}/data2/secret", "leaves the root"),
        ("{here}/data/../secret", "leaves the root"),
        ("mem://files/1", "leaves the root"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_path_is_damage_that_names_its_cause(rows, path, cause):
    for name in "secret", "data2/secret", "data/\u00e9":
        infeed.write_file(name, b"secret")
    os.mkfifo("data/pipe")
    os.symlink(os.devnull, "data/device")
    os.symlink("absent", "data/dangling")
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind("data/socket")
    Path("data/pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    loader = infeed.Loader(
        read(path.format(here=Path.cwd()), "files/1", root="data").skip_errors(1)
    )
    assert column(loader, "path") == [contents(1)]
    assert cause in str(loader.skipped()[0].error)


def test_a_root_allows_what_stays_in_it_and_follows_its_links(rows):
    for name in "blobs/1", "data/[a]{b,c}*@2":
        infeed.write_file(name, contents(1))
    os.symlink("../blobs", "data/linked")
    os.symlink("data", "alias")
    paths = ["./files//1", "x/../files/1", "linked/1", "[a]{b,c}*@2", "linked/../files/1"]
    paths += [os.path.abspath(f"{folder}/files/1") for folder in ("alias", "data")]
    assert column(read(*paths, root="alias/"), "path") == [contents(1)] * len(paths)


def test_a_missing_root_is_not_damage(rows):
    with raises("NotFound", "the root 'absent'"):
        rows.read_file("path", root="absent")
    with raises("FailedPrecondition", "no folder"):
        rows.read_file("path", root="data/files/1")
    ds = read("1", root="data/files").skip_errors(9)
    shutil.rmtree("data/files")
    with raises("NotFound", "root .* is no longer there"):
        list(ds)


def test_without_a_root_a_path_must_mean_one_file(rows, monkeypatch):
    ds = read("data/files/1", os.path.abspath("data/files/2"))
    assert column(ds, "path") == [contents(1), contents(2)]
    ds = rows.read_file("path").skip_errors(99)
    with raises("NotFound", r"there is '.*/data/files/0', beside the manifest.* root="):
        list(ds)
    infeed.write_file("files/0", b"another")
    with raises("FailedPrecondition", "could mean .* or .* root="):
        list(ds)
    monkeypatch.chdir("data")
    ds = infeed.read_jsonl(os.path.abspath("rows.jsonl")).read_file("path")
    monkeypatch.chdir("files")
    assert column(ds, "path") == list(map(contents, range(COUNT)))


def test_a_record_over_the_limit_is_not_damage(rows):
    limit = len(contents(1)) + len(contents(2))
    assert len(list(read(["files/1", "files/2"], root="data", max_record_bytes=limit))) == 1
    with raises("ResourceExhausted", f"files/2' has .* max_record_bytes={limit - 1}"):
        list(read(["files/1", "files/2"], root="data", max_record_bytes=limit - 1).skip_errors(1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["id"], "holds no paths"), (["path", "id"], "'id'"), (["path", None, ""], "root is ''")],
)
def test_a_mistake_is_reported_when_the_dataset_is_built(rows, arguments, message):
    with raises("InvalidArgument", message):
        rows.read_file(*arguments)


@measures_memory
def test_large_files_among_small_ones_are_read_ahead_within_the_budget(rows, run_script):
    with open("data/large", "wb") as file:
        file.truncate(24 << 20)
    write_jsonl("data/mixed.jsonl", [{"path": "files/1"}] * 2000 + [{"path": "large"}] * 30)
    code = """
        import resource, infeed
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        ds = infeed.read_jsonl("data/mixed.jsonl").read_file("path", root="data")
        before = peak()
        records = infeed.Loader(ds.filter_length("path", max=99), memory=32 << 20, threads=2)
        print(sum(1 for _ in records), peak() - before)
    """
    count, mebibytes = map(int, run_script(code).split())
    assert count == 2000
    assert mebibytes < 240  # All 30 would take 720.
