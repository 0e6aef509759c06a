"""The Hugging Face Trainer resumes at the very next batch, from wherever it saved."""

import json

import numpy as np
import pytest
import torch
import transformers
from training import (
    CASES,
    Trainer,
    counted_loader,
    make_loader,
    make_records,
    mixed_loader,
    passes,
    weights,
    write_ids,
)

import infeed
import infeed.huggingface

lengths = pytest.mark.parametrize("length", ["none", "steps"])


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


@pytest.mark.parametrize(("length", "accumulate"), CASES)
@pytest.mark.parametrize("when", ["steps", "epoch"])
def test_resumes_from_every_checkpoint(file, tmp_path, length, accumulate, when):
    options = {"gradient_accumulation_steps": accumulate}
    options.update(
        {"num_train_epochs": 3} if length != "none" else {"max_steps": 3 * -(-5 // accumulate)}
    )
    loader = make_loader(file, length)
    whole = Trainer(tmp_path, loader, save_strategy=when, save_steps=1, **options)
    whole.train()
    assert whole.seen == passes(make_loader(file, length), 3)
    assert len(whole.saved) == (3 if when == "epoch" else whole.state.global_step)
    for step, done in list(whole.saved.items())[:-1]:
        loader = make_loader(file, length)
        resumed = Trainer(tmp_path / "again", loader, save_strategy="no", **options)
        resumed.train(str(tmp_path / f"checkpoint-{step}"))
        assert resumed.seen == whole.seen[done:], step
        assert weights(resumed.model) == weights(whole.model), step
        assert loader.stats().elements == len(resumed.seen), "Batches were read to skip them."


@pytest.mark.parametrize("accumulate", [1, 2])
def test_goes_by_counted_epochs_of_different_lengths(file, tmp_path, accumulate):
    lengths = [counted_loader(file, 1).count(epoch) for epoch in range(4)]
    assert min(lengths) < lengths[0] < max(lengths)
    options = {"num_train_epochs": 4, "gradient_accumulation_steps": accumulate}
    whole = Trainer(tmp_path, counted_loader(file, 1), save_steps=3 - accumulate, **options)
    whole.train()
    assert whole.seen == passes(counted_loader(file, 1), 4)
    assert whole.state.global_step == whole.state.max_steps and whole.state.epoch == 4
    first_epoch = lengths[0] // accumulate
    for step in 2, first_epoch, first_epoch + 6 // accumulate:  # The last is beyond len().
        loader, done = counted_loader(file, 1), whole.saved[step]
        resumed = Trainer(tmp_path / "again", loader, save_strategy="no", **options)
        resumed.train(str(tmp_path / f"checkpoint-{step}"))
        assert resumed.seen == whole.seen[done:], step
        assert weights(resumed.model) == weights(whole.model), step


@pytest.mark.parametrize(("steps", "more_steps"), [(None, None), (2, 5)])
def test_goes_on_with_what_is_allowed_to_change(tmp_path, steps, more_steps):
    first = Trainer(tmp_path, mixed_loader([1, 1], 6, steps), max_steps=3, save_steps=3)
    first.train()
    limit = {"max_steps": 17} if steps else {"num_train_epochs": 1}
    second = Trainer(tmp_path, mixed_loader([1, 4], 3, more_steps), save_strategy="no", **limit)
    with pytest.raises(infeed.Error, match="allow="):
        second.train(True)
    second.train(True, allow=["weights", "steps", "batch"])
    assert sorted(n for batch in first.seen + second.seen for n in batch) == list(range(60))


class Crashes(transformers.TrainerCallback):
    """In the third optimizer step, when its batches have been fetched."""

    def __init__(self):
        self.steps = 0

    def on_pre_optimizer_step(self, *args, **kwargs):
        self.steps += 1
        if self.steps == 3:
            raise InterruptedError


@lengths
@pytest.mark.parametrize("last_breath", [False, True])
def test_survives_crash_after_crash(file, tmp_path, length, last_breath):
    options = {"max_steps": 9, "gradient_accumulation_steps": 2, "save_total_limit": 1}
    whole = Trainer(tmp_path / "whole", make_loader(file, length), save_strategy="no", **options)
    whole.train()
    for run in range(5):
        loader = make_loader(file, length)
        trainer = Trainer(tmp_path, loader, callbacks=[Crashes()], save_steps=2, **options)
        try:
            trainer.train(resume_from_checkpoint=run > 0)
        except InterruptedError:
            if last_breath:  # As enable_jit_checkpoint does on SIGTERM.
                trainer._save_checkpoint(trainer.model, None)
    assert trainer.state.global_step == 9
    assert trainer.seen == whole.seen[-len(trainer.seen) :]
    if not last_breath:  # The Trainer's own random state has run ahead by then.
        assert weights(trainer.model) == weights(whole.model)


def test_evaluates_and_predicts_from_loaders(file, tmp_path):
    named = {"a": make_loader(file), "b": make_loader(file)}
    options = {"max_steps": 2, "eval_strategy": "steps", "eval_steps": 1, "save_strategy": "no"}
    trainer = Trainer(tmp_path, make_loader(file), named, **options)
    trainer.train()
    assert sum("eval_a_loss" in entry for entry in trainer.state.log_history) == 2
    scores = trainer.evaluate()
    assert (
        scores["eval_a_loss"] == scores["eval_b_loss"] == trainer.evaluate(named["a"])["eval_loss"]
    )
    labels = trainer.predict(named["a"]).label_ids[:, 0].tolist()
    assert labels == [n for batch in passes(make_loader(file), 1) for n in batch]
    assert trainer.predict([{"input_ids": [1, 2]}] * 3).predictions.shape == (3, 2, 64)


def test_rows_of_padding_never_count_as_data(file, tmp_path):
    def predict(batches, strict=False):
        trainer = Trainer(tmp_path, None)
        if strict:
            forward = trainer.model.forward
            trainer.model.forward = lambda input_ids, labels: forward(input_ids, labels=labels)
            trainer.model_accepts_loss_kwargs = False
        return trainer.predict(infeed.Loader(batches, framework="torch")).label_ids[:, 0].tolist()

    batches = make_records(file, False).batch(4, valid="valid")
    assert predict(batches.rename({"valid": "real"})) == list(range(10))
    assert predict(batches, strict=True) == list(range(10))
    with pytest.raises(infeed.Error, match="dropped the field 'valid'"):
        predict(batches.select("input_ids", "labels"))


@pytest.mark.parametrize("options", [{}, {"valid": "valid"}])
def test_a_short_batch_weighs_less_in_the_loss(file, tmp_path, options):
    records = make_records(file, False)
    trainer = Trainer(tmp_path, None, include_for_metrics=["loss"])
    trainer.compute_metrics = lambda got: {"losses": len(got.losses)}
    whole = trainer.evaluate(infeed.Loader(records.batch(10), framework="torch"))
    parts = trainer.evaluate(infeed.Loader(records.batch(9, **options), framework="torch"))
    assert parts["eval_loss"] == pytest.approx(whole["eval_loss"], rel=1e-5)
    assert (parts["eval_losses"], trainer.args.per_device_eval_batch_size) == (10, 8)


class Regression(torch.nn.Module):
    """Exact on its data, and off by one on padding."""

    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.ones(()))

    def forward(self, x, labels):
        errors = (x + self.bias - labels).square()
        return {"loss": errors.mean(), "errors": errors}


def test_labels_that_cannot_be_masked_are_heeded_or_refused(tmp_path):
    class Heeds(infeed.huggingface.Trainer):
        def compute_loss(self, model, inputs, *args, **kwargs):
            outputs = model(inputs["x"], inputs["labels"])
            return outputs["errors"][inputs["valid"]].mean(), outputs

    def loss(kind):
        x = np.arange(5, dtype=np.float32)
        batches = infeed.from_arrays({"x": x, "labels": x + 1}).batch(4, valid="valid")
        trainer = kind(Regression(), transformers.TrainingArguments(tmp_path, use_cpu=True))
        return trainer.evaluate(infeed.Loader(batches, framework="torch"))["eval_loss"]

    assert loss(Heeds) == 0
    with pytest.raises(infeed.Error, match=r"padding would count in the loss.*'valid'"):
        loss(infeed.huggingface.Trainer)


def test_packed_rows_with_a_mask_of_ones_are_refused(tmp_path):
    ids = np.arange(12).reshape(6, 2)
    records = infeed.from_arrays({"input_ids": ids, "labels": ids, "attention_mask": ids * 0 + 1})

    def train(*fields):
        pad = {name: -100 if name == "labels" else 0 for name in fields}
        rows = records.select(*fields).pack(
            fields, 4, split=True, pad=pad, positions="position_ids"
        )
        loader = infeed.Loader(rows.batch(3), framework="torch")
        return Trainer(tmp_path, loader, max_steps=1, save_strategy="no").train().global_step

    with pytest.raises(infeed.Error, match=r"attention_mask would let.*position_ids"):
        train("input_ids", "labels", "attention_mask")
    assert train("input_ids", "labels") == 1


def test_a_checkpoint_without_a_fitting_position_is_refused(file, tmp_path):
    def resume(path=file, **options):
        trainer = Trainer(tmp_path, make_loader(path), max_steps=3, save_strategy="no", **options)
        trainer.train(True)
        return trainer.seen

    with pytest.raises(ValueError, match="No valid checkpoint"):
        resume()
    Trainer(tmp_path, make_loader(file), max_steps=1).train()
    with pytest.raises(infeed.Error, match="FailedPrecondition"):
        resume(write_ids(tmp_path / "other", range(12)))
    state = tmp_path / "checkpoint-1" / "infeed_state_0.json"
    state.write_text(json.dumps({**json.loads(state.read_text()), "world": 2}))
    with pytest.raises(infeed.Error, match=r"NotFound.*infeed_state_1\.json"):
        resume()
    state.with_name("infeed_state_1.json").write_text(state.read_text())
    with pytest.raises(infeed.Error, match="of 2 processes, but this run has 1"):
        resume()
    state.write_text(json.dumps({**json.loads(state.read_text()), "version": 2}))
    with pytest.raises(infeed.Error, match="version 2, but this release reads only 1"):
        resume()
    state.write_text("{")
    with pytest.raises(infeed.Error, match=r"DataLoss.*infeed_state_0\.json"):
        resume()
    state.unlink()
    with pytest.raises(infeed.Error, match=r"NotFound.*ignore_data_skip"):
        resume()
    assert resume(ignore_data_skip=True) == passes(make_loader(file), 1)[:2]


def test_mistakes_are_named(file, tmp_path):
    with pytest.raises(TypeError, match="train_dataset must be a Loader, not list"):
        Trainer(tmp_path, [1])
    with pytest.raises(infeed.Error, match="framework='torch', not 'numpy'"):
        Trainer(tmp_path, infeed.Loader(infeed.read_tfrecord(file)), max_steps=1)
    with pytest.raises(infeed.Error, match="batch_eval_metrics"):
        Trainer(tmp_path, None, batch_eval_metrics=True).evaluate(make_loader(file))


def test_packed_documents_do_not_see_each_other(tmp_path):
    ids = np.arange(1, 13).reshape(4, 3)
    records = infeed.from_arrays({"input_ids": ids, "labels": ids * [0, 1, 1] - [100, 0, 0]})
    pad = {"input_ids": 0, "labels": -100}
    packed = records.pack(list(pad), 6, split=False, pad=pad, positions="position_ids")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=16, num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    trainer = infeed.huggingface.Trainer(
        transformers.LlamaForCausalLM(config),
        transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[]),
    )
    apart, together = (
        trainer.evaluate(infeed.Loader(rows.batch(4), framework="torch"))["eval_loss"]
        for rows in (records, packed)
    )
    assert together == pytest.approx(apart, rel=1e-5)


