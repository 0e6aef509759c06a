"""Datasets that read files, arrays, iterators or queues."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import DTypeLike, Files, HeldValue
from infeed._callbacks import Fields, FromIterable, Result
from infeed._dataset import Dataset, make
from infeed._file_source import SourceOptions, encoding_name, file_source
from infeed._queue import Queue
from infeed._values import pack_column


def read_tfrecord(
    files: Files, *, compression: str = "auto", **options: Unpack[SourceOptions]
) -> Dataset:
    """Records of TFRecord files, as bytes in the field `value`. Checksums are always verified.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        compression: "none", "gzip", "zlib", "zstd", "xz", "bzip2", "lz4", or "auto" to go by each
            file's content. A wrong choice is a DataLoss that names the real codec. Up to 1 MiB of
            zeros after the last frame are padding, and any other bytes there are damage.
        options: The limits, `split_files` and `sniff`: see `SourceOptions`.
    """
    return file_source("read_tfrecord", files, compression, options)


def read_files(
    files: Files,
    label: str | None = None,
    *,
    classes: Iterable[str] | None = None,
    compression: str = "none",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """A record per file: `key` is its name and `value` its contents.

    With `label` and no `classes`, these layouts are refused, since they could give wrong labels:
    a class folder inside another; class folders that are not side by side, unless each one's
    parent is named by a spec or is named like `train` and `val`; and a folder that is named
    `annotations`, or has none of the kind of file that the others hold.

    Args:
        files: As in `expand_files`, or folders, which stand for all the files below them.
        label: Names an int64 field for the file's class: its folder's index in `find_classes`.
        classes: In place of those. The nearest such folder above a file is then its class.
        compression: As in `read_tfrecord`.
    """
    return file_source(
        "read_files",
        files,
        compression,
        options,
        label=check.optional("label", label, check.text),
        classes=check.some_names("classes", classes),
    )


def find_classes(files: Files) -> list[str]:
    """The names of the folders that the files of `read_files` lie in, sorted."""
    return _core.find_classes(check.paths(files))


def read_tar(
    files: Files,
    fields: str | Iterable[str] | None = None,
    *,
    defaults: Mapping[str, bytes | str | float] | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    compression: str = "auto",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """Samples of WebDataset archives: `__key__`, and a field of bytes for each extension.

    A sample is a run of members whose names agree up to the first dot after the last slash.
    Archives may be ustar, GNU or PAX, and may be joined with `cat`. A member named "a.txt.gz" is
    not decompressed. WebDataset's `__meta__/` and members like `__index__` are left out.

    A field's member that is a link, is sparse or comes twice is an error. An archive that is cut,
    has no end mark or ends in over 1 MiB of zeros is a DataLoss at its last sample. `skip_errors`
    drops such samples.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        fields: The extensions to read; other members are left out. "jpg;png" is a field `jpg`
            that takes either. By default they are the commonest set among the first 100 samples
            or 32 MiB, in lower case and sorted, and a member that fits none of them is an error.
        defaults: By field, what stands in for a missing member, which is otherwise an error.
            A number stands for its text.
        dtypes: By field, for members that hold text: a number's type, "str" or "json".
        compression: As in `read_tfrecord`.
    """
    return file_source(
        "read_tar",
        files,
        compression,
        options,
        fields=check.some_names("fields", fields),
        defaults=check.by_name("defaults", defaults, _member),
        dtypes=check.by_name("dtypes", dtypes, lambda _, dtype: check.dtype(dtype)),
    )


def _member(name: str, value: object) -> bytes | str:
    plain = check.scalar(name, value)
    return plain if isinstance(plain, bytes | str) else str(plain)


def read_lines(
    files: Files,
    *,
    encoding: str | None = None,
    compression: str = "auto",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """Lines, as bytes in the field `value`, without their LF, CRLF or CR.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        encoding: To convert from, to UTF-8, such as "cp1252" or "utf-16-le". A byte-order mark
            overrides it, and is left out. With neither, the bytes stay as they are, but a NUL in
            the first two bytes, or beside a line end in the first 4 KiB, is an error that asks for
            an encoding. "shift_jis" is read as Windows writes it, cp932.
        compression: As in `read_tfrecord`.
    """
    return file_source("read_lines", files, compression, options, encoding=encoding_name(encoding))


def read_fixed_length(
    files: Files,
    record_bytes: int,
    remainder: Literal["error", "drop"] = "error",
    *,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    compression: str = "none",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """Each run of `record_bytes` bytes, in the field `value`.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        record_bytes: The size of a record.
        remainder: What becomes of a file's last bytes, if they are too few for a record.
        header_bytes: To leave out at each file's start.
        footer_bytes: To leave out at each file's end.
        compression: As in `read_tfrecord`.
    """
    check.choice("remainder", remainder, "error", "drop")
    sizes = check.integers(
        record_bytes=record_bytes, header_bytes=header_bytes, footer_bytes=footer_bytes
    )
    return file_source(
        "read_fixed_length", files, compression, options, **sizes, remainder=remainder
    )


def read_tokens(
    files: Files,
    length: int | None = None,
    overlap: int = 0,
    dtype: DTypeLike | None = None,
    *,
    tail: Literal["drop", "keep", "error"] | None = None,
    **options: Unpack[SourceOptions],
) -> Dataset:
    """Token ids, as int64 in the field `tokens`: a record per document, or per window.

    It reads Megatron's .bin and .idx, llm.c's shards, .npy arrays and bare ids. Only headers are
    read now. `len()` is exact, and `shuffle_global` needs no index.

    Files may differ in format and dtype. A Megatron document has all its sequences joined; if the
    index marks no documents, a record is a sequence. Ranks' shares differ by at most one record.
    `shuffle` reads runs of about 1 MiB. `shuffle_global` makes one read for each window, and up to
    four for each document.

    A file whose size, version or dtype does not fit its header or its .idx is an error now. A bad
    entry within an .idx is found when a document near it is read, and `skip_errors` can drop it.

    Args:
        files: As in `expand_files`. Megatron's pair may be named by either file, by both, or by
            their prefix.
        length: The tokens in a window. Windows ignore documents, and never span two files.
            Without it, a record is one of Megatron's documents, or a row of a 2-D array.
        overlap: How many tokens a window shares with the next. With 1, `next_token` makes every
            token but a file's first a target.
        dtype: How the ids are stored, for files that have neither a header nor an .idx.
        tail: What becomes of a file's last tokens, if they fill no window. "drop" counts each
            tail in rank 0's `records_dropped`, "keep" makes a shorter window of it, and "error" is
            a DataLoss now. By default they are dropped, with a warning if they are over 1% of the
            tokens, and an error if they are all.
    """
    if tail is not None:
        check.choice("tail", tail, "drop", "keep", "error")
    return file_source(
        "read_tokens",
        files,
        "none",
        options,
        length=check.optional("length", length, check.integer),
        overlap=check.integer("overlap", overlap),
        dtype=None if dtype is None else check.dtype(dtype),
        tail=tail,
    )


def from_arrays(arrays: Mapping[str, Any]) -> Dataset:
    """A record for each index of the first axis of the arrays.

    They are copied, except for an `np.memmap` or a view of one, whose file must then not change.
    A field may also be a list: of numbers, bytes or str, or of arrays or lists that vary in size.
    """
    return make("from_arrays", arrays=HeldValue(check.by_name("arrays", arrays, pack_column)))


def from_iterable(
    make_iterator: Callable[[], Iterable[Result]], *, fields: Fields | None = None
) -> Dataset:
    """The dicts of an iterator, such as a generator. Resuming runs it up to the saved position.

    Args:
        make_iterator: Called for each pass, on a background thread.
        fields: As in `Dataset.map`, which also says what the dicts may hold.
    """
    if not callable(make_iterator):
        wanted = "a function that makes an iterator for each pass, such as `lambda: records`"
        raise check.wrong_type("make_iterator", wanted, make_iterator)
    return make("from_iterable", fn=FromIterable(make_iterator, 1, fields))


def from_queue(queue: Queue, names: str | Iterable[str]) -> Dataset:
    """A queue's elements, with a name for each component, until it is closed and drained.

    What a Loader has read ahead and not handed out goes back to the queue's front when the pass
    ends. It is in no saved state. A record that `pack`, `flat_map` or `map_many` has partly given
    goes back whole. The Dataset cannot be pickled.
    """
    check.instance("queue", queue, Queue, "an infeed Queue")
    return make("from_queue", queue=HeldValue(queue._native), names=check.names("names", names))
