"""The stage and its errors. tests/integrations compares the ids with the `tokenizers` library's."""

import itertools
import json
import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import column, raises
from tokenizing import PATTERNS, added, odd_texts, saved, spelled, tiny_tokenizer

import infeed

AB, ABC, SPACE_ABC, AA, AAAA, END = range(256, 262)
AROUND = {"type": "BertProcessing", "cls": ["<", 60], "sep": [">", 62]}


@pytest.fixture
def make(tmp_path):
    return lambda **members: infeed.Tokenizer(saved(tmp_path, tiny_tokenizer(**members)))


def ids_of(texts, tokenizer, **options):
    ds = infeed.from_arrays({"text": texts}).tokenize("text", tokenizer, **options)
    return column(ds, "text")


def split_by(*patterns):
    steps = [{"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated"} for p in patterns]
    return {
        "type": "Sequence",
        "pretokenizers": [*steps, {"type": "ByteLevel", "use_regex": False}],
    }


def test_text_becomes_ids(make):
    tokenizer = make()
    wanted = [[ABC, SPACE_ABC, AB], [], [AAAA, 97, END, 0xC3, 0xA9]]
    assert ids_of(["abc abcab", "", "aaaaa<|end|>\xe9"], tokenizer) == wanted
    assert ids_of([b"abc abcab"], tokenizer) == wanted[:1]
    assert tokenizer.encode("abc abcab").tolist() == wanted[0]
    assert tokenizer.encode("").dtype == np.int64
    assert (tokenizer.vocab_size, tokenizer.is_native) == (262, True)
    assert [tokenizer.token_to_id(t) for t in ("<|end|>", "\u0120abc", " abc", "")] == [
        END,
        SPACE_ABC,
        None,
        None,
    ]


def test_a_new_field(make):
    ds = infeed.from_arrays({"text": ["ab", "abc ab"], "n": [1, 2]})
    with_ids = ds.tokenize("text", make(), to="ids")
    assert with_ids.fields == {**ds.fields, "ids": ("int64", (-1,))}
    (batch,) = with_ids.batch(2)
    assert (batch["text"], batch["ids"].tolist()) == (["ab", "abc ab"], [[AB, 0, 0], [ABC, 32, AB]])
    with raises("InvalidArgument", "'n'"):
        ds.tokenize("text", make(), to="n")


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [60, 120, END, 121, 62]),
        ({"add_special_tokens": False}, [120, END, 121]),
        ({"prepend": [1, 2], "append": [END]}, [1, 2, 60, 120, END, 121, 62, END]),
        ({"max_length": 4, "append": [3]}, [60, 120, 62, 3]),
        ({"split_special_tokens": True}, [60, *b"x<|end|>y", 62]),
    ],
)
def test_options(make, options, wanted):
    assert ids_of(["x<|end|>y"], make(post_processor=AROUND), **options) == [wanted]


def test_the_file_s_padding_and_truncation_are_not_applied(make):
    padding = {"strategy": {"Fixed": 9}, "pad_id": 0}
    tokenizer = make(truncation={"max_length": 2}, padding=padding)
    assert ids_of(["xyzzy"], tokenizer) == [list(b"xyzzy")]
    assert tokenizer.fingerprint == make().fingerprint


def test_wrong_arguments(make):
    ds = infeed.from_arrays({"text": ["a"], "n": [1]})
    with raises("InvalidArgument", "append has the id 262, but the tokenizer's ids are below 262"):
        ds.tokenize("text", make(), append=[262])
    with raises("InvalidArgument", "no room for text beside the 2 ids"):
        ds.tokenize("text", make(post_processor=AROUND), max_length=2)
    with raises("InvalidArgument", "'n': int64"):
        ds.tokenize("n", make())
    with pytest.raises(TypeError, match=r"infeed\.Tokenizer"):
        ds.tokenize("text", "tokenizer.json")
    with pytest.raises(TypeError, match=r"append\[0\] must be an integer, not NoneType"):
        ds.tokenize("text", make(), append=[make().token_to_id("<eos>")])
    with pytest.raises(TypeError, match="source must be a path"):
        infeed.Tokenizer(7)


