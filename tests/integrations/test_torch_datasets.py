"""PyTorch's and torchvision's datasets, unchanged, in worker processes."""

import itertools
import pickle

import numpy as np
import pytest
import torch
import torchvision
from media import encode, picture
from on_workers import digest
from torchvision.transforms import v2

import infeed
from infeed._worker_setup import pickle_chains


def make_loader(folder, processes):
    transform = v2.Compose([v2.RandomResizedCrop(32), v2.RandAugment(), v2.PILToTensor()])
    images = torchvision.datasets.ImageFolder(folder, transform)
    ds = infeed.from_sequence(images, processes=processes).rename({"0": "image", "1": "label"})
    return infeed.Loader(ds.shuffle_global(seed=7).shard().batch(8), framework="torch")


def test_torchvisions_transforms_become_repeatable_and_resumable(tmp_path):
    same = encode(picture(40, 50), "JPEG")
    for n in range(40):
        infeed.write_file(tmp_path / f"{n % 2}/{n}.jpg", same)
    before = torch.get_rng_state()
    one, two = make_loader(tmp_path, 1), make_loader(tmp_path, 2)
    first, second = list(one), list(one)
    assert torch.equal(torch.get_rng_state(), before)
    assert (first[0]["image"].shape, first[0]["image"].dtype) == ((8, 3, 32, 32), torch.uint8)
    assert len({row.numpy().tobytes() for b in first + second for row in b["image"]}) > 75

    assert digest(itertools.islice(two, 2)) == digest(first[:2])
    one.load_state_dict(two.state_dict())
    assert digest([*one, *one]) == digest(first[2:] + second)


def test_a_subset_of_tensors_gives_what_a_dataloader_does():
    tensors = torch.utils.data.TensorDataset(torch.randn(300, 2, 64).mT, torch.arange(300))
    subset, _ = torch.utils.data.random_split(tensors, [250, 50])
    ours = infeed.Loader(infeed.from_sequence(subset, processes=1).batch(16), framework="torch")
    theirs = torch.utils.data.DataLoader(subset, 16)
    assert len(ours) == len(theirs)
    for batch, expected in zip(ours, theirs, strict=True):
        torch.testing.assert_close(list(batch.values()), expected, rtol=0, atol=0)


def test_a_generator_that_a_function_holds_draws_anew_for_each_record():
    own = {"generator": torch.Generator().manual_seed(1)}

    def run(processes):
        ds = infeed.from_arrays({"id": np.arange(40)})
        return [r["0"] for r in ds.map(lambda _: (torch.rand((), **own),), processes=processes)]

    drawn = run(1)
    assert run(2) == drawn and len(set(drawn)) == 40


@pytest.mark.parametrize(
    ("item", "fields"),
    [
        ([torch.ones(2), torch.arange(2)], {"0": "float32", "1": "int64"}),
        (([torch.ones(2), torch.ones(3)], 1), {"0.0": "float32", "0.1": "float32", "1": "int64"}),
        (
            {"target": {"boxes": torch.ones(1, 4), "n": 1}},
            {"target.boxes": "float32", "target.n": "int64"},
        ),
        (torch.ones(2, dtype=torch.bfloat16), {"value": "bfloat16"}),
    ],
)
def test_an_item_has_the_parts_that_a_dataloader_would_collate(item, fields):
    [batch] = infeed.from_sequence([item] * 3).batch(3)
    assert {name: value.dtype.name for name, value in batch.items()} == fields


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_rows_of_a_tensor_do_not_each_take_all_of_it_to_the_workers(dtype):
    rows = list(torch.arange(200 * 500).reshape(200, 500).to(dtype))
    pickled = pickle_chains([(b"", [("map", {"fn": rows}, ("", 0, ""))])])
    assert len(pickled) < 2 * 200 * 500 * 4
    torch.testing.assert_close(pickle.loads(pickled)[0][1][0][1]["fn"], rows)


def test_a_shared_counter_is_refused_since_workers_would_not_see_it_change():
    epoch = torch.zeros(1).share_memory_()
    with pytest.raises(infeed.Error, match="number in shared memory"):
        list(infeed.from_arrays({"id": [0]}).map(lambda _: (epoch,), processes=1))


def test_a_function_may_name_both_torch_and_ops():
    def area(record):
        return {"area": torchvision.ops.box_area(torch.as_tensor(record["boxes"]))}

    [record] = infeed.from_arrays({"boxes": [[[0, 0, 2, 3]]]}).map(area, processes=1)
    assert record["area"].tolist() == [6]


def test_pytorch_is_seeded_though_a_call_first_imports_it():
    def draw(_):
        import torch

        return {"x": torch.rand(()), "threads": torch.get_num_threads()}

    loader = infeed.Loader(infeed.from_arrays({"id": np.arange(3)}).map(draw, processes=1))
    first = list(loader)
    loader.set_epoch(0)
    assert list(loader) == first and first[0]["threads"] == 1
