"""Which Arrow files a path, a glob or a folder stands for."""

import glob
import json
import os
import re

from infeed import _core
from infeed._error import Error, invalid
from infeed._files import FileInfo, expand_files, read_file
from infeed._parquet_files import shown

# What `save_to_disk` writes for a Dataset, and for a DatasetDict above a folder for each split.
_STATE = "state.json"
_SPLITS = "dataset_dict.json"
# Beside its data, `datasets` keeps what `map`, `filter` and `shuffle` have made of it.
_CACHE_FILE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")


def _several_splits(spec: str, splits: set[str]) -> Error:
    return invalid(
        f"{shown(spec)} holds a DatasetDict, with the splits {', '.join(map(repr, sorted(splits)))}"
        ". Give the folder of the one that is meant, or a list of those to read several as one."
    )


def _saved_dataset(folder: str, found: dict[str, FileInfo]) -> list[FileInfo]:
    """The files that the folder's state lists. `found` has all, by their paths below it."""
    try:
        state = json.loads(read_file(found[_STATE].name))
        names = [str(file["filename"]) for file in state["_data_files"]]
    except (LookupError, TypeError, ValueError):
        message = f"{shown(folder + _STATE)} does not list files as that of save_to_disk does."
        raise Error("DataLoss", message) from None
    for name in names:
        if name not in found:
            raise Error("NotFound", f"{shown(folder)} lacks {name!r}, which its {_STATE} lists.")
    return [found[name] for name in names]


def _check_one_dataset(spec: str, paths: list[list[str]], files: list[FileInfo]) -> None:
    cached = [path[-1] for path in paths if _CACHE_FILE.fullmatch(path[-1])]
    if 0 < len(cached) < len(paths):
        raise invalid(
            f"{shown(spec)} also matches {cached[0]!r}, in which `datasets` keeps a result for the "
            "same rows. Give the folder that save_to_disk wrote, or a glob that leaves it out."
        )
    folders: dict[str, set[str]] = {}
    for file in files:
        above, slash, folder = file.name.rpartition("/")[0].rpartition("/")
        folders.setdefault(above + slash, set()).add(folder)
    for above, splits in folders.items():
        unnamed = len(splits) > 1 and not all(split in spec for split in splits)
        if unnamed and _core.folder_holds(above, _SPLITS):
            raise _several_splits(spec, splits)
    _core.check_one_split(spec, paths)


def _expand(spec: str, max_shards: int) -> list[FileInfo]:
    """Files that are named in full are taken on trust. Those that are only found are checked."""
    in_folder = spec.endswith("/") or os.path.isdir(spec)
    if in_folder:
        folder = spec.rstrip("/") + "/"
        files = expand_files(glob.escape(folder).replace("\\", "\\\\") + "**")
    else:
        files = expand_files(spec, max_shards=max_shards)
        path = spec.partition("?")[0] if spec.startswith(("http://", "https://")) else spec
        wildcard = re.search(r"[*?[]", path)
        if wildcard is None or files[0].name == spec:
            return files
        folder = spec[: spec.rfind("/", 0, wildcard.start()) + 1]
    depth = len([part for part in folder.split("/") if part])
    found = {"/".join([p for p in file.name.split("/") if p][depth:]): file for file in files}
    if in_folder and _SPLITS in found:
        raise _several_splits(spec, {path.split("/")[0] for path in found if "/" in path})
    if in_folder and _STATE in found:
        return _saved_dataset(folder, found)
    paths = [
        parts
        for parts in (path.split("/") for path in found)
        if parts[-1] not in (_STATE, _SPLITS) and not _core.is_no_table_data(parts, in_folder)
    ]
    files = [found["/".join(parts)] for parts in paths]
    _check_one_dataset(spec, paths, files)
    return files


def list_arrow_files(specs: list[bytes], max_shards: int) -> list[FileInfo]:
    """The files that the specs stand for, in order."""
    files = []
    for spec in map(os.fsdecode, specs):
        matches = _expand(spec, max_shards)
        if not matches:
            raise Error("NotFound", f"There is no Arrow file in {shown(spec)}.")
        files += matches
    if not files:
        raise invalid("The list of files is empty.")
    return files
