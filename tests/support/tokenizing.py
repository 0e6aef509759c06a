"""Split patterns, odd texts and a tiny tokenizer, for the tests of tokenising."""

import json
import random

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _cl100k(digits, marks=""):
    letters = rf"[\p{{L}}{marks}]" if marks else r"\p{L}"
    signs = rf" ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*"
    return "|".join([_CONTRACTIONS, f"{_PREFIX}{letters}+", digits, signs, _SPACES])


def _o200k(digits, ending):
    words = [f"{_PREFIX}{_UPPER}*{_LOWER}+{ending}", f"{_PREFIX}{_UPPER}+{_LOWER}*{ending}"]
    return "|".join([*words, digits, r" ?[^\s\p{L}\p{N}]+[\r\n/]*", _SPACES])


# Each family's patterns, which are applied one after another.
PATTERNS = {
    "gpt2": [r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"],
    "llama3": [_cl100k(r"\p{N}{1,3}")],
    "qwen2": [_cl100k(r"\p{N}")],
    "qwen3.5": [_cl100k(r"\p{N}", r"\p{M}")],
    "o200k": [_o200k(r"\p{N}{1,3}", _CONTRACTIONS + "?")],
    "tekken": [_o200k(r"\p{N}", "")],
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        # Its file holds CR and LF themselves.
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
        "\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}

# Something of every class that a pattern, a normaliser or an added token tells apart.
PARTS = [
    *"aAbsStTdDmM019 \t\n\r\x0b\x0c\x00\x04\x1c\x7f'.,/-_<|>",
    *["  ", "   ", "\r\n", "\n\n", "'s", "'re", "'LL", "'Ve", "'\u017f", " the", "ing", "2024"],
    *"\x85\xa0\u2003\u2028\u3000\u200b\u200d\ufeff\xad",
    *"\xe9\xc9\u01c5\u02b0\xb2\xbd\u0663\u2167\u0416\u0436\u03b2\u05d0\u0627\u0915\u0e01",
    *"\u0301\u0323\u0308\u0345\u093e\u093c\u0e31\ufe0f\u20dd\u07fd",
    *"\u4e2d\u6587\u3042\u30ab\u30fc\u30fb\u3099\u309b\u3040\u9fa6\u3002\uff0c\u2019\u20ac",
    *"\uac00\u1100\u1161\u11a8\u11a7\u212b\ufb01\uff21\u32ff\u0958",
    *"\U0001f600\U0001f3fd\U00020000\U0001d400\U00011de0\U00010940\U000105d2\U00040000\U0010ffff",
    *["<|endoftext|>", "<|im_start|>", "<mask>", "[SEP]", "<|endoftext"],
]


def odd_texts(seed, count, parts=PARTS):
    """Texts of all sizes. Each draws on a few parts only, so that those meet in every order."""
    rng = random.Random(seed)
    texts = [""]
    while len(texts) < count:
        chosen = rng.sample(parts, rng.randint(2, 9)) + rng.sample(["a", "B", " ", "\n"], 2)
        size = rng.choice([3, 12, 40, 150])
        repeats = rng.choices([1, 2, 70], [100, 10, 0.3], k=rng.randint(1, size))
        texts.append("".join(rng.choice(chosen) * n for n in repeats))
    return texts


def spelled(data):
    """Bytes, as a byte-level vocabulary spells them."""
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    moved = {byte: 256 + i for i, byte in enumerate(sorted(set(range(256)) - set(plain)))}
    return "".join(chr(moved.get(byte, byte)) for byte in data)


def added(content, **flags):
    """An entry of `added_tokens`."""
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": 0, "content": content, "special": True, **off, **flags}


def tiny_tokenizer(merges=("a b", "ab c", "\u0120 abc", "a a", "aa aa"), **members):
    """A tokenizer.json's value. A byte's id is the byte, and the merges' follow from 256 on."""
    tokens = [spelled([byte]) for byte in range(256)] + [m.replace(" ", "") for m in merges]
    vocabulary = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    return {
        "version": "1.0",
        "added_tokens": [added("<|end|>")],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges)},
        **members,
    }


def saved(folder, value, name="tokenizer.json"):
    """Writes a tokenizer.json, and returns its path."""
    (folder / name).write_text(json.dumps(value))
    return folder / name
