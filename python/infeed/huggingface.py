"""Feeds the Hugging Face Trainer, and keeps the position in the data in its checkpoints."""

import inspect
import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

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

from infeed import _trl
from infeed._adapters import Evaluation, as_loader, has_changed, torch_loader
from infeed._epoch_plan import EpochPlan
from infeed._error import Error, invalid
from infeed._layout import fit_loader
from infeed._loader import Change, Loader, allowed_changes
from infeed._processes import StateFiles, dropped_row_mask, gather_rows, layout_of, model_parts
from infeed._trainer_feed import Feed

__all__ = ["LoaderMixin", "Trainer"]

_IGNORED_LABEL = -100
_COUNT_FIRST = "To go by epochs, call the Loader's count() first."

if TYPE_CHECKING:
    _Base = transformers.Trainer
else:
    _Base = object


class LoaderMixin(_Base):  # type: ignore[misc,valid-type]
    """Gives a `transformers.Trainer` or TRL's `SFTTrainer` a Loader as its `train_dataset`.

    It comes first among the bases: `class MyTrainer(LoaderMixin, SFTTrainer)`.

    Evaluation and prediction take Loaders as well as the usual datasets. Batches reach the
    model as they are: nothing is sharded, collated or removed. Rows that are not `valid` get labels
    of -100, and are left out of predictions. A checkpoint holds each process's position, and
    `train(resume_from_checkpoint=)` goes on from there without reading the batches before it, with
    another number of processes if the Dataset has a `shard`. To go by epochs with a Loader that
    has no `len()`, call its `count()` first.

    Each checkpoint gains an `infeed_state_RANK.json`. One without it is refused, unless
    `ignore_data_skip=True` accepts starting the data again. `data_seed` applies only to the
    training data, and `seed` has no effect on it. `batch_eval_metrics` and
    `include_tokens_per_second` are refused.

    The `valid` field may be renamed, but not dropped. It is the only field that
    `remove_unused_columns` withholds from a model with no such argument. A `compute_loss` of yours
    gets it if the labels are not integers, and may have to `pop` it. If nothing can use it, a batch
    with a row of padding is an error. `eval_loss` weights each batch by its valid rows.

    If counted epochs may differ in length, `train` counts each of them first, so that the schedule
    ends with the last batch. After a change of ranks or an `allow`, an epoch ends with the Loader's
    pass, whatever `len()` says. With `num_train_epochs` and no `count()`, `max_steps` is then an
    estimate that is a few steps too high. With no length, the logged `epoch` means little.

    SFTTrainer needs `labels`, and `attention_mask` or `position_ids`. Its options that prepare
    data, such as `packing`, are errors that name the stage to use. Its progress bars for "1
    example" are about a stand-in for the Loader.
    """

    eval_dataset: Any
    train_dataset: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(LoaderMixin)]:
            raise TypeError(f"LoaderMixin must come before the trainer in {cls.__name__}'s bases.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            if _trl.is_sft_trainer(self):
                _trl.construct(self, super().__init__, args, kwargs)
            else:
                super().__init__(*args, **kwargs)
        except ValueError as error:
            if "does not implement __len__" in str(error):
                error.add_note(_COUNT_FIRST)
            raise
        if self.train_dataset is not None:
            self.train_dataset = torch_loader("train_dataset", self.train_dataset)
        self._feed: Feed | None = None  # While it trains.
        self._evaluated: Loader | None = None  # While an evaluation reads a Loader.
        # What a checkpoint says of the run, beside the position.
        self._run: dict[str, Any] = {"data_seed": self.args.data_seed}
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
        loader = self.train_dataset = torch_loader("train_dataset", self.train_dataset)
        if getattr(self.args, "include_tokens_per_second", False):
            raise invalid(
                "include_tokens_per_second would use up a pass of the Loader to count its tokens. "
                "Give include_num_input_tokens_seen instead."
            )
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)
        self._step_start = None
        feed = self._feed = self._start_feed(loader, checkpoint, changes)
        self.callback_handler.callbacks.insert(0, feed)  # The others read the epoch that it sets.
        try:
            return super().train(checkpoint or resume_from_checkpoint, *args, **kwargs)
        finally:
            self.remove_callback(feed)
            feed.restore_arguments()
            self._feed = None

    def _start_feed(self, loader: Loader, checkpoint: Any, allow: tuple[Change, ...]) -> Feed:
        feed = Feed(loader, self.args, self._ignore_invalid_rows)
        self._run = {"data_seed": self.args.data_seed, "spare_steps": 0}
        if checkpoint and (self._files(checkpoint).exist() or not self.args.ignore_data_skip):
            self._restore(loader, self._files(checkpoint), allow)
            feed.resumed, feed.spare_steps = True, self._run["spare_steps"]
        else:
            self._fit(loader, self.args.data_seed)
        if checkpoint:
            file = os.path.join(checkpoint, TRAINER_STATE_NAME)
            feed.saved = transformers.TrainerState.load_from_json(file)
        if loader._counted or (self._run.get("changed") and loader._steps is not None):
            feed.plan = EpochPlan(loader, self.args.gradient_accumulation_steps, feed.resumed)
        return feed

    def _restore(self, loader: Loader, files: StateFiles, allow: tuple[Change, ...]) -> None:
        saved = files.header()
        if "data_seed" not in saved:  # That run did not heed it, and its order must go on.
            del self._run["data_seed"]
        elif (saved["data_seed"] or 0) != (self.args.data_seed or 0):
            raise Error(
                "FailedPrecondition",
                f"data_seed is {self.args.data_seed}, but the checkpoint's run had "
                f"{saved['data_seed']}. Give it the same, since it decides the order of the data.",
            )
        self._fit(loader, self._run.get("data_seed"))
        spare_steps = saved.get("spare_steps", 0)
        if files.load(loader, allow):
            # Each old rank may have a short batch, and the estimate is rounded twice.
            spare_steps = max(spare_steps, math.ceil(saved["world"] / loader._world) + 2)
        if saved.get("changed") or has_changed(loader, saved["loader"], allow):
            self._run["changed"] = True
            spare_steps = max(spare_steps, 3)
        self._run["spare_steps"] = spare_steps

    def _files(self, checkpoint: str) -> StateFiles:
        advice = (
            "To resume a checkpoint of another Trainer from the data's start, set "
            "ignore_data_skip=True."
        )
        return StateFiles(self.accelerator, checkpoint, "infeed_state", advice)

    def _model_parts(self) -> int:
        return model_parts(self.accelerator, self.get_tp_size())

    def _fit(self, loader: Loader, data_seed: int | None) -> None:
        fit_loader(loader, layout_of(self.accelerator, self._model_parts()), data_seed)

    def get_train_dataloader(self) -> Iterable[dict[str, Any]]:
        """The Loader's batches. Accelerate, which would shard them and fetch ahead, sees none."""
        if self._feed is not None:
            return self._feed
        loader = torch_loader("train_dataset", self.train_dataset)
        self._fit(loader, self._run.get("data_seed"))
        return Feed(loader, self.args, self._ignore_invalid_rows)

    def set_initial_training_values(self, args: Any, *more: Any, **kwargs: Any) -> Any:
        """Plans the epochs and steps that are left, and leaves the end of each to the Loader."""
        if args.max_steps <= 0 and self.train_dataset._length() is None:
            raise invalid(f"This Loader has no len(), so give max_steps. {_COUNT_FIRST}")
        values = super().set_initial_training_values(args, *more, **kwargs)
        if self._feed is None:
            return values
        epochs, _, *middle, batches, max_steps = values
        epochs, max_steps = self._feed.schedule(epochs, max_steps)
        steps = max_steps + 1  # In an epoch, for all that the Trainer knows.
        if batches is not None:
            batches = steps * args.gradient_accumulation_steps
        return epochs, steps, *middle, batches, max_steps

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        """Fetches the batches of one optimizer step."""
        self._step_start = self.state.global_step, self.train_dataset.state_dict()
        size = self.args.gradient_accumulation_steps
        batches, items = super().get_batch_samples(epoch_iterator, size, device)
        if self._feed is not None:
            self._feed.fetched_group(len(batches), self.control)
        return batches, items

    def evaluate(self, eval_dataset: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Also takes Loaders, which SFTTrainer would try to prepare."""
        each = eval_dataset.values() if isinstance(eval_dataset, dict) else [eval_dataset]
        has_loader = any(isinstance(as_loader(dataset), Loader) for dataset in each)
        if not has_loader or not _trl.is_sft_trainer(self):
            return super().evaluate(eval_dataset, *args, **kwargs)
        own, self.eval_dataset = self.eval_dataset, eval_dataset
        try:
            return super().evaluate(None, *args, **kwargs)
        finally:
            self.eval_dataset = own

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """A Loader's first epoch, or the usual DataLoader for another kind of dataset."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        if isinstance(as_loader(dataset), Loader):
            return self._evaluation("eval_dataset", dataset)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """As `get_eval_dataloader`."""
        if isinstance(as_loader(test_dataset), Loader):
            return self._evaluation("test_dataset", test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _evaluation(self, name: str, loader: Loader) -> Evaluation:
        if self.args.batch_eval_metrics:
            raise invalid("batch_eval_metrics needs Accelerate's DataLoader, and not a Loader.")
        loader = torch_loader(name, loader)
        self._fit(loader, self._run.get("data_seed") if loader is self.train_dataset else None)
        return Evaluation(loader)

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
        return gather_rows(self.accelerator, self._model_parts(), torch.atleast_1d(rows))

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
        caches = getattr(getattr(self.model, "config", None), "use_cache", False)
        if caches and loader._dataset._named("packed") and _takes(self.model, "use_cache"):
            batch["use_cache"] = False  # With a cache, it would not look at the positions.
        if "labels" not in batch and _trl.is_sft_trainer(self) and not self._has_own_loss():
            raise invalid(
                "SFTTrainer needs the field 'labels', which no collator adds to a Loader's "
                "batches. Make it with chat(), or copy input_ids and pad the copy with -100."
            )
        if loader._dataset._named("targets") == "labels" and self._shifts_labels():
            raise invalid(
                "next_token has shifted the labels, and this model would shift them again. Leave "
                "next_token out, and give the model labels that equal its input_ids."
            )
        name = loader._dataset._named("row_mask")
        if not name:
            return None
        if name not in batch:
            raise dropped_row_mask(name)
        valid = batch[name]
        if getattr(batch.get("labels"), "dtype", None) in (torch.int32, torch.int64):
            batch["labels"][~valid] = _IGNORED_LABEL
        elif not batch.keys().isdisjoint(["labels", *self.label_names]):
            if self._has_own_loss():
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

    def _has_own_loss(self) -> bool:
        return not type(self).compute_loss.__module__.startswith(("transformers.", "trl."))

    def _shifts_labels(self) -> bool:
        """Whether the loss is TRL's, or that of one of transformers' causal language models."""
        causal = getattr(self.model, "loss_type", None) == "ForCausalLM"
        return (
            (causal or _trl.is_sft_trainer(self))
            and not self._has_own_loss()
            and self.compute_loss_func is None
        )

    # No public hook will do. on_save comes after older checkpoints are deleted, and not at all for
    # one that SIGTERM asks for. A subclass may replace save_model().
    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        step, state = self._step_start or (None, {})
        if step != self.state.global_step:  # Otherwise the step's batches have had no effect yet.
            state = self.train_dataset.state_dict()
        name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
        self._files(os.path.join(self._get_output_dir(trial), name)).write(state, **self._run)
        super()._save_checkpoint(model, trial, *args, **kwargs)


class Trainer(LoaderMixin, transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer` with `LoaderMixin`, so that its datasets are Loaders."""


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
