"""Compares a Loader with those of the other ranks, through torch.distributed's store.

There is no collective, so a rank that iterates alone is not held up for long. Each rank makes a few
requests at the start of a pass, however many ranks there are, and none after its 64th step.

A rank that iterates alone waits 2 s for the others, once. With `even`, one that alone leaves its
pass after one step gets the error after 15 s. Loaders are matched by the calls that made them, so
ranks that make theirs on different lines are compared only with `even`.
"""

import collections
import json
import os
import sys
import time
import zlib
from collections.abc import Iterator
from typing import Any

from infeed._rank_errors import refuse

_POLLS = 2, 4, 8, 16, 32, 64  # The steps at which ranks compare their progress.
_LOCKSTEP_POLLS = 3
_RENDEZVOUS_SECONDS = 2.0
_WAIT_AFTER_ONE_STEP_SECONDS = 15.0
_PEEK = "To look at a batch on one rank, use Loader.peek(), which moves nothing."

_made: collections.Counter[int] = collections.Counter()


def name_loader() -> str:
    """A name for a new Loader, which the other ranks give to theirs too.

    It follows from the calls that lead here, so that a Loader which only one rank makes is not
    mistaken for another's.
    """
    lines = []
    frame: Any = sys._getframe()
    while frame is not None:
        lines.append((os.path.basename(frame.f_code.co_filename), frame.f_lineno))
        frame = frame.f_back
    site = zlib.crc32(ascii(lines).encode())
    _made[site] += 1
    return f"infeed/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{site}/{_made[site]}"


