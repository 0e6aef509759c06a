"""Tells the Hugging Face Trainer where epochs end, since only the Loader knows.

The Trainer reckons its place in the data from its step count, in private code that changes from
version to version. So it is told to skip nothing, and that an epoch could last as long as the run.
The feed ends each epoch with the Loader's pass, and keeps the count of epochs itself.
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import transformers

from infeed._epoch_plan import EpochPlan
from infeed._loader import Loader
from infeed._versions import is_older

# Before this version, the optimizer does not step after a pass's last, short group of batches.
_STEPS_AFTER_SHORT_GROUPS = "5.27.1"


class Feed(transformers.TrainerCallback):  # type: ignore[misc]
    """The batches of one call of `train`, and the first of its callbacks.

    Attributes:
        saved: The TrainerState of the checkpoint, if there is one.
        resumed: Whether the Loader has that checkpoint's position.
        spare_steps: Once the ranks or the pipeline have changed, steps no longer count epochs.
            Then this is how far a pass may outlast its estimate.
        plan: The steps of each epoch, if len() does not tell.
    """

    def __init__(
        self, loader: Loader, args: Any, prepare: Callable[[Loader, dict[str, Any]], object]
    ) -> None:
        self.saved: Any = None
        self.resumed = False
        self.spare_steps = 0
        self.plan: EpochPlan | None = None
        self._loader = loader
        self._args = args
        self._prepare = prepare
        self._accumulation: int = args.gradient_accumulation_steps
        self._ignore_data_skip: bool = args.ignore_data_skip
        self._epochs = sys.maxsize if args.max_steps > 0 else math.ceil(args.num_train_epochs)
        self._epoch = 0
        self._done = 0  # Batches of this epoch, with those before the checkpoint.
        self._given = 0  # Those of them that this run has fetched.
        self._sync_at: int | None = None  # The value of `_given` at the end of a short group.
        self._started = False

    def __len__(self) -> int:
        """This epoch's batches, or a few more. Versions before 5.3 ask anew for each epoch."""
        if self.plan is not None:
            return self.plan.batches(self._epoch)
        spare = self.spare_steps if self._done else 0
        return self._loader._len_in_any_run() + spare * self._accumulation

    def __iter__(self) -> Iterator[dict[str, Any]]:
        may_be_spent, self._started = self.resumed and not self._started, True
        for batch in self._one_pass():
            may_be_spent = False
            yield batch
        # The checkpoint followed a pass's last batch, and an empty epoch would end the training.
        if may_be_spent:
            if self._done:
                self._epoch, self._done = self._epoch + 1, 0
            if self._epoch < self._epochs:
                yield from self._one_pass()

    def _one_pass(self) -> Iterator[dict[str, Any]]:
        for batch in self._loader:
            self._prepare(self._loader, batch)
            self._done += 1
            self._given += 1
            yield batch

    def schedule(self, epochs: int, max_steps: int) -> tuple[int, int]:
        """Corrects the Trainer's own reckoning of these two, and finds the place in the epochs."""
        args, step = self._args, self.saved.global_step if self.saved else 0
        length = self._loader._length()
        per_epoch = max(math.ceil((length or 0) / self._accumulation), 1)
        if self.plan is not None:
            self._epoch, steps = self.plan.first, self.plan.done
            if args.max_steps > 0:
                epochs = self.plan.epochs_for(max_steps - step)
            else:
                max_steps = step + self.plan.steps_until(args.num_train_epochs)
        elif length is None:
            self._epoch = self._loader.epoch
            steps = int(self.resumed and self.saved.epoch > self._epoch)
        elif self.spare_steps and self._loader._steps is None:
            self._epoch = self._loader.epoch
            part = min(self.saved.epoch - self._epoch, 1)
            steps = max(int(part * per_epoch), 1) if part > 0 else 0
            if args.max_steps > 0:
                epochs = self._epoch + 1 + math.ceil((max_steps - step) / per_epoch)
            else:
                left = math.ceil((args.num_train_epochs - self._epoch) * per_epoch) - steps
                max_steps = step + left + self.spare_steps
        else:
            self._epoch, steps = divmod(step, per_epoch)
        self._done = steps * self._accumulation if self.resumed else 0
        args.ignore_data_skip = True  # Until training begins.
        return epochs if step < max_steps and self._epoch < self._epochs else 0, max_steps

    def fetched_group(self, size: int, control: Any) -> None:
        """Has the optimizer step after these batches, or the epoch end if there are none."""
        if size == 0:
            control.should_epoch_stop = True
        elif size < self._accumulation and is_older(
            transformers.__version__, _STEPS_AFTER_SHORT_GROUPS
        ):
            # It steps when this argument divides the epoch's batches so far. The first batch of a
            # group must see a divisor of those before it, or on_step_begin would not be called.
            self._sync_at = self._given
            if size == 1:
                self._args.gradient_accumulation_steps = 1

    def restore_arguments(self) -> None:
        """Puts back the user's values."""
        self._args.ignore_data_skip = self._ignore_data_skip
        self._args.gradient_accumulation_steps = self._accumulation
        self._sync_at = None

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.restore_arguments()

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        if self._sync_at is not None:
            self._args.gradient_accumulation_steps = self._sync_at

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._sync_at is not None:
            self.restore_arguments()

    def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        length = self._loader._length() if self.plan is None else self.plan.batches(self._epoch)
        length = length or state.max_steps * self._accumulation
        state.epoch = self._epoch + min(self._done / length, 1)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._epoch, self._done, self._given = self._epoch + 1, 0, 0
        if self._epoch >= self._epochs:
            control.should_training_stop = True
