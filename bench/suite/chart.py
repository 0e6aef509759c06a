"""Draws a panel of bars for each workload, as SVG."""

import math
from html import escape

from .results import Cell, ranked
from .roster import OURS, Entrant
from .workloads import WORKLOADS

COLUMNS, PANEL, LABEL, BAR, LINE, HEADING = 4, 224, 72, 98, 17, 40
# Middle tones, which read on a light page and on a dark one.
TEXT, OUR_BAR, PEER_BAR = "#768390", "#2f81f7", "#8c959f"


def _short(rate: float) -> str:
    rate = float(f"{rate:.3g}")
    if rate >= 1e6:
        return f"{rate / 1e6:.2f}M"
    return f"{rate / 1e3:.3g}k" if rate >= 1e4 else f"{rate:,.0f}"


def _panel(workload: str, cells: list[Cell], entrants: dict[str, Entrant]) -> list[str]:
    shapes = [f'<text y="16" font-size="14" font-weight="bold">{workload}</text>']
    for row, cell in enumerate(cells):
        y, width = 24 + row * LINE, max(1, BAR * cells[0].lead / cell.lead)
        ours = cell.loader == OURS
        style = f' fill="{OUR_BAR}" font-weight="bold"' if ours else ""
        shapes += [
            f'<text y="{y + 11}"{style}>{escape(entrants[cell.loader].title)}</text>',
            f'<rect x="{LABEL}" y="{y}" width="{width:.1f}" height="13"'
            f' fill="{OUR_BAR if ours else PEER_BAR}"/>',
            f'<text x="{LABEL + width + 4:.1f}" y="{y + 11}"{style}>{_short(cell.rate)}</text>',
        ]
    return shapes


def draw(cells: list[Cell], entrants: dict[str, Entrant]) -> str:
    panels = [(name, rows) for name in WORKLOADS if (rows := ranked(cells, name))]
    shapes, top = [], 22
    for band in range(math.ceil(len(panels) / COLUMNS)):
        across = panels[band * COLUMNS :][:COLUMNS]
        for column, (name, rows) in enumerate(across):
            shapes.append(f'<g transform="translate({column * PANEL + 4} {top})">')
            shapes += [*_panel(name, rows, entrants), "</g>"]
        top += HEADING + LINE * max(len(rows) for _, rows in across)
    caption = "Records per second. Each workload has its own scale."
    width = COLUMNS * PANEL
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}"'
        f' viewBox="0 0 {width} {top}" font-family="Helvetica, Arial, sans-serif" font-size="12"'
        f' fill="{TEXT}" role="img">'
    )
    lines = [head, f"<title>{caption}</title>", f'<text x="4" y="13">{caption}</text>', *shapes]
    return "\n".join([*lines, "</svg>\n"])
