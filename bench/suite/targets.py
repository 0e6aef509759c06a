"""infeed against its own goals: starting, idling, a second core, and ten times the work.

The first batch is timed from building the Dataset. Idle CPU use is measured while the loop takes no
batch, once reading ahead has stopped. Ten times the data is as many files, each ten times as long.
Memory there is the peak resident size, and the goal is that only the list of files grows.
"""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from .contest import warm
from .processes import Failure, Python, say
from .workloads import list_files

NEEDED = ("tokens", "tokens-zstd", "files")
IMPORT = "from time import time; import numpy; start = time(); import infeed; print(time() - start)"


class Targets:
    def __init__(self, python: Python, data: Path, seconds: float, repeats: int = 3) -> None:
        self._python, self._data = python, data
        self._seconds, self._repeats = seconds, range(repeats)

    def _probe(self, *arguments: object, cores: int = 2) -> Any:
        return json.loads(self._python.run("-m", "suite.probes", *arguments, cores=cores))

    def _workload(self, name: str) -> dict[str, float]:
        warm(list_files(self._data, name))
        starts = [self._probe("first_batch", self._data, name) for _ in self._repeats]
        # Confined to one core, since even threads=1 leaves the Python loop a thread of its own.
        one = self._probe("steady", self._data, name, self._seconds, 0, cores=1)
        two = self._probe("steady", self._data, name, self._seconds, self._seconds / 3)
        say(f"{name:13}{one['rate']:12,.0f} records/s on one core, {two['rate']:,.0f} on two")
        rates = {"one_core": one["rate"], "two_cores": two.pop("rate")}
        return {"first_batch_seconds": statistics.median(starts), **rates, **two}

    def _of_plain(self) -> dict[str, float]:
        """As shares of the speed of `tokens`. They take turns, so a slow spell falls on all."""
        seconds, zstd, shuffled = self._seconds / 2, [], []
        for _ in self._repeats:
            zstd.append(self._probe("steady", self._data, "tokens-zstd", seconds, 0)["rate"])
            plain = self._probe("steady", self._data, "tokens", seconds, 0)["rate"]
            shuffled.append(self._probe("global_shuffle", self._data, seconds)["rate"] / plain)
            zstd[-1] /= plain
        return {"zstd": statistics.median(zstd), "global_shuffle": statistics.median(shuffled)}

    def _growth(self, workload: str, *patterns: Path) -> list[dict[str, float]]:
        rounds = [
            [self._probe("one_pass", workload, each) for each in patterns] for _ in self._repeats
        ]
        small, large = (
            {key: statistics.median(each[key] for each in passes) for key in passes[0]}
            for passes in zip(*rounds, strict=True)
        )
        if large["records"] != 10 * small["records"]:
            raise Failure(f"Ten times {small['records']} records came out as {large['records']}.")
        return [small, large]

    def _ten_times(self) -> dict[str, list[dict[str, float]]]:
        with tempfile.TemporaryDirectory(dir=self._data) as name:
            scratch = Path(name)
            for copy in range(10):
                (scratch / f"link{copy}").symlink_to(self._data / "files")
            files = self._growth("files", scratch / "link0/*/*.bin", scratch / "link*/*/*.bin")
            for shard in map(Path, list_files(self._data, "tokens")):
                (scratch / shard.name).write_bytes(10 * shard.read_bytes())
            data = self._growth("tokens", self._data / "tokens/train-*", scratch / "train-*")
        return {"data (`tokens`)": data, "files (`files`)": files}

    def run(self, workloads: list[str]) -> dict[str, Any]:
        imports = [float(self._python.run("-c", IMPORT)) for _ in self._repeats for _ in range(3)]
        return {
            "import_seconds": statistics.median(imports),
            "workloads": {name: self._workload(name) for name in workloads},
            "of_plain": self._of_plain(),
            "growth": self._ten_times(),
        }
