"""read_tokens: each format, how files are named, windows, and what is refused."""

import gzip
import os
import pickle
import struct
import warnings

import numpy as np
import pytest
from cli_support import put
from support import column, raises
from token_files import DTYPE_CODES, llm_c, megatron, write_megatron

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# One sequence, several, none, and an empty one.
DOCUMENTS = [[[1, 2, 3]], [[4], [5, 6], [7]], [], [[]], [[8, 9]], [[10]]]
JOINED = [[1, 2, 3], [4, 5, 6, 7], [], [], [8, 9], [10]]


def tokens(*args, **options):
    return column(infeed.read_tokens(*args, **options), "tokens")


def changed(contents, offset, form, value):
    contents = bytearray(contents)
    struct.pack_into(form, contents, offset, value)
    return bytes(contents)


@pytest.mark.parametrize("dtype", DTYPE_CODES)
def test_megatrons_documents(dtype):
    dataset = infeed.read_tokens(write_megatron("corpus", DOCUMENTS, dtype))
    assert column(dataset, "tokens") == JOINED and len(infeed.Loader(dataset)) == len(JOINED)
    assert {record["tokens"].dtype for record in dataset} == {np.dtype("int64")}
    batch = next(iter(dataset.batch(2, pad=-1)))["tokens"]
    assert batch.tolist() == [[1, 2, 3, -1], [4, 5, 6, 7]] and batch.dtype == "int64"
    assert tokens("corpus", 5) == [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]


@pytest.mark.parametrize(
    "files",
    [
        "?_text*",
        "*.bin",
        "*.idx",
        "?_text",
        "{a,b}_text",
        ["a_text", "b_text.idx"],
        ["a_text.idx", "a_text.bin", "b_text.bin"],
    ],
    ids=str,
)
def test_each_name_of_a_pair_gives_its_documents_once(files):
    write_megatron("a_text", DOCUMENTS), write_megatron("b_text", [[[70000]]], "int32")
    assert tokens(files) == [*JOINED, [70000]]


def test_a_prefix_may_also_be_a_folder():
    os.mkdir(write_megatron("corpus", DOCUMENTS))
    assert tokens("corpus") == JOINED


def test_the_indexes_of_other_writers():
    data, index = megatron([[[1, 2]], [[3], [4]]])
    put("a.bin", data)
    put("a.idx", index + bytes(3))  # With each sequence's mode.
    assert tokens("a") == [[1, 2], [3, 4]]
    put("a.idx", changed(index, 26, "<Q", 1)[:-16])  # No document was ever ended.
    assert tokens("a") == [[1, 2], [3], [4]]
    put("a.idx", index[:26] + index[34:-24])  # fairseq's.
    assert tokens("a") == [[1, 2], [3], [4]]
    assert tokens(write_megatron("empty", [])) == []


def test_shards_arrays_and_bare_ids():
    put("1.bin", llm_c([1, 50256])), put("2.bin", llm_c([128000, 3], version=7))
    np.save("3.npy", np.uint32([2**32 - 1, 5])), np.save("4.npy", np.int8([[-1, 6], [7, 8]]))
    expected = [[1, 50256], [128000, 3], [2**32 - 1, 5], [-1, 6], [7, 8]]
    assert tokens("*", 2) == expected
    assert [window for name in sorted(os.listdir()) for window in tokens(name, 2)] == expected
    assert next(iter(infeed.read_tokens("4.npy").batch(2)))["tokens"].tolist() == expected[3:]
    put("bare.npy", np.uint32([9, 70000]).tobytes())  # As OLMo names them.
    assert tokens("bare.npy", 2, dtype=np.uint32) == [[9, 70000]]
    assert tokens(put("bytes", b"Any text at all can be bytes"), 28, dtype="uint8")[0][0] == 65


@pytest.mark.parametrize(("length", "overlap"), [(1, 0), (4, 0), (4, 1), (5, 4), (12, 3), (13, 1)])
def test_windows_and_tails(length, overlap):
    files = [list(range(100 * size, 101 * size)) for size in (12, 0, 3, 13, 7)]
    names = [put(f"{i}.bin", llm_c(ids)) for i, ids in enumerate(files)]
    whole, kept = [], []
    for ids in files:
        for start in range(0, len(ids), length - overlap):
            kept.append(ids[start : start + length])
            whole += [kept[-1]] * (len(kept[-1]) == length)
            if start + length >= len(ids):
                break
    loader = infeed.Loader(infeed.read_tokens(names, length, overlap, tail="drop"))
    assert (len(loader), column(loader, "tokens")) == (len(whole), whole)
    assert loader.stats().records_dropped == len(kept) - len(whole)
    loader = infeed.Loader(infeed.read_tokens(names, length, overlap, tail="keep"))
    assert (len(loader), column(loader, "tokens")) == (len(kept), kept)
    assert loader.stats().records_dropped == 0


