"""Exit, Ctrl-C and fork, each in an interpreter of its own."""

import textwrap

import pytest
from support import forks_beside_threads

PRELUDE = """
import collections, itertools, os, signal, sys, threading, time
import infeed

ds = infeed.read_tfrecord(sys.argv[1]).shuffle(100).batch(4)

def daemon(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

def interrupted(function):
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        function()
    except KeyboardInterrupt:
        print("interrupted")

class SlowExit:  # Keeps the interpreter exiting for long enough to meet daemon threads.
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
"""


@pytest.fixture
def run(run_script, write):
    path = write([b"x" * 100] * 20_000)
    return lambda code: run_script(PRELUDE + textwrap.dedent(code), path)


def test_exit_in_mid_epoch(run):
    code = """
        running = iter(infeed.Loader(ds))
        batch = next(running)
        print(len(batch["value"]))
    """
    assert run(code) == "4"


def test_exit_while_daemon_threads_run_loaders(run):
    code = """
        def whole_epochs():
            loader = infeed.Loader(ds)
            while True:
                for batch in loader: pass

        def first_batches():
            while True:
                next(iter(infeed.Loader(ds)))

        def errors():
            while True:
                try:
                    infeed.read_file(sys.argv[1] + "-absent")
                except infeed.Error:
                    pass

        sys.modules["slow"] = SlowExit()
        for function in whole_epochs, first_batches, errors:
            daemon(function)
        time.sleep(0.1)
        print("done")
    """
    assert run(code) == "done"


def test_ctrl_c_stops_a_loop_that_runs_no_python(run):
    code = """
        loader = infeed.Loader(ds)
        epochs = itertools.chain.from_iterable(itertools.repeat(loader))
        interrupted(lambda: collections.deque(epochs, 0))
        print(sum(1 for _ in loader))
    """
    assert run(code).split() == ["interrupted", "5000"]


@pytest.mark.parametrize(
    "wait",
    [
        "empty.dequeue()",
        "empty.dequeue_many(2)",
        "full.enqueue(1)",
        "full.enqueue_many([[1, 2]])",
        "infeed.WholeFileReader().read(empty)",
        "infeed.QueueRunner(full, [lambda: 1]).start(coordinator) and coordinator.join()",
        "asyncio.run(empty.async_dequeue())",
    ],
)
def test_ctrl_c_ends_a_wait_and_leaves_the_queue_as_it_was(run, wait):
    code = f"""
        import asyncio
        coordinator = infeed.Coordinator()
        empty, full = infeed.FIFOQueue("bytes", [[]]), infeed.FIFOQueue("int64", capacity=1)
        full.enqueue(0)
        interrupted(lambda: {wait})
        empty.enqueue(b"x")
        print(empty.size(), full.size())
    """
    assert run(code).split() == ["interrupted", "1", "1"]


def test_exit_while_daemon_threads_wait_on_queues(run):
    code = """
        empty, full = infeed.FIFOQueue("bytes"), infeed.FIFOQueue("bytes", capacity=1)
        coordinator, reader = infeed.Coordinator(), infeed.TFRecordReader()
        names = infeed.filename_producer(sys.argv[1]).start(coordinator)
        infeed.QueueRunner(full, [lambda: reader.read(names)[1]] * 2).start(coordinator)
        sys.modules["slow"] = SlowExit()
        daemon(empty.dequeue)
        daemon(infeed.WholeFileReader().read, empty)
        daemon(collections.deque, iter(full.dequeue, None), 0)
        infeed.FIFOQueue("int64", shared_name="kept").close(error=ValueError())
        time.sleep(0.1)
        while reader.num_records_produced() == 0:
            time.sleep(0.01)
        print("exiting")
    """
    assert run(code) == "exiting"


@forks_beside_threads
def test_a_forked_child_cannot_join_its_parents_producers(run):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.

        with infeed.Coordinator() as coordinator:
            names = infeed.filename_producer(sys.argv[1]).start(coordinator)
            if os.fork() == 0:
                try:
                    coordinator.join()
                except infeed.Error as error:
                    print(error.code, coordinator.should_stop())
                sys.exit(0)
            print(os.wait()[1], len(names.dequeue_many(100)[0]))
    """
    assert run(code).split() == ["FailedPrecondition", "True", "0", "100"]


@forks_beside_threads
def test_forks_while_iterating(run):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.

        loader = infeed.Loader(ds)
        running = iter(loader)
        for n in range(200):
            next(running)
            child = os.fork()
            if child == 0:
                for use in lambda: next(running), lambda: iter(loader), loader.state_dict:
                    try:
                        use()
                        os._exit(2)
                    except infeed.Error as error:
                        assert error.code == "FailedPrecondition" and "fork" in str(error)
                assert len(next(iter(infeed.Loader(ds)))["value"]) == 4
                (sys.exit if n % 20 == 0 else os._exit)(0)
            assert os.waitpid(child, 0)[1] == 0
        print(200 + sum(1 for _ in running))
    """
    assert run(code) == "5000"


@pytest.mark.parametrize(
    "function",
    [
        "lambda record: record",
        "lambda record: time.sleep(0.001) or record",
        "lambda record: print(end='', flush=True) or record",
        "lambda record: record if next(calls) < 9 else time.sleep(1000)",
    ],
)
@pytest.mark.parametrize("concurrency", [1, 4])
def test_exit_in_mid_epoch_with_a_map_running(run, function, concurrency):
    code = f"""
        calls = itertools.count()
        running = iter(infeed.Loader(ds.repeat().map({function}, concurrency={concurrency})))
        sys.modules["slow"] = SlowExit()
        print(len(next(running)["value"]))
    """
    assert run(code) == "4"


def test_exit_while_daemon_threads_run_maps_and_generators(run):
    code = """
        def first_batches(ds):
            while True:
                next(iter(infeed.Loader(ds)))

        endless = infeed.from_iterable(lambda: ({"n": n} for n in itertools.count()))
        sys.modules["slow"] = SlowExit()
        for each in ds.repeat().map(dict, concurrency=2), endless:
            daemon(first_batches, each)
            daemon(collections.deque, infeed.Loader(each), 0)
        time.sleep(0.1)
        print("done")
    """
    assert run(code) == "done"


@pytest.mark.parametrize(
    "stalled",
    [
        "infeed.from_queue(infeed.FIFOQueue('int64', [[]]), 'n')",
        "infeed.from_iterable(lambda: time.sleep(1000))",
        "ds.map(lambda record: time.sleep(1000))",
    ],
)
def test_ctrl_c_ends_a_wait_for_a_stalled_dataset(run, stalled):
    assert run(f"interrupted(lambda: list(infeed.Loader({stalled})))") == "interrupted"


def test_forks_while_a_map_is_running(run):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.

        mapped = ds.map(dict, concurrency=2)
        running = iter(infeed.Loader(mapped))
        for n in range(40):
            next(running)
            next(iter(mapped.take(1).map(dict)))  # So that threads are coming and going.
            child = os.fork()
            if child == 0:
                try:
                    next(running)
                    os._exit(2)
                except infeed.Error as error:
                    assert "fork" in str(error)
                assert len(list(infeed.Loader(mapped.take(3)))) == 3
                (sys.exit if n % 10 == 0 else os._exit)(0)
            assert os.waitpid(child, 0)[1] == 0
        print(40 + sum(1 for _ in running))
    """
    assert run(code) == "5000"
