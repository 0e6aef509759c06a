"""Which files a table consists of, and the columns that their folders stand for."""

import glob
import itertools
import os
import re
import urllib.parse
from typing import NamedTuple

from infeed._error import Error
from infeed._files import FileInfo, expand_files
from infeed._parquet_folders import check_no_table_format, check_one_split, choose_parquet, shown

Partition = dict[str, str | None]


class TableFile(NamedTuple):
    """A Parquet file, with the values of the `column=value` folders that it lies in."""

    info: FileInfo
    path: str | None  # If it is local: its name, whatever the current folder becomes.
    partition: Partition
    # Version 1 of the state knew only the columns below a folder that was named.
    has_new_columns: bool = False

    def __str__(self) -> str:
        return shown(self.info.name)


class _Match(NamedTuple):
    info: FileInfo
    parts: list[str]  # Of its name.
    given: int  # How many of its leading folders the spec spells out.
    in_folder: bool = False


def _parts(name: str) -> list[str]:
    """The folders and file name in a path or URL, without a URL's query."""
    if name.startswith(("http://", "https://")):
        name = name.partition("?")[0]
    return [part for part in name.split("/") if part]


def _shared(*paths: list[str]) -> int:
    """How many parts they all begin with."""
    alike = itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return len(list(alike))


def _partition(folders: list[str]) -> Partition:
    partition: Partition = {}
    for folder in folders:
        if match := re.fullmatch(r"([^=]+)=(.*)", folder):
            column, value = map(urllib.parse.unquote, match.groups())
            partition[column] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    return partition


def _expand(spec: str, max_shards: int) -> list[_Match]:
    """Files that are named in full are taken on trust. Those that are only found are checked."""
    in_folder = spec.endswith("/") or os.path.isdir(spec)
    pattern = spec
    if in_folder:
        pattern = glob.escape(spec.removesuffix("/")).replace("\\", "\\\\") + "/**"
    matches = []
    for info in expand_files(pattern, max_shards=max_shards):
        parts = _parts(info.name)
        matches.append(_Match(info, parts, _shared(_parts(spec), parts[:-1]), in_folder))
    is_glob = re.search(r"[*?[]", "/".join(_parts(spec))) and matches[0].info.name != spec
    if not in_folder and not is_glob:
        return matches
    check_no_table_format(spec, [match.info.name for match in matches])
    paths = [(match.info, match.parts[match.given :]) for match in matches]
    chosen = choose_parquet(paths, in_folder)
    matches = list(itertools.compress(matches, chosen))
    if not matches:
        raise Error("NotFound", f"There is no Parquet file in {shown(spec)}.")
    check_one_split(spec, [match.parts[match.given :] for match in matches])
    return matches


def _root_of_list(matches: list[_Match]) -> int:
    """How many parts lead to the table that several specs are of."""
    parts = matches[0].parts
    root = _shared(*(match.parts[: match.given] for match in matches))
    # A list of some partitions of one year has the year too.
    if _partition(parts[root:-1]):
        while root > 0 and _partition([parts[root - 1]]):
            root -= 1
    return root


def list_table(specs: list[bytes], max_shards: int) -> list[TableFile]:
    """The files that the specs stand for, in order."""
    matches = [match for spec in specs for match in _expand(os.fsdecode(spec), max_shards)]
    if not matches:
        raise Error("InvalidArgument", "There are no Parquet files.")
    root = _root_of_list(matches) if len(specs) > 1 else len(matches[0].parts)
    # Folders that are spelled out may have such names by chance, unless every file has them.
    spelled = [_partition(match.parts[root:-1]) for match in matches]
    common = set(spelled[0]).intersection(*spelled) if len(specs) > 1 else set()
    files = []
    for match, above in zip(matches, spelled, strict=True):
        below = _partition(match.parts[match.given : -1])
        partition = {name: value for name, value in above.items() if name in common} | below
        name = match.info.name
        path = os.path.join(os.getcwd(), name) if os.path.exists(name) else None
        is_new = partition != (below if match.in_folder else {})
        files.append(TableFile(match.info, path, partition, is_new))
    return files
