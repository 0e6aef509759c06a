"""Writes the image and speech recipes' files, unless they are there.

python -m suite.recipe_data FOLDER SCALE
"""

import io
import itertools
import json
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import infeed

from .records import photographs
from .workloads import HOP, RATE, RECIPES, Workload

VERSION = 1  # Raise it when the files change, so that old ones are replaced.
SHARDS = 8
SCRIPT = Path("/usr/share/common-licenses/Apache-2.0")

# Each file's bytes, and how much work it is: one image, or so many frames.
Members = Iterator[tuple[bytes, int]]


def images(random: np.random.Generator, records: int) -> Members:
    return ((record["image"], 1) for record in photographs(random, records))


def clips(random: np.random.Generator, records: int) -> Members:
    """Passages of about 2 to 15 seconds, as FLAC at espeak-ng's rate of 22,050 Hz."""
    import soundfile

    words = [word for word in SCRIPT.read_text().split() if word.isalpha()]
    for length in random.integers(6, 46, records):
        first = random.integers(len(words) - length)
        passage = " ".join(words[first : first + length])
        spoken = subprocess.check_output(["espeak-ng", "--stdout", passage])
        samples, rate = soundfile.read(io.BytesIO(spoken), dtype="int16")
        file = io.BytesIO()
        soundfile.write(file, samples, rate, format="FLAC")
        yield file.getvalue(), len(samples) * RATE // rate // HOP


MAKERS: dict[str, Callable[[np.random.Generator, int], Members]] = {
    "augment": images,
    "speech": clips,
}


def ensure(data: Path, recipe: Workload, scale: float) -> None:
    """Each shard is a tar and, for a loader that has no reader of that, a TFRecord file."""
    folder = data / recipe.name
    manifest = folder / "manifest.json"
    # Two workers can then share the shards out in whole batches.
    unit = 2 * recipe.batch
    records = unit * max(1, round(recipe.records * scale / unit))
    wanted = {"version": VERSION, "records": records}
    if manifest.exists() and wanted.items() <= json.loads(manifest.read_text()).items():
        return
    print(f"Writing {records:,} records in {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    members, work = enumerate(MAKERS[recipe.name](np.random.default_rng(0), records)), 0
    for shard in range(SHARDS):
        with (
            tarfile.open(folder / f"tar-{shard}.tar", "w") as archive,
            infeed.RecordWriter(folder / f"tfrecord-{shard}") as writer,
        ):
            for number, (contents, amount) in itertools.islice(members, records // SHARDS):
                member = tarfile.TarInfo(f"{number:06}.{recipe.field}")
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
                writer.write(contents)
                work += amount
    manifest.write_text(json.dumps(wanted | {"work": work}))


if __name__ == "__main__":
    for each in RECIPES.values():
        ensure(Path(sys.argv[1]), each, float(sys.argv[2]))
