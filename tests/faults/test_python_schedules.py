"""A seed fixes a pipeline of Python's, what fails and when, and when the run is abandoned.

Whatever happens, the elements must be those of an undisturbed run, and afterwards no process,
descriptor or shared memory may be left. INFEED_SEEDS=FIRST..LAST, or one seed, chooses the seeds.
Workers run at their own pace, so a seed may need several runs to fail again.
"""

import concurrent.futures
import contextlib
import gc
import json
import os
import pickle
import random
import signal
import time
from pathlib import Path

import pytest
from faulty_server import Fault, FaultyServer
from holdings import open_files, shared_memory
from on_workers import children, digest
from python_pipelines import Hub, Store, closing, draw_pipeline, write_files
from remote_support import sealed
from user_code import ROWS, TRAPS, Functions, Planned

import infeed

__all__ = ["sealed"]

END_OF_PASS = None


def chosen_seeds():
    first, _, last = os.environ.get("INFEED_SEEDS", "0..1").partition("..")
    return range(int(first), int(last or first) + 1)


class Schedule:
    def __init__(self, seed, store, hub):
        self.seed, self.store, self.hub = seed, store, hub
        self.rng = rng = random.Random(f"schedule {seed}")
        self.folder = rng.choice(["", "store://", Hub.FOLDER])
        self.steps = rng.choice([None, None, None, 11])
        self.uses_global_generators = rng.random() < 0.2
        self.strangers = set(children())
        self.loader = self.iterator = self.state = None
        self.kept = []  # Elements with their digests, which no later reply may overwrite.
        # Faults that may yet cause an error.
        self.deaths = self.outages = 0

    def dataset(self, processes):
        rng = random.Random(self.seed)
        if not self.uses_global_generators:
            return draw_pipeline(rng, processes, self.folder)
        last = Functions().with_global_generators
        return draw_pipeline(rng, processes or 1, self.folder, last=last)

    def undisturbed(self):
        """The digests of two passes."""
        loader = infeed.Loader(self.dataset(0), threads=1, steps=self.steps)
        return [each for _ in range(2) for each in [*(digest([e]) for e in loader), END_OF_PASS]]

    def run(self):
        expected, given = self.undisturbed(), 0
        moments = self.rng.choices(range(len(expected)), k=self.rng.randint(3, 7))
        self.set_deadly_traps()
        while given < len(expected):
            try:
                self.resume()
                while given in moments:
                    moments.remove(given)
                    self.disturb(expected[given:])
                    self.resume()
                assert self.next_digest() == expected[given], f"Element {given} differs."
                given += 1
            except infeed.Error as error:
                self.account_for(error)
                self.abandon()
        assert [digest([element]) for element, _ in self.kept] == [old for _, old in self.kept]

    def resume(self):
        """`state` is kept until a Loader has taken it."""
        rng = self.rng
        if self.loader is None:
            dataset = self.dataset(rng.choice([0, 1, 2, 2]))
            if rng.random() < 0.2:
                dataset = pickle.loads(pickle.dumps(dataset))
            options = {"threads": rng.choice([1, 4]), "memory": rng.choice([None, 16 << 20])}
            self.loader = infeed.Loader(dataset, steps=self.steps, **options)
        if self.state:
            self.loader.load_state_dict(json.loads(self.state))
            self.state = None
        if self.iterator is None:
            self.iterator = iter(self.loader)

    def next_digest(self):
        element = next(self.iterator, None)
        if element is None:
            self.iterator = None
            return END_OF_PASS
        if self.rng.random() < 0.2:
            self.kept.append((element, digest([element])))
        return digest([element])

    def disturb(self, rest):
        """`rest` is what is yet to come."""
        kind = self.rng.choice(["kill", "kill", "trap", "raise", "abandon", "outage", "look"])
        if kind == "kill":
            self.kill_workers()
        elif kind == "trap":
            self.set_deadly_traps()
        elif kind == "raise":
            self.raise_and_go_back()
        elif kind == "outage" and self.folder == Hub.FOLDER:
            # These are retried, so none may become an error.
            self.hub.signature += self.rng.choice([0, 1])
            self.hub.faults.append(self.rng.choice([Fault(503), Fault(after=20)]))
        elif kind == "outage":
            self.store.failures += 1
            self.outages += 1
        elif kind == "look" and rest[0] != END_OF_PASS:
            assert digest([self.loader.peek()]) == rest[0]
            assert self.loader.count(remaining=True) == rest.index(END_OF_PASS)
        # A pass that has been read ahead to its end meets the fault only if it is read again.
        if kind == "abandon" or self.rng.random() < 0.3:
            self.abandon()

    def kill_workers(self):
        workers = sorted(set(children()) - self.strangers)
        count, number = self.rng.choice([1, 2]), self.rng.choice([signal.SIGKILL, signal.SIGTERM])
        for worker in workers[-count:]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, number)
            self.deaths += 1

    def set_trap(self, kind, row):
        trap = Path(TRAPS, f"{row}.{kind}.{self.rng.getrandbits(32)}")
        trap.touch()
        return trap

    def set_deadly_traps(self):
        """Two deaths at one record are an error, and one must go unnoticed."""
        row = self.rng.randrange(ROWS)
        for kind in self.rng.choice([["exit"], ["kill"], ["exit", "kill"]]):
            self.set_trap(kind, row)
            self.deaths += 1

    def raise_and_go_back(self):
        """A short window or batch comes before a callback's exception, so those are not kept."""
        self.state, self.iterator = json.dumps(self.loader.state_dict()), None
        self.loader.load_state_dict(json.loads(self.state))
        trap = self.set_trap("raise", self.rng.randrange(ROWS))
        try:
            with contextlib.suppress(Planned):
                list(self.loader)
        finally:
            trap.unlink(missing_ok=True)

    def account_for(self, error):
        """Raises it again, unless faults explain it that no earlier error has used up."""
        if error.code == "Aborted" and "died twice" in error.message and self.deaths >= 2:
            self.deaths -= 2
        elif error.code == "Unavailable" and "planned outage" in error.message and self.outages:
            self.outages -= 1
        else:
            raise error

    def abandon(self):
        """The run goes on from its state, in the same Loader or in another."""
        if self.loader is not None and not self.state:
            self.state = json.dumps(self.loader.state_dict())
        self.iterator = None
        if self.rng.random() < 0.4:
            self.loader = None


