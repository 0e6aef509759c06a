"""A Loader in the shape of PyTorch's DataLoader."""

import sys
from collections.abc import Iterator
from typing import Any

import torch

from infeed._error import invalid
from infeed._rank_errors import refuse_lightning


class _NoRecords(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The `dataset`, of which a wrapper would make a DataLoader of its own."""

    def __iter__(self) -> Iterator[Any]:
        raise invalid(
            "Something has made a new DataLoader of this one's dataset, and would batch, shard or "
            "skip the Loader's batches again. Iterate over what to_torch() returned. With "
            "Accelerate, use infeed.accelerate.Accelerator, which needs no skip_first_batches()."
        )


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """Gives a Loader's batches as they are, and shares its epoch and position.

    Attributes:
        loader: That Loader.
    """

    def __init__(self, loader: Any) -> None:
        if loader._framework == "jax":
            raise invalid("A DataLoader needs a Loader with framework='torch', not 'jax'.")
        super().__init__(_NoRecords(), batch_size=None)
        self.loader = loader

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The pass starts with the first batch, so an iterator that is dropped skips no epoch."""
        refuse_lightning(sys._getframe(1))
        converts = self.loader._framework == "numpy"
        for batch in self.loader:
            yield torch.utils.data.default_convert(batch) if converts else batch

    def __len__(self) -> int:
        return int(self.loader._len_in_any_run())

    def __getitem__(self, index: object) -> Any:
        return self.loader[index]  # For its error.

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """As `Loader.epoch`."""
        return int(self.loader.epoch)

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """As `Loader.state_dict`."""
        return dict(self.loader.state_dict())

    def load_state_dict(self, state: Any, allow: Any = ()) -> None:
        """As `Loader.load_state_dict`."""
        self.loader.load_state_dict(state, allow)
