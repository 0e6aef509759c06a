"""Names for sets of files, and whole files in and out."""

import dataclasses

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike, Files, Path


@dataclasses.dataclass(frozen=True)
class FileInfo:
    """A file's name and size in bytes, and text that changes when it does, such as an ETag."""

    name: str
    size: int
    version: str = ""

    def __repr__(self) -> str:
        shown = _core.redact_url(check.path(self.name))
        return f"FileInfo(name={shown!r}, size={self.size!r}, version={self.version!r})"


def sharded_filename(basename: Path, shard: int, num_shards: int) -> str:
    """The name of one shard, such as "basename-00003-of-00016"."""
    return _core.sharded_filename(
        check.path(basename),
        check.integer("shard", shard, bits=32),
        check.integer("num_shards", num_shards, bits=32),
    )


def sharded_filespec(basename: Path, num_shards: int) -> str:
    """A glob for all shards, "basename-?????-of-00016", with the basename's wildcards escaped."""
    return _core.sharded_filespec(
        check.path(basename), check.integer("num_shards", num_shards, bits=32)
    )


def matching_files(patterns: Files) -> list[str]:
    """The files and folders that match the globs, sorted, as TensorFlow's op finds them.

    Wildcards match leading dots, and no match is no error.
    """
    return _core.matching_files(check.paths(patterns))


def expand_files(files: Files, *, max_shards: int = 10_000_000) -> list[FileInfo]:
    """The files that a source would read, in order.

    `files` is a path, a glob, `name@16`, a name with `{000..127}` or `{a,b}`, or a list of them. A
    glob's matches are sorted, and leave out folders and names that begin with a dot. A missing
    file or shard, or a glob with no match, is a NotFound that names it. A spec that stands for
    more than `max_shards` names is a ResourceExhausted.

    `**` spans any number of folders. It follows links to folders, and reads each folder once. One
    spec gives no file twice, and only regular files are read. A source resolves relative names
    when it is built.

    Wildcards also skip __MACOSX, Icon\\r, Thumbs.db, ehthumbs.db, desktop.ini, $RECYCLE.BIN,
    System Volume Information, *:Zone.Identifier, lost+found, @eaDir and #recycle.

    A glob is refused if it matches only part of a set such as train-00003-of-00016, which may
    count from 0 or 1, or two such sets; a file beside its compressed, .bak or ~ copy; or a name
    that ends in .part, .crdownload, .incomplete, .aria2 or .tmp, unless the glob ends so too.
    """
    found = _core.expand_files(check.paths(files), check.integer("max_shards", max_shards))
    return [FileInfo(*file) for file in found]


def read_file(filename: Path) -> bytes:
    """A file's contents."""
    return _core.read_file(check.path(filename))


def write_file(filename: Path, contents: BytesLike) -> None:
    """Writes a file, and any missing folders. It appears, or is replaced, only when complete."""
    _core.write_file(check.path(filename), check.data("contents", contents))


def detect_compression(path: Path) -> str:
    """The codec that a TFRecord file's content shows, such as "gzip", or else "none"."""
    return _core.detect_compression(check.path(path))
