"""Lightning resumes at the very next batch, from wherever it saved."""

import pickle

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from training import (
    CASES,
    Module,
    SaveEverywhere,
    counted_loader,
    fit,
    lightning_trainer,
    make_loader,
    mixed_loader,
    passes,
    weights,
    write_ids,
)

import infeed
from infeed.lightning import DataModule

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
lengths = pytest.mark.parametrize("length", ["none", "steps"])


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


@pytest.mark.parametrize(("length", "accumulate"), CASES)
@pytest.mark.parametrize("limit", ["max_epochs", "max_steps"])
@pytest.mark.parametrize("validate", [False, True], ids=["", "validate"])
def test_resumes_from_every_hook(file, tmp_path, length, accumulate, limit, validate):
    def data():
        return DataModule(make_loader(file, length), make_loader(file) if validate else None)

    per_epoch = -(-(3 if length == "steps" else 5) // accumulate)
    options = {limit: 3 if limit == "max_epochs" else 3 * per_epoch}
    options.update(accumulate_grad_batches=accumulate, num_sanity_val_steps=0)
    saver = SaveEverywhere(tmp_path)
    whole = fit(data(), callbacks=[saver], **options)
    assert whole.seen == passes(make_loader(file, length), 3)
    for checkpoint, done in saver.saved:
        resumed = fit(data(), checkpoint, **options)
        assert resumed.seen == whole.seen[done:], checkpoint.name
        assert weights(resumed) == weights(whole), checkpoint.name


@pytest.mark.parametrize("accumulate", [1, 2])
def test_goes_by_counted_epochs_of_different_lengths(file, tmp_path, accumulate):
    options = {"max_epochs": 4, "accumulate_grad_batches": accumulate}
    saver = SaveEverywhere(tmp_path)
    whole = fit(DataModule(counted_loader(file, 1)), callbacks=[saver], **options)
    assert whole.seen == passes(counted_loader(file, 1), 4)
    for checkpoint, done in saver.saved:
        resumed = fit(DataModule(counted_loader(file, 1)), checkpoint, **options)
        assert resumed.seen == whole.seen[done:], checkpoint.name
        assert weights(resumed) == weights(whole), checkpoint.name


@pytest.mark.parametrize(("steps", "more_steps"), [(None, None), (2, 5)])
def test_goes_on_with_what_is_allowed_to_change(tmp_path, steps, more_steps):
    saver = SaveEverywhere(tmp_path)
    first = fit(DataModule(mixed_loader([1, 1], 6, steps)), callbacks=[saver], max_steps=3)
    checkpoint = [path for path, _ in saver.saved if "batch_end" in path.name][-1]
    loader = mixed_loader([1, 4], 3, more_steps)
    limit = {"max_steps": 17} if steps else {"max_epochs": 1}
    with pytest.raises(infeed.Error, match="allow="):
        fit(DataModule(loader), checkpoint, **limit)
    second = fit(DataModule(loader, allow=["weights", "steps", "batch"]), checkpoint, **limit)
    assert sorted(n for batch in first.seen + second.seen for n in batch) == list(range(60))


@lengths
@pytest.mark.parametrize(
    "options",
    [
        {"limit_train_batches": 2},
        {"reload_dataloaders_every_n_epochs": 1},
        {"val_check_interval": 2, "accumulate_grad_batches": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_resumes_under_other_options(file, tmp_path, length, options):
    def data():
        return DataModule(make_loader(file, length), make_loader(file))

    loader = make_loader(file, length)
    expected = []
    for _ in range(3):
        for n, batch in enumerate(loader, 1):
            expected.append(batch["input_ids"][:, 0].tolist())
            if n == options.get("limit_train_batches"):
                break
    saver = SaveEverywhere(tmp_path)
    whole = fit(data(), callbacks=[saver], max_epochs=3, **options)
    assert whole.seen == expected
    for checkpoint, done in saver.saved:
        resumed = fit(data(), checkpoint, max_epochs=3, **options)
        assert resumed.seen == whole.seen[done:], checkpoint.name
        assert weights(resumed) == weights(whole), checkpoint.name


@lengths
@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"save_on_exception": True}], ids=str)
def test_survives_crash_after_crash_with_model_checkpoint(file, tmp_path, length, accumulate, when):
    class Crashes(Module):
        def training_step(self, batch, index):
            if len(self.seen) == 3:
                raise InterruptedError
            return super().training_step(batch, index)

    options = {"max_epochs": 3, "accumulate_grad_batches": accumulate}
    whole = fit(DataModule(make_loader(file, length)), **options)
    seen, checkpoint = [], None
    for _ in whole.seen:
        module = Crashes()
        saver = ModelCheckpoint(tmp_path, save_last=True, enable_version_counter=False, **when)
        try:
            data = DataModule(make_loader(file, length))
            fit(data, checkpoint, module, callbacks=[saver], enable_checkpointing=True, **options)
            break
        except InterruptedError:
            checkpoint = tmp_path / "last.ckpt"
        finally:
            seen += module.seen[: module.stepped]
    assert seen == whole.seen
    assert weights(module) == weights(whole)


@lengths
def test_goes_on_after_max_steps(file, tmp_path, length):
    expected = passes(make_loader(file, length), 3)
    data, module = DataModule(make_loader(file, length)), Module()
    trainer = lightning_trainer(max_steps=2)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "end.ckpt")
    resumed = fit(DataModule(make_loader(file, length)), tmp_path / "end.ckpt", max_steps=8)
    assert resumed.seen == expected[2:8]
    assert fit(data, max_steps=6).seen == expected[2:8]


