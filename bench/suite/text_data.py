"""Writes the text recipe's corpora, unless they are there: python -m suite.text_data FOLDER.

They come from Debian's packages. No text stands twice, since that would flatter a cache of words.
A document has up to 4,000 characters.
"""

import gzip
import html
import random
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

SHARDS, DOCUMENT_CHARACTERS = 8, 4000
KERNEL = Path("/usr/share/doc/linux-doc-6.1/Documentation")
HANDBOOK = Path("/usr/share/doc/debian-handbook/html")


def _read(folder: Path, pattern: str) -> Iterator[str]:
    for path in sorted(folder.rglob(pattern)):
        if not path.is_symlink():
            data = path.read_bytes()
            text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="ignore")
            yield html.unescape(re.sub("<[^>]*>", "", text)) if path.suffix == ".html" else text


def _new_lines(texts: Iterable[str], wanted: str) -> Iterator[str]:
    """Each text's lines that hold the pattern, less those that came before."""
    seen: set[str] = set()
    for text in texts:
        lines = dict.fromkeys(filter(re.compile(wanted).search, map(str.strip, text.splitlines())))
        yield "\n".join(line for line in lines if line not in seen)
        seen.update(lines)


def english() -> Iterable[str]:
    """The Linux kernel's documentation."""
    return (text for text in _read(KERNEL, "*.rst.gz") if not re.search("[\u3040-\ud7af]", text))


def code() -> Iterable[str]:
    """Python's standard library, and Eigen."""
    return [*_read(Path("/usr/lib/python3.11"), "*.py"), *_read(Path("/usr/include/eigen3"), "*.h")]


def chinese() -> Iterable[str]:
    """The lines with Chinese in them, of manuals and of a collection of sayings."""
    texts = [
        *_read(KERNEL / "translations/zh_CN", "*.rst.gz"),
        *_read(HANDBOOK / "zh-CN", "*.html"),
        *_read(Path("/usr/share/games/fortunes"), "chinese"),
    ]
    return _new_lines(texts, "[\u4e00-\u9fff]{4}")


def languages() -> Iterable[str]:
    """The Debian Administrator's Handbook, in some twenty languages."""
    return _new_lines(_read(HANDBOOK, "*.html"), r"\w")


CORPORA: dict[str, Callable[[], Iterable[str]]] = {
    "mixed": lambda: [*english(), *code(), *languages()],
    "english": english,
    "code": code,
    "chinese": chinese,
}


def write(folder: Path, texts: Iterable[str]) -> None:
    """The folder appears only when it is whole."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    size = DOCUMENT_CHARACTERS
    documents = sorted({text[i : i + size] for text in texts for i in range(0, len(text), size)})
    if len(documents) < SHARDS:
        sys.exit(f"The packages that {folder} is made from are not installed.")
    random.Random(0).shuffle(documents)
    unfinished = folder.with_suffix(".new")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    for shard in range(SHARDS):
        table = pa.table({"text": documents[shard::SHARDS]})
        pq.write_table(table, unfinished / f"{shard}.parquet", 256, compression="zstd")
    unfinished.rename(folder)


if __name__ == "__main__":
    for name, corpus in CORPORA.items():
        if not (Path(sys.argv[1]) / name).exists():
            write(Path(sys.argv[1]) / name, corpus())
