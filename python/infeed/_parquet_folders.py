"""What a folder or a glob may hold beside one table's rows: documents, dead files, other splits.

A path here is the list of its parts below the folder, or from the glob's first wildcard on.
"""

import concurrent.futures
import glob
import itertools
import os
import re

from infeed import _core
from infeed._error import Error, invalid
from infeed._file_system import RandomAccessFile
from infeed._files import FileInfo, expand_files

_WRITER_MARKERS = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\w+)|.*_\$folder\$")
_DOCUMENTS = re.compile(
    r"(readme|licen[cs]e|notice|citation|changelog|copying|(md5|sha\d+)sums)(\.\w+)?"
    r"|(tokenizer|vocab|merges|dataset_infos?)\.\w+"
    r"|.*\.(md|rst|html?|pdf|cff|bib|crc|md5|sha\d*|log|lock|ya?ml|toml|py|ipynb|sh|sql|metadata)"
    r"|.*\.(jpe?g|png|gif|svg|webp|bmp|tiff?|avif|wav|flac|ogg|opus|mp[34])",
    re.IGNORECASE,
)
_PARQUET = re.compile(
    r".*\.(parquet|parq|pq|c\d{3})(\.(gz|gzip|snappy|zstd?|br|brotli|lz4))?"
    r"|.*\.parquet-\d+-of-\d+"
    r"|[^.]*\d[^.]*",  # As Hive's 000001_0.
    re.IGNORECASE,
)
_COPY = re.compile(r".*\.(parquet|parq|pq)[~._ -].*", re.IGNORECASE)
_WRITERS_FOLDER = re.compile(r"_(temporary|te?mp|staging|delta|change_data|spark|symlink|logs)\w*")
_OTHER_DATA = re.compile(
    r".*\.([ct]sv|jsonl|ndjson|arrow|feather|orc|avro|tfrecords?|tar|zip|gz|zst|bz2|xz)"
    r"|.*\.(bin|np[yz]|h5|hdf5|pkl|xlsx?)"
    r"|(part|shard|chunk|data|train|test|val|validation)([-_]?\d.*)?\.(json|txt)",
    re.IGNORECASE,
)
# The words by which the Hugging Face Hub tells splits apart.
_SPLIT = re.compile(
    r"(?<![a-z])(train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?|eval(?:uation)?)(?![a-z])"
)
_SHARD = re.compile(r"(.*)-\d{5}-of-\d{5}.*")
_MAX_DOCUMENT_BYTES = 1 << 20  # A larger file whose name says nothing may hold data.
_LOOKUPS_AT_ONCE = 16

# By table format: what its root holds, and what lists its live files.
_TABLE_FORMATS = {
    "a Delta Lake": ("_delta_log/*.json", "deltalake's DeltaTable(path).file_uris()"),
    "an Iceberg": ("metadata/*.metadata.json", "pyiceberg's table.scan().plan_files()"),
    "a Hudi": (".hoodie/hoodie.properties", "hudi's HudiTable(path).get_file_slices()"),
}


def shown(name: str) -> str:
    """A file's name for a message."""
    return repr(_core.redact_url(os.fsencode(name)))


def is_no_data(path: list[str], in_folder: bool) -> bool:
    *folders, name = path
    # Writers leave markers such as _SUCCESS and _temporary/. In a folder, other readers skip every
    # name that begins with an underscore. With a glob, only the known ones are skipped.
    hidden = any(
        folder.startswith("_")
        and "=" not in folder
        and (in_folder or _WRITERS_FOLDER.match(folder))
        for folder in folders
    )
    return bool(hidden or _WRITER_MARKERS.fullmatch(name) or _DOCUMENTS.fullmatch(name))


def _refuse(info: FileInfo, why: str) -> Error:
    return invalid(
        f"{shown(info.name)} {why}. Move it away, or give a glob or a list of the files that are "
        "meant."
    )


def _is_parquet(info: FileInfo, name: str, in_folder: bool) -> bool:
    hidden = in_folder and name.startswith("_")
    if _PARQUET.fullmatch(name) and not hidden:
        return True
    if not _core.sniff(RandomAccessFile(info, read_ahead_bytes=1).read(0, 8))[0]:
        return False
    if hidden:
        raise _refuse(info, "is Parquet, but its underscore hides it from other readers")
    if _COPY.fullmatch(name):
        raise _refuse(info, "is Parquet, but is named as a stray copy is")
    return True


