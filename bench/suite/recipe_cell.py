"""Times one loader on the image or the speech recipe in this process, and prints a line of JSON.

python -m suite.recipe_cell suite.loaders.recipes_infeed augment DATA
"""

import argparse
import dataclasses
import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from . import cell
from .check import Mismatch
from .recipe_check import SUMMARIES
from .workloads import RECIPES, Batch, Job, list_files


def work_of(batch: Batch) -> int:
    """Images, or frames of speech."""
    return len(batch["jpg"]) if "jpg" in batch else int(np.asarray(batch["frames"]).sum())


def measure(
    module: ModuleType, recipe: str, data: Path, seconds: float, summarise: bool
) -> dict[str, Any]:
    """The module has a function for each recipe. It reads tar, unless its CONTAINER says."""
    manifest = json.loads((data / recipe / "manifest.json").read_text())
    files = list_files(data, recipe, getattr(module, "CONTAINER", "tar"))
    job, load = Job(RECIPES[recipe], files, manifest["records"]), getattr(module, recipe)
    result: dict[str, Any] = cell.measure(load, job, seconds, work_of, manifest["work"])
    if summarise:
        batches = load(dataclasses.replace(job, one_pass=True, cores=min(job.cores, 2)))
        if hasattr(module, "for_check"):
            batches = map(module.for_check, batches)
        result["summary"] = SUMMARIES[recipe](batches)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--summarise", action="store_true", help="a whole pass, for the check")
    given = parser.parse_args()
    module = importlib.import_module(given.module)
    try:
        result = measure(module, given.recipe, given.data, given.seconds, given.summarise)
    except Mismatch as mismatch:
        result = {"failure": f"It failed the check. {mismatch}"}
    cell.finish(result)


if __name__ == "__main__":
    main()
