"""Makes and abandons Loaders for some time, and fails unless what the process holds levels off.

Usage: soak.py SECONDS
"""

import contextlib
import ctypes
import gc
import itertools
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import python_pipelines
from cli_support import png, tar
from faulty_server import Fault, FaultyServer
from holdings import open_files, shared_memory, thread_names
from mock_hub import MockHub
from on_workers import children
from token_files import CODECS, write_megatron
from user_code import ROWS, TRAPS, Planned

import infeed

FEATURES = {"tokens": infeed.Feature("int64", [-1])}
LOADERS_PER_SAMPLE = 30
SAMPLES_PER_WORKERS = 3  # To start workers costs more than all of a sample's other Loaders.
# How far the least of the last third of the samples may lie above that of the middle third.
LEEWAY = {
    "resident MiB": 16,
    "heap KiB": 512,
    "Python blocks": 1000,
    "threads": 0,
    "descriptors": 0,
    "processes": 0,
    "shared maps": 0,
}
# I/O threads and connections are kept for reuse, as many as were once needed at a time, which
# depends on timing. So the threads must end when they have no work, and the sockets of each HTTP
# thread must stay within what it keeps, and the pair that wakes it.
SOCKETS_PER_HTTP_THREAD = 128 + 2


def write_files():
    python_pipelines.write_files()
    rows = [[number + 1] * (1 + number % 9) for number in range(120)]
    for shard, codec in enumerate(["none", "zstd", "gzip"]):
        with infeed.RecordWriter(infeed.sharded_filename("records", shard, 3), codec) as writer:
            for row in rows:
                writer.write(infeed.encode_example({"tokens": row, "ballast": bytes(3000)}))
    Path("damaged").write_bytes(Path("records-00000-of-00003").read_bytes()[:-5])
    Path("rows.jsonl").write_text("".join(f'{{"tokens": {row}}}\n' for row in rows))
    for codec, compress in CODECS.items():
        Path(f"rows.jsonl.{codec}").write_bytes(compress(Path("rows.jsonl").read_bytes()))
    Path("rows.json").write_text(json.dumps([{"tokens": row} for row in rows]))
    write_megatron("megatron", [[row] for row in rows])
    Path("rows.csv").write_text("tokens\n" + "".join(f'"{row}"\n' for row in rows))
    pq.write_table(pa.table({"tokens": rows}), "rows.parquet", row_group_size=40)
    Path("images.tar").write_bytes(tar({f"{number}.png": png(40, 30) for number in range(20)}))


def serve(connection):
    """In a process of its own, so that its threads and sockets are not counted."""
    faults = [None] * 40 + [Fault(status=503), Fault(status=403), Fault(after=900)]
    with FaultyServer() as server, MockHub() as hub:

        def decide(_):
            for each in server, hub.server, hub.store:
                each.requests.clear()
            return random.choice(faults)

        server.decide = decide
        for path in Path().glob("records-*"):
            server.put(path.name, path.read_bytes())
        hub.quota = dict.fromkeys(hub.quota, 10**9)
        hub.commit({"rows.parquet": Path("rows.parquet").read_bytes()})
        connection.send((server.url, hub.url))
        with contextlib.suppress(EOFError):
            connection.recv()


class Trainer:
    """Holds a Loader whose callback holds it, and which holds an exception that does too."""

    def step(self, record):
        if self.fails and record["tokens"][0] == 30:
            raise Planned(self)
        return record


def queued():
    queue = infeed.PaddingFIFOQueue(["int64"], [[-1]])
    for size in range(1, 40):
        queue.enqueue(np.ones(size, np.int64))
    queue.close()
    return infeed.from_queue(queue, "tokens")


