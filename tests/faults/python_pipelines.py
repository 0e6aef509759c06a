"""Pipelines that are drawn from a seed, of what only Python has. pipelines.cc has the native ones.

They read files in the working folder, which `write_files` makes.
"""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from faulty_server import Fault
from mock_hub import MockHub
from tokenizing import tiny_tokenizer
from user_code import ROWS, TRAPS, Functions, Items, ItemsInChunks, tokens_of

import infeed

SAMPLES = Path(__file__).resolve().with_name("samples")
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def write_files():
    os.mkdir(TRAPS)
    shutil.copytree(SAMPLES, "samples")
    table = pa.table({"row": range(ROWS), "tokens": [tokens_of(row) for row in range(ROWS)]})
    pq.write_table(table, "table.parquet", row_group_size=13)
    for name, codec in ("plain", None), ("zstd", "zstd"):
        options = pa.ipc.IpcWriteOptions(compression=codec)
        with pa.ipc.new_file(f"{name}.arrow", table.schema, options=options) as writer:
            writer.write_table(table, 13)
    Path("tokenizer.json").write_text(json.dumps(tiny_tokenizer()))
    images, sounds = (sorted(SAMPLES.glob(f"{medium}.*")) for medium in ("image", "sound"))
    with open("manifest.jsonl", "w") as manifest:
        for row in range(ROWS):
            text = "abc " * (row % 5)
            turns = [{"role": role, "content": text} for role in ("user", "assistant")]
            image, sound = images[row % len(images)].name, sounds[row % len(sounds)].name
            line = {"row": row, "text": text, "messages": turns, "image": image, "sound": sound}
            print(json.dumps(line), file=manifest)


class Store(infeed.FileSystem):
    """The working folder, as store://. The next `failures` reads fail."""

    failures = 0

    def stat(self, url):
        path = url.removeprefix("store://")
        return infeed.FileInfo(url, os.path.getsize(path), "1") if os.path.isfile(path) else None

    def read(self, file, offset, size):
        if self.failures > 0:
            self.failures -= 1
            raise infeed.Error("Unavailable", "A planned outage.")
        with open(file.name.removeprefix("store://"), "rb") as stream:
            return os.pread(stream.fileno(), size, offset)


class Hub(MockHub):
    """The working folder, as FOLDER. The next requests for contents meet `faults`, one each.

    It keeps no connection open, so that a socket that stays is a leak.
    """

    FOLDER = "hf://datasets/owner/name/"

    def __init__(self):
        super().__init__()
        self.faults = []
        self.quota = dict.fromkeys(self.quota, 10**9)
        self.commit({str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()})

    def decide(self, request):
        return closing(super().decide(request))

    def check_signature(self, request):
        refusal = super().check_signature(request)
        return closing(refusal or (self.faults.pop() if self.faults else None))


def closing(fault):
    fault = fault or Fault()
    fault.headers["Connection"] = "close"
    return fault


def manifest(folder, column):
    return infeed.read_jsonl(folder + "manifest.jsonl", columns=["row", column])


def chats(folder, processes):
    tokenizer = infeed.Tokenizer("tokenizer.json")
    data = manifest(folder, "messages").chat(
        "messages", tokenizer, "tokens", template=TEMPLATE, processes=processes
    )
    return data.select("row", "tokens", "labels")


def texts(folder, _):
    tokenizer = infeed.Tokenizer("tokenizer.json")
    data = manifest(folder, "text").tokenize("text", tokenizer, append=[0])
    return data.rename({"text": "tokens"})


def images(folder, _):
    data = manifest(folder, "image").read_file("image", root=folder + "samples")
    data = data.decode_image("image").random_resized_crop("image", 12)
    return data.rand_augment("image").color_jitter("image", 0.4).gaussian_blur("image", 3)


def sounds(folder, _):
    data = manifest(folder, "sound").read_file("sound", root=folder + "samples")
    data = data.decode_audio("sound", resample=16_000, mono=True)
    return data.log_mel("sound", "kaldi").spec_augment("sound", time_mask_param=3)


# Each takes the folder's name, which is "" or a URL, and a number of processes.
SOURCES = {
    "from_sequence": lambda _, n: infeed.from_sequence(Items(), n).skip_errors(5),
    "__getitems__": lambda _, n: infeed.from_sequence(ItemsInChunks(), n).skip_errors(5),
    "parquet": lambda folder, _: infeed.read_parquet(folder + "table.parquet"),
    "arrow": lambda folder, _: infeed.read_arrow(folder + "plain.arrow"),
    "compressed arrow": lambda folder, _: infeed.read_arrow(folder + "zstd.arrow"),
    "chat": chats,
    "tokenize": texts,
    "images": images,
    "sounds": sounds,
}
CALLBACKS = [
    lambda data, n: data.map(Functions().same, processes=n),
    lambda data, n: data.map(Functions().large, processes=n),
    lambda data, n: data.random_map(Functions().with_generator, processes=n),
    lambda data, n: data.filter(Functions().keeps, processes=n),
    lambda data, n: data.flat_map(Functions().copies, processes=n),
    lambda data, n: data.map_many(Functions().backwards, 7, processes=n),
]


def draw_pipeline(rng, processes, folder="", source=None, last=None):
    """The same draws give the same elements and states, whatever `processes` is.

    `source` is a key of SOURCES, and `last` a function for a map before the batching.
    """
    source = SOURCES[source or rng.choice(list(SOURCES))]
    data = source(folder, processes)
    if rng.random() < 0.3:
        data = data.shuffle(20)
    if rng.random() < 0.2:
        until = rng.choice(["all_seen", "all", "first"])
        data = infeed.mix([data, source(folder, processes).take(25)], [2, 1], until=until)
    for _ in range(rng.choice([1, 1, 2, 3])):
        data = rng.choice(CALLBACKS)(data, processes)
        if rng.random() < 0.2:
            data = data.shuffle(9)
    if last:
        data = data.map(last, processes=processes)
    if rng.random() < 0.2:
        return data
    pad = {images: None, sounds: 0, chats: {"tokens": 0, "labels": -100}}.get(source, {"tokens": 0})
    return data.batch(rng.randint(2, 8), pad=pad)
