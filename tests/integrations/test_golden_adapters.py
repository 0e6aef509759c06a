"""What the adapters put around a Loader's state, as version 1 wrote it. Never edit these."""

import itertools
import json

import pytest
import torch
from training import Module, Trainer, fit, lightning_trainer, make_loader, passes, write_ids

from infeed.lightning import DataModule

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


def state_after_two_batches(file):
    loader = make_loader(file)
    batches = iter(loader)
    assert len(list(itertools.islice(batches, 2))) == 2
    return loader.state_dict()


def test_lightning(file, tmp_path):
    path, trainer = tmp_path / "saved.ckpt", lightning_trainer(max_steps=2)
    trainer.fit(Module(), DataModule(make_loader(file)))
    trainer.save_checkpoint(path)
    checkpoint = torch.load(path)
    position = {"batches": 2, "finished": False, "undone": 0, "resharded": False}
    assert "DataModule" in checkpoint
    checkpoint["DataModule"] = {
        "version": 1,
        "ranks": [{"loader": state_after_two_batches(file), **position}],
    }
    torch.save(checkpoint, path)
    resumed = fit(DataModule(make_loader(file)), path, max_steps=8)
    assert resumed.seen == passes(make_loader(file), 2)[2:8]


def test_hugging_face(file, tmp_path):
    Trainer(tmp_path, make_loader(file), max_steps=2).train()
    path = tmp_path / "checkpoint-2/infeed_state_0.json"
    assert path.exists()
    saved = {"version": 1, "world": 1, "loader": state_after_two_batches(file), "spare_steps": 0}
    path.write_text(json.dumps(saved))
    resumed = Trainer(tmp_path, make_loader(file), max_steps=8, save_strategy="no")
    resumed.train(True)
    assert resumed.seen == passes(make_loader(file), 2)[2:8]
