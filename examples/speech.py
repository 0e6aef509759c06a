"""Fine-tunes Whisper on a manifest of audio files, in any mix of formats, rates and channels.

    python examples/speech.py manifest.jsonl

Each line is as NeMo writes it, with a path that is relative to the manifest. `offset` is optional:

    {"audio_filepath": "talks/1.mp3", "offset": 61.5, "duration": 4.2, "text": "Good morning."}
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import infeed
from infeed import Feature

FEATURES = {
    "audio_filepath": Feature(str),
    "offset": Feature("float64", default=0.0),
    "duration": Feature("float64"),
    "text": Feature(str),
}


def read_speech(manifest: Path, tokenizer: Any, bands: int, train: bool) -> infeed.Dataset:
    """Whisper's `input_features`, and the text's tokens as `labels`."""
    # The model puts the first of its prompt's tokens in front of the labels itself.
    prompt = tokenizer.prefix_tokens[1:]
    ds = infeed.read_jsonl(manifest, FEATURES).filter_length("duration", max=30)
    if train:
        ds = ds.shuffle(10_000, seed=7)
    ds = (
        ds.read_file("audio_filepath", to="audio", root=manifest.parent)
        .decode_audio("audio", resample=16_000, mono=True, offset="offset", duration="duration")
        .log_mel("audio", bands=bands, pad_to=3000, transpose=True, length="frames")
    )
    if train:
        ds = ds.spec_augment("audio", p=0.2, length="frames")
    ds = ds.tokenize(
        "text",
        infeed.Tokenizer(tokenizer),
        add_special_tokens=False,
        prepend=prompt,
        append=[tokenizer.eos_token_id],
    )
    return ds.select("audio", "text").rename({"audio": "input_features", "text": "labels"})


def mean_loss(model: Any, batches: infeed.Dataset) -> float:
    """The mean of the batches' losses."""
    model.eval()
    with torch.no_grad():
        losses = [model(**batch).loss for batch in infeed.Loader(batches, framework="torch")]
    return float(torch.stack(losses).mean())


def main() -> None:
    """Trains, and prints the loss before and after."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    parser.add_argument("--save", help="a folder for the model")
    options = parser.parse_args()

    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        options.model, language=options.language, task="transcribe"
    )
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        options.model, dtype=torch.float32
    )

    def batches(train: bool) -> infeed.Dataset:
        ds = read_speech(options.manifest, tokenizer, model.config.num_mel_bins, train)
        return ds.batch(options.batch_size, pad={"labels": -100})

    sample = batches(train=False).take(4)
    print(f"Before: loss {mean_loss(model, sample):.4f}")
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.learning_rate)
    model.train()
    for batch in infeed.Loader(batches(train=True), framework="torch", steps=options.steps):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"After: loss {mean_loss(model, sample):.4f}")
    if options.save:
        model.save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)


if __name__ == "__main__":
    main()
