"""Fine-tunes a chat model on packed conversations.

    python examples/chat_fine_tuning.py chats.jsonl
    python examples/chat_fine_tuning.py pairs.json --fields question answer

It prints the loss on the packed chats and on the same chats unpacked. They are equal, since no chat
sees or predicts another in its row.
"""

import argparse
from typing import Any

import torch
import transformers

import infeed


def read_chats(file: str, fields: list[str], tokenizer: Any) -> infeed.Dataset:
    """Each conversation's tokens, and labels for the assistant's turns."""
    records = infeed.read_json(file) if file.endswith(".json") else infeed.read_jsonl(file)
    chats = records.shuffle(10_000, seed=7).chat(fields, infeed.Tokenizer(tokenizer))
    return chats.select("input_ids", "labels")


def pack(chats: infeed.Dataset, length: int) -> infeed.Dataset:
    """Rows of several whole chats. The model keeps them apart by their positions."""
    fields = ["input_ids", "labels"]
    return chats.pack(fields, length, split=False, too_long="truncate", positions="position_ids")


def mean_loss(model: Any, batches: infeed.Dataset) -> float:
    """The loss for each token that has a label."""
    model.eval()
    total = count = 0.0
    for batch in infeed.Loader(batches, framework="torch"):
        with torch.no_grad():
            total += model(**batch, num_items_in_batch=1).loss.item()
        count += (batch["labels"][:, 1:] != -100).sum().item()
    return total / count


def main() -> None:
    """Trains, and prints the losses before and after."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="JSON Lines, or one JSON list")
    parser.add_argument("--fields", nargs="+", default=["messages"], help="or a prompt and a reply")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--save", help="a folder for the model")
    options = parser.parse_args()

    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    # With a cache, transformers would not look at the positions.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, use_cache=False
    )
    chats = read_chats(options.file, options.fields, tokenizer)

    def report(when: str) -> None:
        sample = chats.take(64).truncate(["input_ids", "labels"], options.length)
        packed = mean_loss(model, pack(sample, options.length).batch(2))
        print(f"{when}: loss {packed:.5f} packed, {mean_loss(model, sample.batch(8)):.5f} unpacked")

    report("Before")
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.learning_rate)
    model.train()
    batches = pack(chats, options.length).batch(2)
    for batch in infeed.Loader(batches, framework="torch", steps=options.steps):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    report("After")
    if options.save:
        model.save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)


if __name__ == "__main__":
    main()