@pytest.fixture
def store(in_tmp_path):
    write_files()
    store = Store()
    infeed.register_file_system("store://", store)
    yield store
    infeed.register_file_system("store://", None)


@pytest.fixture
def event_loops(sealed):
    """The HTTP client starts its loops as the load grows, and keeps them and their descriptors."""
    requests, system = 64, infeed.HttpFileSystem()
    with FaultyServer() as server, concurrent.futures.ThreadPoolExecutor(requests) as pool:
        server.decide = lambda _: closing(Fault(together=requests))
        list(pool.map(system.stat, [server.put(str(n), b"x") for n in range(requests)]))


@pytest.fixture
def hub(store, event_loops):
    with Hub() as hub:
        infeed.register_file_system("hf://", infeed.HubFileSystem(endpoint=hub.url, anonymous=True))
        yield hub
    infeed.register_file_system("hf://", None)


def held():
    return {"processes": children(), "descriptors": open_files(), "memory": shared_memory()}


@pytest.mark.parametrize("seed", chosen_seeds())
def test_a_schedule_gives_the_elements_of_an_undisturbed_run(seed, store, hub):
    before = held()
    Schedule(seed, store, hub).run()
    deadline = time.monotonic() + 60
    while more := {name: now for name, now in held().items() if len(now) > len(before[name])}:
        assert time.monotonic() < deadline, f"There were {before}, and now there are {more}."
        gc.collect()
        time.sleep(0.02)
