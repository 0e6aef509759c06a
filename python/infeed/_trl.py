"""Gets Loaders past the constructor of TRL's SFTTrainer, which takes only `datasets` objects."""

from collections.abc import Callable
from typing import Any

from infeed._adapters import as_loader
from infeed._error import invalid
from infeed._loader import Loader

_POSITIONAL = "model", "args", "data_collator", "train_dataset", "eval_dataset"

# Options that TRL applies while it prepares a dataset, and the stage that does their work.
_PREPARATION = {
    "packing": "pack(), with positions='position_ids'",
    "eval_packing": "pack(), with positions='position_ids'",
    "padding_free": "pack(), with positions='position_ids'",
    "assistant_only_loss": "chat(), whose labels hold only the assistant's turns",
    "completion_only_loss": "chat(), or labels of -100 for the prompt",
    "formatting_func": "map() or chat()",
}


def is_sft_trainer(trainer: object) -> bool:
    """Whether it is one, without importing TRL."""
    kinds = type(trainer).__mro__
    return any(
        each.__module__.startswith("trl.") and each.__name__ == "SFTTrainer" for each in kinds
    )


def construct(
    trainer: Any, init: Callable[..., None], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Calls `init` with one row in the place of each Loader, and then gives it the Loaders."""
    import datasets

    given = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    train, evaluated = as_loader(given.get("train_dataset")), given.get("eval_dataset")
    if not isinstance(train, Loader):
        init(*args, **kwargs)  # The mixin or TRL refuses it.
        return
    for option, stage in _PREPARATION.items():
        if given.get(option) or getattr(given.get("args"), option, None):
            raise invalid(
                f"{option} would do nothing, since a Loader's batches reach the model as they "
                f"are. Leave it out, and give the Dataset {stage}."
            )

    def stand_in(dataset: Any) -> Any:
        if isinstance(dataset, dict):
            return {name: stand_in(each) for name, each in dataset.items()}
        if isinstance(as_loader(dataset), Loader):
            return datasets.Dataset.from_dict({"input_ids": [[0, 0]], "labels": [[0, 0]]})
        return dataset

    def put_back(original: Any, prepared: Any) -> Any:
        if isinstance(original, dict):
            return {name: put_back(each, prepared[name]) for name, each in original.items()}
        return original if isinstance(as_loader(original), Loader) else prepared

    given.update(train_dataset=stand_in(train), eval_dataset=stand_in(evaluated))
    leading = [given.pop(name) for name in _POSITIONAL[: len(args)]]
    init(*leading, *args[len(leading) :], **given)
    trainer.train_dataset = train
    trainer.eval_dataset = put_back(evaluated, trainer.eval_dataset)
