"""Ids, against those of the `tokenizers` library."""

import functools
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import transformers
from support import raises
from tokenizers import Regex, models, normalizers, pre_tokenizers, processors, trainers
from tokenizing import PARTS, PATTERNS, added, odd_texts, saved, spelled, tiny_tokenizer

import infeed

ROOT = Path(__file__).resolve().parents[2]
GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
CHARACTERS = [
    chr(code)
    for code in [*range(0xD800), *range(0xE000, 0x20100), *range(0x2F800, 0x2FA20), 0xE0100]
]
# The project's own prose and code.
PROSE = [file.read_text() for file in sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("cli/*.cc")])]


def ids_of(texts, tokenizer, **options):
    ds = infeed.from_arrays({"text": texts}).tokenize("text", tokenizer, **options)
    return [record["text"].tolist() for record in ds]


def check(theirs, texts, ours=None, native=True):
    ours = ours or infeed.Tokenizer(theirs)
    assert ours.is_native == native
    encodings = theirs.encode_batch_fast(texts)
    for text, got, wanted in zip(texts, ids_of(texts, ours), encodings, strict=True):
        assert got == wanted.ids, ascii(text[:300])


def splitting(patterns):
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(False, use_regex=False)])


def showing_words(pre_tokenizer, texts):
    """A tokenizer in which each word of the texts is one token, so that any other cut shows."""
    words = {word for text in texts for word, _ in pre_tokenizer.pre_tokenize_str(text)}
    tokens = sorted(words | {spelled([byte]) for byte in range(256)})
    vocabulary = {token: i for i, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


@functools.cache
def trained(family):
    tokenizer = tokenizers.Tokenizer(models.BPE(ignore_merges=family in ("llama3", "o200k")))
    tokenizer.pre_tokenizer = splitting(PATTERNS[family])
    if family.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=["<|endoftext|>", "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(odd_texts(1, 500) + PROSE[:8], trainer)
    if family == "llama3":
        start = processors.TemplateProcessing("<|im_start|> $A", None, [("<|im_start|>", 1)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
    return tokenizer


@pytest.mark.parametrize("model", [GPT2, SMOL, BERT, "FacebookAI/roberta-base"])
def test_published_tokenizers(model, model_folder):
    path = model_folder(model) / "tokenizer.json"
    every_script = ["".join(CHARACTERS[i : i + 50]) for i in range(0, len(CHARACTERS), 50)]
    theirs, ours = tokenizers.Tokenizer.from_file(str(path)), infeed.Tokenizer(path)
    check(theirs, odd_texts(2, 2000) + PROSE + every_script, ours, native=model != BERT)
    assert ours.vocab_size == theirs.get_vocab_size()
    for token, i in random.Random(0).sample(sorted(theirs.get_vocab().items()), 200):
        assert ours.token_to_id(token) == i
    assert ours.token_to_id("no such token") is None


@pytest.mark.parametrize("family", PATTERNS)
def test_a_tokenizer_trained_with_each_pattern(family):
    check(trained(family), odd_texts(3, 1000) + PROSE[8:20])


@pytest.mark.parametrize("family", [*PATTERNS, "digits"])
def test_each_pattern_cuts_the_same_words(family):
    texts = odd_texts(4, 4000)
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)]
    cut = pre_tokenizers.Sequence(steps) if family == "digits" else splitting(PATTERNS[family])
    check(showing_words(cut, texts), texts)


@pytest.mark.parametrize("pattern", [r"\p{Lu}\p{Ll}*|[\p{Lt}\p{Lm}]|\p{Lo}+|[^\s\p{P}]", "o200k"])
def test_every_character_has_the_same_class(pattern):
    texts = [
        "".join(f"A{c}a!{c}" for c in CHARACTERS[i : i + 350 : 7])
        for i in range(0, len(CHARACTERS), 350)
    ]
    check(showing_words(splitting(PATTERNS.get(pattern, [pattern])), texts), texts)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_other_splits(behavior, invert):
    texts = odd_texts(5, 200)
    for pattern in " ", Regex(r"\s"), Regex(r"[\p{L}\\p{N}]*"), Regex(r"(?=a)|\n"):
        steps = [
            pre_tokenizers.Split(pattern, behavior, invert),
            pre_tokenizers.Digits(invert),
            pre_tokenizers.ByteLevel(add_prefix_space=invert, use_regex=behavior != "removed"),
        ]
        check(showing_words(pre_tokenizers.Sequence(steps), texts), texts)


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_normal_forms(form):
    theirs = tokenizers.Tokenizer.from_str(json.dumps(tiny_tokenizer(normalizer={"type": form})))
    apart = normalizers.NFD().normalize_str
    marks = [c for c in CHARACTERS if apart(c) != c or apart("\u0345" + c)[0] != "\u0345"]
    texts = [
        "".join(f"{c}\u0307{apart(c)}" for c in CHARACTERS[i : i + 100])
        for i in range(0, len(CHARACTERS), 100)
    ]
    texts += odd_texts(6, 1000) + odd_texts(7, 1000, sorted(set(apart("".join(marks)))))
    check(theirs, texts)


@pytest.mark.parametrize("seed", range(30))
def test_added_tokens(seed):
    rng = random.Random(seed)
    contents = ["<a>", "<a>b", "ab", "b", "\xe9", "e\u0301x", "\u4e2d", "a b", "<b"]
    flags = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    tokens = [
        added(content, **{flag: rng.random() < 0.4 for flag in flags})
        for content in rng.sample(contents, 5)
    ]
    file = tiny_tokenizer(added_tokens=tokens, normalizer={"type": "NFC"})
    file["pre_tokenizer"]["add_prefix_space"] = seed % 3 == 0
    theirs = tokenizers.Tokenizer.from_str(json.dumps(file))
    theirs.encode_special_tokens = seed % 2 == 0
    check(theirs, odd_texts(seed, 150, [*contents, *"_1<\u3000\u200d", "e\u0301"]))


@pytest.mark.parametrize("seed", range(40))
def test_merges_in_any_order_on_long_words(seed):
    """Converted vocabularies reach a token by several merges, whose ranks need not rise."""
    rng = random.Random(seed)
    tokens, merges = ["a", "b"], []
    while len(merges) < 40:
        left, right = rng.choice(tokens), rng.choice(tokens)
        if len(left + right) < 200:
            tokens.append(left + right)
            merges.append(f"{left} {right}")
    if seed % 2:
        rng.shuffle(merges)
    texts = ["".join(rng.choices(tokens, k=rng.choice([1, 3, 30, 200]))) for _ in range(30)]
    check(tokenizers.Tokenizer.from_str(json.dumps(tiny_tokenizer(merges))), texts)


@pytest.mark.parametrize("seed", range(60))
def test_merges_that_reach_into_a_neighbouring_character(seed):
    """The merges are of the texts' own pairs, in random order, so some split characters."""
    rng = random.Random(seed)
    letters = rng.sample("a\xe9\u0416\u0436\u4e00\u4e01\u4e2d\u5000\U00020000", 4)
    texts = ["".join(rng.choices(letters, k=rng.choice([2, 5, 30]))) for _ in range(60)]
    words, merges = [list(spelled(text.encode())) for text in texts], []
    for _ in range(25):
        pair = rng.choice([pair for word in words for pair in itertools.pairwise(word)])
        merges.append(" ".join(pair))
        words = [
            f" {' '.join(w)} ".replace(f" {merges[-1]} ", f" {''.join(pair)} ").split()
            for w in words
        ]
    if seed % 3 == 0:
        rng.shuffle(merges)
    check(tokenizers.Tokenizer.from_str(json.dumps(tiny_tokenizer(merges))), texts)


def test_long_runs(model_folder):
    theirs = tokenizers.Tokenizer.from_file(str(model_folder(GPT2) / "tokenizer.json"))
    letters = "".join(random.Random(0).choices("etaoinshr", k=50_000))
    check(theirs, [letters, *(part * 20_001 for part in ["a", "-", " ", "=-", "\u4e2d", "7"])])


@pytest.mark.parametrize("family", ["gpt2", "qwen2"])
def test_offsets(family):
    theirs = trained(family)
    ours = infeed.Tokenizer(theirs)
    for text in odd_texts(8, 300):
        ids, offsets = ours._encode_with_offsets(text)
        wanted = theirs.encode(text, add_special_tokens=False)
        assert ids.tolist() == wanted.ids
        if theirs.normalizer is None or theirs.normalizer.normalize_str(text) == text:
            assert list(map(tuple, offsets.tolist())) == wanted.offsets
        else:  # A token covers all of the characters that were changed together.
            assert offsets[0, 0] == 0
            assert offsets[-1, 1] == len(text)
            assert (offsets[1:, 0] <= offsets[:-1, 1]).all()


@pytest.mark.parametrize("model", [SMOL, BERT, "google-t5/t5-small"])
def test_the_objects_of_transformers(model, model_folder):
    theirs = transformers.AutoTokenizer.from_pretrained(model_folder(model))
    texts = [*odd_texts(9, 100, [*PARTS, "</s>"]), PROSE[0]]
    theirs(texts, padding=True, truncation=True, max_length=8)  # It keeps these settings.
    ours = pickle.loads(pickle.dumps(infeed.Tokenizer(theirs)))
    assert ids_of(texts, ours) == theirs(texts).input_ids
    assert ours.encode(texts[5]).tolist() == theirs(texts[5]).input_ids
    for options in {"add_special_tokens": False}, {"split_special_tokens": True}:
        assert ids_of(texts, ours, **options) == theirs(texts, **options).input_ids
    cut = theirs(texts, truncation=True, max_length=9, split_special_tokens=False)
    assert ids_of(texts, ours, max_length=9) == cut.input_ids


def test_the_package_s_tokenizers_skip_bad_text_and_resume(model_folder):
    texts = [b"\xff" if n % 7 == 3 else b"text %d" % n for n in range(200)]

    def loader(model):
        tokenizer = infeed.Tokenizer(model_folder(model))
        ds = infeed.from_arrays({"text": texts}).tokenize("text", tokenizer)
        return infeed.Loader(ds.skip_errors(100).batch(4))

    whole = [batch["text"] for batch in loader(BERT)]
    assert sum(map(len, whole)) == 171
    first, second = loader(BERT), loader(BERT)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert all(np.array_equal(a["text"], b) for a, b in zip(second, whole[1:], strict=True))
    with raises("FailedPrecondition", "tokenizer="):
        loader("google-t5/t5-small").load_state_dict(first.state_dict())


WITH_VERSION_1 = """
import json, sys, tokenizers, infeed
assert tokenizers.__version__.startswith("1.")
texts = json.load(sys.stdin)
results = []
for path in sys.argv[1:]:
    ours = infeed.Tokenizer(tokenizers.Tokenizer.from_file(path))
    ds = infeed.from_arrays({"text": texts}).tokenize("text", ours)
    results.append([ours.is_native and ours.fingerprint, [r["text"].tolist() for r in ds]])
json.dump(results, sys.stdout)
"""


def test_version_1_of_the_package_and_its_files(model_folder, tmp_path):
    paths = [model_folder(model) / "tokenizer.json" for model in (GPT2, SMOL, BERT)]
    paths += [saved(tmp_path, json.loads(trained(f).to_str()), f) for f in ("llama3", "deepseek")]
    texts = odd_texts(10, 100)
    folders = [os.environ["INFEED_TOKENIZERS_1"], os.environ.get("PYTHONPATH", "")]
    output = subprocess.run(
        [sys.executable, "-c", WITH_VERSION_1, *paths],
        input=json.dumps(texts),
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    for path, result in zip(paths, json.loads(output), strict=True):
        ours = infeed.Tokenizer(path)
        assert result == [ours.is_native and ours.fingerprint, ids_of(texts, ours)]
