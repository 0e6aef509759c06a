"""hf:// against a mock of the Hugging Face Hub."""

import concurrent.futures
import io
import json
import pickle
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import COMMAND
from faulty_server import Fault
from mock_hub import MockHub, as_json
from remote_support import MIB, register, sealed, values
from support import raises

import infeed

__all__ = ["register", "sealed"]

REPO = "hf://datasets/owner/name"
TOKEN = "hf_dummyTOKENdummy"


@pytest.fixture
def hub(sealed, monkeypatch):
    with MockHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
        yield hub


def paths(spec):
    return [file.name.split("/", 5)[5] for file in infeed.expand_files(spec)]


def lines(spec):
    return values(infeed.read_lines(spec))


def parquet(numbers, group_rows=25):
    out = io.BytesIO()
    pq.write_table(pa.table({"n": list(numbers)}), out, row_group_size=group_rows)
    return out.getvalue()


def test_globs_braces_and_shards_go_through_pages(hub):
    shards = [f"data/train-{i:05}-of-00007.log" for i in range(7)]
    odd = "data/a b/ü+%41#.log"
    commit = hub.commit(dict.fromkeys([*shards, odd, "README.md", ".gitattributes"], b"x\n"))
    hub.page_size = 2
    hub.link_host = "http://127.0.0.1:1"  # As when a mirror passes on the Hub's own links.
    assert paths(f"{REPO}/data/train-*") == paths(f"{REPO}/data/train@7.log") == shards
    assert paths(f"{REPO}/data/train-0000{{2..3}}-of-00007.log") == shards[2:4]
    assert paths(f"{REPO}/**/*.log") == paths(f"{REPO}/data/**") == [odd, *shards]
    assert paths(f"{REPO}/*") == ["README.md"]
    assert infeed.matching_files(f"{REPO}/R*") == [f"{REPO}@{commit}/README.md"]
    assert not hub.resolutions
    assert lines(f"{REPO}/{odd}") == lines(f"{REPO}/README.md") == [b"x"]
    assert infeed.read_file(f"{REPO}/{odd}") == b"x\n"


def test_a_revision_is_a_branch_a_ref_or_a_commit(hub):
    commits = {
        ref: hub.commit({"a.txt": ref.encode()}, ref=ref)
        for ref in ["main", "v1.0", "my/branch", "refs/convert/parquet", "refs/pr/3"]
    }
    for revision in "v1.0", "my%2Fbranch", "refs/convert/parquet", "refs%2Fpr%2F3", "refs/pr/3":
        assert lines(f"{REPO}@{revision}/*.txt") == [revision.replace("%2F", "/").encode()]
    assert lines(f"{REPO}@{commits['v1.0'][:7]}/a.txt") == [b"v1.0"]
    assert lines(f"{REPO}@{{main,v1.0}}/a.txt") == [b"main", b"v1.0"]
    hub.server.requests.clear()
    assert lines(f"{REPO}@{commits['main']}/a.txt") == [b"main"]
    assert not [request for request in hub.server.requests if "/revision/" in request.path]


def test_a_models_files_have_other_addresses(hub):
    commit = "a" * 40
    answers = {
        "api/models/owner/name/revision/main": {"sha": commit},
        f"api/models/owner/name/tree/{commit}": [
            {"type": "file", "path": "a", "size": 1, "oid": "1"}
        ],
    }
    hub.server.decide = lambda request: request.path in answers and as_json(answers[request.path])
    hub.server.put(f"owner/name/resolve/{commit}/a", b"x")
    assert lines("hf://owner/name/*") == [b"x"]


def test_each_file_is_resolved_once_and_only_when_it_is_read(hub):
    files = {f"data/{i}.bin": random.Random(i).randbytes(2 * MIB) for i in range(6)}
    hub.commit(files)
    dataset = infeed.read_fixed_length(f"{REPO}/data/*.bin", 4096)
    assert hub.used == {"api": 3}  # The revision, and two folders.
    for _ in range(2):
        assert b"".join(values(dataset, memory=2 * MIB)) == b"".join(files.values())
    assert hub.resolutions == dict.fromkeys(files, 1)
    assert len(hub.store.requests) > 24
    hub.signature += 1
    assert b"".join(values(dataset, memory=2 * MIB)) == b"".join(files.values())
    assert (hub.used["api"], hub.resolutions) == (3, dict.fromkeys(files, 2))


