"""Reads through fsspec's file systems.

Each read is followed by a check of the file's size and version, so that a change is an error. Only
fsspec's memory, local and folder file systems are tested.
"""

import contextlib
import datetime
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from infeed import _arguments as check
from infeed import _core
from infeed._error import Error
from infeed._files import FileInfo

# What the file systems call the detail that changes with a file's contents, the best first.
_VERSION_DETAILS = (
    "generation",
    "etag",
    "ETag",
    "mtime",
    "last_modified",
    "LastModified",
    "updated",
    "created",
)


def is_fsspec(system: object) -> bool:
    """Whether it is one of fsspec's file systems. It imports nothing."""
    fsspec = sys.modules.get("fsspec")
    return fsspec is not None and isinstance(system, fsspec.AbstractFileSystem)


def _shown(url: str) -> str:
    return repr(_core.redact_url(check.path(url)))


def _version(details: Mapping[str, Any]) -> str:
    """Such as "etag=5f2c". A listing may give it in another form than `info` does."""
    for name in _VERSION_DETAILS:
        if value := details.get(name):
            if isinstance(value, datetime.datetime):
                value = value.timestamp()
            return name + "=" + str(value).strip('"')
    return ""


def _file(url: str, details: Mapping[str, Any]) -> FileInfo:
    if details.get("size") is None:
        raise Error("FailedPrecondition", f"fsspec does not know the size of {_shown(url)}.")
    return FileInfo(url, int(details["size"]), _version(details))


def _has_changed(was: FileInfo, now: FileInfo) -> bool:
    comparable = was.version.partition("=")[0] == now.version.partition("=")[0]
    return was.size != now.size or (comparable and was.version != now.version)


def _fsspec_for(scheme: str) -> Any:
    """The module, if it can read this scheme."""
    unknown = f"A URL cannot be read: no file system is registered for {scheme}://"
    try:
        import fsspec
    except ImportError as error:
        advice = "For gs://, az:// and the other schemes of fsspec: pip install 'infeed[fsspec]'."
        raise Error("Unimplemented", f"{unknown}. {advice}") from error
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise Error("Unimplemented", f"{unknown}, and fsspec lacks a package: {error}") from error
    except ValueError as error:
        raise Error("Unimplemented", f"{unknown}, and fsspec knows none.") from error
    return fsspec


class FsspecFiles:
    """The methods of a FileSystem, for one of fsspec's, or else for that of each URL's scheme."""

    def __init__(self, system: Any = None) -> None:
        self._system = system
        self._process = os.getpid()

    @contextlib.contextmanager
    def _located(self, url: str) -> Iterator[tuple[Any, str]]:
        """The file system, and its name for the URL."""
        scheme, _, rest = url.partition("://")
        if self._process != os.getpid() and getattr(self._system, "async_impl", False):
            old = self._system  # Its event loop did not survive the fork.
            self._system = type(old)(*old.storage_args, **old.storage_options)
            self._process = os.getpid()
        system, path = self._system, url
        try:
            if system is None:
                # Only the host, since fsspec would take "::" in a file's name for a chain of URLs.
                # It keeps the file systems that it makes.
                host = f"{scheme}://{rest.partition('/')[0]}"
                system, _ = _fsspec_for(scheme).core.url_to_fs(host)
            elif scheme not in (
                [system.protocol] if isinstance(system.protocol, str) else system.protocol
            ):
                path = rest
            yield system, path
        except PermissionError as error:
            raise Error("PermissionDenied", f"{_shown(url)} may not be read.") from error

    def stat(self, url: str) -> FileInfo | None:
        if url.endswith("/"):
            if self._system is None:
                _fsspec_for(url.partition("://")[0])  # This is how a scheme is checked.
            return None
        with self._located(url) as (system, path):
            system.invalidate_cache(path)
            try:
                details = system.info(path)
            except (FileNotFoundError, NotADirectoryError):
                return None
        return None if details["type"] == "directory" else _file(url, details)

    def list(self, prefix: str, recursive: bool) -> Iterator[FileInfo]:
        folder = prefix[: prefix.rindex("/") + 1]
        with self._located(folder) as (system, path):
            system.invalidate_cache(path)
            try:
                if recursive:
                    found = system.find(path, detail=True).values()
                else:
                    found = system.ls(path, detail=True)
            except (FileNotFoundError, NotADirectoryError):
                return
            # fsspec's documented way from a URL to the names that its listings hold.
            root = system._strip_protocol(path).strip("/")
        for details in found:
            below = details["name"].lstrip("/").removeprefix(root).lstrip("/")
            url = folder + below
            if not below or details["type"] == "directory" or not url.startswith(prefix):
                continue
            # A link's details are its own, and not those of the file.
            is_link = details["type"] != "file" or details.get("islink")
            if file := self.stat(url) if is_link else _file(url, details):
                yield file

    def read(self, file: FileInfo, offset: int, size: int) -> bytes:
        with self._located(file.name) as (system, path):
            try:
                data: bytes = system.cat_file(path, start=offset, end=offset + size)
            except FileNotFoundError as error:
                raise Error("NotFound", f"There is no file {_shown(file.name)}.") from error
        # fsspec cannot read a given version, so this looks afterwards.
        now = self.stat(file.name)
        if now is None or _has_changed(file, now):
            message = f"{_shown(file.name)} changed after it was first seen."
            raise Error("FailedPrecondition", message)
        return data
