"""The manual's TRL and timm programs train on what their infeed versions do."""

import json

import datasets
import numpy as np
import PIL.Image
import pytest
import timm
import timm.data
import tokenizers
import torch
import transformers
import trl
from tokenizing import added, tiny_tokenizer

import infeed
import infeed.huggingface

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
OPTIONS = {"use_cpu": True, "bf16": False, "save_strategy": "no", "report_to": []}


def with_trl(path, model, tokenizer, output):
    chats = datasets.load_dataset("json", data_files=path, split="train")
    config = trl.SFTConfig(output, assistant_only_loss=True, **OPTIONS)
    trainer = trl.SFTTrainer(model, config, train_dataset=chats, processing_class=tokenizer)
    return trainer.train()


class SFTTrainer(infeed.huggingface.LoaderMixin, trl.SFTTrainer):
    pass


def trl_with_infeed(path, model, tokenizer, output):
    records = infeed.read_jsonl(path).shard().shuffle(10_000)
    chats = records.chat("messages", infeed.Tokenizer(tokenizer)).select("input_ids", "labels")
    batches = chats.truncate(["input_ids", "labels"], 1024).batch(
        8, pad={"input_ids": tokenizer.pad_token_id}, masks={"input_ids": "attention_mask"}
    )
    loader = infeed.Loader(batches, framework="torch", even="stop")
    loader.count()
    config = trl.SFTConfig(output, **OPTIONS)
    trainer = SFTTrainer(model, config, train_dataset=loader, processing_class=tokenizer)
    return trainer.train()


@pytest.fixture
def tokenizer():
    value = tiny_tokenizer(merges=(), added_tokens=[added("<|end|>") | {"id": 256}])
    value["pre_tokenizer"]["use_regex"] = True
    value["decoder"] = value["pre_tokenizer"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(value)),
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=TEMPLATE,
    )


def make_model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=257, num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def test_sft_trainer_has_the_same_loss_and_weights(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    path = tmp_path / "chats.jsonl"
    with path.open("w") as file:
        for n in range(8):  # One batch, so that the order does not matter.
            turns = {"user": f"{n} squared?", "assistant": "it is " * n + str(n * n)}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            print(json.dumps({"messages": messages}), file=file)
    models = make_model(), make_model()
    before = with_trl(str(path), models[0], tokenizer, str(tmp_path))
    after = trl_with_infeed(str(path), models[1], tokenizer, str(tmp_path))
    assert after.global_step == before.global_step == 3
    assert after.training_loss == pytest.approx(before.training_loss, rel=1e-5)
    torch.testing.assert_close(models[1].state_dict(), models[0].state_dict(), rtol=0, atol=5e-6)


def test_mistakes_with_sft_trainer_are_named(tokenizer, tmp_path):
    def train(fields=("input_ids", "labels"), **options):
        rows = infeed.from_arrays({name: [[1, 2]] for name in fields})
        loader = infeed.Loader(rows.batch(1), framework="torch")
        config = trl.SFTConfig(str(tmp_path), **OPTIONS, **options)
        SFTTrainer(make_model(), config, None, loader, processing_class=tokenizer).train()

    for option in "packing", "assistant_only_loss", "completion_only_loss":
        with pytest.raises(infeed.Error, match=f"{option} would do nothing"):
            train(**{option: True})
    with pytest.raises(infeed.Error, match="needs the field 'labels'"):
        train(["input_ids"])
    with pytest.raises(TypeError, match="LoaderMixin must come before"):
        type("Wrong", (trl.SFTTrainer, infeed.huggingface.LoaderMixin), {})


def with_timm(root, model, step):
    config = timm.data.resolve_model_data_config(model)
    loader = timm.data.create_loader(
        timm.data.create_dataset("", root),
        config["input_size"],
        batch_size=16,
        is_training=True,
        interpolation=config["interpolation"],
        mean=config["mean"],
        std=config["std"],
        color_jitter=0.4,
        num_workers=2,
        use_prefetcher=False,
    )
    for images, labels in loader:
        step(images, labels)


def timm_with_infeed(root, model, step):
    config = timm.data.resolve_model_data_config(model)
    photos = infeed.read_files(root, label="label").shuffle_global().shard().decode_image("value")
    batches = (
        photos.random_resized_crop(
            "value", config["input_size"][1:], interpolation=config["interpolation"]
        )
        .random_flip("value")
        .color_jitter("value", brightness=0.4, contrast=0.4, saturation=0.4)
        .normalize("value", config["mean"], config["std"], layout="CHW")
        .batch(16, drop_remainder=True)
    )
    for batch in infeed.Loader(batches, framework="torch", even="stop"):
        step(batch["value"], batch["label"])


@pytest.mark.parametrize("train", [with_timm, timm_with_infeed])
def test_a_timm_model_gets_each_photo_with_its_label(train, tmp_path, monkeypatch):
    monkeypatch.setenv("INFEED_INDEX_DIR", str(tmp_path / "indexes"))
    for label, name in enumerate(["a-red", "b-green"]):
        (tmp_path / "train" / name).mkdir(parents=True)
        pixels = np.full((40, 50, 3), 160 * np.eye(3)[label], np.uint8)
        for n in range(16):
            PIL.Image.fromarray(pixels).save(tmp_path / "train" / name / f"{n}.png")
    model = timm.create_model("test_resnet", num_classes=2).eval()
    config, seen = timm.data.resolve_model_data_config(model), []

    def step(images, labels):
        assert images.shape == (16, *config["input_size"]) and images.dtype == torch.float32
        colours = images.mean((2, 3)) * torch.tensor(config["std"]) + torch.tensor(config["mean"])
        assert torch.equal(colours.argmax(1), labels)
        assert colours.min() > -1e-3 and colours.max() < 1 + 1e-3
        assert colours.max(1).values.std() > 0.01, "The colours were not jittered."
        assert model(images[:1]).shape == (1, 2)
        seen.extend(labels.tolist())

    train(str(tmp_path / "train"), model, step)
    assert seen != sorted(seen) == [0] * 16 + [1] * 16
