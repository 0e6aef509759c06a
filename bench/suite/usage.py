"""What this process and its descendants use, from Linux's /proc."""

import contextlib
import os
from pathlib import Path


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


def cpu_seconds() -> float:
    """User and system time, with that of children that have ended."""
    ticks = sum(int(field) for fields in _family().values() for field in fields[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_resident() -> int:
    """This process's own. getrusage would give its parent's, if that was larger."""
    return _sum_bytes("/proc/self/status", "VmHWM")
