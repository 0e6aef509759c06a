"""Datasets made of several others."""

from collections.abc import Iterable
from typing import Literal

from infeed import _arguments as check
from infeed._dataset import Dataset, Inputs, Step, build


def _dataset(name: str, value: object) -> Dataset:
    if not isinstance(value, Dataset):
        raise check.wrong_type(name, "a Dataset", value)
    return value


def _inputs(datasets: Iterable[Dataset]) -> Inputs:
    if isinstance(datasets, Dataset):
        raise check.wrong_type("datasets", "a list", datasets)
    return Inputs(check.listed("datasets", datasets, _dataset))


def concatenate(datasets: Iterable[Dataset]) -> Dataset:
    """The elements of one Dataset after those of another.

    They must have the same names, dtypes and ranks. A size in which they differ becomes one that
    varies.
    """
    return build((Step("concatenate", (_inputs(datasets),), check.caller()),))


def mix(
    datasets: Iterable[Dataset],
    weights: Iterable[float],
    seed: int = 0,
    until: Literal["all", "first"] = "all",
    *,
    source: str | None = None,
) -> Dataset:
    """Draws each element from one of the Datasets, at random.

    Args:
        datasets: Their fields must agree, as in `concatenate`.
        weights: One for each, in proportion to its chance.
        seed: Fixes the draws, which differ in every epoch.
        until: Whether the mix ends when all of its inputs have, or when the first does.
        source: The name of a new int64 field that holds the input's index.
    """
    check.choice("until", until, "all", "first")
    arguments = (
        _inputs(datasets),
        check.listed("weights", weights, check.number),
        check.integer("seed", seed, signed=False),
        until == "first",
        "" if source is None else check.text("source", source),
    )
    return build((Step("mix", arguments, check.caller()),))
