"""Trains a small language model on packed lines of text, with the Hugging Face Trainer.

    python examples/packed_language_model.py LICENSE /tmp/model

The tokenizer is trained on the same file, so nothing is downloaded. It also runs under torchrun.
"""

import argparse
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

import infeed
import infeed.huggingface

LENGTH = 128
END = "<end>"


def train_tokenizer(text: Path) -> Any:
    """A byte-level BPE tokenizer that ends every line with a token of its own."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train([str(text)], vocab_size=1000, special_tokens=[END], show_progress=False)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=f"$A {END}", special_tokens=[(END, tokenizer.token_to_id(END))]
    )
    return tokenizers.Tokenizer.from_str(tokenizer.to_str())


def make_dataset(text: Path, tokenizer: Any) -> infeed.Dataset:
    """Batches whose rows hold several lines each. Positions start again with every line."""
    return (
        infeed.read_lines(text)
        .shard()
        .shuffle(10_000, seed=7)
        .tokenize("value", infeed.Tokenizer(tokenizer))
        .map(lambda line: {"input_ids": line["value"], "labels": line["value"]})
        .pack(
            ["input_ids", "labels"],
            LENGTH,
            split=True,
            pad={"input_ids": 0, "labels": -100},
            positions="position_ids",
            first={"labels": -100},  # No line's first token is predicted from the line before.
        )
        .batch(4)
    )


def make_model(vocabulary: int) -> Any:
    """A tiny Llama. Without a cache, it keeps attention within a line by `position_ids`."""
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=LENGTH,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


def main() -> None:
    """Trains, and prints the loss on the text before and after."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("folder", help="for the checkpoints")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--resume", action="store_true", help="from the last checkpoint")
    options = parser.parse_args()

    transformers.set_seed(0)
    tokenizer = train_tokenizer(options.text)
    dataset = make_dataset(options.text, tokenizer)
    arguments = transformers.TrainingArguments(
        options.folder,
        max_steps=options.steps,
        save_steps=100,
        learning_rate=5e-3,
        use_cpu=not torch.cuda.is_available(),
    )
    trainer = infeed.huggingface.Trainer(
        make_model(tokenizer.get_vocab_size()),
        arguments,
        train_dataset=infeed.Loader(dataset, framework="torch", even="stop"),
        eval_dataset=infeed.Loader(dataset.take(20), framework="torch", even="stop"),
    )
    untrained = trainer.evaluate()["eval_loss"]
    trainer.train(resume_from_checkpoint=options.resume)
    print(f"Loss: {untrained:.2f} untrained, {trainer.evaluate()['eval_loss']:.2f} trained")


if __name__ == "__main__":
    main()
