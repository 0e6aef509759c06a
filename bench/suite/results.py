"""Keeps each run as a JSON file, and finds the newest figures among them."""

import json
import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .roster import OURS

Run = dict[str, Any]


def start(seconds: float, scale: float) -> Run:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "started": time.time(),
        "processor": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.freedesktop_os_release()["PRETTY_NAME"],
        "python": platform.python_version(),
        "seconds": seconds,
        "scale": scale,
        "cells": {},
    }


def save(run: Run, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    name = time.strftime("%Y-%m-%d-%H%M%S", time.gmtime(run["started"]))
    path = folder / f"{name}-{os.getpid()}.json"
    path.with_suffix(".new").write_text(json.dumps(run, indent=1))
    return path.with_suffix(".new").replace(path)


def load(folder: Path) -> list[Run]:
    """Oldest first."""
    runs = (json.loads(path.read_text()) for path in folder.glob("*.json"))
    return sorted(runs, key=lambda run: run["started"])


@dataclass(frozen=True)
class Cell:
    """One loader on one workload. It is only ever compared with infeed in its own run."""

    workload: str
    loader: str
    run: Run

    @property
    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = self.run["cells"][self.workload][self.loader]
        return figures

    @property
    def rate(self) -> float:
        """0 if it failed."""
        return float(self.figures.get("records_per_second", 0))

    @property
    def ours(self) -> "Cell":
        return Cell(self.workload, OURS, self.run)

    @property
    def lead(self) -> float:
        """How many times as fast infeed was."""
        return self.ours.rate / self.rate


def newest(runs: list[Run]) -> list[Cell]:
    cells = {
        (workload, loader): Cell(workload, loader, run)
        for run in runs
        for workload, loaders in run["cells"].items()
        for loader in loaders
    }
    return list(cells.values())


def ranked(cells: list[Cell], workload: str) -> list[Cell]:
    """Those that can be compared, fastest first."""
    usable = (cell for cell in cells if cell.workload == workload and cell.rate and cell.ours.rate)
    return sorted(usable, key=lambda cell: cell.lead)
