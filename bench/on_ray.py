"""The `augment` recipe: its CPU time in one process, on Ray actors, and in Ray Data.

scripts/offline_ray.sh python bench/on_ray.py DATA/ray

It starts a cluster of two nodes on this machine, which should be idle, since all its CPU time is
counted. The trainer's part is this process and its node's raylet, which moves the bytes. Ray Data
needs PyTorch and torchvision. Its figure is of one pass, after one to warm up, and includes
starting its actors, which it does for each pass.
"""

import argparse
import io
import os
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import ray
from PIL import Image
from ray.cluster_utils import Cluster
from suite import recipe_data
from suite.loaders.recipe_steps import normalize_planes
from suite.loaders.recipes_infeed import augmented
from suite.workloads import ERASED, MAGNITUDE, OPERATIONS, RECIPES, SIDE, Job, list_files

import infeed
import infeed.ray

STORE_BYTES = 2 << 30  # Ray's own default is 30% of a node's memory.

Pass = Callable[[], Iterable[Any]]


def ray_data(job: Job) -> Pass:
    """It too sends uint8, and leaves normalising and erasing to the trainer."""
    import torch
    from torchvision.transforms import v2

    crop = v2.RandomResizedCrop(SIDE, interpolation=v2.InterpolationMode.BICUBIC)
    steps = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandAugment(OPERATIONS, MAGNITUDE)])
    erase = v2.RandomErasing(ERASED, inplace=True)

    class Augment:
        def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
            return {"jpg": np.stack([steps(Image.open(io.BytesIO(file))) for file in batch["jpg"]])}

    ray.data.DataContext.get_current().enable_progress_bars = False
    ds = ray.data.read_webdataset(job.files, decoder=None, suffixes=["jpg"], shuffle="files")
    actors = ray.data.ActorPoolStrategy(size=job.cores)
    ds = ds.map_batches(Augment, batch_size=job.workload.batch, compute=actors)

    def batches() -> Iterable[Any]:
        for batch in ds.iter_batches(batch_size=job.workload.batch):
            images = np.empty((len(batch["jpg"]), 3, SIDE, SIDE), np.float32)
            for pixels, image in zip(batch["jpg"], images, strict=True):
                normalize_planes(Image.fromarray(pixels), image)
                erase(torch.from_numpy(image))
            yield {"jpg": images}

    return batches


def cpu_seconds(raylet: int) -> tuple[float, float]:
    """So far: the whole machine's, and that of this process and its raylet."""
    tick = os.sysconf("SC_CLK_TCK")
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    raylets = Path(f"/proc/{raylet}/stat").read_text().rpartition(")")[2].split()[11:13]
    own = time.process_time() + sum(map(int, raylets)) / tick
    return (user + nice + system + hard + soft) / tick, own


def measure(batches: Pass, raylet: int) -> tuple[float, ...]:
    """Images a second, and each one's milliseconds of CPU time: in all, and at the trainer."""
    start, before = time.perf_counter(), cpu_seconds(raylet)
    images = sum(len(batch["jpg"]) for batch in batches())
    used = (now - then for now, then in zip(cpu_seconds(raylet), before, strict=True))
    return images / (time.perf_counter() - start), *(1000 * each / images for each in used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data is, or is to be written")
    parser.add_argument("--passes", type=int, default=5, help="measured after one to warm up")
    parser.add_argument("--scale", type=float, default=4, help="of the recipe's 2,048 images")
    parser.add_argument("--no-ray-data", action="store_true")
    arguments = parser.parse_args()
    recipe = RECIPES["augment"]
    recipe_data.ensure(arguments.folder, recipe, arguments.scale)
    job = Job(recipe, list_files(arguments.folder, recipe.name, "tar"), recipe.records)

    cluster = Cluster()
    for node in "near", "far":
        cluster.add_node(
            num_cpus=4 * job.cores,
            resources={node: job.cores},
            object_store_memory=STORE_BYTES,
            include_dashboard=False,
        )
    ray.init(address=cluster.address)
    raylet = cluster.head_node.all_processes["raylet"][0].process.pid

    def on(node: str) -> Pass:
        options = {"resources": {node: 1}}
        return infeed.ray.Loader(augmented(job), job.cores, actor_options=options).__iter__

    ways: dict[str, Pass] = {
        "infeed.Loader": infeed.Loader(augmented(job)).__iter__,
        "actors on the trainer's node": on("near"),
        "actors on another node": on("far"),
    }
    runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in ways}
    for _ in range(1 + arguments.passes):
        for name, batches in ways.items():
            runs[name].append(measure(batches, raylet))
    if not arguments.no_ray_data:  # Last, since its processes stay busy between its passes.
        batches = ray_data(job)
        runs["Ray Data"] = [measure(batches, raylet) for _ in range(2)]

    print(f"{'':30}images/s  CPU ms each  at the trainer")
    for name, passes in runs.items():
        speed, cpu, own = map(statistics.median, zip(*passes[1:], strict=True))
        print(f"{name:30}{speed:8,.0f}{cpu:13.3f}{own:16.3f}")
    ray.shutdown()  # Before the cluster's own exit hook: a driver that loses its node exits with 1.


if __name__ == "__main__":
    main()
