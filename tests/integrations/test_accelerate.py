"""infeed.accelerate in one process. test_killed_runs.py has two."""

import accelerate
import pytest
import torch
from training import CASES, ids_of, make_loader, make_records, passes, weights, write_ids

import infeed
import infeed.accelerate


@pytest.fixture
def file(tmp_path):
    return write_ids(tmp_path / "ids", range(10))


def train(loader, folder, checkpoint=None, accumulate=1):
    """Saves after each batch and each pass. Returns the batches, the weights and the saves."""
    torch.manual_seed(0)
    model = torch.nn.Embedding(64, 8)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    seen, saved, stepped = [], [], 0

    def save():
        saved.append((folder / str(len(saved)), stepped))
        accelerator.save_state(saved[-1][0])

    accelerator = infeed.accelerate.Accelerator(cpu=True, gradient_accumulation_steps=accumulate)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    if checkpoint:
        accelerator.load_state(checkpoint)
    for _ in range(loader.epoch, 2):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["input_ids"]).square().mean())
                optimizer.step()
                optimizer.zero_grad()
            seen.append(ids_of(batch))
            stepped = len(seen) if accelerator.sync_gradients else stepped
            save()
        assert stepped == len(seen), "Gradients were carried over the end of a pass."
        save()
    return seen, weights(model), saved


@pytest.mark.parametrize(("length", "accumulate"), [*CASES, ("none", 3)])
def test_resumes_from_every_checkpoint(file, tmp_path, length, accumulate):
    seen, whole, saved = train(make_loader(file, length), tmp_path, None, accumulate)
    assert seen == passes(make_loader(file, length), 2)
    for checkpoint, done in saved:
        rest, resumed, _ = train(make_loader(file, length), tmp_path / "b", checkpoint, accumulate)
        assert rest == seen[done:] and resumed == whole, checkpoint.name


def test_each_loader_keeps_its_place_after_a_loop_is_left(file, tmp_path):
    def prepared():
        accelerator = infeed.accelerate.Accelerator(cpu=True)
        loaders = make_loader(file), make_loader(file).to_torch(), torch.utils.data.DataLoader([7])
        return accelerator, *accelerator.prepare(*loaders)

    accelerator, first, _, usual = prepared()
    next(iter(first))
    accelerator.save_state(tmp_path)
    assert isinstance(usual, accelerate.data_loader.DataLoaderShard)
    accelerator, first, second, _ = prepared()
    accelerator.load_state(tmp_path)
    expected = passes(make_loader(file), 1)
    assert (passes(first, 1), passes(second, 1)) == (expected[1:], expected)


def test_a_checkpoint_of_another_run_is_refused_unless_allowed(file, tmp_path):
    def prepared(size):
        accelerator = infeed.accelerate.Accelerator(cpu=True)
        loader = infeed.Loader(make_records(file, False).batch(size), framework="torch")
        return accelerator, accelerator.prepare(loader)

    accelerate.Accelerator(cpu=True).save_state(tmp_path)
    accelerator, loader = prepared(2)
    with pytest.raises(infeed.Error, match=r"NotFound.*infeed_loader_0_state_0\.json"):
        accelerator.load_state(tmp_path)
    next(iter(loader))
    accelerator.save_state(tmp_path)
    accelerator, loader = prepared(4)
    with pytest.raises(infeed.Error, match="allow="):
        accelerator.load_state(tmp_path)
    accelerator.load_state(tmp_path, allow="batch")
    assert passes(loader, 1) == [[2, 3, 4, 5], [6, 7, 8, 9]]


def test_data_seed_is_added_to_each_seed_but_a_splits(file):
    def loader(seed):
        kept, _ = make_records(file, False).split([3, 1], seed=2)
        noisy = kept.shuffle(9, seed=seed + 1).random_map(
            lambda record, rng: {**record, "noise": rng.random()}, seed=seed
        )
        return infeed.Loader(noisy.batch(10), framework="torch")

    def first(batches):
        return {name: value.tolist() for name, value in next(iter(batches)).items()}

    config = accelerate.DataLoaderConfiguration(data_seed=5)
    prepared = infeed.accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(loader(0))
    assert first(prepared) == first(loader(5)) != first(loader(0))


def test_a_loaded_place_is_not_lost_to_a_data_seed(file):
    saved, loader = make_loader(file), make_loader(file)
    next(iter(saved))
    loader.load_state_dict(saved.state_dict())
    config = accelerate.DataLoaderConfiguration(data_seed=5)
    with pytest.raises(infeed.Error, match="would be lost"):
        infeed.accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(loader)


def test_padding_is_left_out_of_every_kind_of_value():
    accelerator = infeed.accelerate.Accelerator(cpu=True)
    ds = infeed.from_arrays({"n": [5], "s": ["five"]}).batch(4, valid="valid")
    gather = accelerator.gather_for_metrics
    for batch in accelerator.prepare(infeed.Loader(ds, framework="torch")):
        n, s = batch["n"], batch["s"]
        mixed = gather({"n": n, "both": (n, s), "loss": 0.5})
        assert (mixed["n"].tolist(), mixed["both"][1], mixed["loss"]) == ([5], ["five"], [0.5])
        assert gather((n, list(n)), use_gather_object=True) == ([5], [5])
        assert [each.tolist() for each in gather([n, n])] == [[5], [5]]
        with pytest.raises(infeed.Error, match="use_gather_object=True"):
            gather(list(n))


def test_gathering_needs_the_valid_field(file):
    accelerator = infeed.accelerate.Accelerator(cpu=True)
    batches = make_records(file, False).batch(4, valid="valid")
    ids = []
    for batch in accelerator.prepare(infeed.Loader(batches, framework="torch")):
        ids += accelerator.gather_for_metrics(batch["input_ids"])[:, 0].tolist()
    assert ids == list(range(10))
    for batch in accelerator.prepare(infeed.Loader(batches.select("labels"), framework="torch")):
        with pytest.raises(infeed.Error, match="dropped the field 'valid'"):
            accelerator.gather_for_metrics(batch["labels"])
