"""Writes the marked parts of docs/performance.md, and the chart and the CSV file beside it."""

import csv
import io
import re
import statistics
import textwrap
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from . import chart
from .results import Cell, Run, newest, ranked
from .roster import OURS, Entrant
from .text import ENVIRONMENT
from .workloads import HOP, RATE, RECIPES, WORKLOADS

BASELINE = "tf.data"  # The summary has a column for this peer.
BUSY = 0.1  # Of the cores, taken by other programs.
CONTAINERS = {"tar": "tar", "tsv": "TSV", "arrayrecord": "ArrayRecord", "index": "with an index"}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that ends in a colon is over figures, and aligned right."""
    rule = "|".join("--:" if name.endswith(":") else "---" for name in head)
    top, *rest = (f"| {' | '.join(row)} |" for row in ([n.rstrip(":") for n in head], *rows))
    return "\n".join([top, f"|{rule}|", *rest])


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 104, subsequent_indent=indent, break_on_hyphens=False)


def _rate(rate: float) -> str:
    """Three digits are already more than two runs agree on."""
    return f"{float(f'{rate:.3g}'):,.0f}"


def _describe(run: Run, others: Sequence[float]) -> str:
    text = (
        f"Measured on {time.strftime('%Y-%m-%d at %H:%M UTC', time.gmtime(run['started']))}, on"
        f" {run['cores']} cores ({run['processor']}), with {run['system']} and Python"
        f" {run['python']}."
    )
    if run["scale"] != 1:
        text += f" The data was {run['scale']:g} times its usual size."
    if others and (busy := statistics.mean(others)) > BUSY:
        text += f" **These figures are rough: other programs took {busy:.0%} of the cores.**"
    return text


def _lead(cell: Cell) -> str:
    return f"{cell.lead:.1f}" if cell.lead >= 1.05 else f"**{cell.lead:.2f}**"


def _versions(entrants: Iterable[Entrant]) -> str:
    versions = "; ".join(filter(None, (entrant.versions() for entrant in entrants)))
    return f"The peers are {versions}." if versions else ""


def _failure(title: str, workloads: Sequence[str], why: str) -> str:
    names = ", ".join(f"`{name}`" for name in workloads)
    return _wrap(f"**{title} has no figure for {names}.** {why.replace('<', '&lt;')}")


class Peers:
    def __init__(self, cells: list[Cell], entrants: dict[str, Entrant]) -> None:
        self._cells, self._entrants = cells, entrants
        runs = {cell.run["started"]: cell.run for cell in cells}
        self._runs = [runs[started] for started in sorted(runs)]

    def _name(self, cell: Cell) -> str:
        mark = f" (run {self._runs.index(cell.run) + 1})" if len(self._runs) > 1 else ""
        return self._entrants[cell.loader].title + mark

    def _provenance(self) -> list[str]:
        several, paragraphs = len(self._runs) > 1, []
        for number, run in enumerate(self._runs, 1):
            timed = [cell for cell in self._cells if cell.run is run and cell.rate]
            text = _describe(run, [cell.figures["others"] for cell in timed])
            text += f" Each loader was timed for {run['seconds']:g} s."
            paragraphs.append(_wrap(f"Run {number}: {text}" if several else text))
        return paragraphs + several * ["Each ratio is to infeed's speed in the same run."]

    def _summary(self) -> str:
        rows = []
        for name, workload in WORKLOADS.items():
            if peers := [cell for cell in ranked(self._cells, name) if cell.loader != OURS]:
                best, ours = peers[0], peers[0].ours
                row = [f"`{name}`", workload.work, _rate(ours.rate)]
                row.append(f"{ours.figures['peak_bytes'] / 2**20:,.0f}")
                row.append(next((_lead(cell) for cell in peers if cell.loader == BASELINE), ""))
                rows.append([*row, self._name(best), _lead(best)])
        head = ["Workload", "Records", "infeed, records/s:", "Peak MiB:", f"Ratio to {BASELINE}:"]
        return table([*head, "Fastest peer", "Ratio:"], rows)

    def _row(self, cell: Cell) -> list[str]:
        figures = cell.figures
        return [
            cell.workload,
            self._name(cell),
            CONTAINERS.get(self._entrants[cell.loader].reads.get(cell.workload, ""), ""),
            _rate(cell.rate).replace(",", ""),
            "" if cell.loader == OURS else f"{cell.lead:.2f}",
            f"{figures['passes']:.2g}",
            f"{figures['cpu_seconds_per_pass']:.2f}",
            f"{figures['peak_bytes'] / 2**20:.0f}",
            f"{figures['first_batch_seconds'] * 1e3:.0f}",
        ]

    def details(self) -> str:
        """Every loader's figures, as CSV."""
        head = ["Workload", "Loader", "Own container", "Records/s", "Ratio", "Passes timed"]
        head += ["CPU s a pass", "Peak MiB", "First batch ms"]
        rows = [self._row(cell) for name in WORKLOADS for cell in ranked(self._cells, name)]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([head, *rows])
        return text.getvalue()

    def _failures(self) -> list[str]:
        failures: dict[tuple[str, str], list[str]] = {}
        for cell in self._cells:
            if not cell.rate:
                key = self._entrants[cell.loader].title, cell.figures["failure"]
                failures.setdefault(key, []).append(cell.workload)
        return [_failure(title, names, why) for (title, why), names in failures.items()]

    def text(self, picture: str) -> str:
        figure = f"![Records per second of each loader on each workload]({picture})"
        measured = {cell.loader for cell in self._cells}
        versions = _versions(each for name, each in self._entrants.items() if name in measured)
        parts = [*self._provenance(), figure, self._summary(), _wrap(versions), *self._failures()]
        return "\n\n".join(filter(None, parts))


