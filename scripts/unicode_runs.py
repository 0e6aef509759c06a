"""Writes src/text/tokenizer/unicode_runs.inc. Run it where `tokenizers` 0.23 is installed.

That library takes its facts about characters from three versions of Unicode: 16 for patterns, 17
for `Digits`, and 9 for normalising. Asking it about each character gives exactly that mixture.
"""

from collections.abc import Iterable
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

OUT = Path(__file__).resolve().parents[1] / "src/text/tokenizer/unicode_runs.inc"
HEADER = """\
// Made by scripts/unicode_runs.py, from facts of the Unicode Character Database.
// Each number is the first code point of a run, times 256, plus its CharInfo.
"""
# In the order of CharClass, after kOther. A later class overrides an earlier one.
CATEGORIES = "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "P", "S"
CLASSES = [*(rf"\p{{{name}}}" for name in CATEGORIES), r"\s", r"[\r\n]"]
NEW_NUMBER = len(CLASSES) + 1
UNSTABLE_NFC, UNSTABLE_NFKC, COMPOSES, WORD = 16, 32, 64, 128
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def matching(pattern: str) -> str:
    split = pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True)
    return "".join(piece for piece, _ in split.pre_tokenize_str("".join(CHARACTERS)))


def main() -> None:
    info = [0] * 0x110000

    def flag(characters: Iterable[str], bits: int) -> None:
        for character in characters:
            info[ord(character)] |= bits

    for number, pattern in enumerate(CLASSES, 1):
        for character in matching(pattern):
            info[ord(character)] = number
    digits = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str("aa".join(CHARACTERS))
    flag((c for c, _ in digits[1:-1] if len(c) == 1 and info[ord(c)] == 0), NEW_NUMBER)
    words = pre_tokenizers.Whitespace().pre_tokenize_str(" ".join("a" + c for c in CHARACTERS))
    flag((word[1] for word, _ in words if len(word) == 2 and word[0] == "a"), WORD)

    nfd, nfc, nfkc = (
        form().normalize_str for form in (normalizers.NFD, normalizers.NFC, normalizers.NFKC)
    )
    for c in CHARACTERS:
        parts = nfd(c)
        # Any other mark that has a combining class is put before U+0345.
        if nfc(c) != c or c == "\u0345" or nfd("\u0345" + c)[0] != "\u0345":
            flag(c, UNSTABLE_NFC | UNSTABLE_NFKC)
        elif parts != c:
            flag(parts[1:], UNSTABLE_NFC | UNSTABLE_NFKC)
            flag(c + parts[0], COMPOSES)
        if nfkc(c) != c:
            flag(c, UNSTABLE_NFKC)

    runs = [
        f"{code << 8 | value:#x},"
        for code, value in enumerate(info)
        if code == 0 or value != info[code - 1]
    ]
    OUT.write_text(
        HEADER + "".join(" ".join(runs[i : i + 7]) + "\n" for i in range(0, len(runs), 7))
    )


if __name__ == "__main__":
    main()
