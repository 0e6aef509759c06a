"""What the adapters for training frameworks share."""

from collections.abc import Iterator, Mapping
from typing import Any

from infeed import _arguments as check
from infeed._data_loader import DataLoader
from infeed._error import Error, invalid
from infeed._loader import Change, Loader, saved_world

# The format version of what the adapters put in checkpoints, around the Loaders' states.
VERSION = 1


def check_version(name: str, saved: Mapping[str, Any]) -> None:
    """Refuses what an adapter of a later release saved."""
    if saved["version"] != VERSION:
        raise Error(
            "FailedPrecondition",
            f"{name} has format version {saved['version']}, but this release reads only {VERSION}.",
        )


def as_loader(given: Any) -> Any:
    """The Loader behind a result of `to_torch`, or else what was given."""
    return given.loader if isinstance(given, DataLoader) else given


def torch_loader(name: str, loader: object) -> Loader:
    """`loader`, if it is a Loader of PyTorch tensors."""
    loader = check.instance(name, as_loader(loader), Loader)
    if loader._framework != "torch":
        raise invalid(f"{name} must be a Loader with framework='torch', not {loader._framework!r}.")
    return loader


def load_states(
    loader: Loader, states: list[dict[str, Any]], rank: int, world: int, allow: tuple[Change, ...]
) -> bool:
    """Loads from the states of all processes. True if the number of shards has changed."""
    if loader._world == 1 and saved_world(states[0]) == 1:
        if len(states) != world:
            raise Error(
                "FailedPrecondition",
                f"The checkpoint has the positions of {len(states)} processes, but this run has "
                f"{world}. Only a Dataset that shard() divides can go on with another number.",
            )
        loader.load_state_dict(states[rank], allow)
        return False
    # Processes that hold parts of one model share a rank.
    by_rank = {state.get("rank"): state for state in states}
    loader.load_state_dict(list(by_rank.values()), allow)
    return len(by_rank) != loader._world


def has_changed(loader: Loader, saved: Mapping[str, Any], allow: tuple[Change, ...]) -> bool:
    """Whether the state needed `allow`. If so, steps made no longer tell a place in the data."""

    def steps(state: Mapping[str, Any]) -> list[object]:
        return [step for step in state["pipeline"] if step != "Shard()"]

    return bool(allow) and steps(saved) != steps(loader.state_dict())


class Evaluation:
    """A Loader's first epoch on every pass, so that scores can be compared."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.loader.set_epoch(0)
        yield from self.loader
