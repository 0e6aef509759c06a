"""The adapters refuse the versions that they are not right for, and serve both Lightnings."""

import importlib
import pickle
import sys

import lightning.pytorch
import pytest
import pytorch_lightning
import transformers
from training import Module, make_loader, passes, weights, write_ids

import infeed
from infeed import _versions
from infeed.lightning import DataModule

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")
PACKAGES = [lightning.pytorch, pytorch_lightning]
packages = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)


def other_than(package):
    return PACKAGES[1 - PACKAGES.index(package)]


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


@pytest.fixture
def import_again(monkeypatch):
    """Imports an adapter as a new program would, until the test ends."""

    def import_again(name):
        for each in "_lightning_base", name:
            monkeypatch.setattr(infeed, each, getattr(infeed, each))
            monkeypatch.delitem(sys.modules, f"infeed.{each}", raising=False)
        return importlib.import_module(f"infeed.{name}")

    return import_again


def model_of(package, **methods):
    """The tests' Module, as a LightningModule of this package."""

    class Model(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.table, self.seen, self.evaluated = Module().table, [], []

    for name in "training_step", "validation_step", "configure_optimizers":
        methods[name] = getattr(Module, name)
    return type("Model", (Model,), methods)()


def trainer_of(package, **options):
    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    return package.Trainer(accelerator="cpu", **dict.fromkeys(quiet, False), **options)


@packages
@pytest.mark.parametrize("other", ["installed", "absent", "too old", "broken"])
def test_either_lightning_trains_and_resumes(
    package, other, file, tmp_path, monkeypatch, import_again
):
    name = other_than(package).__name__
    if other == "absent":
        monkeypatch.setitem(sys.modules, name, None)
    elif other == "too old":
        monkeypatch.setattr(other_than(package), "__version__", "1.9.5")
    elif other == "broken":
        real = importlib.import_module
        monkeypatch.setattr(importlib, "import_module", lambda n: 1 / 0 if n == name else real(n))
    kind = import_again("lightning").DataModule

    def fit(steps, checkpoint=None):
        model, trainer = model_of(package), trainer_of(package, max_steps=steps)
        trainer.fit(model, kind(make_loader(file), make_loader(file)), ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / f"{steps}.ckpt")
        return model

    whole, first, rest = fit(8), fit(2), fit(8, tmp_path / "2.ckpt")
    assert first.seen + rest.seen == whole.seen == passes(make_loader(file), 2)[:8]
    assert weights(rest) == weights(whole)


@packages
@pytest.mark.parametrize(
    "hook", ["on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"]
)
def test_only_a_real_override_takes_the_place_of_the_models_hook(package, hook, file, monkeypatch):
    # Lightning compares the functions' code, which differs if the two packages' versions do.
    monkeypatch.setattr(other_than(package).core.hooks.DataHooks, hook, lambda _, batch, *__: batch)

    def seen(kind):
        model = model_of(
            package, **{hook: lambda _, batch, *__: {"input_ids": batch["labels"] * 0}}
        )
        trainer_of(package, max_steps=1).fit(model, kind(make_loader(file)))
        return model.seen

    overrides = {hook: lambda _, batch, *__: {"input_ids": batch["labels"] * 0 + 7}}
    assert seen(DataModule) == [[0, 0]]
    assert seen(type("Overrides", (DataModule,), overrides)) == [[7, 7]]


@packages
def test_a_data_module_with_a_trainer_can_be_pickled(package):
    data = DataModule()
    data.trainer = trainer_of(package)
    assert isinstance(pickle.loads(pickle.dumps(data)).trainer, package.Trainer)


@packages
@pytest.mark.parametrize(("version", "cause"), [("2.4.0", "miscounts"), ("2.7.0rc0", "is newer")])
def test_another_lightning_is_refused(package, version, cause, file, monkeypatch, import_again):
    name = "lightning" if package is lightning.pytorch else "pytorch-lightning"
    message = f"FailedPrecondition: {name} {version} {cause}.*pip install '{name}>=2.5,<2.7'"
    monkeypatch.setattr(package, "__version__", version)
    model = model_of(package)
    with pytest.raises(infeed.Error, match=message):
        trainer_of(package, max_steps=1).fit(model, DataModule(make_loader(file)))
    assert model.seen == []
    monkeypatch.setitem(sys.modules, other_than(package).__name__, None)
    with pytest.raises(infeed.Error, match=message):
        import_again("lightning")


def test_a_missing_lightning_is_named(monkeypatch, import_again):
    for package in PACKAGES:
        monkeypatch.setitem(sys.modules, package.__name__, None)
    with pytest.raises(ModuleNotFoundError, match="pip install lightning"):
        import_again("lightning")


@pytest.mark.parametrize("version", ["4.56.2", "5.28.0.dev0", "6.0.0"])
def test_another_transformers_is_refused(version, monkeypatch, import_again):
    monkeypatch.setattr(sys.modules["transformers"], "__version__", version)
    with pytest.raises(infeed.Error, match=f"transformers {version} .*'transformers>=4.57,<5.28'"):
        import_again("huggingface")


def test_only_a_newer_version_can_be_allowed(monkeypatch):
    def accepted():
        versions = ["2.4.9", "2.5.0.post0", "2.6.99", "2.10.0", "3.0.0", "unknown"]
        return [each for each in versions if not _versions.LIGHTNING.refusal("lightning", each)]

    monkeypatch.delenv("INFEED_ALLOW_UNTESTED", raising=False)
    assert accepted() == ["2.5.0.post0", "2.6.99"]
    monkeypatch.setenv("INFEED_ALLOW_UNTESTED", "1")
    assert accepted() == ["2.5.0.post0", "2.6.99", "2.10.0", "3.0.0"]


def test_the_newest_versions_accepted_are_those_under_test():
    ranges = [_versions.LIGHTNING] * 2 + [_versions.TRANSFORMERS]
    for package, accepted in zip([*PACKAGES, transformers], ranges, strict=True):
        assert package.__version__.startswith(f"{accepted.newest}.")
