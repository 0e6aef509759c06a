"""Where URLs are read from."""

import abc
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike, Path
from infeed._error import Error, invalid
from infeed._files import FileInfo
from infeed._fsspec import FsspecFiles, is_fsspec
from infeed._s3_keys import S3Keys, key_source, role_keys


class FileSystem(abc.ABC):
    """A store of files that can be read. Subclass it, and see `register_file_system`.

    The methods are called from many threads at once, which are there to wait, so they may block.
    They get whole URLs. What they raise reaches the caller as it is, and is not retried.
    """

    @abc.abstractmethod
    def stat(self, url: str) -> FileInfo | None:
        """None if there is no such file. Only files with a version are cached."""

    def list(self, prefix: str, recursive: bool) -> Iterable[FileInfo]:
        """The files whose URLs begin with `prefix`, in any order. Only globs need it.

        Unless `recursive`, those with a slash after the prefix may be left out.
        """
        raise Error(
            "Unimplemented",
            f"The file system of '{redact_url(prefix)}' cannot list files, as a glob needs.",
        )

    @abc.abstractmethod
    def read(self, file: FileInfo, offset: int, size: int) -> BytesLike:
        """These bytes, which lie within the file, or a first part of them.

        It should raise if the file is no longer as `file` says.
        """


class _BuiltIn(FileSystem):
    _native: _core.FileSystem

    def stat(self, url: str) -> FileInfo | None:
        file = self._native.stat(check.text("url", url))
        return None if file is None else FileInfo(*file)

    def list(self, prefix: str, recursive: bool) -> Iterable[FileInfo]:
        files = self._native.list(check.text("prefix", prefix), bool(recursive))
        return [FileInfo(*file) for file in files]

    def read(self, file: FileInfo, offset: int, size: int) -> bytes:
        offset, size = check.integer("offset", offset), check.integer("size", size)
        if offset < 0 or size < 0 or offset + size > file.size:
            raise invalid(f"{size} bytes at {offset} do not lie within a file of {file.size}.")
        return self._native.read(_plain(file), offset, size)


def _plain(file: object) -> tuple[str, int, str]:
    if not isinstance(file, FileInfo):
        raise check.wrong_type("A file", "a FileInfo", file)
    name, version = check.text("name", file.name), check.text("version", file.version)
    return name, check.integer("size", file.size), version


def _http(
    headers: Mapping[str, str] | None, ca_file: Path | None, **seconds: float
) -> tuple[Any, ...]:
    if not isinstance(headers, Mapping | None):
        raise TypeError("headers must be a dict.")
    if not all(isinstance(part, str) for pair in (headers or {}).items() for part in pair):
        raise TypeError("The names and values of headers must be strings.")
    for name, value in seconds.items():
        if not isinstance(value, numbers.Real):
            raise check.wrong_type(name, "a number of seconds", value)
    certificates = "" if ca_file is None else check.path(ca_file)
    return (dict(headers or {}), certificates, *map(float, seconds.values()))


class HttpFileSystem(_BuiltIn):
    """What reads http:// and https://, with other than the default settings.

    Pauses between retries double from 50 ms to 5 s, with jitter. A Retry-After that would outlast
    `retry_seconds` is an Unavailable at once. Of the wait for a used-up RateLimit quota, only a
    fifth counts against `retry_seconds`. A Reader's `timeout` does not limit a wait for the server.

    A file's version is its ETag, and also its date if the ETag is weak or absent. A range other
    than the one asked for, or a status such as 202, is a FailedPrecondition. If the server gives no
    length, building the Dataset downloads each file to learn its size. An error about a record
    gives only its offset, and not its number, if it lies over 64 MiB into a split file or
    `skip_errors` drops it, since counting would download the file again.

    Args:
        headers: Such as Authorization. They do not follow a redirect to another host.
        ca_file: Trusted certificates. By default SSL_CERT_FILE, or the system's, and SSL_CERT_DIR.
        retry_seconds: How long failures are retried for, since the last byte arrived.
        stall_seconds: After so long a silence, a request has failed.
    """

    def __init__(
        self,
        *,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
        retry_seconds: float = 120,
        stall_seconds: float = 20,
    ) -> None:
        self._native = _core.http_file_system(
            _http(headers, ca_file, retry_seconds=retry_seconds, stall_seconds=stall_seconds)
        )


