"""Feeds a loop that uses Accelerate, and keeps the position in the data in its checkpoints."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

try:
    import accelerate
except ModuleNotFoundError as error:
    error.add_note("infeed.accelerate needs Accelerate. Run: pip install accelerate")
    raise

import torch
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import gather_object, honor_type, send_to_device

from infeed._adapters import as_loader, torch_loader
from infeed._data_loader import DataLoader
from infeed._error import invalid
from infeed._layout import fit_loader
from infeed._loader import Change, Loader, allowed_changes
from infeed._processes import StateFiles, dropped_row_mask, gather_rows, layout_of, model_parts

__all__ = ["Accelerator"]


class Accelerator(accelerate.Accelerator):  # type: ignore[misc]
    """`accelerate.Accelerator`, whose `prepare` also takes Loaders with `framework="torch"`.

    Their batches are moved to the device, but not sharded or batched again. `save_state` writes
    each process's position, and `load_state` goes on from there, with another number of processes
    if the Dataset has a `shard`.
    """

    step: int  # Accelerate's count of the batches, by which it accumulates.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._feeds: list[_Feed] = []
        self._allow: tuple[Change, ...] = ()  # That of the latest load_state().
        self.register_save_state_pre_hook(self._save_positions)
        self.register_load_state_pre_hook(self._load_positions)

    def prepare(self, *args: Any, device_placement: Any = None) -> Any:
        """Gives a DataLoader for each Loader, and prepares the rest as usual."""
        # Accelerate hands whatever is a DataLoader to prepare_data_loader().
        args = tuple(each.to_torch() if isinstance(each, Loader) else each for each in args)
        return super().prepare(*args, device_placement=device_placement)

    def prepare_data_loader(
        self, data_loader: Any, device_placement: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `prepare`, for one Loader or DataLoader."""
        if not isinstance(as_loader(data_loader), Loader):
            return super().prepare_data_loader(data_loader, device_placement, *args, **kwargs)
        loader = torch_loader("The argument of prepare()", data_loader)
        for feed in self._feeds:
            if feed.loader is loader:
                return feed
        fit_loader(loader, layout_of(self, model_parts(self)), self.dataloader_config.data_seed)
        moves = self.device_placement if device_placement is None else device_placement
        self._feeds.append(_Feed(loader, self, moves))
        return self._feeds[-1]

    def free_memory(self, *objects: Any) -> Any:
        """Also forgets the Loaders."""
        self._feeds = []
        return super().free_memory(*objects)

    def load_state(self, *args: Any, allow: Change | Iterable[Change] = (), **kwargs: Any) -> None:
        """Also has each prepared Loader go on after the last batch that reached the weights.

        `allow` says what may differ from the checkpoint's run, as in `Loader.load_state_dict`.
        """
        self._allow = allowed_changes(allow)
        super().load_state(*args, **kwargs)
        if self._feeds:  # No gradients were saved, so an unfinished accumulation starts again.
            self.step -= self.step % self.gradient_accumulation_steps
            self.sync_gradients = True

    def _files(self, folder: str, index: int) -> StateFiles:
        advice = "To start the data again, call load_state() before you prepare the Loader."
        return StateFiles(self, folder, f"infeed_loader_{index}_state", advice)

    def _save_positions(self, models: Any, weights: Any, folder: str) -> None:
        for index, feed in enumerate(self._feeds):
            self._files(folder, index).write(feed.state_at_last_step())

    def _load_positions(self, models: Any, folder: str) -> None:
        for index, feed in enumerate(self._feeds):
            self._files(folder, index).load(feed.loader, self._allow)
            feed.forget()

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """In a loop over a Loader, gives each valid row once, however many each process has.

        A tensor or list that is as long as the batch is taken to have a value for each row. The
        members of a dict or a tuple are gathered one by one.
        """
        feed = self.gradient_state.active_dataloader
        if not isinstance(feed, _Feed):
            return super().gather_for_metrics(input_data, use_gather_object)
        valid, parts = feed.valid_rows(), model_parts(self)

        def has_rows(data: Any) -> bool:
            return valid is not None and _length(data) == len(valid)

        def gather(data: Any) -> Any:
            if isinstance(data, Mapping):
                return {name: gather(value) for name, value in data.items()}
            if isinstance(data, tuple) and any(_length(each) is not None for each in data):
                return honor_type(data, map(gather, data))
            if use_gather_object or not _holds_only_tensors(data):
                if has_rows(data):
                    data = [each for each, real in zip(data, valid, strict=True) if real]
                rows = [data] if _length(data) is None else list(data)
                return gather_object(rows if self.process_index % parts == 0 else [])
            if isinstance(data, torch.Tensor):
                data = data[valid.to(data.device)] if has_rows(data) else data
                return gather_rows(self, parts, torch.atleast_1d(data))
            if isinstance(data, list) and has_rows(data) and not all(map(has_rows, data)):
                raise invalid(
                    "gather_for_metrics got a list with a tensor for each row, and would join "
                    "those of different rows. Stack them, or give use_gather_object=True."
                )
            return honor_type(data, map(gather, data))

        return gather(input_data)


