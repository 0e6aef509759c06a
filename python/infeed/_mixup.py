"""MixUp and CutMix."""

from typing import Literal, Self

from infeed import _arguments as check
from infeed._stages import Stages


class MixupStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def mixup(
        self,
        field: str,
        labels: str,
        num_classes: int | None = None,
        *,
        alpha: float | None = None,
        cutmix_alpha: float = 0.0,
        p: float = 1.0,
        switch_p: float = 0.5,
        label_smoothing: float = 0.0,
        seed: int = 0,
        layout: Literal["HWC", "CHW"] | None = None,
    ) -> Self:
        """Mixes each image of a batch with the one before it, and their labels likewise.

        It comes after a batching stage. Each batch draws one weight from Beta(alpha, alpha). MixUp
        blends the two images by it. CutMix pastes a box of the other, and weights the labels by the
        areas. A row that `valid` marks as padding, or whose label is -100, takes no part, and its
        label becomes all zeros.

        Args:
            field: Images or clips of one size, as uint8 or floats, in either layout. A callback
                before this must declare its `fields`.
            labels: Indices of classes, [B], or a weight for each class, [B, num_classes]. They
                become float32 [B, num_classes].
            num_classes: Needed for indices.
            alpha: For MixUp. By default it is 1, but MixUp is off if only `cutmix_alpha` is given.
            cutmix_alpha: For CutMix, which is off at 0.
            p: The chance that a batch is mixed at all.
            switch_p: The chance of CutMix, if both are on.
            label_smoothing: The share of each label that is spread evenly over all classes.
            seed: With the epoch and the batch's first record, it fixes the draws.
            layout: For CutMix, if neither an earlier stage nor the shape tells.
        """
        if layout is not None:
            check.choice("layout", check.text("layout", layout), "HWC", "CHW")
        return self._then(
            "mixup",
            field=check.text("field", field),
            labels=check.text("labels", labels),
            num_classes=check.optional("num_classes", num_classes, check.integer),
            alpha=check.optional("alpha", alpha, check.number),
            cutmix_alpha=check.number("cutmix_alpha", cutmix_alpha),
            p=check.number("p", p),
            switch_p=check.number("switch_p", switch_p),
            label_smoothing=check.number("label_smoothing", label_smoothing),
            seed=check.seed(seed),
            layout=layout,
        )