class S3FileSystem(_BuiltIn):
    """What reads s3://. What is None comes from the AWS variables and profile files.

    `keys` is a boto3 session, or a function that returns `S3Keys`. It is asked for the first
    request, before the keys expire, and after a refusal. With no keys at all, access is anonymous.
    `addressing_style` is "path", "virtual" or "auto". The last four arguments are
    `HttpFileSystem`'s.

    AWS_SHARED_CREDENTIALS_FILE and AWS_CONFIG_FILE move the profile files. A profile may also give
    `region`, `endpoint_url` (also under `services`), `ca_bundle`, and `addressing_style` under
    `s3`. With `profile`, the variables' keys are ignored. A session's region is the default one.
    "auto" is "virtual" at AWS for a bucket without dots, and otherwise "path".

    Keys are renewed 5 minutes before they expire, or halfway through a shorter life. A failed
    renewal raises only once the old keys have expired. No metadata server is asked for a profile's
    `credential_source`. Requests are signed with Signature Version 4, which covers `headers` that
    begin with "x-amz-", such as x-amz-request-payer.
    """

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        region: str | None = None,
        profile: str | None = None,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        session_token: str | None = None,
        keys: Callable[[], S3Keys] | Any | None = None,
        anonymous: bool = False,
        addressing_style: str | None = None,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
        retry_seconds: float = 120,
        stall_seconds: float = 20,
    ) -> None:
        texts = {
            "endpoint": endpoint,
            "region": getattr(keys, "region_name", None) if region is None else region,
            "profile": profile,
            "access_key_id": access_key_id,
            "secret_access_key": secret_access_key,
            "session_token": session_token,
            "addressing_style": addressing_style,
        }
        self._native = _core.s3_file_system(
            ["" if value is None else check.text(name, value) for name, value in texts.items()],
            bool(anonymous),
            _http(headers, ca_file, retry_seconds=retry_seconds, stall_seconds=stall_seconds),
            None if keys is None else key_source(keys),
        )


class HubFileSystem(_BuiltIn):
    """What reads hf://. What is None comes from HF_ENDPOINT, and from HF_TOKEN or the saved login.

    With no token, access is anonymous. The last four arguments are `HttpFileSystem`'s.

    HUGGING_FACE_HUB_TOKEN, HF_TOKEN_PATH, HF_HOME and HF_HUB_DISABLE_IMPLICIT_TOKEN apply as in
    huggingface_hub. With HF_HUB_OFFLINE, reading is a FailedPrecondition. For a token from Colab or
    OIDC, pass `token=huggingface_hub.get_token()`. The token goes only to the endpoint, and is in
    no error, state, report or pickle. Its file is read again after a refusal. Rate limits are
    waited out, unless `retry_seconds` is 0.

    A pickled Dataset keeps its pinned commit, unless the repository or revision is named with
    {a,b}. `Dataset.read_file` pins its `root`, and names below it may give no other revision.
    Without a root, each name is read as it stands. `allow="inputs"` takes another commit for other
    files, and starts that input of a mix anew.
    """

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        token: str | None = None,
        anonymous: bool = False,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
        retry_seconds: float = 120,
        stall_seconds: float = 20,
    ) -> None:
        self._native = _core.hub_file_system(
            "" if endpoint is None else check.text("endpoint", endpoint),
            "" if token is None else check.text("token", token),
            bool(anonymous),
            _http(headers, ca_file, retry_seconds=retry_seconds, stall_seconds=stall_seconds),
        )