def draw_dataset(rng, url, trainer):
    def records(prefix=""):
        return infeed.read_tfrecord(prefix + "records@3").parse_example(FEATURES)

    def damaged():
        return infeed.read_tfrecord("damaged").parse_example(FEATURES)

    if rng.random() < 0.25:
        return python_pipelines.draw_pipeline(rng, 0, rng.choice(["", "store://"]))
    if rng.random() < 0.1:
        images = infeed.read_tar("images.tar").decode_image("png").random_resized_crop("png", 16)
        return images.normalize("png", 0.5, 0.5).batch(4)
    data = rng.choice(
        [
            records,
            damaged,
            queued,
            lambda: records().shuffle_global().shard(0, 2),
            lambda: records(url + "/"),
            lambda: records(url + "/").shuffle(20),
            lambda: records("store://"),
            lambda: damaged().skip_errors(5),
            lambda: infeed.mix([records(), records().repeat()], [1, 2], until="first"),
            lambda: infeed.read_jsonl("rows.jsonl", FEATURES),
            lambda: infeed.read_csv("rows.csv", FEATURES),
            lambda: infeed.read_parquet("rows.parquet"),
            lambda: infeed.read_parquet("hf://datasets/owner/name/rows.parquet"),
            lambda: infeed.read_json("rows.json", FEATURES),
            lambda: infeed.read_jsonl(f"rows.jsonl.{rng.choice(list(CODECS))}", FEATURES),
            lambda: infeed.read_tokens("megatron"),
            lambda: records().split([3, 1])[0],
            lambda: infeed.mix([records(), records()], [1, 2], by="tokens"),
            lambda: infeed.from_arrays({"tokens": np.ones((90, 5), np.int64)}),
            lambda: infeed.from_iterable(lambda: ({"tokens": [1] * (n + 1)} for n in range(30))),
        ]
    )()
    if rng.random() < 0.4:
        data = data.map(trainer.step, concurrency=rng.choice([1, 3]))
    if rng.random() < 0.3:
        data = data.shuffle(30)
    return rng.choice(
        [
            lambda: data,
            lambda: data.batch(8),
            lambda: data.pack("tokens", 32, split=True).batch(2),
            lambda: data.pack("tokens", 8, split=False, too_long="split").next_token("tokens"),
            lambda: data.map(dict).bucket("tokens", [5], [8, 4]),
            lambda: data.map(dict).batch_by_length("tokens", 64, window=30),
        ]
    )()


def use_and_abandon(rng, url):
    """Returns how many elements came."""
    trainer = Trainer()
    trainer.fails = rng.random() < 0.3
    kept = []
    try:
        trainer.loader = loader = infeed.Loader(
            draw_dataset(rng, url, trainer),
            threads=rng.choice([None, 1, 4]),
            memory=rng.choice([None, 1 << 20]),
        )
        for _ in range(rng.randrange(3)):
            trainer.iterator = iter(loader)
            kept += itertools.islice(trainer.iterator, rng.choice([0, 1, 5, 1000]))
            if rng.random() < 0.3:
                loader.load_state_dict(loader.state_dict())
        str(loader.stats())
    except Planned as error:
        trainer.error = error
    except infeed.Error as error:
        refused_state = error.code == "FailedPrecondition" and "queue" in error.message
        no_room = error.code == "ResourceExhausted" and "shuffle window" in error.message
        if error.code not in ("DataLoss", "PermissionDenied") and not (refused_state or no_room):
            raise
        trainer.error = error
    return len(kept)


def abandon_workers(rng):
    """Likewise, for a Loader with worker processes, one of which may raise or die."""
    trainer = Trainer()
    trainer.loader = infeed.Loader(python_pipelines.draw_pipeline(rng, rng.choice([1, 2])))
    trap = Path(TRAPS, f"{rng.randrange(ROWS)}.{rng.choice(['raise', 'exit', 'kill'])}.soak")
    trap.touch()
    kept = []
    try:
        trainer.iterator = iter(trainer.loader)
        kept += itertools.islice(trainer.iterator, rng.choice([0, 1, 1000]))
    except Planned as error:
        trainer.error = error
    trap.unlink(missing_ok=True)
    return len(kept)


class MallocInfo(ctypes.Structure):
    _fields_ = [("numbers", ctypes.c_size_t * 10)]