def _length(data: Any) -> int | None:
    """None for one value."""
    is_one = not isinstance(data, Sized) or isinstance(data, str | bytes)
    return None if is_one or getattr(data, "ndim", 1) == 0 else len(data)


def _holds_only_tensors(data: Any) -> bool:
    if isinstance(data, Mapping | list | tuple):
        values = data.values() if isinstance(data, Mapping) else data
        return bool(values) and all(map(_holds_only_tensors, values))
    return isinstance(data, torch.Tensor)


@dataclasses.dataclass(frozen=True)
class _Position:
    epoch: int
    state: dict[str, Any]


class _Feed(DataLoader, DataLoaderStateMixin):  # type: ignore[misc]
    """Fetches one batch ahead, since `accumulate` must know which is the last of a pass."""

    def __init__(self, loader: Loader, accelerator: Accelerator, moves: bool) -> None:
        super().__init__(loader)
        self.gradient_state = accelerator.gradient_state
        self._device = accelerator.device if moves else None
        self._non_blocking = accelerator.non_blocking
        self._row_mask = loader._dataset._named("row_mask")
        self._valid: Any = None  # That field of the latest batch.
        self._given: _Position | None = None  # After the latest batch, while the Loader is ahead.
        self._stepped: _Position | None = None  # Before the batches of the step under way.

    def __iter__(self) -> Iterator[dict[str, Any]]:
        batches = iter(self.loader)
        self._given = self._position()
        self.begin()
        try:
            batch = next(batches, None)
            while batch is not None:
                after = self._position()
                following = next(batches, None)
                self.end_of_dataloader = following is None
                self._stepped, self._given = self._stepped or self._given, after
                self._valid = batch.get(self._row_mask) if self._row_mask else None
                if self._device is not None:
                    batch = send_to_device(batch, self._device, self._non_blocking)
                try:
                    yield batch
                finally:
                    if self.gradient_state.sync_gradients:
                        self._stepped = None
                batch = following
            self._given = None
        finally:
            self.end()

    def _position(self) -> _Position:
        return _Position(self.loader.epoch, self.loader.state_dict())

    def valid_rows(self) -> Any:
        """Which rows of the latest batch are not padding, or None if all are records."""
        if self._row_mask and self._valid is None:
            raise dropped_row_mask(self._row_mask)
        return self._valid

    def state_at_last_step(self) -> dict[str, Any]:
        """The state after the last batch that has reached the weights."""
        if self._stepped is None or self.gradient_state.sync_gradients:
            return self.state_dict()
        return self._stepped.state

    def forget(self) -> None:
        """Leaves the position to the Loader, which has been given another."""
        self._given = self._stepped = None

    @property
    def epoch(self) -> int:
        return super().epoch if self._given is None else self._given.epoch

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self._given = None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() if self._given is None else self._given.state

    def load_state_dict(self, state: Any, allow: Any = ()) -> None:
        super().load_state_dict(state, allow)
        self.forget()
