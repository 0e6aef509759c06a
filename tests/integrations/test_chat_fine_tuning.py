"""The example of fine-tuning, with a tiny model and a real tokenizer."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
import transformers

import infeed
import infeed.huggingface

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = str(ROOT / "examples/chat_fine_tuning.py")


@pytest.fixture(scope="module")
def folder(model_folder, tmp_path_factory):
    """A model, and chats of one to three turns."""
    folder = tmp_path_factory.mktemp("chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        model_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
    )
    tokenizer.save_pretrained(folder)
    transformers.set_seed(0)
    # The weights are large enough for a token's context to show in its loss.
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.3,
        use_cache=False,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    with (folder / "chats.jsonl").open("w") as file:
        for n in range(6):
            turn = [("user", f"Add {n} and 2."), ("assistant", f"That is {n + 2}.")]
            turns = [("system", "Be brief."), *turn * (1 + n % 3)]
            messages = [{"role": role, "content": text} for role, text in turns]
            print(json.dumps({"messages": messages}), file=file)
    return folder


def test_it_learns_and_packing_does_not_change_the_loss(folder, monkeypatch, capsys):
    arguments = f"--model {folder} --length 128 --steps 8 --learning-rate 0.05".split()
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(folder / "chats.jsonl"), *arguments])
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = re.findall(r"loss (.*) packed, (.*) unpacked", capsys.readouterr().out)
    before, after = ([float(loss) for loss in pair] for pair in printed)
    assert before[0] == pytest.approx(before[1], abs=1e-4)
    assert after[0] == pytest.approx(after[1], abs=1e-4)
    assert after[0] < before[0] - 3


def test_the_loss_would_show_chats_that_see_each_other(folder):
    example = runpy.run_path(EXAMPLE)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    chats = example["read_chats"](str(folder / "chats.jsonl"), ["messages"], folder)
    packed = example["pack"](chats, 128)
    apart = example["mean_loss"](model, packed.batch(2))
    joined = example["mean_loss"](model, packed.select("input_ids", "labels").batch(2))
    assert abs(joined - apart) > 0.01

    # A loop of one's own, with next_token, has the same loss.
    (batch,) = infeed.Loader(packed.next_token("input_ids").batch(99), framework="torch")
    targets = batch.pop("targets")
    with torch.no_grad():
        loss = torch.nn.functional.cross_entropy(
            model(**batch).logits.flatten(0, 1), targets.flatten()
        )
    assert loss.item() == pytest.approx(apart, abs=1e-4)


def test_the_trainer_refuses_labels_that_it_would_shift_again(folder, tmp_path):
    shifted = infeed.from_arrays({"ids": [[1, 2, 3]]}).next_token("ids", targets="labels")
    trainer = infeed.huggingface.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(folder),
        transformers.TrainingArguments(tmp_path, max_steps=1, use_cpu=True),
        train_dataset=infeed.Loader(shifted.batch(1), framework="torch"),
    )
    with pytest.raises(infeed.Error, match="would shift them again"):
        trainer.train()
