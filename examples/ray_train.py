"""Trains an image classifier with Ray Train, and decodes the images on other CPUs of the cluster.

    python examples/ray_train.py /data/train /shared/runs --trainers 2 --actors 8

The first folder has a folder of images for each class. Only the trainers' nodes need to see it.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device, prepare_model

import infeed
import infeed.ray

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_loader(folder: str, side: int, actors: int) -> infeed.Loader:
    """In a trainer, whose rank `shard` finds by itself."""
    ds = infeed.read_files(folder, label="label").shard().shuffle(1000)
    ds = ds.decode_image("value").random_resized_crop("value", side).rand_augment("value")
    ds = ds.normalize("value", MEAN, STD, layout="CHW").select("value", "label").batch(16)
    return infeed.ray.Loader(ds, workers=actors, framework="torch", even="stop")


def on_actors(loader: infeed.Loader) -> float:
    """The CPU time that this trainer has been spared."""
    return sum(op.worker_seconds for op in loader.stats().ops)


def train(config: dict[str, Any]) -> None:
    """What each trainer runs. After a failure, it goes on from the last checkpoint."""
    loader = make_loader(config["images"], config["side"], config["actors"])
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3, stride=2),
        torch.nn.ReLU(),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, len(infeed.find_classes(config["images"]))),
    )
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            model.load_state_dict(torch.load(Path(folder, "model.pt")))
            loader.load_state_dict(json.loads(Path(folder, "loader.json").read_text()))
    parallel = prepare_model(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1)

    while loader.epoch < config["epochs"]:
        images = 0
        for batch in loader:
            scores = parallel(batch["value"].to(get_device()))
            torch.nn.functional.cross_entropy(scores, batch["label"].to(get_device())).backward()
            optimizer.step()
            optimizer.zero_grad()
            images += len(scores)
        states = loader.gather_states()
        with tempfile.TemporaryDirectory() as folder:
            saved = None
            if ray.train.get_context().get_world_rank() == 0:
                torch.save(model.state_dict(), Path(folder, "model.pt"))
                Path(folder, "loader.json").write_text(json.dumps(states))
                saved = ray.train.Checkpoint.from_directory(folder)
            ray.train.report({"images": images, "seconds_on_actors": on_actors(loader)}, saved)


def main() -> None:
    """Starts the trainers on the cluster that Ray finds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("runs", type=Path, help="For checkpoints. All trainers must see it.")
    parser.add_argument("--trainers", type=int, default=2)
    parser.add_argument("--actors", type=int, default=4, help="For each trainer.")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--side", type=int, default=224)
    options = parser.parse_args()

    if not ray.is_initialized():
        ray.init(address="auto")
    result = TorchTrainer(
        train,
        train_loop_config={**vars(options), "images": str(options.images.resolve())},
        scaling_config=ray.train.ScalingConfig(num_workers=options.trainers),
        run_config=ray.train.RunConfig(storage_path=str(options.runs.resolve())),
    ).fit()
    print(f"The last epoch of rank 0: {json.dumps(result.metrics)}")


if __name__ == "__main__":
    main()