def test_a_tail_is_never_lost_in_silence():
    put("a.bin", llm_c(range(1005)))
    loaders = [infeed.Loader(infeed.read_tokens("a.bin", 10).shard(rank, 2)) for rank in (0, 1)]
    with warnings.catch_warnings(action="error"):
        assert [len(list(loader)) for loader in loaders] == [50, 50]
    assert sum(loader.stats().records_dropped for loader in loaders) == 1
    with pytest.warns(match=r"205 of the 1005 tokens in 'a\.bin'.*tail='keep'"):
        assert len(tokens("a.bin", 400)) == 2
    with raises("InvalidArgument", r"enough tokens for a window of 2000: 'a\.bin' has 1005"):
        infeed.read_tokens("a.bin", 2000)
    with raises("DataLoss", r"'a\.bin', offset 3024: The last 5 tokens fill no window"):
        infeed.read_tokens("a.bin", 10, tail="error")


DATA, INDEX = megatron(DOCUMENTS)
LENGTHS, POINTERS, BOUNDS = 34, 34 + 4 * 7, 34 + 12 * 7
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 500\n"


@pytest.mark.parametrize(
    ("data", "index", "code", "message"),
    [
        (DATA[:-2], INDEX, "DataLoss", r"idx', offset 110: .* not fit 'a.bin'.* 20, .* 18 .*cut"),
        (DATA * 2, INDEX, "DataLoss", "not fit 'a.bin'.*different runs"),
        (DATA, changed(INDEX, 17, "B", 4), "DataLoss", "not fit 'a.bin'"),
        (DATA, INDEX[:-8], "DataLoss", "offset 18: .* 7 sequences .*cut short"),
        (DATA, INDEX[:20], "DataLoss", "cut short within its header"),
        (DATA, b"", "DataLoss", "cut short within its header"),
        (DATA, changed(INDEX, 18, "<Q", 2**64 - 1), "DataLoss", "18446744073709551615 sequences"),
        (DATA, changed(INDEX, 9, "<Q", 2), "Unimplemented", "offset 9: .*version 2"),
        (DATA, changed(INDEX, 17, "B", 7), "InvalidArgument", "offset 17: .*floats"),
        (DATA, changed(INDEX, 17, "B", 99), "DataLoss", "dtype code 99"),
        (DATA, changed(INDEX, len(INDEX) - 8, "<q", 6), "DataLoss", "end at sequence 6, and not 7"),
        (DATA, b"TNTIDX\0\0" + bytes(40), "Unimplemented", "'lazy'"),
        (DATA, POINTER, "DataLoss", r"a\.idx.*Git LFS pointer"),
        (POINTER, INDEX, "InvalidArgument", r"a\.bin.*Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pair_that_does_not_fit_is_refused_at_once(data, index, code, message):
    put("a.bin", data), put("a.idx", index)
    for length in None, 2:
        with raises(code, message) as caught:
            infeed.read_tokens("a", length)
        assert caught.value.file in ("a.bin", "a.idx") and caught.value.offset is not None


@pytest.mark.parametrize(
    ("offset", "form", "value", "lost"),
    [
        (LENGTHS + 8, "<i", 3, [1]),
        (LENGTHS + 8, "<i", -2, [1]),
        (POINTERS + 8, "<q", 4, [0, 1]),
        (POINTERS + 16, "<q", 2**62, [1]),
        (BOUNDS + 8, "<q", 6, [0, 1, 2]),
        (BOUNDS + 8, "<q", -1, [0, 1, 2]),
    ],
)
def test_damage_within_an_index_costs_only_the_documents_near_it(offset, form, value, lost):
    put("a.bin", DATA), put("a.idx", changed(INDEX, offset, form, value))
    with raises("DataLoss", rf"^DataLoss: 'a\.bin', record {lost[0]}: '.*a\.idx', offset \d+: "):
        tokens("a")
    loader = infeed.Loader(infeed.read_tokens("a").skip_errors(3))
    assert column(loader, "tokens") == [ids for i, ids in enumerate(JOINED) if i not in lost]
    assert len(loader.skipped()) == len(lost)


SHARD = llm_c(range(8))


@pytest.mark.parametrize(
    ("contents", "dtype", "code", "message"),
    [
        (SHARD[:-2], None, "DataLoss", "offset 1038: The llm.c shard is cut short.* 8 tokens"),
        (SHARD + b"..", None, "DataLoss", "offset 1040: The llm.c shard is too long"),
        (SHARD[:500], "uint16", "DataLoss", "cut short within its header"),
        (changed(SHARD, 4, "<i", 2), None, "Unimplemented", "offset 4: .*version 2"),
        (changed(SHARD, 0, "<i", 20240522), "uint16", "InvalidArgument", "multiple-choice"),
        (SHARD, "uint32", "InvalidArgument", "dtype is uint32, but 'a.bin' says.* uint16"),
        (DATA, None, "InvalidArgument", "no header, and no .idx.*give dtype"),
        (b"", None, "InvalidArgument", "is empty"),
        (DATA[:-1], "uint16", "DataLoss", "offset 18: The file ends within a token"),
        (DATA, "float32", "InvalidArgument", "token ids are integers"),
        (gzip.compress(SHARD), "uint8", "InvalidArgument", "gzip data.*unpack it"),
        (b"Some text, and a little more", "uint16", "InvalidArgument", "is text.*tokenize"),
        (INDEX, "uint16", "InvalidArgument", "is Megatron's index"),
        (POINTER, "uint8", "InvalidArgument", "Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_at_once(contents, dtype, code, message):
    with raises(code, message):
        infeed.read_tokens(put("a.bin", contents), 2, dtype=dtype)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(4), r"float64\[4\], but token ids are integers"),
        (np.zeros((2, 2, 2), "int32"), "one axis or two"),
        (np.zeros(4, ">u2"), "big-endian"),
        (np.zeros((2, 3), "int32", order="F"), "column by column"),
        (np.array([[1], [2, 3]], object), "pickled"),
    ],
)
def test_an_array_that_is_not_tokens(array, message):
    np.save("a.npy", array)
    with pytest.raises(infeed.Error, match=rf"'a\.npy', offset 0: .*{message}"):
        infeed.read_tokens("a.npy", 2)


def test_other_mistakes():
    np.save("cut.npy", np.arange(9)), os.truncate("cut.npy", 150)
    with raises("DataLoss", "offset 128: .*cut short: 22 bytes follow"):
        infeed.read_tokens("cut.npy", 2)
    with raises("InvalidArgument", "one run of 8 tokens, and marks no documents. Give length"):
        infeed.read_tokens(put("a.bin", SHARD))
    with raises("NotFound", r"no file 'b\.bin', for the index 'b\.idx'"):
        infeed.read_tokens(put("b.idx", INDEX))
    with raises("NotFound", "'nothing'"):
        infeed.read_tokens("nothing")
    for length, overlap in (0, 0), (2, 2), (2, -1), (None, 1), (2**62, 0):
        with raises("InvalidArgument", "length|overlap"):
            infeed.read_tokens("a.bin", length, overlap)
    with raises("ResourceExhausted", "record 0 at offset 1024: .*max_record_bytes"):
        tokens("a.bin", 4, max_record_bytes=7)
    with raises("InvalidArgument", "an llm.c shard.*read_tokens|header_bytes"):
        infeed.read_fixed_length("a.bin", 2)
    np.save("huge.npy", np.uint64([1, 2**63]))
    with raises("InvalidArgument", "record 1 at offset 136: .*9223372036854775808"):
        tokens("huge.npy", 1)
    assert tokens(put("c", b"Some text, and a little more"), 14, dtype="uint16", sniff=False)


def test_a_later_stage_names_the_document():
    dataset = infeed.read_tokens(write_megatron("a", DOCUMENTS))
    with raises("InvalidArgument", r"'a\.bin', record 1 at offset 6: "):
        list(dataset.pack("tokens", 3, split=False))


def test_it_pickles_and_outlives_a_change_of_folder(tmp_path):
    dataset = infeed.read_tokens(write_megatron("a", DOCUMENTS), 3, 1, np.uint16, tail="keep")
    expected = [[1, 2, 3], [3, 4, 5], [5, 6, 7], [7, 8, 9], [9, 10]]
    assert column(pickle.loads(pickle.dumps(dataset)), "tokens") == expected
    documents = infeed.read_tokens("a")
    os.chdir(tmp_path.parent)
    assert column(documents, "tokens") == JOINED
    put(tmp_path / "a.bin", DATA[:-2])
    with raises("FailedPrecondition", "had 20 when it was first seen"):
        list(documents)
