"""Writes the figures between the markers of docs/performance.md, and the chart beside it."""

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
                best = peers[0]
                rates = _rate(best.ours.rate), self._name(best), _rate(best.rate)
                lead = f"{best.lead:.1f}" if best.lead >= 1.05 else f"**{best.lead:.2f}**"
                rows.append((f"`{name}`", workload.work, *rates, lead))
        head = "Workload", "Records", "infeed, records/s:", "Fastest peer", "Records/s:", "Ratio:"
        return table(head, rows)

    def _row(self, cell: Cell) -> list[str]:
        figures = cell.figures
        return [
            f"`{cell.workload}`",
            self._name(cell),
            CONTAINERS.get(self._entrants[cell.loader].reads.get(cell.workload, ""), ""),
            _rate(cell.rate),
            "" if cell.loader == OURS else f"{cell.lead:.2f}",
            f"{figures['passes']:.2g}",
            f"{figures['cpu_seconds_per_pass']:.2f}",
            f"{figures['peak_bytes'] / 2**20:,.0f}",
            f"{figures['first_batch_seconds'] * 1e3:,.0f}",
        ]

    def _details(self) -> list[str]:
        head = ["Workload", "Loader", "Own container", "Records/s:", "Ratio:", "Passes timed:"]
        head += ["CPU s a pass:", "Peak MiB:", "First batch, ms:"]
        rows = [self._row(cell) for name in WORKLOADS for cell in ranked(self._cells, name)]
        return [
            "<details><summary>Every loader's figures</summary>",
            table(head, rows),
            "</details>",
        ]

    def _notes(self) -> str:
        items = []
        for name, entrant in self._entrants.items():
            if not (cells := [cell for cell in self._cells if cell.loader == name]):
                continue
            failures: dict[str, list[str]] = {}
            for cell in cells:
                if not cell.rate:
                    failures.setdefault(cell.figures["failure"], []).append(f"`{cell.workload}`")
            versions = entrant.versions()
            words = [f"- **{entrant.title}**{f' ({versions})' if versions else ''}.", entrant.notes]
            for why, workloads in failures.items():
                words.append(
                    f"**No figure for {', '.join(workloads)}.** {why.replace('<', '&lt;')}"
                )
            items.append(_wrap(" ".join(words), "  "))
        return "\n".join(items)

    def text(self, picture: str) -> str:
        figure = f"![Records per second of each loader on each workload]({picture})"
        parts = [*self._provenance(), figure, self._summary(), *self._details(), self._notes()]
        return "\n\n".join(parts)


def _goal(text: str, met: bool) -> str:
    return text if met else f"**{text}**"


def targets(run: Run) -> str:
    found, rows = run["targets"], []
    for name, each in found["workloads"].items():
        first, idle, share = each["first_batch_seconds"], each["idle"], each["driver_share"]
        gain = each["two_cores"] / each["one_core"]
        row = [f"`{name}`", _rate(each["one_core"]), _rate(each["two_cores"])]
        row += [_goal(f"{gain:.2f}", gain >= 1.7), _goal(f"{first * 1e3:.0f}", first <= 0.05)]
        row += [_goal(f"{idle:.2%}", idle < 0.01)]
        limit = {"tokens": 0.08, "images": 0.01}.get(name, 1)
        rows.append([*row, _goal(f"{share:.1%}", share < limit)])
    rows.append(["Goal", "", "", "1.7", "50", "1%", "8% on `tokens`, 1% on `images`"])
    head = ["Workload", "Records/s, one core:", "Two cores:", "Gain:", "First batch, ms:"]
    head += ["Idle, of a core:", "Driver's share of CPU time:"]
    imported, zstd = found["import_seconds"], found["of_plain"]["zstd"]
    shuffled = found["of_plain"]["global_shuffle"]
    checks = [
        [
            "`import infeed`, after NumPy",
            _goal(f"{imported * 1e3:.0f} ms", imported <= 0.03),
            "30 ms",
        ],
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
        checks += [
            [f"Ten times the {what}: time", _goal(f"{growth:.1f} times", growth <= 11), "11 times"],
            [f"Ten times the {what}: memory", memory, "Only the file list grows"],
        ]
    others = [each["others"] for each in found["workloads"].values()]
    text = _wrap(_describe(run, others) + " A figure in bold misses its goal.")
    return "\n\n".join([text, table(head, rows), table(["Check", "Result:", "Goal:"], checks)])


def text_recipe(run: Run) -> str:
    rows = []
    for tokenizer, corpora in run["text"].items():
        for corpus, cells in corpora.items():
            ours = cells[OURS]
            row = [Path(tokenizer).name, corpus, f"{ours['tokens'] / 1e6:.1f}"]
            row.append(f"{ours['rate'] / 1e6:.0f}")
            for peer in cells.get("gigatoken"), cells["tokenizers"]:
                if peer is None:
                    row += ["Fails", ""]
                    continue
                lead, note = ours["rate"] / peer["rate"], "" if peer["same_ids"] else ", other ids"
                row += [f"{peer['rate'] / 1e6:.0f}{note}", _goal(f"{lead:.2f}", lead >= 1)]
            memory = ours["peak_bytes"] / 2**20
            rows.append([*row, _goal(f"{memory:.0f}", memory < 400)])
    head = ["Tokenizer", "Corpus", "Million tokens:", "infeed, million/s:", "gigatoken:", "Ratio:"]
    head += ["tokenizers:", "Ratio:", "infeed's peak MiB:"]
    words = f"{_describe(run, [])} The peers are {ENVIRONMENT.versions()}."
    return "\n\n".join([_wrap(words), table(head, rows)])


def media_recipes(run: Run, entrants: dict[str, Entrant]) -> str:
    rows, others, named = [], [], {}
    for recipe, cells in run["recipes"].items():
        unit = HOP / RATE if recipe == "speech" else 1  # Its cells count frames.
        ours = cells[OURS].get("rate")
        able = [name for name in cells if name in entrants]
        for name in sorted(able, key=lambda name: (name != OURS, -cells[name].get("rate", 0))):
            cell, entrant = cells[name], entrants[name]
            named[name] = entrant.versions()
            row = [f"`{recipe}`", entrant.title]
            if "failure" in cell:
                why = cell["failure"].replace("<", "&lt;").replace("|", "&#124;")
                rows.append([*row, "", "", "", "", f"**No figure.** {why}"])
                continue
            others.append(cell["others"])
            row += [f"{_rate(cell['rate'] * unit)} {RECIPES[recipe].work}"]
            row += [" to ".join(_rate(end(cell["rates"]) * unit) for end in (min, max))]
            lead = ours / cell["rate"] if ours and name != OURS else None
            row += ["" if lead is None else _goal(f"{lead:.1f}", lead >= 1)]
            memory = cell["peak_bytes"] / 2**20
            row += [_goal(f"{memory:,.0f}", name != OURS or memory < 400)]
            rows.append([*row, entrant.recipes.get(recipe, "")])
        for entrant in entrants.values():
            if recipe in entrant.cannot:
                rows.append([f"`{recipe}`", entrant.title, "", "", "", "", entrant.cannot[recipe]])
    head = ["Recipe", "Loader", "Per second:", "Range:", "Ratio:", "Peak MiB:", "How"]
    versions = "; ".join(filter(None, named.values()))
    words = f"{_describe(run, others)} The peers are {versions}."
    return "\n\n".join([_wrap(words), table(head, rows)])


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
        page = replace(page, "peers", Peers(cells, entrants).text(picture.name))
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
