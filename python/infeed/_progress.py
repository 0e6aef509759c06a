"""The progress bar that shows while an index is built or a pass is counted."""

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO, TypeVar

from infeed import _core
from infeed._error import Error
from infeed._launcher import data_loader_workers, find_rank
from infeed._overview import byte_size
from infeed._threads import start_thread

_QUIET_SECONDS = 1.0  # Work that ends sooner shows nothing.
_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 20

Element = TypeVar("Element")


def _watched_stream() -> TextIO | None:
    """Standard error, if it is a terminal or a notebook's, and this is the first rank."""
    stream = sys.stderr
    try:
        in_notebook = type(stream).__module__.startswith("ipykernel.")
        if not in_notebook and (not stream.isatty() or os.environ.get("TERM") == "dumb"):
            return None
        return None if data_loader_workers() or (find_rank() or (0, 1))[0] > 0 else stream
    except (AttributeError, ValueError, Error):  # No stream, a closed one, or no telling the rank.
        return None


def _bar(done: int, total: int) -> str:
    filled = _BAR_WIDTH * done // total
    return f"[{'#' * filled:-<{_BAR_WIDTH}}] {100 * done // total}% of {byte_size(total)}"


def _status(bytes_to_count: int | None) -> str:
    done, total, _ = _core.indexing_progress()
    if total > 0:
        return f"Indexing {_bar(min(done, total), total)}"
    if bytes_to_count is None:
        return ""
    done, _, elements = _core.counting_progress()
    bar = f" {_bar(done, bytes_to_count)}," if 0 < done <= bytes_to_count else ""
    return f"Counting{bar} {elements:,} elements"


def _draw(stream: TextIO, ended: threading.Event, bytes_to_count: int | None) -> None:
    start, width = time.monotonic(), 0
    ended.wait(_QUIET_SECONDS)
    with contextlib.suppress(OSError, ValueError):  # The work goes on if the terminal is gone.
        while not ended.is_set():
            line = _status(bytes_to_count)
            line += f", {time.monotonic() - start:.0f} s" if line else ""
            if width := max(width, len(line)):
                print(f"\r{line:{width}}", end="", file=stream, flush=True)
            ended.wait(_REDRAW_SECONDS)
        if width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)


@contextlib.contextmanager
def showing_progress(counted: _core.Dataset | None = None, world: int = 1) -> Iterator[None]:
    """Shows the indexing that happens meanwhile, and the counting of one rank's part."""
    stream = _watched_stream()
    if stream is None:
        yield
        return
    bytes_to_count = None
    if counted is not None:
        bytes_to_count = sum(source.files()[2] for source in _core.sources(counted)) // world
    ended = threading.Event()
    thread = start_thread("infeed-progress", _draw, stream, ended, bytes_to_count)
    try:
        yield
    finally:
        ended.set()
        thread.join()


def showing_indexing(dataset: _core.Dataset, elements: Iterator[Element]) -> Iterator[Element]:
    """A pass's elements. A global shuffle may have to build an index before the first."""
    if _watched_stream() is None or all(c[0] != "shuffle_global" for c in _core.calls(dataset)):
        return elements

    def first() -> Iterator[Element]:
        with showing_progress():
            taken = list(itertools.islice(elements, 1))
        yield from taken

    return itertools.chain(first(), elements)
