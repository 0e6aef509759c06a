"""Datasets made of several others."""

from collections.abc import Iterable, Mapping
from typing import Literal

from infeed import _arguments as check
from infeed._dataset import Dataset, make
from infeed._error import invalid


def _dataset(name: str, value: object) -> Dataset:
    return check.instance(name, value, Dataset)


def _inputs(datasets: Iterable[Dataset]) -> tuple[Dataset, ...]:
    if isinstance(datasets, Dataset):
        raise check.wrong_type("datasets", "a list", datasets)
    return check.listed("datasets", datasets, _dataset)


def concatenate(datasets: Iterable[Dataset]) -> Dataset:
    """The elements of one Dataset after those of another.

    They must have the same names, dtypes and ranks. A size in which they differ becomes one that
    varies. Under a `shuffle` they take turns instead, as the files of one source do.
    """
    return make("concatenate", _inputs(datasets))


def mix(
    datasets: Iterable[Dataset] | Mapping[str, Dataset],
    weights: Iterable[float] | Mapping[str, float],
    seed: int = 0,
    until: Literal["all_seen", "all", "first"] = "all_seen",
    by: str | None = None,
    *,
    source: str | None = None,
) -> Dataset:
    """Draws each element from one of the Datasets, at random.

    Under `repeat`, or a Loader's `steps`, the inputs go on from where they were. `Loader.stats`
    gives each one's real share, and how often it has been repeated.

    With "all_seen", an input of no weight is ignored, an endless one makes the pass endless, and
    the length is unknown. It cannot serve a queue, which cannot start again, or `even="pad"`. A
    `shuffle` after the mix also changes the order within each input.

    With `by`, an empty or damaged record is passed on and counts for nothing, and the first element
    waits for a record of every input that has weight. An input that keeps starting again with no
    tokens at all is a FailedPrecondition. The seed and the rank decide which input is ahead, so the
    errors of many ranks cancel.

    After a change at a checkpoint, the statistics start again, `source` gives each input's present
    index, and each input keeps its order. On another number of ranks, the rest of the document that
    each old rank's `pack` had cut makes a row that ends in padding.

    Args:
        datasets: Their fields must agree, as in `concatenate`. A dict names them, and an input's
            order then follows its name and not its place.
        weights: One for each, in proportion to its chance; by name, if they have names.
        seed: Fixes the draws, which differ in every epoch and on every rank.
        until: When a pass ends. With "all_seen" that is when each input has ended once, and one
            that ends earlier starts again, so the weights always hold. With "all" it is left out
            instead. "first" ends with the first input.
        by: A field whose length is counted, so that the weights are shares of tokens and not of
            records. The inputs then take turns, and each is always within a record of its share.
                A string's length is its bytes.
        source: The name of a new int64 field that holds the input's index.
    """
    names: list[str] = []
    if isinstance(datasets, Mapping):
        names = list(check.by_name("datasets", datasets, _dataset))
        datasets = list(datasets.values())
    if isinstance(weights, Mapping):
        if set(weights) != set(names):
            raise invalid(
                f"The weights are for {list(weights)}, but the datasets "
                + (f"are {names}." if names else "have no names. Give them as a dict too.")
            )
        weights = [weights[name] for name in names]
    return make(
        "mix",
        _inputs(datasets),
        weights=check.listed("weights", weights, check.number),
        seed=check.seed(seed),
        until=check.choice("until", until, "all_seen", "all", "first"),
        source=check.optional("source", source, check.text),
        by=check.optional("by", by, check.text),
        names=names,
    )