def _goal(text: str, met: bool) -> str:
    return text if met else f"**{text}**"


def targets(run: Run) -> str:
    found, rows = run["targets"], []
    for name, each in found["workloads"].items():
        first, share = each["first_batch_seconds"], each["driver_share"]
        gain = each["two_cores"] / each["one_core"]
        row = [f"`{name}`", _goal(f"{gain:.2f}", gain >= 1.7)]
        row.append(_goal(f"{first * 1e3:.0f}", first <= 0.05))
        limit = {"tokens": 0.04, "images": 0.01}.get(name, 1)
        rows.append([*row, _goal(f"{share:.1%}", share < limit)])
    rows.append(["Goal", "1.7", "50", "4% on `tokens`, 1% on `images`"])
    head = ["Workload", "Speed-up on two cores:", "First batch, ms:", "Driver's share of CPU time:"]
    idle = max(each["idle"] for each in found["workloads"].values())
    imported, zstd = found["import_seconds"], found["of_plain"]["zstd"]
    shuffled = found["of_plain"]["global_shuffle"]
    checks = [
        [
            "`import infeed`, after NumPy",
            _goal(f"{imported * 1e3:.0f} ms", imported <= 0.03),
            "30 ms",
        ],
        ["Highest idle CPU use, of one core", _goal(f"{idle:.2%}", idle < 0.01), "1%"],
        ["`tokens-zstd`, of the speed of `tokens`", _goal(f"{zstd:.0%}", zstd >= 0.65), "65%"],
        ["`tokens` with `shuffle_global` and its index, likewise", f"{shuffled:.0%}", ""],
    ]
    for what, (small, large) in found["growth"].items():
        growth = large["seconds"] / small["seconds"]
        memory = (
            " to ".join(f"{each['peak_bytes'] / 2**20:.0f}" for each in (small, large)) + " MiB"
        )
        if more := large["files"] - small["files"]:
            memory += f": {(large['peak_bytes'] - small['peak_bytes']) / more:.0f} bytes a file"
        result = _goal(f"{growth:.1f} times as long", growth <= 11)
        checks.append([f"Ten times the {what}", f"{result}; {memory}", "11 times"])
    others = [each["others"] for each in found["workloads"].values()]
    text = _wrap(_describe(run, others) + " A figure in bold misses its goal.")
    return "\n\n".join([text, table(head, rows), table(["Check", "Result:", "Goal:"], checks)])


