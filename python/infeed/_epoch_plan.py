"""The optimizer steps of each epoch, for a trainer that must know them beforehand."""

import math

from infeed._loader import Loader


class EpochPlan:
    """Counts each epoch by itself, since their lengths may differ.

    Attributes:
        first: The epoch with which training starts or goes on.
        done: How many of its optimizer steps count as made.
    """

    def __init__(self, loader: Loader, accumulation: int, resumed: bool) -> None:
        self._loader = loader
        self._accumulation = accumulation
        self._resumed_batches: dict[int, int] = {}
        self.first = self.done = 0
        if not resumed:
            loader.set_epoch(0)
            return
        self.first = loader.epoch
        left = loader.count(remaining=True)
        if left == 0:
            iter(loader)  # Spends that pass.
            self.first += 1
            return
        # After a change to the run, what is left need not be the end of a whole pass.
        self.done = max(self.steps(self.first) - math.ceil(left / accumulation), 0)
        self._resumed_batches[self.first] = self.done * accumulation + left

    def batches(self, epoch: int) -> int:
        """How many the epoch has, with those that count as done."""
        return self._resumed_batches.get(epoch) or self._loader.count(epoch)

    def steps(self, epoch: int) -> int:
        """Likewise for its optimizer steps, of which the last may have fewer batches."""
        return max(math.ceil(self.batches(epoch) / self._accumulation), 1)

    def steps_until(self, epochs: float) -> int:
        """The steps that are left until so many epochs are done. The last may be a fraction."""
        each = range(self.first, math.ceil(epochs))
        total = sum(math.ceil(min(epochs - epoch, 1) * self.steps(epoch)) for epoch in each)
        return max(total - self.done, 0)

    def epochs_for(self, steps: int) -> int:
        """How many epochs will have begun after so many more steps."""
        epoch, steps = self.first, steps + self.done
        while steps > 0:
            steps -= self.steps(epoch)
            epoch += 1
        return epoch