def choose_parquet(files: list[tuple[FileInfo, list[str]]], in_folder: bool) -> list[bool]:
    """For each file and its path, whether to read it. Raises if another may hold data."""
    chosen = [
        not is_no_data(path, in_folder) and _is_parquet(info, path[-1], in_folder)
        for info, path in files
    ]
    extensions = {os.path.splitext(path[-1])[1] for _, path in itertools.compress(files, chosen)}
    for (info, path), is_read in zip(files, chosen, strict=True):
        name = path[-1]
        if is_read or is_no_data(path, in_folder) or name.startswith("_"):
            continue
        like_the_others = "." in name and os.path.splitext(name)[1] in extensions
        if like_the_others or _OTHER_DATA.fullmatch(name) or info.size > _MAX_DOCUMENT_BYTES:
            raise _refuse(info, "may hold data, but is not Parquet")
    return chosen


def holds(folder: str, pattern: str) -> bool:
    """`folder` ends in a slash."""
    if "://" not in folder:
        return any(glob.iglob(glob.escape(folder) + pattern))
    try:
        return bool(expand_files(glob.escape(folder) + pattern))
    except Error as error:
        # Those who may read a folder often may not list those above it.
        if error.code in ("NotFound", "PermissionDenied", "Unimplemented"):
            return False
        raise


def _folders_above(names: list[str]) -> list[str]:
    """The folders above these files that may be a table's root, each with its last slash."""
    above: dict[str, None] = {}
    for folder in {name.rpartition("/")[0]: None for name in names}:
        remote = "://" in folder
        parts = (folder if remote else os.path.realpath(folder)).split("/")
        # On the Hub, hf://datasets/OWNER/NAME/ is the topmost folder.
        top = 5 if folder.startswith("hf://datasets/") else 3 if remote else 1
        for end in range(top, len(parts) + 1):
            if "=" not in parts[end - 1] or not remote:  # Each would take requests.
                above["/".join(parts[:end]) + "/"] = None
    return list(above)


def check_no_table_format(spec: str, names: list[str]) -> None:
    """Such a table's folder keeps files whose rows were deleted, replaced or never committed."""
    folders = _folders_above(names)
    # Iceberg's `metadata` is a common name, but its files lie in `data` beside it.
    parents_of_data = {name.removesuffix("data/") for name in folders if name.endswith("/data/")}
    lookups = [
        (folder, kind)
        for folder in folders
        for kind in _TABLE_FORMATS
        if kind != "an Iceberg" or folder in parents_of_data
    ]

    def is_root(lookup: tuple[str, str]) -> bool:
        return holds(lookup[0], _TABLE_FORMATS[lookup[1]][0])

    with concurrent.futures.ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        found = list((pool.map if "://" in spec else map)(is_root, lookups))
    if any(found):
        root, kind = lookups[found.index(True)]
        raise invalid(
            f"{shown(spec)} lies in {kind} table, {shown(root)}, whose files also hold rows that "
            f"were deleted or replaced. Name the live files in a list, from "
            f"{_TABLE_FORMATS[kind][1]}. If the table keeps deletions or updates in files of their "
            "own, export it to plain Parquet instead."
        )


def check_one_split(spec: str, paths: list[list[str]]) -> None:
    """Training on a whole data set from the Hub would train on its test split."""
    examples: dict[str, str] = {}
    any_keyword = False
    for path in paths:
        # A split=train folder gives a column, which keeps the splits apart.
        text = "/".join(part for part in path if "=" not in part).lower()
        # A file's own name counts first, so that unit-test/train-0 is of the training split.
        words = sorted(set(_SPLIT.findall(path[-1].lower()) or _SPLIT.findall(text)))
        any_keyword = any_keyword or bool(words)
        if words:
            examples.setdefault("+".join(words), "/".join(path))
        elif shard := _SHARD.fullmatch(path[-1]):
            examples.setdefault(shard[1], "/".join(path))
    spelled_out = all(f"{{{split}," in spec or f",{split}" in spec for split in examples)
    if any_keyword and len(examples) > 1 and not spelled_out:
        listed = ", ".join(f"{split!r} (as in {name!r})" for split, name in examples.items())
        raise invalid(
            f"{shown(spec)} holds several splits: {listed}. Give a glob or a folder for the one "
            "that is meant, or a list of those to read several as one."
        )
