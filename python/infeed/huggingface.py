"""Feeds the Hugging Face Trainer, and keeps the position in the data in its checkpoints."""

import inspect
import json
import math
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import transformers

from infeed._versions import TRANSFORMERS

# Before the imports that another version may lack.
if _refusal := TRANSFORMERS.refusal("transformers", transformers.__version__):
    raise _refusal

from accelerate.utils import recursively_apply
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_pt_utils import find_batch_size
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from infeed._adapters import (
    VERSION,
    Evaluation,
    check_version,
    has_changed,
    load_states,
    torch_loader,
)
from infeed._epoch_plan import EpochPlan
from infeed._error import Error, invalid
from infeed._loader import Change, Loader, allowed_changes

__all__ = ["Trainer"]

_IGNORED_LABEL = -100


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, with a Loader of PyTorch batches as its `train_dataset`.

    Evaluation and prediction take such Loaders as well as the usual datasets. Batches reach the
    model as they are: nothing is sharded, collated or removed. Rows that are not `valid` get labels
    of -100, and are left out of predictions. A checkpoint holds each process's position, and
    `train(resume_from_checkpoint=)` goes on from there without reading the batches before it, with
    another number of processes if the Dataset has a `shard`. To go by epochs with a Loader that
    has no `len()`, call its `count()` first.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().__init__(*args, **kwargs)
        except ValueError as error:
            if "does not implement __len__" in str(error):
                error.add_note("To go by epochs, call the Loader's count() first.")
            raise
        if self.train_dataset is not None:
            torch_loader("train_dataset", self.train_dataset)
        self._resuming = False
        self._evaluated: Loader | None = None  # While an evaluation reads a Loader.
        # Once the number of ranks has changed, steps no longer count epochs. Then these are how
        # far a pass may outlast its estimate, and the checkpoint's TrainerState if len() matters.
        self._spare_steps = 0
        self._saved_progress: Any = None
        self._changed = False  # Whether a checkpoint of this run was loaded with other settings.
        self._plan: EpochPlan | None = None  # If len() does not tell where epochs end.
        # The number of the optimizer step under way, and the Loader's state before its batches.
        self._step_start: tuple[int, dict[str, Any]] | None = None

    def train(
        self,
        resume_from_checkpoint: Any = None,
        *args: Any,
        allow: Change | Iterable[Change] = (),
        **kwargs: Any,
    ) -> Any:
        """Trains, from the start or from a checkpoint's place in the data.

        `allow` says what may differ from the checkpoint's run, as in `Loader.load_state_dict`.
        """
        changes = allowed_changes(allow)
        loader = torch_loader("train_dataset", self.train_dataset)
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)
        self._step_start = self._saved_progress = self._plan = None
        self._spare_steps, self._changed = 0, False
        self._resuming = bool(checkpoint) and self._restore(loader, checkpoint, changes)
        if self._needs_plan(loader):
            self._plan = EpochPlan(loader, self.args.gradient_accumulation_steps, self._resuming)
        return super().train(checkpoint or resume_from_checkpoint, *args, **kwargs)

    def _needs_plan(self, loader: Loader) -> bool:
        return loader._counted or (self._changed and loader._steps is not None)

    def get_train_dataloader(self) -> Iterable[dict[str, Any]]:
        """The Loader's batches. Accelerate, which would shard them and fetch ahead, sees none."""
        loader = torch_loader("train_dataset", self.train_dataset)
        return _Feed(
            loader, self._resuming and self._saved_progress is None, self._ignore_invalid_rows
        )

    def set_initial_training_values(self, args: Any, *more: Any, **kwargs: Any) -> Any:
        """Plans the epochs or steps that are left, if len() does not tell."""
        values = super().set_initial_training_values(args, *more, **kwargs)
        epochs, per_epoch, *middle, max_steps = values
        if self._plan is not None:
            step = self._saved_progress.global_step if self._saved_progress else 0
            if args.max_steps > 0:
                return self._plan.epochs_for(max_steps - step), per_epoch, *middle, max_steps
            return epochs, per_epoch, *middle, step + self._plan.steps_until(args.num_train_epochs)
        if self._saved_progress is None:
            return values
        epoch, done = self._place_in_data(per_epoch)
        step = self._saved_progress.global_step
        if args.max_steps > 0:
            epochs = epoch + 1 + math.ceil((max_steps - step) / per_epoch)
        else:
            left = math.ceil((args.num_train_epochs - epoch) * per_epoch) - done
            max_steps = step + left + self._spare_steps
        return epochs, per_epoch, *middle, max_steps

    def _place_in_data(self, per_epoch: int) -> tuple[int, int]:
        """The epoch, and about how many optimizer steps of it these ranks would have made."""
        epoch = self.train_dataset.epoch
        part = min(self._saved_progress.epoch - epoch, 1)
        return epoch, max(int(part * per_epoch), 1) if part > 0 else 0

    def _init_training_state(self, max_steps: int, per_epoch: int, *args: Any) -> Any:
        place = super()._init_training_state(max_steps, per_epoch, *args)
        if self._plan is not None:
            return self._plan.first, self._plan.done * self.args.gradient_accumulation_steps
        if self._saved_progress is None:
            return place
        epoch, done = self._place_in_data(per_epoch)
        return epoch, done * self.args.gradient_accumulation_steps

    def _run_epoch(self, *args: Any, **kwargs: Any) -> Any:
        if self._plan is not None:
            kwargs["steps_in_epoch"] = self._plan.batches(kwargs["epoch"])
            kwargs["num_update_steps_per_epoch"] = self._plan.steps(kwargs["epoch"])
        elif self._saved_progress is not None and kwargs["epoch"] == kwargs["epochs_trained"]:
            kwargs["num_update_steps_per_epoch"] += self._spare_steps
        return super()._run_epoch(*args, **kwargs)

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

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """Gathers each valid row of a Loader once, however many each process has at a step."""
        if not isinstance(dataloader, Evaluation):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        self._evaluated = dataloader.loader
        self.gather_function = lambda data: recursively_apply(self._gather_rows, data)
        # The loop repeats each loss that often, but prediction_step has one for each row already.
        size, self.args.per_device_eval_batch_size = self.args.per_device_eval_batch_size, 1
        try:
            return super().evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self.args.per_device_eval_batch_size = size
            self._evaluated, self.gather_function = None, self.accelerator.gather_for_metrics

    def _gather_rows(self, rows: Any) -> Any:
        rows = torch.atleast_1d(rows)
        counts = self.accelerator.gather(torch.tensor([len(rows)], device=rows.device))
        padded = self.accelerator.pad_across_processes(rows, dim=0)
        real = torch.arange(len(padded), device=rows.device) < counts[:, None]
        return self.accelerator.gather(padded)[real.flatten()]

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The loss, outputs and labels of a batch's valid rows."""
        if self._evaluated is None:
            return super().prediction_step(model, inputs, *args, **kwargs)
        valid = self._ignore_invalid_rows(self._evaluated, inputs)
        rows = find_batch_size(inputs) if valid is None else int(valid.sum())
        loss, *outputs = super().prediction_step(model, inputs, *args, **kwargs)
        if loss is not None:
            loss = loss.repeat(1 if rows is None else rows)  # A batch weighs as much as its rows.
        if valid is None:
            return loss, *outputs

        def valid_rows(tensor: Any) -> Any:
            return tensor[valid.to(tensor.device)] if tensor.shape[:1] == valid.shape else tensor

        inputs.update(recursively_apply(valid_rows, inputs))  # For include_for_metrics.
        return loss, *recursively_apply(valid_rows, outputs)

    def _ignore_invalid_rows(self, loader: Loader, batch: dict[str, Any]) -> Any:
        """Keeps rows that hold only padding out of the loss. Returns the `valid` field, or None."""
        _check_attention(loader, batch)
        if loader._dataset._named("targets") == "labels" and self._shifts_labels():
            raise invalid(
                "next_token has shifted the labels, and this model would shift them again. Leave "
                "next_token out, and give the model labels that equal its input_ids."
            )
        name = loader._dataset._named("row_mask")
        if not name:
            return None
        if name not in batch:
            raise invalid(
                f"A stage after the batching dropped the field {name!r}, so rows of padding would "
                "count as data. Keep it: a model that has no such argument does not get it."
            )
        valid = batch[name]
        if getattr(batch.get("labels"), "dtype", None) in (torch.int32, torch.int64):
            batch["labels"][~valid] = _IGNORED_LABEL
        elif not batch.keys().isdisjoint(["labels", *self.label_names]):
            if type(self).compute_loss is not transformers.Trainer.compute_loss:
                return valid  # The user's compute_loss() needs the field.
            if name not in inspect.signature(self.model.forward).parameters and not valid.all():
                raise invalid(
                    "Rows of padding would count in the loss, since only integer `labels` can be "
                    f"masked. Have the model's forward() or a compute_loss() heed the field "
                    f"{name!r}, or batch without valid=."
                )
        if self.args.remove_unused_columns and not _takes(self.model, name):
            del batch[name]
        return valid

    def _shifts_labels(self) -> bool:
        """Whether the loss is that of one of transformers' own causal language models."""
        return (
            getattr(self.model, "loss_type", None) == "ForCausalLM"
            and type(self).compute_loss is transformers.Trainer.compute_loss
            and self.compute_loss_func is None
        )

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        # Ours comes first, so that it is there before older checkpoints are deleted.
        step, state = self._step_start or (None, None)
        if step != self.state.global_step:  # Otherwise the step's batches have had no effect yet.
            state = self.train_dataset.state_dict()
        name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
        file = _state_file(os.path.join(self._get_output_dir(trial), name), self.args.process_index)
        file.parent.mkdir(parents=True, exist_ok=True)
        saved = {"version": VERSION, "world": self.args.world_size, "loader": state}
        if self._changed:
            saved["changed"] = True
        file.write_text(json.dumps({**saved, "spare_steps": self._spare_steps}))
        super()._save_checkpoint(model, trial, *args, **kwargs)

    def _restore(self, loader: Loader, checkpoint: str, allow: tuple[Change, ...]) -> bool:
        rank, world = self.args.process_index, self.args.world_size
        has_first = _state_file(checkpoint, 0).exists()
        if self.args.ignore_data_skip and not has_first:
            return False
        first = _read_saved(checkpoint, 0 if has_first else rank)
        if first["world"] == world:  # Then the others' files may be on other machines.
            loader.load_state_dict(_read_saved(checkpoint, rank)["loader"], allow)
        else:
            states = [_read_saved(checkpoint, each)["loader"] for each in range(first["world"])]
            if load_states(loader, states, rank, world, allow):
                # Each old rank may have a short batch, and the estimate is rounded twice.
                self._spare_steps = math.ceil(first["world"] / world) + 2
        self._changed = first.get("changed") or has_changed(loader, first["loader"], allow)
        rounding = 3 if self._changed else 0
        self._spare_steps = max(self._spare_steps, first.get("spare_steps", 0), rounding)
        estimated = self._spare_steps and loader._steps is None and loader._length()
        if estimated or self._needs_plan(loader):
            file = os.path.join(checkpoint, TRAINER_STATE_NAME)
            self._saved_progress = transformers.TrainerState.load_from_json(file)
        return True


