"""Keeps a Loader's place in Orbax checkpoints. It needs no import of Orbax."""

import json
from collections.abc import Awaitable, Iterable
from typing import Any

from infeed import _arguments as check
from infeed._adapters import VERSION, check_version
from infeed._launcher import framework_rank
from infeed._loader import Change, Loader, allowed_changes

__all__ = ["Checkpointable"]

_FILE = "infeed_states.json"


class Checkpointable:
    """A Loader as Orbax's `save_checkpointables` and `load_checkpointables` take it.

    The checkpoint has every process's place, so another number of processes can go on from it.

    Args:
        loader: Whose place to save, or to load into.
        allow: What may differ from the saved run, as in `Loader.load_state_dict`.
    """

    def __init__(self, loader: Loader, allow: Change | Iterable[Change] = ()) -> None:
        self._loader = check.instance("loader", loader, Loader)
        self._allow = allowed_changes(allow)

    async def save(self, directory: Any) -> Awaitable[None]:
        """For Orbax. It takes the states at once, and leaves writing to the background."""
        text = json.dumps({"version": VERSION, "states": self._loader.gather_states()})
        rank, _ = framework_rank() or (0, 1)

        async def write() -> None:
            if rank == 0:
                folder = await directory.await_creation()
                (folder / _FILE).write_text(text)

        return write()

    async def load(self, directory: Any) -> Awaitable[None]:
        """For Orbax. It moves the Loader at once, and leaves nothing to the background."""
        saved = json.loads((directory / _FILE).read_text())
        check_version(_FILE, saved)
        self._loader.load_state_dict(saved["states"], self._allow)

        async def nothing() -> None:
            pass

        return nothing()