@pytest.mark.parametrize("bad", [b"\xff", b"\xef\xbf", b"\xed\xa0\x80", b"\xc0\x80", b"\x80"])
def test_invalid_utf8_has_its_place(make, tmp_path, bad):
    (tmp_path / "lines").write_bytes(b"ab\n\xc3\xa9b" + bad + b"c\nabc\n")
    ds = infeed.read_lines(tmp_path / "lines").tokenize("value", make())
    with raises("InvalidArgument", "record 1 at offset 3.*not valid UTF-8, from its byte 3 on"):
        list(ds)
    assert column(ds.skip_errors(1), "value") == [[AB], [ABC]]
    with raises("InvalidArgument", "from its byte 1 on"):
        make().encode("a\ud800")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": null}', "is null or missing, and not text"),
        ("{}", "is null or missing, and not text"),
        ('{"text": 7}', "is '7', and not text"),
        ('{"text": [{"role": "user"}]}', "For conversations, use chat"),
    ],
)
def test_json_lines_in_which_some_texts_are_something_else(make, tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "ab\\n"}}\n{line}\n{{"text": "\\u0061bc"}}\n')
    ds = infeed.read_jsonl(tmp_path / "a.jsonl").tokenize("text", make())
    with raises("InvalidArgument", f"record 1 at offset 17.*{message}"):
        list(ds)
    assert column(ds.skip_errors(1), "text") == [[AB, 10], [ABC]]