def test_a_long_list_of_names_shares_one_listing(hub):
    names = [f"data/{i:03}.log" for i in range(300)]
    hub.commit(dict.fromkeys(names, b"x"))
    assert paths([f"{REPO}/{name}" for name in names]) == names
    assert hub.used == {"api": 3}


def test_parquet_takes_few_requests_and_keeps_splits_apart(hub):
    train = {
        f"data/train-0000{i}-of-00003.parquet": range(100 * i, 100 * i + 100) for i in range(3)
    }
    tables = train | {"data/test-00000-of-00001.parquet": [-1]}
    hub.commit({name: parquet(rows) for name, rows in tables.items()} | {"README.md": b"#"})
    dataset = infeed.read_parquet(f"{REPO}/data/train-*.parquet")
    assert [row["n"] for row in dataset] == list(range(300))
    assert (hub.used["api"], hub.resolutions) == (3, dict.fromkeys(train, 1))
    with raises("InvalidArgument", "holds several splits"):
        infeed.read_parquet(REPO)


def test_small_row_groups_download_together_even_with_one_thread(hub):
    hub.commit({"a.parquet": parquet(range(20_000), 1000)})
    dataset = infeed.read_parquet(f"{REPO}/a.parquet")
    hub.store.most_active = 0
    hub.store.decide = lambda _: Fault(together=8)
    assert [row["n"] for row in infeed.Loader(dataset, threads=1)] == list(range(20_000))
    assert hub.store.most_active >= 8


@pytest.mark.parametrize("kind", ["arrow", "lines", "parquet", "manifest", "mix"])
def test_the_revision_is_pinned_in_the_dataset_its_pickle_and_its_state(hub, kind):
    def push(numbers):
        text = "".join(f"{n}\n" for n in numbers).encode()
        singles = {f"one/{i}": b"%d" % n for i, n in enumerate(numbers)}
        table, arrow = pa.table({"n": numbers}), io.BytesIO()
        with pa.ipc.new_file(arrow, table.schema) as writer:
            writer.write_table(table)
        tables = {"a.parquet": parquet(numbers), "a.arrow": arrow.getvalue()}
        return hub.commit({"a.log": text, **tables, **singles})

    def build(repo):
        if kind == "lines":
            return infeed.read_lines(f"{repo}/*.log").rename({"value": "n"})
        if kind == "mix":
            return infeed.mix(
                {"a": infeed.read_parquet(f"{repo}/*.parquet")}, {"a": 1}, until="all"
            )
        if kind == "arrow":
            return infeed.read_arrow(f"{repo}/*.arrow")
        if kind == "parquet":
            return infeed.read_parquet(f"{repo}/*.parquet")
        names = ["0", "1", f"{REPO}/one/2"]
        return infeed.from_arrays({"n": names}).read_file("n", root=f"{repo}/one")

    def numbers(rows):
        return [int(row["n"]) for row in rows]

    first = push([1, 2, 3])
    dataset = build(REPO)
    push([1, 2, 4])  # With the same names and sizes.
    assert numbers(dataset) == numbers(pickle.loads(pickle.dumps(dataset))) == [1, 2, 3]
    assert numbers(build(REPO)) == [1, 2, 4]

    loader = infeed.Loader(dataset)
    next(iter(loader))
    state = loader.state_dict()
    with raises("FailedPrecondition", f"write @{first} after the repository's name"):
        infeed.Loader(build(REPO)).load_state_dict(state)
    resumed = infeed.Loader(build(f"{REPO}@{first}"))
    resumed.load_state_dict(state)
    assert numbers(resumed) == [2, 3]


def test_a_manifest_that_names_a_branch_is_not_skipped_as_damage(hub):
    hub.commit({"a": b"x"})
    names = infeed.from_arrays({"n": [f"{REPO}@main/a"]})
    with raises("FailedPrecondition", "names a branch or a tag"):
        list(names.read_file("n", root=f"{REPO}@main").skip_errors(9))


