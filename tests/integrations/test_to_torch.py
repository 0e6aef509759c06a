"""Loader.to_torch() gives the Loader's batches, and no wrapper changes them in silence."""

import accelerate
import pytest
import torch
from training import Trainer, fit, ids_of, make_loader, passes, write_ids

import infeed
from infeed.lightning import DataModule

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


def test_it_is_a_data_loader_with_the_loaders_passes_and_state(file):
    batches = make_loader(file, "arrays").to_torch()
    assert isinstance(batches, torch.utils.data.DataLoader) and len(batches) == 5
    expected = passes(make_loader(file, "arrays"), 3)
    iter(batches)
    assert [*passes(batches, 1), ids_of(next(iter(batches)))] == expected[:6]
    resumed = make_loader(file, "arrays").to_torch()
    resumed.load_state_dict(batches.state_dict())
    assert resumed.epoch == 1 and passes(resumed, 2) == expected[6:]
    resumed.set_epoch(0)
    assert passes(resumed, 1) == expected[:5]


def test_only_a_known_length_is_given(file):
    batches = make_loader(file).to_torch()
    assert batches
    for each in batches, batches.dataset:
        with pytest.raises(TypeError, match="no len"):
            len(each)


def test_arrays_become_tensors_and_strings_stay():
    records = infeed.from_arrays({"n": [1, 2], "text": ["a", "b"]}).batch(2)
    (batch,) = infeed.Loader(records).to_torch()
    assert torch.equal(batch["n"], torch.tensor([1, 2])) and batch["text"] == ["a", "b"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda batches: torch.utils.data.DataLoader(batches.dataset, 4),
        lambda batches: accelerate.Accelerator(cpu=True).prepare(batches),
        lambda batches: accelerate.skip_first_batches(batches, 1),
    ],
)
def test_a_wrapper_that_would_batch_shard_or_skip_is_refused(file, wrap):
    with pytest.raises(infeed.Error, match=r"new DataLoader.*infeed\.accelerate"):
        next(iter(wrap(make_loader(file).to_torch())))


def test_accelerate_cannot_shard_it_again(file):
    batches = make_loader(file).to_torch()
    sharded = accelerate.data_loader.prepare_data_loader(batches, num_processes=2, process_index=1)
    with pytest.raises((TypeError, infeed.Error)):  # It fails on a batch_size of None.
        next(iter(sharded))


def test_lightning_is_refused_and_the_adapters_take_it(file, tmp_path):
    with pytest.raises(infeed.Error, match=r"infeed\.lightning\.DataModule"):
        fit(make_loader(file).to_torch(), max_epochs=1)
    expected = passes(make_loader(file), 1)
    assert fit(DataModule(make_loader(file).to_torch()), max_epochs=1).seen == expected
    trainer = Trainer(tmp_path, make_loader(file).to_torch(), max_steps=5, save_strategy="no")
    trainer.train()
    assert trainer.seen == expected


def test_code_that_takes_it_for_a_dataset_is_told_what_to_use(file):
    for given in make_loader(file, "arrays"), make_loader(file, "arrays").to_torch():
        with pytest.raises(TypeError, match=r"to_torch.*infeed\.huggingface\.Trainer"):
            list(torch.utils.data.DataLoader(given))
