"""S3 keys that expire: from a function, a boto3 session, or a role that AWS's settings name."""

import dataclasses
import datetime
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from infeed import _arguments as check
from infeed._error import Error, invalid

# As the extension takes them: the id, the secret, the token and the expiry in Unix seconds.
PlainKeys = tuple[str, str, str, float | None]

_YEAR = 365 * 24 * 3600

# A fork waits for a renewal, or the child would inherit botocore's own lock held.
_renewing = threading.RLock()
os.register_at_fork(
    before=_renewing.acquire, after_in_parent=_renewing.release, after_in_child=_renewing.release
)


@dataclasses.dataclass(frozen=True, repr=False)
class S3Keys:
    """What a function that is given as `S3FileSystem(keys=)` returns.

    `expires` needs a time zone. Without it, the keys are used until the server refuses them.
    """

    access_key_id: str
    secret_access_key: str
    session_token: str | None = None
    expires: datetime.datetime | None = None

    def __repr__(self) -> str:
        return f"S3Keys(..., expires={self.expires!r})"


def _from_function(function: Callable[[], object]) -> PlainKeys:
    # No message here shows a value, which may be a secret.
    keys = function()
    if not isinstance(keys, S3Keys):
        raise check.wrong_type("What keys() returns", "an infeed.S3Keys", keys)
    texts = keys.access_key_id, keys.secret_access_key, keys.session_token or ""
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("The id, the secret and the token of S3Keys must be strings.")
    if not keys.access_key_id:
        raise invalid("keys() has returned an empty access_key_id.")
    if keys.expires is None:
        return *texts, None
    if not isinstance(keys.expires, datetime.datetime) or keys.expires.utcoffset() is None:
        raise TypeError("S3Keys.expires must be a datetime with a time zone, or None.")
    # Dates such as datetime.max lie beyond the library's clock.
    return *texts, min(max(keys.expires.timestamp(), 0), time.time() + _YEAR)


def _from_session(session: Any) -> PlainKeys:
    with _renewing:
        credentials = session.get_credentials()
        if credentials is None:
            raise Error("PermissionDenied", "The session for S3 has found no keys.")
        keys = credentials.get_frozen_credentials()  # This renews them when they are due.
    expires = None
    if hasattr(credentials, "refresh_needed"):
        # botocore does not tell the expiry, but only whether it is within so many seconds.
        now, seconds = time.time(), 1024.0
        while seconds > 0.1 and credentials.refresh_needed(seconds):
            seconds /= 2
        expires = now + seconds
    return keys.access_key, keys.secret_key, keys.token or "", expires


def key_source(keys: object) -> Callable[[], PlainKeys]:
    """For the extension, from the argument `keys`."""
    if hasattr(keys, "get_credentials"):
        return functools.partial(_from_session, keys)
    if callable(keys):
        return functools.partial(_from_function, keys)
    raise check.wrong_type("keys", "a function or a boto3 session", keys)


def _check_no_metadata(profiles: dict[str, dict[str, str]], profile: str) -> None:
    """A role is assumed with the keys of another profile, or of a `credential_source`."""
    name, seen = profile, set()
    while name in profiles and name not in seen:
        seen.add(name)
        source = profiles[name].get("credential_source", "Environment")
        if source.lower() != "environment":
            raise Error(
                "FailedPrecondition",
                f"The AWS profile {profile!r} gets its keys from {source!r}, a metadata server, "
                "which is asked only through a session that you give: register_file_system("
                f"'s3://', S3FileSystem(keys=boto3.Session(profile_name={profile!r}))).",
            )
        name = profiles[name].get("source_profile", "")


@functools.lru_cache(maxsize=16)
def _role_session(profile: str, credentials_file: str, config_file: str, _stamp: object) -> Any:
    """Kept, so that a role is not assumed again for each listing."""
    import botocore.session

    session = botocore.session.Session(profile=profile or None)
    session.set_config_variable("credentials_file", credentials_file)
    session.set_config_variable("config_file", config_file)
    # With "auto", making the client for STS or SSO asks the metadata server for the region.
    session.set_config_variable("defaults_mode", "legacy")
    chosen = session.get_config_variable("profile") or "default"  # With none given, botocore picks.
    _check_no_metadata(session.full_config["profiles"], chosen)
    providers = session.get_component("credential_provider")
    providers.remove("iam-role")
    providers.remove("container-role")
    return session


def role_keys(profile: str, credentials_file: str, config_file: str) -> PlainKeys:
    """The keys of the role, SSO or process that a profile names, or of AWS_ROLE_ARN if none."""
    try:
        import botocore.exceptions
    except ImportError as error:
        if not profile:
            return "", "", "", None  # A pod may have a role, and yet read only public buckets.
        raise Error(
            "FailedPrecondition",
            f"The AWS profile {profile!r} gets its keys through a role, SSO or a process, which "
            f"needs botocore: pip install 'infeed[aws]'. ({error})",
        ) from error
    # A session holds the settings that it has read, and connections that a fork must not share.
    stamp = (
        os.getpid(),
        frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")),
        *(os.path.exists(f) and os.stat(f).st_mtime_ns for f in (credentials_file, config_file)),
    )
    try:
        return _from_session(_role_session(profile, credentials_file, config_file, stamp))
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        down = botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError
        answer = getattr(error, "response", None) or {}
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        busy = (
            status == 429 or status >= 500 or "Throttl" in answer.get("Error", {}).get("Code", "")
        )
        whose = f"the AWS profile {profile!r}" if profile else "the role in AWS_ROLE_ARN"
        raise Error(
            "Unavailable" if busy or isinstance(error, down) else "PermissionDenied",
            f"botocore cannot get the keys of {whose}: {error}",
        ) from error
