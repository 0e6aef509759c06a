"""Plants a bottleneck, which the verdict must name.

Each is many times the rest of the work, but the verdict measures time, so these run alone.
"""

import io
import sys
import threading
import time

import numpy as np
import pytest
from faulty_server import Fault
from media import encode, picture
from remote_support import register, sealed, server  # noqa: F401
from support import compares_costs

import infeed
from infeed import Loader

pytestmark = pytest.mark.serial
ID = {"id": infeed.Feature("int64")}


def run(dataset, step=0.0, **options):
    loader = Loader(dataset, **options)
    for _ in loader:
        if step:
            time.sleep(step)
    return loader.stats()


def blamed(stats, limit):
    assert (stats.verdict.input_bound, stats.verdict.limit) == (True, limit), str(stats)
    [op] = [op for op in stats.ops if op.name == stats.verdict.op]
    assert f"{op.name} ({op.location.rsplit('/')[-1]})" in stats.verdict.text
    return op


def sleepy(record):
    time.sleep(0.01)
    return record


def busy(record):
    end = time.thread_time() + 0.005
    while time.thread_time() < end:
        pass
    return record


def test_a_map_that_sleeps_between_two_that_do_not(ids):
    stats = run(ids(80).shuffle(8).map(dict).map(sleepy, concurrency=2).map(dict).batch(4))
    op = blamed(stats, "op")
    assert op == stats.ops[4], str(stats)
    assert op.blocked_seconds > 0.4 > op.cpu_seconds
    assert "Raise its concurrency, which is 2." in stats.verdict.text


@pytest.mark.parametrize("size", [1, 4])
def test_a_map_that_keeps_the_gil_from_the_loop(size):
    """Each batch is then ready by the time that the loop can ask for it."""
    stats = run(infeed.from_arrays({"id": np.arange(60)}).map(busy).batch(size))
    assert blamed(stats, "op") == stats.ops[1], str(stats)
    assert stats.loop_seconds / 2 < stats.wait_seconds <= stats.loop_seconds


@compares_costs
def test_a_map_that_computes(ids):
    stats = run(ids(60).map(busy).batch(4))
    op = blamed(stats, "op")
    assert op == stats.ops[2], str(stats)
    assert op.cpu_seconds == pytest.approx(0.3, rel=0.2)
    assert "processes=" in stats.verdict.text and "native stages" in stats.verdict.text


def test_the_costly_one_of_two_maps_in_processes(ids):
    stats = run(ids(100).map(busy, processes=1).map(dict, processes=1).batch(4))
    op = blamed(stats, "op")
    assert op == stats.ops[2], str(stats)
    assert op.worker_seconds > 0.45 > op.cpu_seconds
    assert "More would help" in stats.verdict.text


def test_a_map_that_waits_for_the_gil(ids):
    stop = threading.Event()

    def hog():
        while not stop.is_set():
            pass

    # Each round takes the GIL anew, since on a busy machine the hog may miss one.
    loader = Loader(ids(40).map_many(dict, 40).repeat(8))
    thread = threading.Thread(target=hog)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.05)
    thread.start()
    try:
        list(loader)
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)
    op = loader.stats().ops[-2]
    assert op.kind == "callback" and op.lock_seconds > 0.02


def test_the_slow_input_of_a_mix(ids):
    slow = ids(40).map(sleepy, fields={"id": infeed.Field("int64", ())})
    stats = run(infeed.mix([ids(40), slow], [1, 1]).batch(4))
    assert blamed(stats, "op").kind == "callback"


class SlowFiles(infeed.FileSystem):
    def __init__(self, data):
        self.data = data

    def stat(self, url):
        return infeed.FileInfo(url, len(self.data), "")

    def read(self, file, offset, size):
        time.sleep(0.2)
        return self.data[offset : offset + size]


def test_a_slow_file_system(write, register):  # noqa: F811
    register("slow://", SlowFiles(write([{"id": n} for n in range(100)]).read_bytes()))
    dataset = infeed.read_tfrecord("slow://b/{0..3}", compression="none").parse_example(ID)
    stats = run(dataset.map(dict).shuffle(50).batch(8).repeat(3))
    assert blamed(stats, "storage") == stats.ops[0]
    assert stats.ops[0].blocked_seconds > 0.3


