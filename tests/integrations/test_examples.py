"""The examples train, in short forms."""

import logging
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from spoken import write_manifest

import infeed

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
SHORT = ["--images", "12800", "--epochs", "2"]  # 200 steps.

KILL_AFTER_STEPS = """
import itertools, os, runpy, signal, sys
from torch.optim.optimizer import register_optimizer_step_post_hook

last, steps = int(sys.argv.pop(1)), itertools.count(1)

def count(*_):
    if next(steps) == last:
        os.kill(os.getpid(), signal.SIGKILL)

register_optimizer_step_post_hook(count)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example as a script, and returns what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_fashion_mnist_learns_and_ends_with_the_same_bits_after_sigkill(run, tmp_path):
    printed = run("fashion_mnist.py", tmp_path / "whole", *SHORT)
    assert float(re.search(r"Test accuracy: (.*)%", printed)[1]) > 80

    # Checkpoints are 50 steps apart: in mid-epoch, and after an epoch's last batch.
    for steps, start in [(70, ""), (65, "Resuming in epoch 0, after step 50\n")]:
        command = [sys.executable, "-u", "-c", KILL_AFTER_STEPS, str(steps)]
        command += [EXAMPLES / "fashion_mnist.py", tmp_path / "killed", *SHORT]
        killed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300)
        assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, start)
    resumed = run("fashion_mnist.py", tmp_path / "killed", *SHORT)
    assert resumed == "Resuming in epoch 0, after step 100\n" + printed

    def bits(name):
        model = torch.load(tmp_path / name / "checkpoint.pt")["model"]
        return {key: value.numpy().tobytes() for key, value in model.items()}

    assert bits("killed") == bits("whole")


def test_the_language_model_learns(run, tmp_path):
    printed = run("packed_language_model.py", ROOT / "LICENSE", tmp_path, "--steps", 40)
    before, after = map(float, re.search(r"Loss: (.*) untrained, (.*) trained", printed).groups())
    assert after < before - 1.5


def test_the_language_models_rows_hold_the_text_and_keep_its_lines_apart():
    example = runpy.run_path(str(EXAMPLES / "packed_language_model.py"))
    text = ROOT / "LICENSE"
    tokenizer = example["train_tokenizer"](text)
    batches = list(infeed.Loader(example["make_dataset"](text, tokenizer), framework="torch"))
    ids, labels, positions = (
        torch.cat([batch[name] for batch in batches])
        for name in ("input_ids", "labels", "position_ids")
    )
    lines = tokenizer.decode(ids.flatten().tolist(), skip_special_tokens=False).split("<end>")
    assert sorted(filter(None, lines)) == sorted(filter(None, text.read_text().splitlines()))
    assert (labels[positions == 0] == -100).all()

    model = example["make_model"](tokenizer.get_vocab_size())
    start, end = (positions[0] == 0).nonzero().flatten()[[2, 3]]
    packed = model(input_ids=ids[:1], position_ids=positions[:1]).logits[:, start:end]
    torch.testing.assert_close(packed, model(input_ids=ids[:1, start:end]).logits)


def test_jax_compiles_once_per_bucket(run, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        printed = run("jax_buckets.py", "--sequences", 3000)
    assert len(re.findall(r"Finished XLA compilation of jit\(update\)", caplog.text)) == 4
    assert sorted(re.findall(r"Compiling for (.*)", printed)) == sorted(
        ["(256, 16)", "(128, 32)", "(64, 64)", "(32, 128)"]
    )
    assert float(re.search(r"Epoch 2: accuracy (.*)%", printed)[1]) > 90


def test_whisper_is_fine_tuned(run, model_folder, tmp_path):
    folder = model_folder("openai/whisper-tiny")
    small = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1}
    config = transformers.WhisperConfig.from_pretrained(folder, **small)
    torch.manual_seed(0)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "model")
    options = ["--steps", 8, "--batch-size", 2, "--learning-rate", 0.01]
    printed = run("speech.py", write_manifest(tmp_path), "--model", tmp_path / "model", *options)
    before, after = map(float, re.findall(r"loss (.*)", printed))
    assert after < before - 1


def test_timms_recipe_learns_stripes(run, tmp_path):
    random = np.random.default_rng(0)
    for part, count in [("train", 40), ("val", 20)]:
        for axis, name in enumerate(["across", "down"]):
            (tmp_path / part / name).mkdir(parents=True)
            for i in range(count):
                stripes = np.indices(random.integers(40, 60, 2))[axis] // 4 % 2
                colours = random.integers(0, 90, (2, 3), np.uint8) + np.uint8([[0], [160]])
                Image.fromarray(colours[stripes]).save(tmp_path / part / name / f"{i}.jpg")
    options = ["--model", "test_resnet", "--size", 32, "--batch", 16, "--steps", 50]
    printed = run("image_classification.py", tmp_path, *options)
    assert float(re.search(r"accuracy: (.*)%", printed)[1]) > 90


def test_segmentation_learns_from_masks_that_stay_on_their_objects(run, tmp_path):
    random, colours = (
        np.random.default_rng(0),
        np.uint8([[40, 160, 60], [220, 40, 40], [50, 70, 230]]),
    )
    for i in range(60):
        ids = random.integers(0, 3, (3, 4), np.uint8).repeat(12, 0).repeat(9 + i % 5, 1)
        Image.fromarray(colours[ids]).save(tmp_path / f"{i}.jpg")
        mask = Image.fromarray(ids)
        mask.putpalette(colours.tobytes())
        mask.save(tmp_path / f"{i}.png")
    (tmp_path / "all.csv").write_text(
        "image,mask\n" + "".join(f"{i}.jpg,{i}.png\n" for i in range(60))
    )
    printed = run(
        "segmentation.py", tmp_path / "all.csv", "--classes", 3, "--size", 32, "--steps", 30
    )
    assert float(re.search(r"accuracy: (.*)%", printed)[1]) > 93
