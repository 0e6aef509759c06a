"""Fits a Loader to a trainer's data-parallel layout and data seed."""

import weakref
from typing import NamedTuple

from infeed import _core
from infeed._dataset import Dataset, rebuild
from infeed._loader import Loader
from infeed._rank_errors import refuse
from infeed._sharding import Shard


class Layout(NamedTuple):
    """The share of the data that a trainer means this process to have."""

    rank: int
    world: int


# For each Loader that has been made anew: the user's Dataset, and the data seed that it now has.
_fitted: weakref.WeakKeyDictionary[Loader, tuple[Dataset, int]] = weakref.WeakKeyDictionary()


def fit_loader(loader: Loader, layout: Layout, data_seed: int | None = None) -> None:
    """Gives the layout to each `shard()` without arguments, and adds `data_seed` to the seeds.

    The Loader is changed in place, so that it stays the one to ask for statistics. A shard that
    the user has spelled out is refused if it is not the layout's.

    Its pipeline is built anew. That keeps the epoch, but would lose a position that the user has
    loaded, so such a position is an error.
    """
    dataset, has_seed = _fitted.get(loader, (loader._dataset, 0))
    seed = data_seed or 0
    takes_layout = any(shard.found for shard in dataset._shards())
    if seed != has_seed or (takes_layout and _share(loader) != layout):
        if loader._holds_loaded_place and loader not in _fitted:
            raise refuse(
                "The trainer's layout or data_seed changes the Loader's order, so the state that "
                "you have loaded would be lost. Resume from the trainer's own checkpoint, or load "
                "the state after Accelerator.prepare()."
            )
        epoch, counted = loader.epoch, loader._counted
        Loader.__init__(loader, _rebuilt(dataset, layout, seed), **loader._options)
        _fitted[loader] = dataset, seed
        loader.set_epoch(epoch)
        if counted:
            loader.count()
    share = _share(loader)
    if share.world > 1 and share != layout:
        raise refuse(
            f"The Dataset has shard({share.rank}, {share.world}), but the trainer has this process "
            f"as data-parallel rank {layout.rank} of {layout.world}. Give shard() no arguments, "
            "and it takes the trainer's. If you divide the data yourself, use shard(0, 1)."
        )


def _share(loader: Loader) -> Layout:
    return Layout(*loader._native.sharding()[:2])


def _rebuilt(dataset: Dataset, layout: Layout, data_seed: int) -> Dataset:
    calls = _core.calls(dataset._native)
    for name, _, arguments, _ in calls:
        if name == "shard" and arguments["shard"].found:
            arguments.update(layout._asdict(), shard=Shard(layout.world))
        # A split must stay, or held-out records would be trained on. from_sequence omits a 0.
        elif data_seed and name != "split" and ("seed" in arguments or name == "__getitem__"):
            arguments["seed"] = ((arguments.get("seed") or 0) + data_seed) % 2**64
    return rebuild(calls)
