"""The recipe from text to packed batches, against the fastest tokenizers.

gigatoken uses its own Parquet reader, and `tokenizers` uses pyarrow's. gigatoken refuses SmolLM2's
tokenizer, whose vocabulary lacks some bytes. Speed is the median of nine passes in three fresh
processes, and memory is a process's peak resident size.
"""

import json
import statistics
from pathlib import Path
from typing import Any

from .contest import warm
from .processes import BENCH, Failure, Python, install, say
from .roster import OURS, Entrant
from .text_cell import LOADERS
from .text_data import CORPORA

ENVIRONMENT = Entrant(
    "text",
    "the text recipe's peers",
    "suite.text_cell",
    {},
    packages=["gigatoken", "tokenizers"],
    requirements=BENCH / "requirements/text.txt",
)
TOKENIZERS = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD = (
    "import sys, huggingface_hub as h; print(h.hf_hub_download(sys.argv[1], 'tokenizer.json'))"
)
ROUNDS, PASSES = 3, 3


def summarise(rounds: list[dict[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """By loader: its median rate, its peak memory, and whether its ids are the reference's."""
    reference, summary = rounds[0]["tokenizers"], {}
    for name in rounds[0]:
        cells = [each[name] for each in rounds]
        seconds = statistics.median(taken for cell in cells for taken in cell["seconds"])
        summary[name] = {
            "tokens": cells[0]["tokens"],
            "rate": cells[0]["tokens"] / seconds,
            "peak_bytes": max(cell["peak_bytes"] for cell in cells),
            "same_ids": all(cell["digest"] == reference["digest"] for cell in cells),
        }
    if not summary[OURS]["same_ids"]:
        raise Failure("infeed's ids are not those of the tokenizers library.")
    return summary


def _row(python: Python, path: str, folder: Path) -> dict[str, dict[str, Any]]:
    """The loaders take turns, so that a slow spell falls on all."""
    warm(map(str, folder.iterdir()))
    rounds: list[dict[str, dict[str, Any]]] = [{} for _ in range(ROUNDS)]
    names = list(LOADERS)
    for cells in rounds:
        for name in list(names):
            try:
                output = python.run("-m", ENVIRONMENT.module, name, path, folder, PASSES)
            except Failure:
                if name != "gigatoken":  # It refuses some tokenizers, and then gets no figure.
                    raise
                names.remove(name)
            else:
                cells[name] = json.loads(output)
    return summarise([{name: cells[name] for name in names} for cells in rounds])


def run(ours: Python, cache: Path, tokenizers: list[str]) -> dict[str, Any]:
    """By tokenizer, which is a file or a model on the Hugging Face Hub, and then by corpus."""
    python, data = Python(install(ENVIRONMENT, cache).program, ours.path), cache / "data/text"
    python.run("-m", "suite.text_data", data)
    found: dict[str, Any] = {}
    for tokenizer in tokenizers:
        path = tokenizer if Path(tokenizer).is_file() else python.run("-c", DOWNLOAD, tokenizer)
        rows = found[tokenizer] = {}
        for corpus in CORPORA:
            row = rows[corpus] = _row(python, path, data / corpus)
            rates = ", ".join(f"{name} {cell['rate'] / 1e6:.1f}" for name, cell in row.items())
            say(f"{Path(tokenizer).name} on {corpus}, million tokens/s: {rates}")
    return found
