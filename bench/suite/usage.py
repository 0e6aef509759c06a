"""What this process and its descendants use, from Linux's /proc."""

import contextlib
import os
from pathlib import Path
from typing import Self


def _family() -> dict[int, list[str]]:
    """The fields of each one's `stat` that follow its name, by process id."""
    everyone = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # It has ended.
            everyone[int(name)] = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()
    family = [os.getpid()]
    for parent in family:
        family += [pid for pid, fields in everyone.items() if fields[1:2] == [str(parent)]]
    return {pid: everyone[pid] for pid in family}


def _sum_bytes(path: str, *names: str) -> int:
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(words[1]) << 10 for words in lines if words and words[0][:-1] in names)


class Family:
    """The processes are listed once, since that is too slow to do in a timed loop."""

    def __init__(self) -> None:
        self._pids = list(_family())

    def memory(self) -> int:
        """Bytes, with a shared page counted once. Mapped files are page cache, and left out."""
        total = 0
        for pid in self._pids:
            with contextlib.suppress(OSError):
                total += _sum_bytes(f"/proc/{pid}/smaps_rollup", "Pss_Anon", "Pss_Shmem")
        return total


class Stopwatch:
    """CPU time, in user and kernel mode."""

    def __init__(self) -> None:
        self._start = self._read()
        self.cpu_seconds = 0.0  # The family's, with members that have ended.
        self.others = 0.0  # The share of its cores that other programs took.

    @staticmethod
    def _read() -> tuple[int, int, int]:
        """In ticks: the family's time, and its cores' busy time and whole time."""
        ours = sum(int(field) for fields in _family().values() for field in fields[11:15])
        names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        lines = map(str.split, Path("/proc/stat").read_text().splitlines())
        cores = [list(map(int, words[1:9])) for words in lines if words[0] in names]
        return ours, sum(sum(ticks[:3]) for ticks in cores), sum(map(sum, cores))

    def stop(self) -> Self:
        ours, busy, whole = (
            now - then for now, then in zip(self._read(), self._start, strict=True)
        )
        self.cpu_seconds = ours / os.sysconf("SC_CLK_TCK")
        self.others = max(0, busy - ours) / max(1, whole)
        return self


def peak_resident() -> int:
    """This process's own. getrusage would give its parent's, if that was larger."""
    return _sum_bytes("/proc/self/status", "VmHWM")
