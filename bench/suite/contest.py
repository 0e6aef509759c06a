"""Runs the loaders in turn, those of one workload close together in time."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .processes import Failure, Python, install, say
from .roster import Entrant
from .workloads import list_files

Cells = dict[str, dict[str, dict[str, Any]]]  # By workload, and then by loader.


def warm(files: Iterable[str]) -> None:
    """Reads them into the page cache."""
    buffer = bytearray(1 << 20)
    for name in files:
        with open(name, "rb", 0) as file:
            while file.readinto(buffer):
                pass


def install_all(
    ours: Python, cache: Path, entrants: list[Entrant]
) -> tuple[dict[str, Python], dict[str, str]]:
    """By name: each loader's Python, and why the others have none."""
    pythons, failures = {}, {}
    for entrant in entrants:
        try:
            pythons[entrant.name] = install(entrant, cache) if entrant.requirements else ours
        except Failure as failure:
            failures[entrant.name] = f"It would not install: {failure}"
    return pythons, failures


class Contest:
    def __init__(self, ours: Python, cache: Path, entrants: list[Entrant]) -> None:
        self._ours, self._data = ours, cache / "data"
        self._entrants = entrants
        self._pythons, self._failures = install_all(ours, cache, entrants)

    def _convert(self, entrant: Entrant, workload: str) -> None:
        container = entrant.reads[workload]
        if container == "train" or all(
            len(list_files(data, workload, container)) == len(list_files(data, workload))
            for data in (self._data, self._data / "check")
        ):
            return
        say(f"Converting {workload} to {container}")
        # Only Grain has ArrayRecord's writer. The others need infeed to decode the Examples.
        python = self._pythons[entrant.name] if container == "arrayrecord" else self._ours
        python.run("-m", "suite.containers", container, workload, self._data)

    def _cell(self, entrant: Entrant, workload: str, seconds: float) -> dict[str, Any]:
        if entrant.name in self._failures:
            return {"failure": self._failures[entrant.name]}
        container = entrant.reads[workload]
        try:
            self._convert(entrant, workload)
            warm(list_files(self._data, workload, "train" if container == "index" else container))
            arguments = entrant.module, workload, self._data, "--container", container
            output = self._pythons[entrant.name].run(
                "-m", "suite.cell", *arguments, "--seconds", seconds, seconds=120 + 2 * seconds
            )
        except Failure as failure:
            return {"failure": f"It would not run: {failure}"}
        result: dict[str, Any] = json.loads(output)
        return result

    def run(self, workload: str, seconds: float) -> dict[str, dict[str, Any]]:
        cells = {}
        for entrant in self._entrants:
            if workload in entrant.reads:
                cell = cells[entrant.name] = self._cell(entrant, workload, seconds)
                outcome = cell.get("failure") or f"{cell['records_per_second']:12,.0f} records/s"
                say(f"{workload:13}{entrant.title:12}{outcome}")
        return cells