def test_data_seed_is_heeded_unless_the_checkpoints_run_ignored_it(file, tmp_path):
    def seen(folder, data_seed, resume=False, steps=5):
        trainer = Trainer(
            tmp_path / folder, make_loader(file), max_steps=steps, data_seed=data_seed
        )
        trainer.train(resume)
        return trainer.seen

    unseeded = passes(make_loader(file), 2)
    seeded = passes(
        infeed.Loader(make_records(file, False).shuffle(100, seed=8).batch(2), framework="torch"), 2
    )
    assert seen("new", 7, steps=2) + seen("new", 7, True, 10) == seeded != unseeded
    with pytest.raises(infeed.Error, match="data_seed is 9, but the checkpoint's run had 7"):
        seen("new", 9, True, 12)

    seen("old", None, steps=2)
    path = tmp_path / "old/checkpoint-2/infeed_state_0.json"
    saved = json.loads(path.read_text())
    del saved["data_seed"]
    path.write_text(json.dumps(saved))
    assert seen("old", 7, True, 4) + seen("old", 7, True, 10) == unseeded[2:]


@pytest.mark.parametrize("accumulate", [2, 3])
def test_callbacks_see_each_step_and_epoch(file, tmp_path, accumulate):
    class Notes(transformers.TrainerCallback):
        def on_step_begin(self, args, state, *_, **__):
            events.append("begin")

        def on_step_end(self, args, state, *_, **__):
            events.append(round(state.epoch, 6))

        def on_epoch_end(self, args, state, *_, **__):
            events.append("end")

    def run(checkpoint=None):
        events.clear()
        options = {"num_train_epochs": 2, "gradient_accumulation_steps": accumulate}
        loader = make_loader(file, "arrays")
        Trainer(tmp_path, loader, callbacks=[Notes()], save_steps=1, **options).train(checkpoint)
        return events

    events, expected = [], []
    for epoch in 0, 1:
        for done in *range(accumulate, 5, accumulate), 5:
            expected += ["begin", round(epoch + done / 5, 6)]
        expected.append("end")
    assert run() == expected
    assert run(str(tmp_path / "checkpoint-1")) == expected[2:]
    assert run(True) == [], "The run had finished."


def test_a_shard_of_another_layout_is_refused(file, tmp_path):
    half = infeed.Loader(make_records(file, False).shard(0, 2).batch(2), framework="torch")
    with pytest.raises(infeed.Error, match=r"shard\(0, 2\).*data-parallel rank 0 of 1"):
        Trainer(tmp_path, half, max_steps=1).train()
