"""read_tokens with ranks, shuffles, resumes and URLs."""

import itertools

import numpy as np
import pytest
from cli_support import put
from faulty_server import Fault
from remote_support import sealed, server
from support import column, raises
from token_files import llm_c, megatron, write_megatron

import infeed

__all__ = ["sealed", "server"]
pytestmark = pytest.mark.usefixtures("in_tmp_path")

RECORDS = 5003
ORDERS = {
    "in order": lambda ds, *share: ds.shard(*share),
    "shuffle": lambda ds, *share: ds.shard(*share).shuffle(50, seed=1),
    "global": lambda ds, *share: ds.shuffle_global(seed=2).shard(*share),
}


def documents(numbers):
    return [[[n] * (1 + n % 3)] * (1 + n % 2) for n in numbers]


@pytest.fixture(params=["documents", "windows"])
def numbered(request):
    """Each record begins with its number."""
    for i, numbers in enumerate(np.split(np.arange(RECORDS), [100, 100, 4000])):
        if request.param == "documents":
            write_megatron(i, documents(numbers.tolist()))
        else:
            put(f"{i}.bin", llm_c(np.append(np.repeat(numbers, 3), 0)))
    if request.param == "documents":
        return infeed.read_tokens("*.bin")
    return infeed.read_tokens("*.bin", 4, 1)


def numbers_of(batches):
    return [n for batch in batches for n in batch["tokens"][:, 0].tolist()]


def loader_of(dataset, size=100, **options):
    return infeed.Loader(dataset.batch(size, pad=0), **options)


@pytest.mark.parametrize("order", ORDERS)
def test_ranks_get_each_record_once_and_know_how_many(numbered, order, index_folder):
    shares = [ORDERS[order](numbered, rank, 3) for rank in range(3)]
    loaders = list(map(loader_of, shares))
    epochs = [[numbers_of(loader) for loader in loaders] for _ in range(2)]
    for epoch in epochs:
        assert list(map(len, epoch)) == [len(infeed.Loader(share)) for share in shares]
        assert sorted(itertools.chain(*epoch)) == list(range(RECORDS))
    assert (set(epochs[0][0]) == set(epochs[1][0])) == (order == "in order")
    assert numbers_of(loader_of(shares[1], threads=1, memory=1 << 16)) == epochs[0][1]
    assert not index_folder.exists()


def test_a_small_window_mixes_all_parts_of_the_files(numbered):
    numbers = np.array(numbers_of(loader_of(numbered.shuffle(10, seed=3))))
    assert abs(np.corrcoef(numbers, np.arange(RECORDS))[0, 1]) < 0.1
    assert all(np.ptp(part) > RECORDS / 2 for part in np.split(numbers[:5000], 50))


@pytest.mark.parametrize("order", ORDERS)
def test_it_resumes_on_the_same_and_on_other_ranks(numbered, order):
    def loaders_of(world):
        return [loader_of(ORDERS[order](numbered, rank, world)) for rank in range(world)]

    old = loaders_of(2)
    running = list(map(iter, old))
    seen = [n for batches in running for n in numbers_of(itertools.islice(batches, 7))]
    states = [loader.state_dict() for loader in old]
    for loader, state, batches in zip(loaders_of(2), states, running, strict=True):
        loader.load_state_dict(state)
        assert numbers_of(loader) == numbers_of(batches)
    for loader in loaders_of(3):
        loader.load_state_dict(states)
        seen += numbers_of(loader)
    assert sorted(seen) == list(range(RECORDS))


def test_take_skip_and_split_keep_their_records_under_a_shuffle(numbered):
    def shuffled(dataset):
        return sorted(numbers_of(loader_of(dataset.shuffle(20))))

    assert shuffled(numbered.take(300)) == list(range(300))
    assert shuffled(numbered.skip(4500)) == list(range(4500, RECORDS))
    assert shuffled(numbered.shard(1, 2).take(9)) == list(range(2502, 2511))
    for options in {}, {"by": infeed.POSITION}:
        small, large = numbered.split([1, 9], **options)
        assert shuffled(small) == numbers_of(loader_of(small)) and 400 < len(shuffled(small)) < 600
        assert sorted(shuffled(small) + shuffled(large)) == list(range(RECORDS))


def test_a_state_knows_its_windows_and_its_tokens():
    put("a.bin", llm_c(range(3000)))
    state = infeed.Loader(infeed.read_tokens("a.bin", 10)).state_dict()
    with pytest.raises(infeed.Error, match="overlap=0"):
        infeed.Loader(infeed.read_tokens("a.bin", 10, 1)).load_state_dict(state)
    put("a.bin", llm_c(range(1, 3001)))
    with pytest.raises(infeed.Error, match=r"a\.bin"):
        infeed.Loader(infeed.read_tokens("a.bin", 10)).load_state_dict(state)


@pytest.mark.parametrize("order", ORDERS)
def test_urls(server, order):
    corpus = documents(range(RECORDS))
    for extension, contents in zip(["bin", "idx"], megatron(corpus), strict=True):
        url = server.put(f"corpus.{extension}", contents)
    write_megatron("corpus", corpus)
    for name, length in (url, None), (url[:-4] + "?token=secret", None), (url[:-4] + ".bin", 7):
        local, remote = (
            loader_of(ORDERS[order](infeed.read_tokens(files, length), 1, 2))
            for files in ("corpus", name)
        )
        server.requests.clear()
        assert column(remote, "tokens") == column(local, "tokens")
        assert len(server.requests) < 40
    assert column(infeed.read_tokens(server.put("s.bin", llm_c([1, 2])), 2), "tokens") == [[1, 2]]


def test_a_store_that_refuses_names_that_it_lacks(server):
    url = server.put("bare.bin", np.uint16([1, 2]).tobytes())
    server.decide = lambda request: None if request.path in server.files else Fault(403)
    dataset = infeed.read_tokens(url[:-4] + "?token=secret", 2, dtype="uint16")
    assert column(dataset, "tokens") == [[1, 2]]
    server.decide = lambda request: Fault(403)
    with raises("PermissionDenied", r"bare\.bin', record 0 at offset 0") as caught:
        list(dataset.skip_errors(1))
    assert "secret" not in str(caught.value)
