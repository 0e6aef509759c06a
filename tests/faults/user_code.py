"""What stands for a user's Python in the schedules and the soak. Workers import it."""

import contextlib
import os
import random
import signal

import numpy as np

ROWS = 60
# A file "ROW.KIND.ANYTHING" in this folder makes one call for that row fail.
TRAPS = "traps"


class Planned(Exception):
    pass


def spring_trap(row, in_worker):
    """Fails as a trap for this row says, and uses the trap up. Only workers are made to die."""
    for name in os.listdir(TRAPS):
        trapped, kind, _ = name.split(".")
        if int(trapped) != row or (kind != "raise" and not in_worker):
            continue
        with contextlib.suppress(FileNotFoundError):  # Another call has taken it.
            os.remove(f"{TRAPS}/{name}")
            if kind == "raise":
                raise Planned(row)
            if kind == "exit":
                os._exit(1)
            os.kill(os.getpid(), signal.SIGKILL)


def tokens_of(row):
    return list(range(row + 1, row + 2 + row % 9))


class Functions:
    """One for each kind of callback. Records have the field `row`."""

    def __init__(self):
        self.trainer = os.getpid()

    def same(self, record):
        spring_trap(record["row"], os.getpid() != self.trainer)
        return record

    def large(self, record):
        """Its results are large enough to stay in the workers' shared memory."""
        return self.same(record) | {"large": np.full(40_000, record["row"], np.float64)}

    def with_generator(self, record, generator):
        return self.same(record) | {"drawn": generator.random()}

    def with_global_generators(self, record):
        """Only in workers does this give the same numbers every time."""
        return self.same(record) | {"drawn": random.random() + np.random.random()}

    def keeps(self, record):
        return self.same(record)["row"] % 7 != 3

    def copies(self, record):
        return [self.same(record)] * (record["row"] % 3)

    def backwards(self, group):
        for row in group["row"]:
            self.same({"row": row})
        return {name: values[::-1] for name, values in group.items()}


class Items(Functions):
    """A map-style dataset, with some damaged items."""

    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return None if row % 25 == 24 else self.same({"row": row, "tokens": tokens_of(row)})


class ItemsInChunks(Items):
    def __getitems__(self, rows):
        return [self[row] for row in rows]
