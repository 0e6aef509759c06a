"""Tiny training runs that record their batches, for the tests of the adapters."""

import lightning
import torch
import transformers

import infeed
import infeed.huggingface
import infeed.lightning

# Kinds of length, and batches per optimizer step. Two divide no epoch.
CASES = [("none", 1), ("none", 2), ("arrays", 1), ("arrays", 2), ("steps", 2)]


def write_ids(path, ids):
    with infeed.RecordWriter(path) as writer:
        for n in ids:
            writer.write(infeed.encode_example({"input_ids": [n, n + 1, 0], "labels": [n, 1, 2]}))
    return path


def make_records(path, counted):
    features = dict.fromkeys(["input_ids", "labels"], infeed.Feature("int64", [3]))
    ds = infeed.read_tfrecord(path).parse_example(features)
    return infeed.from_arrays(next(iter(ds.shard(0, 1).batch(100)))) if counted else ds


def make_loader(path, length="none"):
    """Shuffled batches of two, with no length, with that of their arrays, or with 3 `steps`."""
    ds = make_records(path, length == "arrays").shard(0, 1)  # Each rank has a file of its own.
    steps = 3 if length == "steps" else None
    return infeed.Loader(ds.shuffle(100, seed=1).batch(2), framework="torch", steps=steps)


def counted_loader(path, batch=2):
    """Each epoch keeps other records, so the length of one tells nothing of the next."""
    records = make_records(path, False).shard(0, 1).shuffle(4, seed=1)
    kept = records.random_map(lambda record, rng: {**record, "keep": rng.random() < 0.6})
    ds = kept.filter(lambda record: record["keep"]).select("input_ids", "labels")
    loader = infeed.Loader(ds.batch(batch), framework="torch")
    loader.count()
    return loader


def mixed_loader(weights, batch, steps):
    """Ids below 30, and from 30 on, in order."""
    rows = torch.arange(60)[:, None].repeat(1, 3).numpy()
    inputs = [infeed.from_arrays({"input_ids": r, "labels": r}) for r in (rows[:30], rows[30:])]
    ds = infeed.mix(inputs, weights, until="all").shard(0, 1)
    return infeed.Loader(ds.batch(batch), framework="torch", steps=steps)


def ids_of(batch):
    return batch["input_ids"][:, 0].tolist()


def passes(loader, count):
    """What a plain loop gets."""
    return [ids_of(batch) for _ in range(count) for batch in loader]


def weights(model):
    return {name: value.numpy().tobytes() for name, value in model.state_dict().items()}


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = torch.nn.Embedding(64, 8)
        self.seen = []
        self.evaluated = []
        self.stepped = 0  # How many of `seen` have reached the weights.

    def training_step(self, batch, index):
        self.seen.append(ids_of(batch))
        return self.table(batch["input_ids"]).sum(1).square().mean()

    def validation_step(self, batch, index):
        self.evaluated.append(ids_of(batch))

    test_step = predict_step = validation_step

    def on_before_optimizer_step(self, optimizer):
        self.stepped = len(self.seen)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


class SaveEverywhere(lightning.Callback):
    """Saves in each hook where a user might. `saved` has each file, and the batches in it."""

    def __init__(self, folder):
        self.folder = folder
        self.saved = []

    def save(self, hook, trainer, module):
        path = self.folder / f"{len(self.saved)}-{hook}.ckpt"
        trainer.save_checkpoint(path)
        self.saved.append((path, module.stepped))

    def on_train_batch_start(self, trainer, module, *_):
        self.save("batch_start", trainer, module)

    def on_train_batch_end(self, trainer, module, *_):
        self.save("batch_end", trainer, module)

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.save("validation_end", trainer, module)

    def on_train_epoch_end(self, trainer, module):
        self.save("epoch_end", trainer, module)


def lightning_trainer(**options):
    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    return lightning.Trainer(accelerator="cpu", **{**dict.fromkeys(quiet, False), **options})


def fit(data, checkpoint=None, module=None, **options):
    module = module or Module()
    lightning_trainer(**options).fit(module, data, ckpt_path=checkpoint)
    return module


class Trainer(infeed.huggingface.Trainer):
    """`saved` has each checkpoint's step, and the number of batches in it."""

    def __init__(self, folder, loader, eval_dataset=None, callbacks=None, **options):
        torch.manual_seed(0)
        config = transformers.GPT2Config(
            vocab_size=64,
            n_positions=4,
            n_embd=8,
            n_layer=1,
            n_head=1,
            bos_token_id=0,
            eos_token_id=0,
        )
        args = transformers.TrainingArguments(
            folder, use_cpu=True, disable_tqdm=True, learning_rate=0.01, **options
        )
        model = transformers.GPT2LMHeadModel(config)
        super().__init__(
            model, args, train_dataset=loader, eval_dataset=eval_dataset, callbacks=callbacks
        )
        self.seen = []
        self.saved = {}

    def training_step(self, model, inputs, *args):
        self.seen.append(ids_of(inputs))
        return super().training_step(model, inputs, *args)

    def save_model(self, *args, **kwargs):
        self.saved[self.state.global_step] = len(self.seen)
        super().save_model(*args, **kwargs)
