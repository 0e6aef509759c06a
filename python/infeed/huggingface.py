"""Feeds the Hugging Face Trainer, and keeps the position in the data in its checkpoints."""

import json
import os
import pathlib
from collections.abc import Iterable, Iterator
from typing import Any

import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from infeed._adapters import Evaluation, check_world, torch_loader
from infeed._error import Error, invalid
from infeed._loader import Loader

__all__ = ["Trainer"]


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, with a Loader of PyTorch batches as its `train_dataset`.

    Evaluation and prediction take such Loaders as well as the usual datasets. Batches reach the
    model as they are: nothing is sharded, collated or removed. A checkpoint holds each process's
    position, and `train(resume_from_checkpoint=)` goes on from there without reading the batches
    before it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
            raise Error(
                "FailedPrecondition",
                f"transformers {transformers.__version__} cannot leave resuming to a Loader. "
                "Run: pip install --upgrade transformers",
            )
        super().__init__(*args, **kwargs)
        if self.train_dataset is not None:
            torch_loader("train_dataset", self.train_dataset)
        self._resuming = False
        # The number of the optimizer step under way, and the Loader's state before its batches.
        self._step_start: tuple[int, dict[str, Any]] | None = None

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Trains, from the start or from a checkpoint's place in the data."""
        loader = torch_loader("train_dataset", self.train_dataset)
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)
        self._step_start = None
        self._resuming = bool(checkpoint) and self._restore(loader, checkpoint)
        return super().train(checkpoint or resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Iterable[dict[str, Any]]:
        """The Loader's batches. Accelerate, which would shard them and fetch ahead, sees none."""
        return _Feed(torch_loader("train_dataset", self.train_dataset), self._resuming)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Skips nothing: the Loader is there already."""
        return dataloader

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        """Fetches the batches of one optimizer step."""
        self._step_start = self.state.global_step, self.train_dataset.state_dict()
        return super().get_batch_samples(*args, **kwargs)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """A Loader's first epoch, or the usual DataLoader for another kind of dataset."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        if isinstance(dataset, Loader):
            return self._evaluation("eval_dataset", dataset)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """As `get_eval_dataloader`."""
        if isinstance(test_dataset, Loader):
            return self._evaluation("test_dataset", test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _evaluation(self, name: str, loader: Loader) -> Evaluation:
        if self.args.batch_eval_metrics:
            raise invalid("batch_eval_metrics needs Accelerate's DataLoader, and not a Loader.")
        return Evaluation(torch_loader(name, loader))

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        # Ours comes first, so that it is there before older checkpoints are deleted.
        step, state = self._step_start or (None, None)
        if step != self.state.global_step:  # Otherwise the step's batches have had no effect yet.
            state = self.train_dataset.state_dict()
        name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
        file = _state_file(os.path.join(self._get_output_dir(trial), name), self.args.process_index)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"world": self.args.world_size, "loader": state}))
        super()._save_checkpoint(model, trial, *args, **kwargs)

    def _restore(self, loader: Loader, checkpoint: str) -> bool:
        file = _state_file(checkpoint, self.args.process_index)
        if self.args.ignore_data_skip and not _state_file(checkpoint, 0).exists():
            return False
        try:
            saved = json.loads(file.read_text())
            world, state = saved["world"], saved["loader"]
        except FileNotFoundError:
            raise Error(
                "NotFound",
                f"There is no {file}, so the position in the data is unknown. To resume a "
                "checkpoint of another Trainer from the data's start, set ignore_data_skip=True.",
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise Error("DataLoss", f"{file} is damaged: {error}.") from None
        check_world(world, self.args.world_size)
        loader.load_state_dict(state)
        return True


def _state_file(checkpoint: str, rank: int) -> pathlib.Path:
    return pathlib.Path(checkpoint, f"infeed_state_{rank}.json")


class _Feed:
    """A Loader without set_epoch(): the Trainer's epoch is wrong after a resume with no length."""

    def __init__(self, loader: Loader, resuming: bool) -> None:
        self._loader = loader
        self._resuming = resuming

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        resuming, self._resuming = self._resuming, False
        empty = True
        for batch in self._loader:
            empty = False
            yield batch
        # The checkpoint followed a pass's last batch, and an empty pass would end the training.
        if empty and resuming:
            yield from self._loader