def text_recipe(run: Run) -> str:
    rows = []
    for tokenizer, corpora in run["text"].items():
        for corpus, cells in corpora.items():
            ours = cells[OURS]
            row = [Path(tokenizer).name, corpus, f"{ours['rate'] / 1e6:.0f}"]
            for peer in cells.get("gigatoken"), cells["tokenizers"]:
                if peer is None:
                    row.append("Fails")
                    continue
                lead, note = ours["rate"] / peer["rate"], "" if peer["same_ids"] else ", other ids"
                row.append(_goal(f"{lead:.2f}", lead >= 1) + note)
            memory = ours["peak_bytes"] / 2**20
            rows.append([*row, _goal(f"{memory:.0f}", memory < 400)])
    head = ["Tokenizer", "Corpus", "infeed, million tokens/s:", "Ratio to gigatoken:"]
    head += ["Ratio to tokenizers:", "Peak MiB:"]
    words = f"{_describe(run, [])} The peers are {ENVIRONMENT.versions()}."
    return "\n\n".join([_wrap(words), table(head, rows)])


def media_recipes(run: Run, entrants: dict[str, Entrant]) -> str:
    rows, others, failures, named = [], [], [], {}
    for recipe, cells in run["recipes"].items():
        unit = HOP / RATE if recipe == "speech" else 1  # Its cells count frames.
        ours = cells[OURS].get("rate")
        able = [name for name in cells if name in entrants]
        for name in sorted(able, key=lambda name: (name != OURS, -cells[name].get("rate", 0))):
            cell, entrant = cells[name], entrants[name]
            named[name] = entrant
            if "failure" in cell:
                failures.append(_failure(entrant.title, [recipe], cell["failure"]))
                continue
            others.append(cell["others"])
            rate = _rate(cell["rate"] * unit) + (f" {RECIPES[recipe].work}" if name == OURS else "")
            lead = ours / cell["rate"] if ours and name != OURS else None
            ratio = "" if lead is None else _goal(f"{lead:.1f}", lead >= 1)
            memory = cell["peak_bytes"] / 2**20
            peak = _goal(f"{memory:,.0f}", name != OURS or memory < 400)
            rows.append([f"`{recipe}`", entrant.title, rate, ratio, peak])
    head = ["Recipe", "Loader", "Per second:", "Ratio:", "Peak MiB:"]
    words = f"{_describe(run, others)} {_versions(named.values())}"
    return "\n\n".join([_wrap(words), table(head, rows), *failures])


def replace(page: str, name: str, text: str) -> str:
    begin, end = f"<!-- begin {name}: written by ./run bench -->", f"<!-- end {name} -->"
    between = re.compile(f"{re.escape(begin)}.*{re.escape(end)}", re.DOTALL)
    if not between.search(page):
        raise ValueError(f"The page lacks the markers {begin} and {end}.")
    return between.sub(lambda _: f"{begin}\n\n{text}\n\n{end}", page)


def write(path: Path, runs: list[Run], entrants: dict[str, Entrant], parts: Sequence[str]) -> None:
    """Other parts, and one for which no run has figures, are left as they are."""
    page, picture = path.read_text(), path.with_suffix(".svg")
    cells = [cell for cell in newest(runs) if cell.loader in entrants]
    if cells and "peers" in parts:
        peers = Peers(cells, entrants)
        page = replace(page, "peers", peers.text(picture.name))
        path.with_suffix(".csv").write_text(peers.details())
        picture.write_text(chart.draw(cells, entrants))
    writers: dict[str, Callable[[Run], str]] = {
        "targets": targets,
        "text": text_recipe,
        "recipes": lambda run: media_recipes(run, entrants),
    }
    for part, writer in writers.items():
        if part in parts and (measured := [run for run in runs if part in run]):
            page = replace(page, part, writer(measured[-1]))
    path.write_text(page)
