"""Files that an earlier build wrote, kept in files/, and how they were made.

Users have such files, so a change that breaks one needs a new version of its format, beside which
the old one is still read. To record what the folder lacks:

    PYTHONPATH=build/python python tests/golden/golden_files.py
"""

import os
import shutil
import tempfile
from pathlib import Path

import infeed

FOLDER = Path(__file__).with_name("files")
CODECS = ["none", "gzip", "zlib", "zstd"]
MODIFIED_NS = 1_700_000_000 * 10**9  # An index knows when its files changed.
URL, REMOTE_BYTES = "golden://store/file", bytes(range(256)) * 80


def examples(codec):
    """Compressed, they fill several frames."""
    filler = bytes(20 if codec == "none" else 20_000)
    return [{"id": n, "filler": filler} for n in range(40)]


def copy_data(folder):
    """The files that states and indexes refer to."""
    for file in [*FOLDER.glob("records.*"), *FOLDER.glob("*.parquet")]:
        os.utime(shutil.copy(file, folder), ns=(MODIFIED_NS, MODIFIED_NS))


def ids(file):
    return infeed.read_tfrecord(file).parse_example({"id": infeed.Feature("int64")})


def readers():
    """By name, a new Reader and its file, which is in the current folder."""
    return {codec: (infeed.TFRecordReader(), f"records.{codec}") for codec in CODECS} | {
        "lines": (infeed.TextLineReader(), "records.none"),
        "fixed": (infeed.FixedLengthRecordReader(7, 3), "records.none"),
    }


def queue_of(*names):
    queue = infeed.FIFOQueue("bytes", [[]])
    for name in names:
        queue.enqueue(name)
    queue.close()
    return queue


def read_before_saving(name, reader, queue):
    for _ in range(3 if name in ("lines", "none") else 30):
        reader.read(queue)


class Store(infeed.FileSystem):
    reads = 0

    def stat(self, url):
        return infeed.FileInfo(url, len(REMOTE_BYTES), "v1")

    def read(self, file, offset, size):
        self.reads += 1
        return REMOTE_BYTES[offset : offset + size]


def read_through_cache(folder):
    """The remote file's bytes, and how often its store was read."""
    store = Store()
    infeed.register_file_system("golden://", store)
    infeed.set_disk_cache(folder)
    try:
        (file,) = infeed.expand_files(URL)
        return infeed.RandomAccessFile(file).read(0, file.size), store.reads
    finally:
        infeed.set_disk_cache(None)
        infeed.register_file_system("golden://", None)


def graph():
    """Ops and frames that name no real file or host."""
    place = infeed.CodeLocation("host", ["frame"])
    source = infeed.GraphOpCreation("ReadTFRecord", "read", "infeed", "1", code_location=place)
    batch = source.to_builder().set(op_type="Batch", op_name="batch").add_input_name("read:0")
    return [source, batch.build()], {"frame": infeed.Location("train.py", 3, "main")}


def write_records(path):
    codec = path.suffix[1:]
    with infeed.RecordWriter(path, codec) as writer:
        for example in examples(codec):
            writer.write(infeed.encode_example(example))


def write_parquet(path):
    import pyarrow
    import pyarrow.parquet

    first = 100 * int(path.stem)
    table = pyarrow.table({"id": range(first, first + 100)})
    pyarrow.parquet.write_table(table, path, row_group_size=9, write_statistics=False)


def write_indexes(folder):
    for codec in "none", "zstd":
        infeed.build_index(ids(f"records.{codec}"))
    folder.mkdir()
    for index in Path().glob(".infeed-*.index"):
        shutil.copy(index, folder)


def write_reader_states(folder):
    for name, (reader, file) in readers().items():
        read_before_saving(name, reader, queue_of(file))
        infeed.write_file(folder / name, reader.serialize_state())


def write_dump(folder):
    ops, frames = graph()
    infeed.dump_graph(ops, folder, frames)


def main():
    writers = {f"records.{codec}": write_records for codec in CODECS} | {
        "0.parquet": write_parquet,
        "1.parquet": write_parquet,
        "indexes": write_indexes,
        "reader_states": write_reader_states,
        "cache": read_through_cache,
        "dump": write_dump,
    }
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        os.environ["INFEED_INDEX_DIR"] = work
        for name, write in writers.items():
            if not (FOLDER / name).exists():
                copy_data(work)
                write(FOLDER / name)


if __name__ == "__main__":
    main()
