"""The library's threads inherit the process's CPUs, and never OpenMP's binding to one of them."""

import ctypes.util
import json
import os

import pytest

import infeed

CPUS = sorted(os.sched_getaffinity(0))
GNU, LLVM = "gomp", "omp"
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="It needs two cores.")

PRELUDE = """
import ctypes, json, os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # So that all other threads are the library's.
import infeed
cpus = sorted(os.sched_getaffinity(0))


def use_openmp():
    '''Its symbols stay private, as those of a wheel's copy do. LLVM's binds at its first use.'''
    runtime = ctypes.CDLL(sys.argv[1])
    runtime.omp_get_num_places()
    return runtime


class Memory(infeed.FileSystem):
    def stat(self, url):
        return infeed.FileInfo(url, 1)

    def read(self, file, offset, size):
        return b"a"


def start_threads():
    '''Of every kind: for I/O, the driver, workers, for a callback, and in Python.'''
    earlier = set(os.listdir("/proc/self/task"))
    infeed.register_file_system("memory://", Memory())
    loader = infeed.Loader(infeed.read_lines("memory://a").repeat().map(dict).batch(2), threads=2)
    batches = iter(loader)
    next(batches)
    queue = infeed.FIFOQueue("int64", capacity=1)
    with infeed.Coordinator() as coordinator:
        infeed.QueueRunner(queue, [lambda: 1]).start(coordinator)
        queue.dequeue()
        threads = set(os.listdir("/proc/self/task")) - earlier
        return {
            "main": sorted(os.sched_getaffinity(0)),
            "threads": [sorted(os.sched_getaffinity(int(thread))) for thread in threads],
            "names": [open(f"/proc/self/task/{thread}/comm").read().strip() for thread in threads],
            "default": infeed.default_threads(),
        }
"""


@pytest.fixture
def run(run_script, monkeypatch):
    """What start_threads() finds after `steps`, in a new process with these variables."""

    def run(steps, runtime=GNU, **variables):
        library = ctypes.util.find_library(runtime)
        if library is None:
            pytest.skip(f"lib{runtime} is not installed.")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return json.loads(
            run_script(f"{PRELUDE}\n{steps}\nprint(json.dumps(start_threads()))", library)
        )

    return run


def assert_all_on(found, cpus):
    assert 0 < found["names"].count("infeed-io") <= len(found["names"]) - 4
    assert found["threads"] == [cpus] * len(found["threads"])


@pytest.mark.parametrize(
    ("runtime", "variables"),
    [
        (GNU, {"OMP_PROC_BIND": "true"}),
        (GNU, {"OMP_PLACES": "threads"}),
        (GNU, {"GOMP_CPU_AFFINITY": " ".join(map(str, reversed(CPUS)))}),
        (LLVM, {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}),
        (LLVM, {"KMP_AFFINITY": "granularity=fine,compact,0,1"}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_openmps_binding_stays_with_the_main_thread(run, runtime, variables):
    found = run("use_openmp()", runtime, **variables)
    assert len(found["main"]) == 1
    assert_all_on(found, CPUS)
    assert found["default"] == infeed.default_threads()


def test_places_need_not_name_every_cpu(run):
    if len(CPUS) < os.cpu_count():
        pytest.skip("Under taskset, only the places tell which CPUs the process had.")
    found = run("use_openmp()", GOMP_CPU_AFFINITY=str(CPUS[0]))
    assert found["main"] == CPUS[:1]
    assert_all_on(found, CPUS)


@pytest.mark.parametrize("runtime", [GNU, LLVM])
@pytest.mark.parametrize(
    ("steps", "cpu"),
    [
        ("os.sched_setaffinity(0, cpus[:1]); use_openmp()", CPUS[0]),
        ("use_openmp(); infeed.default_threads(); os.sched_setaffinity(0, cpus[-1:])", CPUS[-1]),
    ],
    ids=["before", "after"],
)
def test_the_users_own_affinity_holds_beside_openmp(run, runtime, steps, cpu):
    found = run(steps, runtime, OMP_PROC_BIND="true", OMP_PLACES="threads")
    assert (found["main"], found["default"]) == ([cpu], 1)
    assert found["threads"] == [[cpu]] * len(found["threads"])


def test_an_openmp_that_has_not_bound_yet_is_left_alone(run):
    found = run("ctypes.CDLL(sys.argv[1])", LLVM, KMP_AFFINITY="granularity=fine,compact")
    assert found["main"] == CPUS


@pytest.mark.parametrize("widens", [False, True])
def test_workers_follow_a_change_after_the_first_loader(run, widens):
    first, then = (CPUS[:1], CPUS) if widens else (CPUS, CPUS[:1])
    steps = f"os.sched_setaffinity(0, {first}); infeed.Loader(infeed.from_arrays({{'n': [1]}}))"
    assert_all_on(run(f"{steps}; os.sched_setaffinity(0, {then})"), then)


def test_a_callback_that_uses_openmp_is_not_left_bound(run):
    steps = """
runtime, seen = use_openmp(), []

def note(record):
    runtime.omp_get_place_num()  # Binds its thread, as a first parallel region does.
    seen.append(sorted(os.sched_getaffinity(0)))
    return record

list(infeed.from_arrays({"n": range(5000)}).map(note).batch(100))
print(json.dumps([seen[0], seen[-1]]))
sys.exit()
"""
    assert run(steps, OMP_PLACES="threads") == [CPUS[:1], CPUS]
