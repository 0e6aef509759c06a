"""Trains on two processes, kills them, resumes and evaluates. Each writes down what it saw.

    python killed_runs.py FOLDER KIND...

The processes are forks of this one, which imports the frameworks once for all of them.
"""

import gc
import hashlib
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import accelerate
import numpy as np
import tokenizers
import torch
import transformers
import trl

import infeed
import infeed.accelerate
import infeed.huggingface

RECORDS = 26  # With `even="pad"`, 7 batches on each rank, so a pass ends in a short accumulation.
EVALUATED = 9
# Optimizer steps. The checkpoint before the first is within a pass, and the next at its end.
KILLED_AT = 4, 5
STEPS = 10
PAD = {"input_ids": 0, "labels": -100}


class SFTTrainer(infeed.huggingface.LoaderMixin, trl.SFTTrainer):
    pass


def write_data(folder):
    for name, count in ("train", RECORDS), ("eval", EVALUATED):
        rows = ([n + 1] * (2 + n % 3) for n in range(count))
        lines = (json.dumps({"input_ids": row, "labels": row}) + "\n" for row in rows)
        (folder / f"{name}.jsonl").write_text("".join(lines))


def make_loader(folder, name, *shard):
    """It has no len()."""
    records = infeed.read_jsonl(folder / f"{name}.jsonl").shard(*shard).shuffle(8)
    masks = {"input_ids": "attention_mask"}
    batches = records.batch(2, pad=PAD, masks=masks, valid="valid")
    return infeed.Loader(batches, framework="torch", even="pad")


def make_model():
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=32, num_hidden_layers=1, attention_dropout=0.3, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def digest(model):
    values = [each.numpy() for each in model.state_dict().values()]
    assert all(np.isfinite(each).all() for each in values)
    return hashlib.sha256(b"".join(each.tobytes() for each in values)).hexdigest()


def ids_of(batch):
    return [n for n in batch["input_ids"][:, 0].tolist() if n]


def die():
    torch.distributed.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


class Watches(transformers.TrainerCallback):
    """Kills the process just before an optimizer step."""

    def __init__(self, kill_at):
        self.kill_at = kill_at
        self.begun = 0

    def on_step_begin(self, *args, **kwargs):
        self.begun += 1

    def on_pre_optimizer_step(self, args, state, *_, **__):
        if state.global_step + 1 == self.kill_at:
            die()


def make_trainer(kind, folder, run, loader, **options):
    options = {"use_cpu": True, "ddp_backend": "gloo", "report_to": [], "bf16": False} | options
    options.update(disable_tqdm=True, learning_rate=0.01, max_steps=STEPS, save_steps=1)
    given = {"train_dataset": loader, "eval_dataset": make_loader(folder, "eval")}
    if kind == "trainer":
        arguments = transformers.TrainingArguments(str(folder / run), **options)
        return infeed.huggingface.Trainer(make_model(), arguments, **given)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0, "end": 1}, "pad"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="pad", eos_token="end"
    )
    arguments = trl.SFTConfig(str(folder / run), **options)
    return SFTTrainer(make_model(), arguments, processing_class=tokenizer, **given)


def train_with_trainer(kind, folder, run, resume, kill_at):
    loader, seen, watches = make_loader(folder, "train"), [], Watches(kill_at)
    trainer = make_trainer(kind, folder, run, loader, gradient_accumulation_steps=2, data_seed=5)
    trainer.add_callback(watches)
    step = trainer.training_step
    trainer.training_step = lambda *args: (seen.append(ids_of(args[1])), step(*args))[1]
    trainer.train(resume)
    assert resume or watches.begun == STEPS
    assert (trainer.args.gradient_accumulation_steps, trainer.args.ignore_data_skip) == (2, False)
    return {"seen": seen, "weights": digest(trainer.model)}


def evaluate_with_trainer(kind, folder):
    trainer = make_trainer(kind, folder, "evaluation", make_loader(folder, "train"))
    trainer.compute_metrics = lambda got: {"ids": sorted(got.label_ids[:, 0].tolist())}
    found = {
        "own": trainer.evaluate()["eval_ids"],
        "given": trainer.evaluate({"a": make_loader(folder, "eval")})["eval_a_ids"],
    }
    trainer.get_tp_size = lambda: 2  # As if the two processes held halves of one model.
    found["one model"] = trainer.evaluate(make_loader(folder, "eval"))["eval_ids"]
    spelled_out = make_loader(folder, "eval", torch.distributed.get_rank(), 2)
    return {"ids": found, "refusal": refusal(lambda: trainer.evaluate(spelled_out))}