class RankWatch:
    """What lasts from one pass of a Loader to the next.

    Args:
        store: The process group's, with the Loader's name as its prefix.
        processes: In that group.
        sharding: The native Loader's.
        even: The Loader's. With "stop" and "pad" the ranks compare themselves when they agree.
    """

    def __init__(self, store: Any, processes: int, sharding: tuple[Any, ...], even: object) -> None:
        self._store = store
        self._processes = processes
        self._rank, self._world, _, self._assignment = sharding
        self._even = even
        self._passes = 0
        self._last_steps = 0  # Steps taken in the latest pass, or 0 once it has reached its end.
        self._left_at = 0  # The step at which the pass before this one was abandoned, or 0.
        self._epochs: list[int] = []  # The epochs that this rank has trained in.
        self._lockstep = 0

    def watch(self, elements: Iterator[dict[str, Any]], epoch: int) -> Iterator[dict[str, Any]]:
        """The elements of a pass that has just started."""
        return _WatchedPass(self, elements, epoch)

    def begin(self) -> None:
        """Before a pass's first element."""
        self._passes += 1
        self._left_at, self._last_steps = self._last_steps, 0
        if self._even:
            self._await_others(self._left_at == 1)
            return
        if self._passes == 1:
            self._rendezvous()
        self._lockstep = 0
        self._raise_published()

    def record_steps(self, steps: int) -> None:
        """After each element, and with 0 at the end."""
        self._last_steps = steps

    def poll(self, epoch: int, step: int | None) -> None:
        """After `step` elements, or at the end."""
        if self._even:
            return
        self._raise_published(step)
        if self._epochs[-1:] != [epoch]:
            self._epochs.append(epoch)
            self._compare_epoch(epoch, self._first(f"epoch/{len(self._epochs)}", epoch), step)
        if step is None:
            self._raise_published()
        elif self._even is not False:
            self._compare_progress(epoch, step)

    def _first(self, key: str, value: Any) -> Any:
        """Stores `value` unless another rank has set the key first, and returns what is stored."""
        return json.loads(self._store.compare_set(key, "", json.dumps(value)))

    def _publish_error(self, message: str, step: int | None = None) -> None:
        self._first("verdict", [step or 0, message])

    def _raise_published(self, step: int | None = None) -> None:
        """All ranks raise at the next poll, so none is left in a collective."""
        if self._store.check(["verdict"]):
            found_at, message = json.loads(self._store.get("verdict"))
            if step is None or step > found_at:
                raise refuse(message)

    def _wait(self, key: str, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        pause = 0.001
        while not self._store.check([key]):
            if time.monotonic() > deadline:
                return False
            time.sleep(pause := min(2 * pause, 0.1))
        return True

    def _rendezvous(self) -> None:
        world, assignment = self._first("deal", [self._world, self._assignment])
        if world != self._world:
            self._publish_error(
                f"The ranks disagree on their number: some shard {world} ways, and others "
                f"{self._world} ways."
            )
        elif assignment != self._assignment:
            pairs = zip([*assignment, "absent"], [*self._assignment, "absent"], strict=False)
            theirs, ours = next(pair for pair in pairs if pair[0] != pair[1])
            self._publish_error(
                f"The ranks disagree on a step that decides who gets which record: it is "
                f"{theirs!r} on one, and {ours!r} on another. All must have the same files, and "
                "the same seeds in shuffle_global and split."
            )
        is_new = self._store.add(f"share/{self._rank}", 1) == 1
        complete = self._store.add("shares", int(is_new)) == self._world
        if self._store.add("arrived", 1) == self._processes and not complete:
            complete = True
            if (shares := self._store.add("shares", 0)) < self._world:
                self._publish_error(
                    f"The data is sharded {self._world} ways, but the processes have only {shares} "
                    "of those ranks, so records would be lost. Give shard() each one's global "
                    "rank, not its local one."
                )
        if complete:
            self._store.set("met", "")
        self._wait("met", _RENDEZVOUS_SECONDS)

    def _compare_epoch(self, epoch: int, theirs: int, step: int | None) -> None:
        if theirs != epoch:
            self._publish_error(
                f"The ranks disagree on the epoch: they are in epochs {min(epoch, theirs)} and "
                f"{max(epoch, theirs)}, so some records would never be seen. Each iter() starts "
                f"the next epoch, and all ranks must make the same passes. {_PEEK}",
                step,
            )

    def _compare_progress(self, epoch: int, step: int) -> None:
        """Notices a neighbour that keeps step with this rank, but in another epoch."""
        self._store.set(f"at/{self._rank}", json.dumps([epoch, step, self._left_at]))
        neighbour = f"at/{(self._rank + 1) % self._world}"
        if not self._store.check([neighbour]):
            return
        theirs, their_step, left_at = json.loads(self._store.get(neighbour))
        # Less proof is needed if it has left this epoch before the step that this rank has reached.
        left = theirs > epoch and 0 < left_at < step
        apart = theirs != epoch and (left or step >= _POLLS[2]) and their_step in (step // 2, step)
        self._lockstep = self._lockstep + 1 if apart else 0
        if self._lockstep >= _LOCKSTEP_POLLS - left:
            self._compare_epoch(epoch, theirs, step)

    def _await_others(self, left_after_one_step: bool) -> None:
        """Raises if this rank alone has left its pass, since the all-reduce would then hang."""
        key = f"pass/{self._passes}"
        if self._store.add(key, 1) == self._processes:
            self._store.set(key + "/all", "")
        if left_after_one_step and not self._wait(key + "/all", _WAIT_AFTER_ONE_STEP_SECONDS):
            raise refuse(
                "This rank has left its pass after one step, but the others have not, and with "
                f"even= all must make the same passes. {_PEEK}"
            )


class _WatchedPass(Iterator[dict[str, Any]]):
    """Not a generator, which would seem to have ended once it had raised."""

    def __init__(self, watch: RankWatch, elements: Iterator[dict[str, Any]], epoch: int) -> None:
        self._watch = watch
        self._elements = elements
        self._epoch = epoch
        self._steps = 0
        self._begun = False
        self._ended = False

    def __next__(self) -> dict[str, Any]:
        if not self._begun:
            self._watch.begin()
            self._begun = True
        elif self._steps in _POLLS and not self._ended:
            self._watch.poll(self._epoch, self._steps)
        try:
            element = next(self._elements)
        except StopIteration:
            if not self._ended:
                self._watch.record_steps(0)
                self._watch.poll(self._epoch, None)
                self._ended = True
            raise
        self._steps += 1
        self._watch.record_steps(self._steps)
        return element