def test_a_listing_of_a_branch_gives_files_that_stay_as_they_were(hub):
    hub.commit({"a.log": b"old"})
    system = infeed.HubFileSystem()
    (file,) = system.list(f"{REPO}/a", False)
    hub.commit({"a.log": b"new"})
    assert (file.name, system.read(file, 0, 3)) == (f"{REPO}/a.log", b"old")


def test_the_token_is_found_where_the_hubs_client_finds_it(hub, tmp_path, monkeypatch, register):
    hub.commit({"a.log": b"x"})

    def sent():
        infeed.expand_files(f"{REPO}/a.log")
        return hub.server.requests[-1].headers.get("authorization")

    def save(path, token):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{token}\r\n")

    assert sent() is None
    save(tmp_path / "home-cache/huggingface/token", "cache")
    assert sent() == "Bearer cache"
    save(tmp_path / "hf/token", "home")
    save(tmp_path / "saved", "path")
    for variable, value, token in [
        ("HF_HOME", str(tmp_path / "hf"), "home"),
        ("HF_TOKEN_PATH", str(tmp_path / "saved"), "path"),
        ("HUGGING_FACE_HUB_TOKEN", "older", "older"),
        ("HF_TOKEN", " newer\n", "newer"),
    ]:
        monkeypatch.setenv(variable, value)
        assert sent() == f"Bearer {token}"
    register(f"{REPO}/", infeed.HubFileSystem(anonymous=True))
    assert sent() is None
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true")
    register(f"{REPO}/", None)
    assert sent() is None
    register(f"{REPO}/", infeed.HubFileSystem(token="given"))
    assert sent() == "Bearer given"
    hub.token = "given"
    assert lines(f"{REPO}/a.log") == [b"x"]
    with raises("InvalidArgument", "for all revisions"):
        infeed.register_file_system(f"{REPO}@dev/", infeed.HubFileSystem())


def test_a_token_that_is_renewed_in_its_file_is_read_again(hub, tmp_path, monkeypatch):
    hub.commit({"a.log": b"x"})
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
    (tmp_path / "token").write_text("first")
    system = infeed.HubFileSystem()
    hub.token = "second"
    (tmp_path / "token").write_text("second")
    assert system.read(system.stat(f"{REPO}/a.log"), 0, 1) == b"x"


def test_the_token_stays_at_the_hub_and_shows_nowhere(hub, tmp_path, monkeypatch):
    hub.token = TOKEN
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.commit({"a.log": b"large\n", "b.txt": b"in git\n"}, repo="owner/new")
    hub.renamed["owner/name"] = "owner/new"
    dataset = infeed.read_lines(f"{REPO}/*")
    loader = infeed.Loader(dataset)
    assert [row["value"] for row in loader] == [b"large", b"in git"]
    assert hub.store.requests
    assert all(TOKEN not in repr(request) for request in hub.store.requests)

    hub.server.decide = lambda _: Fault(400, TOKEN.encode(), {"X-Error-Message": TOKEN})
    with raises("InvalidArgument", "status 400") as refused:
        lines(f"{REPO}/*")
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\nX: 1")
    with raises("InvalidArgument", "HF_TOKEN holds no token") as malformed:
        lines(f"{REPO}/*")
    dataset.dump_graph(tmp_path / "dump")
    shown = [
        *(repr(dataset), dataset.to_dot(), pickle.dumps(dataset), json.dumps(loader.state_dict())),
        *(loader.stats().as_dict(), refused.value, malformed.value),
        *(file.read_bytes() for file in (tmp_path / "dump").iterdir()),
    ]
    assert [text for text in map(str, shown) if TOKEN in text] == []


