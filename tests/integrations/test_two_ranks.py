"""With two processes, neither adapter shards again, and each process gets its own state back.

With shard(), a run that one process began goes on in two, and then in one again. The test runs
this file as the two.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
import torch
import transformers
from training import (
    SaveEverywhere,
    Trainer,
    fit,
    make_loader,
    make_records,
    passes,
    weights,
    write_ids,
)

import infeed
from infeed.lightning import DataModule

RECORDS = 46
KINDS = [(adapter, length) for adapter in ("lightning", "huggingface") for length in (False, True)]


@pytest.mark.filterwarnings("error:.*your dataloader is not resumable")
def test_each_rank_resumes_its_own_data_and_ranks_can_change(tmp_path):
    write_ids(tmp_path / "all", range(RECORDS))
    first = [run_leg(tmp_path, *kind, 0) for kind in KINDS]
    run_two_ranks(tmp_path)
    second = [json.loads((tmp_path / f"seen-{rank}").read_text()) for rank in (0, 1)]
    for kind, one, two, other in zip(KINDS, first, *second, strict=True):
        seen = one + two + other + run_leg(tmp_path, *kind, 2)
        assert sorted(seen[:RECORDS]) == list(range(RECORDS)), kind
        assert sorted(seen[RECORDS:]) == list(range(RECORDS)), kind


class StopAtStep(lightning.Callback):
    def __init__(self, step, path):
        self.step, self.path = step, path

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            trainer.save_checkpoint(self.path)
            trainer.should_stop = True


class StopTrainerAtStep(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.step:
            control.should_save = control.should_training_stop = True


def run_leg(folder, adapter, length, leg):
    """Returns the ids trained on. Two legs end in epoch 0, and the third after epoch 1."""
    ds = make_records(folder / "all", length).shard(int(os.environ.get("RANK", 0)), 1 + leg % 2)
    loader = infeed.Loader(ds.shuffle(8).batch(2), framework="torch", even="stop")
    assert (loader._length() is not None) == length
    folder /= f"{adapter}-{length}"
    start, stop = [None, 14, 16, 100][leg : leg + 2]
    checkpoint = start and str(folder / f"checkpoint-{start}")
    if adapter == "lightning":
        options = {"strategy": "ddp", "devices": 2} if leg == 1 else {}
        callbacks = [StopAtStep(stop, folder / f"checkpoint-{stop}")]
        run = fit(DataModule(loader), checkpoint, callbacks=callbacks, max_epochs=2, **options)
    else:
        # 16 steps take 36 records, and 28 more take the other 56.
        options = {"num_train_epochs": 2} if length else {"max_steps": 44}
        options.update({"ddp_backend": "gloo"} if leg == 1 else {})
        run = Trainer(folder, loader, callbacks=[StopTrainerAtStep(stop)], **options)
        run.train(checkpoint)
    return [n for batch in run.seen for n in batch]


def run_two_ranks(tmp_path):
    ranks = []
    try:
        for rank in "01":
            env = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
            env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
            env.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # Unused: they meet in a file.
            ranks.append(
                subprocess.Popen([sys.executable, __file__, tmp_path], env=os.environ | env)
            )
        assert [process.wait(300) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


def check_lightning(folder, file):
    def data():
        return DataModule(lambda rank, world: make_loader(file.with_name(f"ids-{rank}-of-{world}")))

    options = {"strategy": "ddp", "devices": 2, "max_epochs": 2}
    saver = SaveEverywhere(folder)
    whole = fit(data(), callbacks=[saver], **options)
    assert whole.seen == passes(make_loader(file), 2)
    checkpoint, done = saver.saved[5]
    resumed = fit(data(), checkpoint, **options)
    assert (done, resumed.seen) == (3, whole.seen[3:])
    assert weights(resumed) == weights(whole)


def check_huggingface(folder, file):
    options = {"max_steps": 10, "ddp_backend": "gloo"}
    whole = Trainer(folder, make_loader(file), save_steps=3, **options)
    assert whole.args.world_size == 2
    whole.train()
    assert whole.seen == passes(make_loader(file), 2)
    torch.distributed.barrier()
    resumed = Trainer(folder, make_loader(file), save_strategy="no", **options)
    resumed.train(str(folder / "checkpoint-3"))
    assert resumed.seen == whole.seen[3:]
    assert weights(resumed.model) == weights(whole.model)


def check_huggingface_evaluation(folder, rank):
    """The ranks' batches differ in their rows, and some hold only padding."""
    ds = make_records(write_ids(folder / f"nine-{rank}", range(9)), True).shard(rank, 2)
    options = {"ddp_backend": "gloo", "save_strategy": "no", "include_for_metrics": ["inputs"]}
    padded = infeed.Loader(ds.batch(2, valid="valid"), framework="torch", even="pad")
    trainer = Trainer(folder, padded, **options)
    trainer.compute_metrics = lambda got: {"rows": [len(got.predictions), len(got.inputs)]}
    for loader in padded, infeed.Loader(ds.batch(3), framework="torch", even="stop"):
        predicted = trainer.predict(loader)
        assert sorted(predicted.label_ids[:, 0]) == list(range(9))
        assert predicted.metrics["test_rows"] == [9, 9]

    def loss(pad):
        batches = ds.batch(2, valid="valid").map(lambda batch: fill_labels(batch, pad))
        loader = infeed.Loader(batches, framework="torch", even="pad")
        trainer = Trainer(folder, loader, num_train_epochs=1, **options)
        return trainer.train().training_loss, trainer.evaluate(loader)["eval_loss"]

    assert loss(0) == loss(7)


def fill_labels(batch, value):
    batch["labels"][~batch["valid"]] = value
    return batch


def main():
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    file = write_ids(folder / f"ids-{rank}-of-2", range(rank, 20, 2))
    check_lightning(folder, file)
    check_huggingface(folder, file)
    check_huggingface_evaluation(folder, rank)
    seen = [run_leg(folder, *kind, 1) for kind in KINDS]
    (folder / f"seen-{rank}").write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
