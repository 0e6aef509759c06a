"""Files of numbered records in each format, and the Dataset that gives their numbers as `id`."""

import gzip
import io
import json
import tarfile

import numpy as np

import infeed

FIXED_BYTES = 200


def filler(n, most):
    return "x" * (n * 37 % (most + 1))


def tfrecord(path, ids, most, compression="none"):
    with infeed.RecordWriter(path, compression) as writer:
        for n in ids:
            writer.write(infeed.encode_example({"id": n, "filler": filler(n, most).encode()}))


def jsonl(path, ids, most):
    rows = (json.dumps({"id": n, "filler": filler(n, most)}) + "\r\n" * (1 + n % 2) for n in ids)
    path.write_bytes("".join(rows).encode())


def csv(path, ids, most):
    rows = (f'{n},"a ""b""\n{n},c\n{filler(n, most)}"\n' for n in ids)
    path.write_text("id,filler\n" + "".join(rows))


def lines(path, ids, most):
    path.write_text("".join(f"{n} {filler(n, most)}\n" for n in ids))


def gzipped_lines(path, ids, most):
    lines(path, ids, most)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def tar(path, ids, most):
    with tarfile.open(path, "w") as archive:
        for n in ids:
            for extension, text in ("cls", str(n)), ("txt", filler(n, most)):
                member = tarfile.TarInfo(f"{'long' * 30 * (n % 2)}{n}.{extension}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))


def fixed(path, ids, most):
    rows = np.zeros((len(ids), FIXED_BYTES // 8), np.int64)
    rows[:, 0] = ids
    path.write_bytes(b"head" + rows.tobytes() + b"foot" * 100)


def numbered(ds, field):
    return ds.map(lambda record: {"id": int(record[field].split()[0])}, fields={"id": "int64"})


def read_examples(files):
    return infeed.read_tfrecord(files).parse_example({"id": infeed.Feature("int64")})


def read_fixed(files):
    ds = infeed.read_fixed_length(files, FIXED_BYTES, header_bytes=4, footer_bytes=400)
    ds = ds.decode_raw("value", "int64")
    return ds.map(lambda record: {"id": record["value"][0]}, fields={"id": "int64"})


ID = {"id": infeed.Feature("int64")}
LAYOUTS = {
    "tfrecord": (tfrecord, read_examples),
    "zstd": (lambda *a: tfrecord(*a, "zstd"), read_examples),
    "lines": (lines, lambda files: numbered(infeed.read_lines(files), "value")),
    "gzip": (gzipped_lines, lambda files: numbered(infeed.read_lines(files), "value")),
    "jsonl": (jsonl, lambda files: infeed.read_jsonl(files, ID)),
    "csv": (csv, lambda files: infeed.read_csv(files, ID).select("id")),
    "tar": (tar, lambda files: numbered(infeed.read_tar(files), "cls")),
    "fixed": (fixed, read_fixed),
}


def make(folder, layout, counts, most=300):
    """A file for each count, with `most` bytes of filler in a record at most."""
    write, read = LAYOUTS[layout]
    files = [folder / f"part-{i}" for i in range(len(counts))]
    start = 0
    for file, count in zip(files, counts, strict=True):
        write(file, range(start, start + count), most)
        start += count
    return read(files)


def all_ids(elements):
    """Of records or batches."""
    return [n for element in elements for n in np.ravel(element["id"]).tolist()]


def run(ds, epoch=0, **options):
    loader = infeed.Loader(ds, **options)
    loader.set_epoch(epoch)
    return all_ids(loader)