def make_accelerator(**options):
    seed = accelerate.DataLoaderConfiguration(data_seed=5)
    return infeed.accelerate.Accelerator(cpu=True, dataloader_config=seed, **options)


def train_with_accelerate(kind, folder, run, resume, kill_at):
    model, loader, checkpoint = make_model(), make_loader(folder, "train"), folder / run
    optimizer, seen = torch.optim.Adam(model.parameters(), 0.01), []
    accelerator = make_accelerator(gradient_accumulation_steps=2)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    if resume:
        accelerator.load_state(checkpoint)
    for _ in range(loader.epoch, 3):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch, num_items_in_batch=8).loss)
                optimizer.step()
                optimizer.zero_grad()
            seen.append(ids_of(batch))
            if accelerator.sync_gradients:
                if int(optimizer.state_dict()["state"][0]["step"]) == kill_at:
                    die()
                accelerator.save_state(checkpoint)
    return {"seen": seen, "weights": digest(model)}


def evaluate_with_accelerate(kind, folder):
    accelerator, found = make_accelerator(), {"tensors": [], "objects": []}
    for batch in accelerator.prepare(make_loader(folder, "eval")):
        first = batch["input_ids"][:, 0]
        found["tensors"] += accelerator.gather_for_metrics({"ids": first})["ids"].tolist()
        found["objects"] += accelerator.gather_for_metrics(first.tolist())
    of_four = make_loader(folder, "eval", torch.distributed.get_rank(), 4)
    ids = {name: sorted(each) for name, each in found.items()}
    return {"ids": ids, "refusal": refusal(lambda: accelerator.prepare(of_four))}


def refusal(call):
    try:
        call()
    except infeed.Error as error:
        return str(error)
    return None


def plain_passes():
    """What a plain loop gets, with the seed that the runs give as `data_seed`."""
    records = infeed.read_jsonl(Path(sys.argv[1], "train.jsonl")).shard().shuffle(8, seed=5)
    loader = infeed.Loader(records.batch(2, pad=PAD, valid="valid"), even="pad")
    return [[ids_of(batch) for batch in loader] for _ in range(3)]


def as_rank(rank, result, function, arguments):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # Unused: they meet in a file.
    torch.distributed.init_process_group("gloo", f"file://{result}-store", rank=rank, world_size=2)
    Path(f"{result}-{rank}.json").write_text(json.dumps(function(*arguments)))
    torch.distributed.barrier()


def on_two_ranks(result, function, *arguments, exit_code=0):
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=as_rank, args=(r, result, function, arguments)) for r in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(300)
        process.kill()
    # A rank may see the other die before it kills itself.
    codes = {process.exitcode for process in ranks}
    assert exit_code in codes and (exit_code or codes == {0}), (result, codes)


def main():
    folder = Path(sys.argv[1])
    write_data(folder)
    (folder / "version").write_text(transformers.__version__)
    _ = transformers.LlamaForCausalLM, torch._dynamo  # Imports that each fork would repeat.
    # On several CPUs, transformers 4.57 loads the optimizer to "cpu:0", which PyTorch refuses.
    torch.serialization.register_package(
        99, lambda storage: None, lambda storage, place: storage if place == "cpu:0" else None
    )
    gc.freeze()
    on_two_ranks(folder / "plain", plain_passes)
    for kind in sys.argv[2:]:
        train, evaluate = train_with_trainer, evaluate_with_trainer
        if kind == "accelerate":
            train, evaluate = train_with_accelerate, evaluate_with_accelerate
        on_two_ranks(folder / f"{kind}-whole", train, kind, folder, f"{kind}-0", False, None)
        for leg, step in enumerate(KILLED_AT):
            run = kind, folder, f"{kind}-1", leg > 0, step
            on_two_ranks(folder / f"{kind}-{leg}", train, *run, exit_code=-signal.SIGKILL)
        on_two_ranks(folder / f"{kind}-resumed", train, kind, folder, f"{kind}-1", True, None)
        on_two_ranks(folder / f"{kind}-evaluated", evaluate, kind, folder)


if __name__ == "__main__":
    main()