def _check_attention(loader: Loader, batch: dict[str, Any]) -> None:
    """With a mask of ones and zeros, transformers does not look at the positions."""
    mask: Any = batch.get("attention_mask")
    if getattr(mask, "ndim", 0) == 2 and loader._dataset._named("packed") and mask.max() <= 1:
        raise invalid(
            "These rows are packed, but their attention_mask would let the documents in a row "
            "attend to each other. Drop that field before pack(), and give it "
            "positions='position_ids', by which the model keeps them apart."
        )


def _takes(model: Any, name: str) -> bool:
    parameters = inspect.signature(model.forward).parameters
    return name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())


def _read_saved(checkpoint: str, rank: int) -> dict[str, Any]:
    file = _state_file(checkpoint, rank)
    try:
        saved = dict(json.loads(file.read_text()))
        check_version(str(file), saved)
        return {**saved, "world": int(saved["world"]), "loader": dict(saved["loader"])}
    except FileNotFoundError:
        raise Error(
            "NotFound",
            f"There is no {file}, so the position in the data is unknown. To resume a "
            "checkpoint of another Trainer from the data's start, set ignore_data_skip=True.",
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise Error("DataLoss", f"{file} is damaged: {error}.") from None


def _state_file(checkpoint: str, rank: int) -> pathlib.Path:
    return pathlib.Path(checkpoint, f"infeed_state_{rank}.json")


class _Feed:
    """A Loader without set_epoch(): the Trainer's epoch is wrong after a resume with no length."""

    def __init__(
        self, loader: Loader, resuming: bool, prepare: Callable[[Loader, dict[str, Any]], object]
    ) -> None:
        self._loader = loader
        self._prepare = prepare
        self._resuming = resuming

    def __len__(self) -> int:
        return self._loader._len_in_any_run()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        resuming, self._resuming = self._resuming, False
        empty = True
        for batch in self._one_pass():
            empty = False
            yield batch
        # The checkpoint followed a pass's last batch, and an empty pass would end the training.
        if empty and resuming:
            yield from self._one_pass()

    def _one_pass(self) -> Iterator[dict[str, Any]]:
        for batch in self._loader:
            self._prepare(self._loader, batch)
            yield batch