def test_a_thousand_ranks_wait_out_the_limits(hub):
    """Each has a repository of its own, so that they share no listing, as processes would not."""
    ranks = range(1000)
    for rank in ranks:
        hub.commit({"a.log": b"%d" % rank}, repo=f"owner/rank{rank}")
    hub.quota, hub.refusals_per_window = {"api": 500, "resolvers": 600}, 4

    def start(rank):
        (file,) = infeed.expand_files(f"hf://datasets/owner/rank{rank}/*.log")
        return infeed.RandomAccessFile(file).read(0, file.size)

    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        assert list(pool.map(start, ranks)) == [b"%d" % rank for rank in ranks]
    assert hub.refused == {"api": 12, "resolvers": 4}
    assert hub.resolutions == {"a.log": len(ranks)}


def test_a_rate_limit_is_waited_out_beyond_retry_seconds(hub, register):
    hub.commit({"a.log": b"x"})
    hub.used["api"], hub.refusals_per_window = hub.quota["api"], 3
    register("hf://", infeed.HubFileSystem(retry_seconds=0))
    with raises("Unavailable", "RateLimit header asks for a wait of 1 s"):
        paths(f"{REPO}/*")
    register("hf://", infeed.HubFileSystem(retry_seconds=0.01))
    assert paths(f"{REPO}/*") == ["a.log"]
    second, third, fourth = (request.time for request in hub.server.requests[1:4])
    assert min(third - second, fourth - third) >= 1


def test_the_disk_cache_spares_resolutions(hub, tmp_path):
    hub.commit({"a.parquet": parquet(range(50))})
    infeed.set_disk_cache(tmp_path / "cache")
    for _ in range(2):
        assert [row["n"] for row in infeed.read_parquet(f"{REPO}/")] == list(range(50))
        hub.signature += 1
    assert hub.resolutions == {"a.parquet": 1}


def test_the_command_reads_the_hub(hub):
    commit = hub.commit({"a.jsonl": b'{"n": 1}\n', "a.parquet": parquet([1])})
    for program, name in ([COMMAND], "a.jsonl"), ([sys.executable, "-m", "infeed"], "a.parquet"):
        command = [*program, "inspect", "--json", f"{REPO}/{name}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert f"{REPO}@{commit}/{name}" in done.stdout


def test_errors_name_their_cause(hub, monkeypatch):
    hub.commit({"data/a.log": b"x"})
    for spec, code, message in [
        (f"{REPO}/data/b.log", "NotFound", "There is no file .*data/b.log"),
        (f"{REPO}/other/*.log", "NotFound", "No file matches"),
        (f"{REPO}@typo/data/a.log", "NotFound", "no such revision"),
        ("hf://datasets/owner/typo/*", "PermissionDenied", "no such repository.*No token was sent"),
        ("hf://datasets/owner/*/a.log", "NotFound", "wildcards only in the path"),
        ("hf://datasets/name", "NotFound", "names no repository"),
        ("hf:/datasets/owner/name/a.log", "NotFound", "needs two slashes"),
    ]:
        with raises(code, message):
            lines(spec)
    hub.gated = True
    with raises("PermissionDenied", "gated"):
        lines(f"{REPO}/data/a.log")
    hub.server.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with raises("FailedPrecondition", "HF_HUB_OFFLINE"):
        lines(f"{REPO}/data/a.log")
    assert not hub.server.requests
    with raises("InvalidArgument", "The Hub's endpoint"):
        infeed.HubFileSystem(endpoint="127.0.0.1:1")


@pytest.mark.parametrize(
    ("revision", "answer", "message"),
    [
        ("main", Fault(200, b"<html>"), "is not the JSON"),
        ("main", Fault(200, b'{"sha": "../x"}'), "names no commit"),
        ("a" * 40, Fault(200, b'[{"type": "file", "path": "a"}]'), "is not the JSON"),
        ("a" * 40, Fault(200, b"[]", {"Link": '</x?cursor=1>; rel="next"'}), "repeats its pages"),
        ("a" * 40, Fault(200, b"[]", {"Link": '</x>; rel="next"'}), "no way to go on"),
    ],
)
def test_a_bad_answer_is_no_empty_listing(hub, revision, answer, message):
    hub.server.decide = lambda _: answer
    with raises("FailedPrecondition", message):
        infeed.matching_files(f"{REPO}@{revision}/*")