def wait_for_threads(names, most=0, meanwhile=gc.collect):
    """Waits until no more than `most` threads have these names."""
    deadline = time.monotonic() + 120
    while (count := sum(name in names for name in thread_names())) > most:
        if time.monotonic() > deadline:
            sys.exit(f"{count} threads named {' or '.join(names)} did not end.")
        meanwhile()
        time.sleep(0.02)


def count_sockets():
    return sum(name.startswith("socket:") for name in open_files())


def sample():
    """What the process holds once the abandoned Loaders have gone."""
    gc.collect()
    wait_for_threads(["infeed-driver", "infeed-drop"])
    threads = thread_names()
    # Python's table of interned strings doubles once enough have come and gone, as pathlib's do.
    # Left to itself, it would pick a moment that looks like growth.
    for number in range(50_000):
        sys.intern(f"passing{number}")
    files = open_files()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    heap = mallinfo().numbers
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident MiB": pages * os.sysconf("SC_PAGESIZE") >> 20,
        "heap KiB": (heap[4] + heap[7]) >> 10,  # Mapped by itself, and in arenas.
        "Python blocks": sys.getallocatedblocks(),
        "threads": len(threads) - threads.count("infeed-io"),
        "descriptors": sum(not name.startswith("socket:") for name in files),
        "processes": len(children()),
        "shared maps": len(shared_memory()),
    }


def judge(thirds):
    """Prints the least and most of each third, and returns the names of what still grew."""
    grew = []
    for column, (name, leeway) in enumerate(LEEWAY.items()):
        parts = [np.asarray(third)[:, column] for third in thirds]
        print(f"{name:14}" + "".join(f"{part.min():>10} to {part.max():<8}" for part in parts))
        if parts[2].min() > parts[1].min() + leeway:
            grew.append(name)
    return grew


def soak(seconds):
    write_files()
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=[theirs], daemon=True).start()
    url, hub = ours.recv()
    infeed.register_file_system("hf://", infeed.HubFileSystem(endpoint=hub, anonymous=True))
    infeed.register_file_system("store://", python_pipelines.Store())
    rng = random.Random(0)
    for source in python_pipelines.SOURCES:  # What a first use loads must not look like growth.
        list(python_pipelines.draw_pipeline(rng, 0, source=source))
    own_sockets = count_sockets()
    # Made beforehand, so that keeping them is no growth.
    samples = np.full((3, 30_000, len(LEEWAY)), -1)
    thirds, loaders, elements = [], 0, 0
    endings = [
        lambda: None,
        # A trickle of work must not keep all the threads that a burst needed.
        lambda: wait_for_threads(["infeed-io"], 4, lambda: infeed.read_file("store://rows.csv")),
        lambda: wait_for_threads(["infeed-io"], 0, lambda: None),
    ]
    for third, ending in zip(samples, endings, strict=True):
        count, end = 0, time.monotonic() + seconds / 3
        while count < 3 or (time.monotonic() < end and count + 1 < len(third)):
            elements += sum(use_and_abandon(rng, url) for _ in range(LOADERS_PER_SAMPLE))
            loaders += LOADERS_PER_SAMPLE
            if count % SAMPLES_PER_WORKERS == 0:
                elements += abandon_workers(rng)
                loaders += 1
            third[count] = list(sample().values())
            count += 1
        ending()  # The last sample then lacks the memory of idle I/O threads.
        third[count] = list(sample().values())
        thirds.append(third[: count + 1])
    print(f"{loaders} Loaders gave {elements} elements. By thirds of the run:")
    grew = judge(thirds)
    sockets = count_sockets() - own_sockets
    print(f"{sockets} sockets are kept.")
    too_many = sockets > SOCKETS_PER_HTTP_THREAD * thread_names().count("infeed-http")
    return [*grew, "sockets"] if too_many else grew


def main():
    # Or malloc counts as used what each thread has freed and keeps at hand.
    exact = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    if not exact.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | exact)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(INFEED_INDEX_DIR=folder, no_proxy="*")
        infeed.set_disk_cache(None)
        grew = soak(float(sys.argv[1]))
    sys.exit(f"These did not level off: {', '.join(grew)}." if grew else 0)


if __name__ == "__main__":
    main()
