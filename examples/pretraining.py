"""Pre-trains on three corpora in three formats, and goes on from a crash with other settings.

    torchrun --nproc-per-node 4 examples/pretraining.py /tmp/lm --crash-at 160
    torchrun --nproc-per-node 2 examples/pretraining.py /tmp/lm --weights 0.2 0.3 0.5

The corpora are made up and the tokenizer is trained on them, so nothing is downloaded.
"""

import argparse
import gzip
import json
import os
import random
import signal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
import torch
import torch.distributed as dist

import infeed

CORPORA = "web", "code", "books"
END = "<end>"
LENGTH = 128
ROWS = 64  # In a step, on all ranks together.
SAVE_EVERY = 50
WORDS = "river", "stone", "garden", "window", "letter", "market", "winter", "bridge"


def make_up(sentence: str, most: int, count: int) -> list[str]:
    """Numbered documents, each of up to `most` sentences."""
    chance = random.Random(sentence)

    def document(number: int) -> str:
        size = chance.randint(1, most)
        return f"{number}:" + "".join(
            sentence.format(*chance.sample(WORDS, 2)) for _ in range(size)
        )

    return [document(number) for number in range(count)]


def write_corpora(folder: Path, steps: int) -> None:
    """Parquet, compressed JSON Lines, and tokens, with documents of very different lengths."""
    web = make_up(" Buy a {0} now, get a {1} free!", 2, 400 * steps)
    code = make_up("\ndef {0}({1}): return {1}", 10, 120 * steps)
    books = make_up(" The {0} lay beyond the {1}, as the {0} always had.", 20, 40 * steps)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    sample = web[:200] + code[:200] + books[:200]
    tokenizer.train_from_iterator(sample, 400, special_tokens=[END], show_progress=False)

    pq.write_table(pa.table({"text": web}), folder / "web.parquet", row_group_size=2000)
    for part in range(4):
        lines = "".join(json.dumps({"text": text}) + "\n" for text in code[part::4])
        (folder / f"code-{part}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    encode = infeed.Tokenizer(tokenizers.Tokenizer.from_str(tokenizer.to_str())).encode
    np.save(folder / "books.npy", encode(END.join([*books, ""])).astype(np.uint16))
    tokenizer.save(str(folder / "tokenizer.json"))


def read_corpora(folder: Path, rank: int, world: int) -> dict[str, infeed.Dataset]:
    """One rank's share of each corpus, as the field `tokens`."""
    tokenizer = infeed.Tokenizer(folder / "tokenizer.json")

    end = tokenizer.encode(END)

    def tokenized(texts: infeed.Dataset) -> infeed.Dataset:
        mine = texts.shard(rank, world).shuffle(1000, seed=7)
        return mine.tokenize("text", tokenizer, to="tokens", append=end).select("tokens")

    windows = infeed.read_tokens(folder / "books.npy", length=200)
    return {
        "web": tokenized(infeed.read_parquet(folder / "web.parquet", ["text"])),
        "code": tokenized(infeed.read_jsonl(f"{folder}/code-*.jsonl.gz")),
        "books": windows.shard(rank, world).shuffle(1000, seed=7),
    }


def make_loader(folder: Path, weights: list[float], steps: int) -> infeed.Loader:
    """Batches of `input_ids` and `targets`, with the `source` of each input."""
    corpora = read_corpora(folder, dist.get_rank(), dist.get_world_size())
    dataset = (
        infeed.mix(corpora, weights, by="tokens", source="source")
        .pack(["tokens", "source"], LENGTH + 1, split=True)
        .next_token("tokens")
        .batch(ROWS // dist.get_world_size())
    )
    return infeed.Loader(dataset, framework="torch", steps=steps)


class Model(torch.nn.Module):  # type: ignore[misc]
    """A tiny causal transformer."""

    def __init__(self, vocabulary: int, width: int = 32) -> None:
        super().__init__()
        self.tokens = torch.nn.Embedding(vocabulary, width)
        self.positions = torch.nn.Parameter(torch.zeros(LENGTH, width))
        self.layer = torch.nn.TransformerEncoderLayer(width, 2, 2 * width, 0, batch_first=True)
        self.head = torch.nn.Linear(width, vocabulary)

    def forward(self, ids: Any) -> Any:
        """The logits of the token after each."""
        mask = torch.nn.Transformer.generate_square_subsequent_mask(LENGTH)
        return self.head(self.layer(self.tokens(ids) + self.positions, mask, is_causal=True))


def report(text: str) -> None:
    """Prints on one rank."""
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(options: argparse.Namespace) -> None:
    """Trains from the last checkpoint, and prints the loss and the shares for each tenth."""
    loader = make_loader(options.folder, options.weights, options.steps)
    torch.manual_seed(0)
    model = Model(infeed.Tokenizer(options.folder / "tokenizer.json").vocab_size)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    checkpoint, done = options.folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["data"], allow=["weights", "steps"])
        done = saved["step"]
        report(f"Resuming on {dist.get_world_size()} ranks, after step {done}")

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    counts = torch.zeros(len(CORPORA))
    for step, batch in enumerate(loader, done + 1):
        logits = parallel(batch["input_ids"])
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["targets"].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if options.keep_batches:
            name = f"batch-{dist.get_world_size()}-{dist.get_rank()}-{step}.pt"
            torch.save(batch, options.folder / name)

        counts += torch.bincount(batch["source"][batch["source"] >= 0], minlength=len(CORPORA))
        if step % max(options.steps // 10, 1) == 0:
            dist.all_reduce(counts)
            shares = zip(CORPORA, counts / counts.sum(), strict=True)
            listed = ", ".join(f"{name} {share:.1%}" for name, share in shares)
            report(f"Step {step}: loss {loss.item():.2f}; {listed}")
            counts.zero_()
        if step % SAVE_EVERY == 0:
            saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            saved |= {"data": loader.gather_states(), "step": step}
            if dist.get_rank() == 0:
                torch.save(saved, checkpoint.with_suffix(".new"))
                checkpoint.with_suffix(".new").replace(checkpoint)
        if step == options.crash_at and dist.get_rank() == 1:
            print(f"Killing rank 1 after step {step}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    """Writes the corpora if they are not there, and trains."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the corpora and the checkpoint")
    parser.add_argument("--weights", type=float, nargs=3, default=[0.6, 0.3, 0.1], metavar=CORPORA)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--crash-at", type=int, help="kill rank 1 after this step")
    parser.add_argument("--keep-batches", action="store_true", help="save each, to look at")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not (options.folder / "tokenizer.json").exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        write_corpora(options.folder, options.steps)
    dist.barrier()
    train(options)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