class _Adapter:
    """A user's FileSystem, as the extension calls it."""

    def __init__(self, system: FileSystem | FsspecFiles) -> None:
        self._system = system

    def stat(self, url: str) -> tuple[str, int, str] | None:
        return None if (file := self._system.stat(url)) is None else _plain(file)

    def list(self, prefix: str, recursive: bool) -> Sequence[tuple[str, int, str]]:
        return [_plain(file) for file in self._system.list(prefix, recursive)]

    def read(self, file: tuple[str, int, str], offset: int, size: int) -> bytes:
        return check.data("read()'s result", self._system.read(FileInfo(*file), offset, size))


class RandomAccessFile:
    """A path or URL that is read at any place, with the cache and the retries that sources have.

    `file` is from `expand_files`.
    """

    def __init__(self, file: FileInfo, *, read_ahead_bytes: int = 32 << 20) -> None:
        read_ahead_bytes = check.integer("read_ahead_bytes", read_ahead_bytes)
        self._native = _core.RandomAccessFile(_plain(file), read_ahead_bytes)
        self._size = file.size

    def prefetch(self, begin: int, end: int) -> None:
        """Starts to download a range that is about to be read in order."""
        self._native.prefetch(check.integer("begin", begin), check.integer("end", end))

    def read(self, offset: int, size: int) -> bytes:
        """These bytes, or fewer at the end of the file."""
        size = min(check.integer("size", size, signed=False), self._size)
        return self._native.read(check.integer("offset", offset), size)


def register_file_system(prefix: str, file_system: FileSystem | Any | None) -> None:
    """Has it serve the URLs that begin with `prefix`, in this process. None removes one.

    The prefix ends in a slash, as "gs://" and "https://example.org/private/" do. The longest wins.
    `file_system` may also be one of fsspec's. Under a scheme that is not its own, it gets what
    follows "://" as the path.
    """
    prefix = check.text("prefix", prefix)
    native = HttpFileSystem, S3FileSystem, HubFileSystem
    if file_system is None:
        _core.unregister_file_system(prefix)
    elif type(file_system) in native and isinstance(file_system, _BuiltIn):
        _core.register_file_system(prefix, file_system._native)
    elif isinstance(file_system, FileSystem):
        _core.register_file_system(prefix, _core.python_file_system(_Adapter(file_system)))
    elif is_fsspec(file_system):
        adapter = _Adapter(FsspecFiles(file_system))
        _core.register_file_system(prefix, _core.python_file_system(adapter))
    else:
        raise check.wrong_type("file_system", "a FileSystem", file_system)


def set_disk_cache(folder: Path | None, max_bytes: int = 10 << 30) -> None:
    """Keeps what is read from URLs in `folder`, which processes may share. None turns that off.

    Until this is called, the variables INFEED_DISK_CACHE and INFEED_DISK_CACHE_BYTES decide.

    Blocks of 1 MiB are kept by URL, size and version, ignoring any signature in the query. A file
    with no version is not cached, and nothing is added to a full or read-only disk; both warn. At
    `max_bytes`, it evicts blocks that nobody has used since this process began, or for a day. If
    there are none, it keeps what it has.
    """
    name = b"" if folder is None else check.path(folder)
    _core.set_disk_cache(name, check.integer("max_bytes", max_bytes))


def redact_url(name: Path) -> str:
    """The name as errors, keys and states show it: a URL loses its password and its query.

    If files differ only in their queries, a state's hash of the names covers those, less any
    signature. In the source code that a dump holds, keys and header values of six characters or
    more are blanked.
    """
    return _core.redact_url(check.path(name))


# fsspec and botocore are imported only when a URL needs them.
_core.set_fallback_file_system(_core.python_file_system(_Adapter(FsspecFiles())))
_core.set_s3_role_keys(role_keys)
