"""Feeds Lightning's Trainer, and keeps the position in the data in its checkpoints."""

import collections
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import torch

from infeed._adapters import (
    VERSION,
    Evaluation,
    check_version,
    has_changed,
    load_states,
    torch_loader,
)
from infeed._error import Error, invalid
from infeed._layout import Layout, fit_loader
from infeed._lightning_base import DataModuleBase
from infeed._loader import Change, Loader, allowed_changes

__all__ = ["DataModule"]

_Source: TypeAlias = Loader | Callable[[int, int], Loader]


class DataModule(DataModuleBase):
    """Gives Loaders to `Trainer.fit`, `validate`, `test` and `predict`.

    The Trainer may be that of `lightning` or of `pytorch_lightning`. If only one of them has a
    supported version, the other's Trainer is refused.

    A checkpoint holds each process's position after the last batch that reached the weights, and
    `fit(..., ckpt_path=)` goes on from there, with another number of processes if the Dataset has
    a `shard`. Nothing is sharded or batched again.

    On resuming, it corrects Lightning's batch and epoch counters, which are not a public interface.
    When Lightning drops an iterator that has fetched ahead, as with
    `reload_dataloaders_every_n_epochs` or a second `fit`, the Loader is rewound. A `from_queue`
    source cannot be.

    Each argument is a Loader with `framework="torch"`, or a function that makes one from the
    process's rank and the number of processes.

    Args:
        train: Each of Lightning's epochs is one pass over it.
        val: Read from its start in every validation, as are `test` and `predict`.
        allow: What may differ from the run that saved a checkpoint, as in `Loader.load_state_dict`.
    """

    def __init__(
        self,
        train: _Source | None = None,
        val: _Source | None = None,
        test: _Source | None = None,
        predict: _Source | None = None,
        *,
        allow: Change | Iterable[Change] = (),
    ) -> None:
        super().__init__()
        self._allow = allowed_changes(allow)
        given = {"train": train, "val": val, "test": test, "predict": predict}
        self._sources: dict[str, _Source] = {}
        for name, source in given.items():
            if source is None:
                # Lightning runs each loop whose method is there.
                method = f"{name}_dataloader"
                if getattr(type(self), method) is getattr(DataModule, method):
                    setattr(self, method, None)
            else:
                self._sources[name] = source if callable(source) else torch_loader(name, source)
        self._feed: _Feed | None = None
        self._restored: list[dict[str, Any]] | None = None

    def train_dataloader(self) -> Iterable[dict[str, Any]]:
        """The training batches."""
        step = self.trainer.lightning_module.training_step
        if "dataloader_iter" in inspect.signature(step).parameters:
            raise Error(
                "Unimplemented",
                "A training_step that takes dataloader_iter hides which batches it has used, so "
                "the position could not be saved. Have it take one batch.",
            )
        if self._feed is None:
            self._feed = _Feed(self._loader("train"))
        self._feed.trainer = self.trainer
        if self._restored is not None:
            self._feed.resume([_Position(**each) for each in self._restored], self._allow)
            self._restored = None
        return self._feed

    def val_dataloader(self) -> Iterable[dict[str, Any]]:
        """The validation batches."""
        return Evaluation(self._loader("val"))

    def test_dataloader(self) -> Iterable[dict[str, Any]]:
        """The test batches."""
        return Evaluation(self._loader("test"))

    def predict_dataloader(self) -> Iterable[dict[str, Any]]:
        """The batches to predict."""
        return Evaluation(self._loader("predict"))

    def state_dict(self) -> dict[str, Any]:
        """Every process's position. All must call it, as they do `Trainer.save_checkpoint`."""
        if self._restored is not None:
            return {"version": VERSION, "ranks": self._restored}
        if self._feed is None:
            return {}
        own = dataclasses.asdict(self._feed.position(with_gradients=False))
        ranks = [own] * self.trainer.world_size
        if len(ranks) > 1:
            torch.distributed.all_gather_object(ranks, own)
        return {"version": VERSION, "ranks": ranks}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Has training go on from these positions."""
        if self.trainer is None or self.trainer.state.fn in (None, "fit"):
            check_version("The DataModule's state", state_dict)
            self._restored = state_dict["ranks"]

    def _loader(self, name: str) -> Loader:
        if name not in self._sources:
            raise invalid(f"This DataModule was given no {name} Loader.")
        source = self._sources[name]
        if callable(source):
            made = source(self.trainer.global_rank, self.trainer.world_size)
            source = self._sources[name] = torch_loader(f"The result of {name}", made)
        if self.trainer is not None:
            sampling = self.trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
            fit_loader(source, Layout(sampling["rank"], sampling["num_replicas"]))
        return source


@dataclasses.dataclass
class _Position:
    loader: dict[str, Any]  # The Loader's state.
    batches: int = 0  # How many the pass had given, up to that state.
    finished: bool = False  # The pass is over.
    undone: int = 0  # Later batches that Lightning has counted, but whose gradients are lost.
    resharded: bool = False  # Another run began the pass, so len() does not say where it ends.


class _Feed:
    """Tells the batches that Lightning has trained on from those that it has only fetched.

    Lightning fetches ahead when there is no length, and makes iterators that it then drops.
    """

    def __init__(self, loader: Loader) -> None:
        self.trainer: Any = None
        self._loader = loader
        self._progress: Any = None  # Lightning's batch counters, once a pass has started.
        self._start = _Position(loader.state_dict())
        self._counted = 0  # Lightning's total when the pass started.
        self._fetched = 0  # Batches fetched since the pass started.
        self._exhausted = False
        self._states: collections.deque[dict[str, Any]] = collections.deque()  # The latest.
        self._limits: tuple[Any, Any] | None = None  # Lightning's own, while ours replace them.
        self._length: int | None = None  # The first that Lightning was told.

    def __len__(self) -> int:
        if self._length is None:
            self._length = self._loader._len_in_any_run()
        return self._length

    def _length_is_estimate(self) -> bool:
        return self._start.resharded or self._loader._counted

    def __iter__(self) -> Iterator[dict[str, Any]]:
        position = self.position(with_gradients=True)
        if self._progress is not None and not position.finished:
            self._loader.load_state_dict(position.loader)
        batches = iter(self._loader)
        self._start = _Position(self._loader.state_dict())
        if not position.finished:
            self._start.batches, self._start.resharded = position.batches, position.resharded
        self._put_limits_back()
        self._progress = self.trainer.fit_loop.epoch_loop.batch_progress
        self._counted = self._progress.total.processed
        self._fetched = 0
        self._exhausted = False
        self._states = collections.deque([self._start.loader])
        pairs: Iterator[Any] = ((batch, self._loader.state_dict()) for batch in batches)
        if self._length_is_estimate() and self._length == self.trainer.num_training_batches:
            pairs = self._moving_limits(pairs)
        for batch, state in pairs:
            self._fetched += 1
            self._states.append(state)
            # One fetched ahead, one in training, and those since the optimizer's last step.
            if len(self._states) > self.trainer.accumulate_grad_batches + 2:
                self._states.popleft()
            yield batch
        self._exhausted = True

    def state_dict(self) -> dict[str, Any]:
        """Nothing: the DataModule saves it. Without these two, Lightning warns that it is lost."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """See `state_dict`."""

    def _moving_limits(self, pairs: Iterator[Any]) -> Iterator[Any]:
        """Looks one batch ahead, and has Lightning's epoch end just where the pass does."""
        length, interval = self._limits = len(self), self.trainer.val_check_batch
        pair = next(pairs, None)
        while pair is not None:
            following = next(pairs, None)
            end = self._start.batches + self._fetched + (1 if following is None else 2)
            self._set_limits(end, end if interval == length else interval)
            yield pair
            pair = following

    def _put_limits_back(self) -> None:
        if self._limits is not None:
            self._set_limits(*self._limits)
            self._limits = None

    def _set_limits(self, batches: int, validation_interval: Any) -> None:
        loop = self.trainer.fit_loop
        loop.max_batches = loop._data_fetcher.length = batches
        self.trainer.val_check_batch = validation_interval

    def position(self, with_gradients: bool) -> _Position:
        """After the last batch trained on. Without the gradients, after the last optimizer step."""
        if self._progress is None:
            return self._start
        trained = min(self._progress.total.processed - self._counted, self._fetched)
        finished = trained == self._fetched and (
            self._exhausted or self._start.batches + trained >= self.trainer.num_training_batches
        )
        undone = 0
        if not finished and not with_gradients:
            pending = self._progress.current.processed % self.trainer.accumulate_grad_batches
            undone = min(pending, trained)
        kept = trained - undone
        state = self._states[kept - self._fetched - 1]
        return _Position(state, self._start.batches + kept, finished, undone, self._start.resharded)

    def resume(self, positions: list[_Position], allow: tuple[Change, ...]) -> None:
        """Goes on from a checkpoint's positions, once Lightning has restored its own."""
        rank, world = self.trainer.global_rank, self.trainer.world_size
        states = [each.loader for each in positions]
        resharded = load_states(self._loader, states, rank, world, allow)
        resharded |= has_changed(self._loader, states[0], allow)
        position = positions[rank if len(positions) == world else 0]
        state = self._loader.state_dict()
        if position.finished:
            iter(self._loader)  # Spends what is left of that pass.
        self._start = dataclasses.replace(
            position,
            loader=state,
            undone=0,
            resharded=(resharded or position.resharded) and not position.finished,
        )
        self._progress = None
        if self.trainer.fit_loop.restarting:
            _align_counters(self.trainer.fit_loop, position)
        length = self._length or self._loader._length()
        if (
            self._length_is_estimate()
            and not position.finished
            and length
            and position.batches >= length
        ):
            # Lightning would take the epoch for finished.
            step = self.trainer.accumulate_grad_batches
            self._start.batches = (length - 1) // step * step
            counters = self.trainer.fit_loop.epoch_loop.batch_progress
            _set_counts(counters.current, self._start.batches)
            # Lightning itself completes a batch in whose hook the checkpoint was saved.
            counters.current.completed -= counters.total.processed - counters.total.completed


def _align_counters(fit_loop: Any, position: _Position) -> None:
    """Makes Lightning's restored counters agree with the data.

    They decide where an epoch ends and which batches share an optimizer step. Left alone, they
    would carry a finished epoch's count into the next, or count gradients that were never saved.
    """
    epochs, batches = fit_loop.epoch_progress, fit_loop.epoch_loop.batch_progress
    in_hook = batches.total.completed < batches.total.processed  # Saved in on_train_batch_end.
    current = batches.current.processed - position.undone
    if position.finished and (in_hook or epochs.total.processed == epochs.total.started):
        _set_counts(epochs.total, epochs.total.started)
        _set_counts(epochs.current, epochs.current.started)
        current = 0
        if in_hook:
            fit_loop.epoch_loop._batches_that_stepped += 1  # The loggers' step.
    elif not position.undone and batches.total.ready == batches.total.processed:
        return
    _set_counts(batches.total, batches.total.processed - position.undone)
    _set_counts(batches.current, current)
    batches.is_last_batch = False


def _set_counts(tracker: Any, count: int) -> None:
    tracker.ready = tracker.started = tracker.processed = tracker.completed = count