def with_model(**members):
    return tiny_tokenizer() | {"model": tiny_tokenizer()["model"] | members}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not whole JSON"),
        (json.dumps(tiny_tokenizer()).encode()[:-9], "not whole JSON"),
        (b"\n\x0e\n\x05<unk>\x15\x00\x00\x00\x00\x18\x02\xe2", "not valid UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ([], "must be an object"),
        ({"model_max_length": 1024}, "tokenizer_config.json"),
        (with_model(vocab=[]), "'model.vocab' must be an object"),
        (with_model(vocab={"a": -1}), "'model.vocab.a' must be a token's id"),
        (with_model(merges=["a b", "b zz"]), "needs the token 'zz' in place 1"),
        (with_model(merges=[["a"]]), "no pair of tokens in place 0"),
        (with_model(dropout=0.1), "'model.dropout' gives other ids in every run"),
        (tiny_tokenizer(added_tokens=[{"id": 1}]), r"'added_tokens\[0\].content' is missing"),
        (tiny_tokenizer(pre_tokenizer=split_by("(a")), r"split pattern '\(a' is not valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file(tmp_path, contents, message):
    path = tmp_path / "tokenizer.json"
    path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    with raises("InvalidArgument", f"tokenizer.json' cannot be read.*{message}"):
        infeed.Tokenizer(path)


@pytest.mark.parametrize(
    ("file", "named"),
    [
        (with_model(type="WordPiece"), "'model' is \"WordPiece\""),
        (tiny_tokenizer(model={"unk_id": 0, "vocab": []}), "Unigram"),
        (with_model(end_of_word_suffix="</w>"), "end_of_word_suffix"),
        (with_model(vocab={"a": 0}, merges=[], unk_token="a"), "unk_token"),
        (with_model(a_later_option=True), "a_later_option"),
        (tiny_tokenizer(normalizer={"type": "Lowercase"}), "'normalizer' is \"Lowercase\""),
        (tiny_tokenizer(pre_tokenizer={"type": "Metaspace"}), "Metaspace"),
        (tiny_tokenizer(pre_tokenizer=None), "not byte-level"),
        (tiny_tokenizer(post_processor={"type": "Later"}), "Later"),
        (tiny_tokenizer(added_tokens=[added("x", control=True)]), "control"),
        (tiny_tokenizer(a_later_step={}), "a_later_step"),
        (tiny_tokenizer(version="3.0"), "3.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_in_a_file_is_ignored(tmp_path, monkeypatch, file, named):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(infeed.Error, match=f"is not supported, since .*{named}"):
        infeed.Tokenizer(saved(tmp_path, file))


def test_files_as_they_are_saved(make, tmp_path):
    wanted = make().fingerprint
    assert infeed.Tokenizer(tmp_path).fingerprint == wanted
    file = with_model(merges=[merge.split() for merge in tiny_tokenizer()["model"]["merges"]])
    text = json.dumps(file, indent=2, sort_keys=True, ensure_ascii=False)
    (tmp_path / "edited").write_text(text, "utf-8-sig", newline="\r\n")
    assert infeed.Tokenizer(tmp_path / "edited").fingerprint == wanted
    with raises("NotFound", "not fetched by a model's name"):
        infeed.Tokenizer("openai-community/gpt2")


def test_a_state_knows_its_tokenizer(make):
    def loader(tokenizer):
        ds = infeed.from_arrays({"text": ["ab", "abc", "aa"]}).tokenize("text", tokenizer)
        return infeed.Loader(pickle.loads(pickle.dumps(ds)))

    first, second = loader(make()), loader(make())
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert column(second, "text") == [[ABC], [AA]]
    for other in (
        make(merges=["a b", "ab c", "\u0120 abc", "aa aa", "a a"]),
        make(normalizer={"type": "NFC"}),
        make(post_processor=AROUND),
        make(added_tokens=[added("<|end|>", lstrip=True)]),
        make(pre_tokenizer=split_by("a")),
    ):
        with raises("FailedPrecondition", "tokenizer="):
            loader(other).load_state_dict(first.state_dict())


@pytest.mark.parametrize("family", PATTERNS)
def test_a_known_pattern_cuts_as_the_regular_expression_does(make, family):
    """Each pair of bytes merges, so a cut that differs nearly always shows."""
    texts = odd_texts(0, 600)
    pairs = {pair for text in map(str.encode, texts) for pair in itertools.pairwise(text)}
    merges = [f"{spelled(pair[:1])} {spelled(pair[1:])}" for pair in sorted(pairs)]
    known = make(merges=merges, pre_tokenizer=split_by(*PATTERNS[family]))
    unknown = make(merges=merges, pre_tokenizer=split_by(*(f"(?:{p})" for p in PATTERNS[family])))
    assert ids_of(texts, known) == ids_of(texts, unknown)


def test_threads_share_a_cache_that_fills_up(make):
    """The words are so many and so long that the cache is replaced, while threads read it."""
    tokenizer, rng = make(merges=[]), random.Random(0)
    letters = bytes(97 + byte % 26 for byte in range(256))
    words = [
        b" " + rng.randbytes(rng.choice([3, 14, 120])).translate(letters) for _ in range(120_000)
    ]
    texts = [b"".join(words[i : i + 400]).decode() for i in range(0, len(words), 200)]
    with ThreadPoolExecutor(4) as pool:
        for text, ids in zip(texts, pool.map(tokenizer.encode, texts), strict=True):
            assert ids.astype(np.uint8).tobytes() == text.encode()


def test_a_word_of_megabytes(make):
    tokenizer = make(normalizer={"type": "NFC"})
    assert np.array_equal(tokenizer.encode("a" * 2_000_000), np.full(500_000, AAAA))
    ids = tokenizer.encode("x" + "\u0301\u0323" * 200_000)
    assert ids.astype(np.uint8).tobytes().decode() == "x" + "\u0323" * 200_000 + "\u0301" * 200_000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_it(make):
    tokenizer = make()
    assert ids_of(["abc"], tokenizer) == [[ABC]]
    if (child := os.fork()) == 0:
        os._exit(0 if ids_of(["abc ab"], tokenizer) == [[ABC, 32, AB]] else 1)
    assert os.waitpid(child, 0)[1] == 0