@pytest.mark.parametrize("order", ["in turn", "global", "parquet"])
def test_a_slow_server(server, order):  # noqa: F811
    if order == "parquet":
        import pyarrow.parquet

        data = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.table({"id": np.arange(100_000)}), data)
        dataset = infeed.read_parquet(server.put("data", data.getvalue()))
    else:
        dataset = infeed.read_fixed_length(server.put("data", bytes(1 << 20)), 4096)
    server.decide = lambda request: Fault(delay=0.4)
    stats = run((dataset.shuffle_global() if order == "global" else dataset).batch(100))
    assert blamed(stats, "storage") == stats.ops[0]


def test_storage_that_blocks_but_keeps_ahead(write, server):  # noqa: F811
    data = write([encode(np.zeros((1200, 1200, 3), np.uint8), "PNG")] * 3).read_bytes()
    urls = [server.put(str(n), data) for n in range(20)]
    dataset = infeed.read_tfrecord(urls).shuffle(8).decode_image("value")
    server.decide = lambda request: Fault(delay=0.01)
    stats = run(dataset.resize("value", size=(8, 8)).batch(4), threads=1)
    assert blamed(stats, "op").name.startswith(("DecodeImage", "Resize")), str(stats)


def test_a_slow_feeder():
    queue = infeed.FIFOQueue(["int64"], [()])

    def feed():
        for n in range(30):
            queue.enqueue(sleepy([n]))
        queue.close()

    threading.Thread(target=feed).start()
    stats = run(infeed.from_queue(queue, ["id"]).batch(2))
    assert blamed(stats, "op").kind == "queue"
    assert "whatever feeds" in stats.verdict.text
    assert stats.driver_seconds < 0.1, "The driver must sleep while the queue is empty."


def test_a_slow_consumer(ids):
    stats = run(ids(2000).shuffle(100).batch(100), step=0.05)
    assert (stats.verdict.input_bound, stats.verdict.limit) == (False, "consumer"), str(stats)
    assert stats.loop_seconds >= 1
    assert stats.ops[-1].buffer_fill > 0.3
    assert "not input-bound" in stats.verdict.text


def test_a_slow_start_is_not_a_slow_pipeline():
    def records():
        time.sleep(0.2)
        return ({"id": n} for n in range(20))

    stats = run(infeed.from_iterable(records), step=0.05)
    assert stats.verdict.limit == "consumer", str(stats)
    assert stats.first_wait_seconds > 0.1
    assert "Starting passes" in stats.verdict.text


@compares_costs
@pytest.mark.parametrize("slow", ["DecodeImage", "Resize"])
def test_a_slow_native_op_among_those_fused_with_it(write, slow):
    before, after = (700, 690) if slow == "DecodeImage" else (16, 900)
    dataset = infeed.read_tfrecord(write([encode(picture(before, before), "PNG")] * 12))
    dataset = dataset.rename({"value": "x"}).decode_image("x").resize("x", size=(after, after))
    stats = run(dataset.resize("x", size=(8, 8)).batch(4))
    assert blamed(stats, "op").name.startswith(slow), str(stats)


def test_a_slow_step_of_a_batchs_fill(write):
    path = write([{"id": 1, "other": list(range(2000))}] * 50)
    features = {**ID, "other": infeed.Feature("int64", shape=[-1])}
    dataset = infeed.read_tfrecord(path).parse_example(features).select("id").batch(10)
    _, parse, select, batch = run(dataset.repeat(40)).ops[:4]
    assert parse.cpu_seconds > 3 * select.cpu_seconds > 0
    assert (parse.tasks, batch.tasks) == (0, 200)


def test_the_driver():
    dataset = infeed.from_arrays({"id": np.zeros(200_000, np.int8)})
    # Such small windows are not worth a task.
    stats = run(dataset.shuffle(20).shuffle(20).batch(10_000), threads=8)
    assert blamed(stats, "driver") in stats.ops[:3]  # These three work only on the driver.
    assert stats.driver_share > 0.3


def test_another_rank(ids):
    def all_reduce(values):
        time.sleep(0.3)
        return values

    stats = run(ids(40).batch(4), even="stop", all_reduce=all_reduce)
    assert (stats.verdict.limit, stats.verdict.op) == ("ranks", ""), str(stats)
    assert 0.3 <= stats.ranks_wait_seconds <= stats.wait_seconds
