"""The indexes that `Dataset.shuffle_global` reads through."""

import contextlib
import dataclasses
from collections.abc import Callable

from infeed import _arguments as check
from infeed import _core
from infeed._dataset import Dataset
from infeed._progress import showing_progress


@dataclasses.dataclass(frozen=True)
class IndexSummary:
    """What `build_index` found.

    Attributes:
        files: Of all the Dataset's sources.
        files_indexed: By this call. The others had a fresh index, or need none.
        records: In all the files.
        index_bytes: The size of their indexes.
    """

    files: int
    files_indexed: int
    records: int
    index_bytes: int


def build_index(
    dataset: Dataset,
    *,
    threads: int | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> IndexSummary:
    """Builds the indexes that are missing or stale, which a Loader would do on first use.

    It is a FailedPrecondition if an index cannot be stored, or if a remote file has no version,
    such as an ETag, that would show a change.

    Args:
        dataset: The files of all its sources are indexed.
        threads: How many work at once; by default, `default_threads()`.
        on_progress: Gets the bytes that are done, and all the bytes, a few times a second.
            Without it, a terminal or a notebook shows a progress bar.
    """
    check.instance("dataset", dataset, Dataset)
    if on_progress is not None and not callable(on_progress):
        raise check.wrong_type("on_progress", "a function", on_progress)
    threads = None if threads is None else check.integer("threads", threads, bits=32)
    with showing_progress() if on_progress is None else contextlib.nullcontext():
        return IndexSummary(*_core.build_index(dataset._native, threads, on_progress))
