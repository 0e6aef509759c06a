"""Times one loader on the text recipe in this process, and prints a line of JSON.

python -m suite.text_cell LOADER TOKENIZER FOLDER PASSES

The recipe reads Parquet, tokenises, and delivers int64 batches. Each pass has a new tokenizer,
made before the clock starts, so no cache has seen the text.
"""

# Each loader imports only its own packages, so that the memory is its own.

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .usage import peak_resident

ROWS, ROW = 16, 2048
Pass: TypeAlias = Callable[[], Iterable[Any]]


def with_infeed(path: str, files: list[str]) -> Pass:
    """It also shuffles, marks each document's end, and keeps a state."""
    import infeed

    tokenizer = infeed.Tokenizer(path)
    ds = infeed.read_parquet(files).shuffle(1000)
    ds = ds.tokenize("text", tokenizer, add_special_tokens=False, append=[0])
    loader = infeed.Loader(ds.pack("text", ROW, split=True).batch(ROWS))
    return lambda: (batch["text"] for batch in loader)


def _batches(runs: Iterable[Any]) -> Iterator[Any]:
    for ids in runs:
        yield from (
            ids[i : i + ROWS * ROW].astype(np.int64) for i in range(0, len(ids), ROWS * ROW)
        )


def with_gigatoken(path: str, files: list[str]) -> Pass:
    """Its own Parquet reader."""
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(path)

    def encode(name: str) -> Any:
        documents = tokenizer.encode_files(gigatoken.ParquetFileSource([name], column="text"))
        return awkward.to_numpy(awkward.flatten(documents))

    return lambda: _batches(map(encode, files))


def with_tokenizers(path: str, files: list[str]) -> Pass:
    """pyarrow reads a file at a time."""
    import pyarrow.parquet as pq
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(path).compile()

    def encode(name: str) -> Any:
        texts = pq.ParquetFile(name).read()["text"].to_pylist()
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        return np.concatenate([np.from_dlpack(encoding.ids_dlpack) for encoding in encodings])

    return lambda: _batches(map(encode, files))


LOADERS = {"infeed": with_infeed, "gigatoken": with_gigatoken, "tokenizers": with_tokenizers}


def measure(loader: str, path: str, files: list[str], passes: int) -> dict[str, Any]:
    """The first pass is not timed. It counts and sums the ids other than 0, which pads."""
    tokens = digest = 0
    for batch in LOADERS[loader](path, files)():
        tokens += int(np.count_nonzero(batch))
        digest += int((batch * batch).sum())
    seconds = []
    for _ in range(passes):
        batches = LOADERS[loader](path, files)
        start = time.perf_counter()
        for _ in batches():
            pass
        seconds.append(time.perf_counter() - start)
        del batches
    return {"tokens": tokens, "digest": digest, "seconds": seconds, "peak_bytes": peak_resident()}


if __name__ == "__main__":
    name, tokenizer_file, folder, count = sys.argv[1:]
    names = sorted(map(str, Path(folder).glob("*.parquet")))
    print(json.dumps(measure(name, tokenizer_file, names, int(count))))
