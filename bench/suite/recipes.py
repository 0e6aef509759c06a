"""The image and speech recipes, against the loaders that can do them.

`augment` shuffles, decodes, crops at random and resizes to 224 with antialiased bicubic, flips,
applies RandAugment with 2 operations at magnitude 9, normalises to float32 CHW, erases a box in a
quarter of the images, and batches by 64. `speech` shuffles, decodes FLAC, resamples from 22,050 Hz
to 16 kHz, makes Whisper's 80 log-mel bands, and pads batches of 16. Each reads 8 tar shards.
"""

import json
import statistics
from pathlib import Path
from typing import Any

from .check import Mismatch
from .contest import install_all, warm
from .processes import Failure, Python, say
from .recipe_check import compare
from .roster import Entrant
from .workloads import RECIPES

REFERENCE = "dataloader"  # With torchvision and torch.stft. The others must do the same work.
ROUNDS = 3

Cell = dict[str, Any]


def summarise(rounds: dict[str, list[Cell]]) -> dict[str, Cell]:
    """By loader: its median rate and its peak memory, or why it has none."""
    if failure := rounds[REFERENCE][-1].get("failure"):
        raise Failure(f"The other loaders are checked against DataLoader. {failure}")
    found = {}
    for name, cells in rounds.items():
        if "failure" in cells[-1]:
            found[name] = cells[-1]
            continue
        try:
            compare(cells[0]["summary"], rounds[REFERENCE][0]["summary"])
        except Mismatch as mismatch:
            found[name] = {"failure": f"It did other work than DataLoader. {mismatch}"}
            continue
        rates = [cell["records_per_second"] for cell in cells]
        found[name] = {
            "rate": statistics.median(rates),
            "rates": rates,
            "peak_bytes": max(cell["peak_bytes"] for cell in cells),
            "others": statistics.mean(cell["others"] for cell in cells),
        }
    return found


def _cell(python: Python, arguments: list[object], seconds: float) -> Cell:
    command = "-m", "suite.recipe_cell", *arguments, "--seconds", seconds
    try:
        cell: Cell = json.loads(python.run(*command, seconds=180 + 2 * seconds))
    except Failure as failure:
        return {"failure": f"It would not run: {failure}"}
    return cell


def run(
    ours: Python, cache: Path, entrants: list[Entrant], seconds: float, scale: float
) -> dict[str, dict[str, Cell]]:
    """By recipe, and then by loader. They take turns, so that a slow spell falls on all."""
    entrants, data = [each for each in entrants if each.recipes], cache / "data/recipes"
    pythons, failures = install_all(ours, cache, entrants)
    ours.run("-m", "suite.recipe_data", data, scale)
    found = {}
    for recipe in RECIPES:
        warm(map(str, (data / recipe).iterdir()))
        able = [each for each in entrants if recipe in each.recipes]
        rounds: dict[str, list[Cell]] = {
            each.name: [{"failure": failures[each.name]}] if each.name in failures else []
            for each in able
        }
        for _ in range(ROUNDS):
            for entrant in able:
                cells = rounds[entrant.name]
                if cells and "failure" in cells[-1]:
                    continue
                arguments: list[object] = [entrant.recipes_module, recipe, data]
                arguments += [] if cells else ["--summarise"]
                cells.append(_cell(pythons[entrant.name], arguments, seconds))
        found[recipe] = summarise(rounds)
        for name, cell in found[recipe].items():
            outcome = cell.get("failure") or f"{cell['rate']:12,.0f} images or frames/s"
            say(f"{recipe:13}{name:12}{outcome}")
    return found