def test_a_finished_run_can_be_given_more_epochs(file, tmp_path):
    checkpoint = None
    seen = []
    for epochs in (1, 3):
        model, trainer = Module(), lightning_trainer(max_epochs=epochs)
        train_loader, val_loader = make_loader(file), make_loader(file)
        data = infeed.lightning.DataModule(train=train_loader, val=val_loader)
        trainer.fit(model, data, ckpt_path=checkpoint)
        checkpoint = tmp_path / "end.ckpt"
        trainer.save_checkpoint(checkpoint)
        seen += model.seen
    assert seen == passes(make_loader(file), 3)


def test_every_evaluation_reads_the_same_batches(file):
    first = passes(make_loader(file), 1)
    data = DataModule(*(make_loader(file) for _ in range(4)))
    module = fit(data, max_epochs=2)
    assert module.evaluated == first[:2] + first * 2  # The sanity check takes two.
    module.evaluated.clear()
    lightning_trainer().test(module, data, verbose=False)
    lightning_trainer().predict(module, data)
    assert module.evaluated == first * 2


def loader_of_rank(rank, world):
    raise LookupError(rank, world)


def test_loaders_are_made_in_the_process_that_trains():
    data = pickle.loads(pickle.dumps(DataModule(loader_of_rank)))
    with pytest.raises(LookupError, match=r"\(0, 1\)"):
        fit(data, max_epochs=1)


def test_a_checkpoint_of_other_data_or_ranks_is_refused(file, tmp_path):
    saver = SaveEverywhere(tmp_path)
    fit(DataModule(make_loader(file)), callbacks=[saver], max_steps=1)
    path = saver.saved[1][0]
    other = make_loader(write_ids(tmp_path / "other", range(12)))
    with pytest.raises(infeed.Error, match="FailedPrecondition"):
        fit(DataModule(other), path, max_steps=3)
    checkpoint = torch.load(path)
    checkpoint["DataModule"]["ranks"] *= 2
    torch.save(checkpoint, path)
    with pytest.raises(infeed.Error, match="of 2 processes, but this run has 1"):
        fit(DataModule(make_loader(file)), path, max_steps=3)


def test_mistakes_are_named(file):
    class TakesIterator(Module):
        def training_step(self, dataloader_iter):
            raise AssertionError

    with pytest.raises(TypeError, match="train must be a Loader, not Dataset"):
        DataModule(infeed.read_tfrecord(file))
    with pytest.raises(infeed.Error, match="val must be a Loader with framework='torch'"):
        DataModule(val=infeed.Loader(infeed.read_tfrecord(file)))
    with pytest.raises(infeed.Error, match=r"bare Loader.*DataModule\(loader\)"):
        fit(make_loader(file), max_epochs=1)
    with pytest.raises(infeed.Error, match=r"Unimplemented.*dataloader_iter"):
        fit(DataModule(make_loader(file)), module=TakesIterator(), max_epochs=1)


def test_a_checkpoint_of_a_later_release_is_refused(file):
    with pytest.raises(infeed.Error, match="version 2, but this release reads only 1"):
        DataModule(make_loader(file)).load_state_dict({"version": 2, "ranks": []})


def test_a_shard_of_another_layout_is_refused():
    half = infeed.Loader(infeed.from_arrays({"n": [1, 2]}).shard(0, 2).batch(1), framework="torch")
    with pytest.raises(infeed.Error, match=r"shard\(0, 2\).*data-parallel rank 0 of 1"):
        fit(DataModule(half), max_epochs=1)
