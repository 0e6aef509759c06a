"""The versions of the training frameworks that the adapters are right for.

Both adapters depend on how a trainer counts its steps and epochs. With a version that does so
otherwise, a resumed run would end with other weights, and nothing would show it.
"""

import dataclasses
import os
import re

from infeed._error import Error

_ALLOW_UNTESTED = "INFEED_ALLOW_UNTESTED"


def _numbers(version: str) -> list[int]:
    release = re.match(r"[\d.]*", version)
    return [int(part) for part in release[0].split(".") if part] if release else []


def is_older(version: str, other: str) -> bool:
    """Whether the first is of an earlier release."""
    return _numbers(version) < _numbers(other)


@dataclasses.dataclass(frozen=True)
class VersionRange:
    """The versions with which an adapter's tests pass.

    Attributes:
        newest: A minor version, whose later patch releases are accepted too.
        fault: What is wrong with versions before `oldest`.
    """

    oldest: str
    newest: str
    fault: str

    def refusal(self, package: str, version: str) -> Error | None:
        """Why this version of a package, which is named as pip knows it, cannot be used."""
        major, minor = _numbers(self.newest)
        install = f"pip install '{package}>={self.oldest},<{major}.{minor + 1}'"
        if is_older(version, self.oldest):
            cause = f"{self.fault}, so a resumed run could end with other weights. Run: {install}"
        elif _numbers(version)[:2] > [major, minor] and os.environ.get(_ALLOW_UNTESTED) != "1":
            cause = (
                f"is newer than {self.newest}, the last with which this infeed is known to resume "
                f"rightly. Upgrade infeed, set {_ALLOW_UNTESTED}=1 to take the risk, or run: "
                f"{install}"
            )
        else:
            return None
        return Error("FailedPrecondition", f"{package} {version} {cause}")


LIGHTNING = VersionRange("2.5", "2.6", "miscounts batches after loading a checkpoint")
TRANSFORMERS = VersionRange("4.57", "5.27", "is older than any that the adapter was made for")
