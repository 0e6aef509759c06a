"""Delivery to a GPU, through whichever libcuda.so.1 is found: the test driver, or a real one.

It uses unittest and ctypes, so that it also runs on a GPU host that has only NumPy.
"""

import asyncio
import ctypes
import gc
import json
import os
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

import numpy as np

import infeed

GPU = "cuda:0"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DRIVER = ctypes.CDLL("libcuda.so.1")


def call(function, *arguments):
    assert getattr(DRIVER, function)(*arguments) == 0, function


def setUpModule():
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)


def used_memory():
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return total.value - free.value


class DLTensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("device", ctypes.c_int * 2))


def inside(capsule):
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = ctypes.POINTER(DLTensor), [ctypes.py_object, c_void_p]
    return pointer(capsule, b"dltensor").contents


class Trainer:
    """Queues its reading of each array behind slow work, and lets go of the array at once."""

    def __init__(self, stream="own"):
        self.stream = stream
        if stream == "own":
            made = c_void_p()
            call("cuStreamCreateWithPriority", byref(made), 1, 0)
            self.stream = made.value
        self.addresses = set()
        # All at once, since allocating it would wait for the GPU.
        pinned, size = c_void_p(), 1 << 20
        call("cuMemHostAlloc", byref(pinned), c_size_t(size), 0)
        self.room = np.frombuffer((ctypes.c_char * size).from_address(pinned.value), np.uint8)

    def read(self, array, delay_us=2000):
        capsule = array.__dlpack__(stream=self.stream)
        data, stream = inside(capsule).data, c_void_p(self.stream)
        self.addresses.add(data)
        size = int(np.prod(array.shape)) * np.dtype(array.dtype).itemsize
        copy, self.room = self.room[:size], self.room[size:]
        copy = copy.view(array.dtype).reshape(array.shape)
        to = c_void_p(copy.ctypes.data)
        call("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, c_void_p(delay_us))
        call("cuMemcpyDtoHAsync_v2", to, c_void_p(data), c_size_t(size), stream)
        return copy

    def finish(self):
        call("cuStreamSynchronize", c_void_p(self.stream))


def bits(value):
    """So that == compares types, shapes and bytes."""
    if isinstance(value, infeed.DeviceArray):
        value = value.numpy()
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, dict):
        return {name: bits(item) for name, item in value.items()}
    return [bits(item) for item in value] if isinstance(value, list | tuple) else value


def tokens(count=300):
    rng = np.random.default_rng(0)
    rows = [rng.integers(0, 60000, rng.integers(0, 40), np.uint16) for _ in range(count)]
    names = [str(i) for i in range(count)]
    return infeed.from_arrays({"x": rows, "id": np.arange(count), "name": names})


def images(count=40):
    rng = np.random.default_rng(1)
    rows = [rng.integers(0, 256, (*rng.integers(1, 24, 2), 3), np.uint8) for _ in range(count)]
    return infeed.from_arrays({"x": rows}).random_flip("x")


class DeliveryTest(unittest.TestCase):
    def assert_raises(self, code, words, action):
        with self.assertRaisesRegex(infeed.Error, words) as caught:
            action()
        self.assertEqual(caught.exception.code, code)

    def test_every_pipeline_gives_the_bits_that_the_cpu_gives(self):
        wide = tokens().cast("x", "int64")
        planar = images().normalize("x", MEAN, STD, "CHW")
        squares = np.arange(8 * 75).astype("uint8").reshape(8, 5, 5, 3)
        clips = infeed.from_arrays({"x": np.arange(720).astype("u1").reshape(4, 2, 5, 6, 3)})
        labelled = infeed.from_arrays({"x": squares, "y": np.arange(8)}).normalize("x", MEAN, STD)
        options = {"masks": {"x": "mask"}, "lengths": {"x": "length"}, "valid": "valid"}
        pipelines = {
            "batch": wide.batch(32, pad=-1, side="left", multiple_of=8, **options),
            "bucket": wide.bucket(["x"], [10, 20], [16, 8, 4], **options),
            "by length": wide.batch_by_length(["x"], 256, window=100),
            "ragged": wide.batch(32, ragged=["x"]),
            "pack": wide.select("x").pack(["x"], 64, split=True, cumulative_lengths="c").batch(4),
            "records": wide.take(50),
            "forwarded": wide.batch(32).skip(1).repeat(2).take(11),
            "inferred": wide.map(lambda r: r).batch(32, drop_remainder=True).repeat(2),
            "read later": wide.batch(32).map(lambda b: {"sum": b["x"].sum(1)}),
            "shuffled later": wide.batch(32).shuffle(4).cast("x", "float32"),
            "batched twice": wide.select("x").batch(8).batch(2),
            "empty": infeed.from_arrays({"x": np.zeros((4, 0), np.int32)}).batch(3),
            "flipped": images().batch(8, side="left"),
            "planar": planar.cast("x", "float16").batch(8, **options),
            "erased": planar.random_erase("x", value="random").batch(8),
            "clips": clips.random_flip("x").normalize("x", MEAN, STD, "CHW").batch(2),
            "mixup": labelled.batch(3, valid="valid").mixup("x", "y", 8, alpha=1, cutmix_alpha=1),
            "planar buckets": planar.bucket(["x"], [6], [4, 4], axis=1),
            "interleaved": images().normalize("x", MEAN, STD).batch(8),
        }
        for name, dataset in pipelines.items():
            with self.subTest(name):
                delivered = list(infeed.Loader(dataset, device=GPU))
                self.assertEqual(bits(delivered), bits(list(infeed.Loader(dataset))))
                for field, value in delivered[0].items():
                    first = value[0] if isinstance(value, list) else value
                    self.assertIsInstance(first, str if field == "name" else infeed.DeviceArray)

    def test_a_buffer_is_reused_but_only_after_the_trainers_work(self):
        dataset = tokens(1200).select("x", "id").cast("x", "int64").batch(4)
        expected = bits(list(infeed.Loader(dataset)))
        for stream in ("own", None, 1, 2):
            for threads in (1, 3):
                with self.subTest(stream=stream, threads=threads):
                    trainer = Trainer(stream)
                    loader = infeed.Loader(dataset, device=GPU, threads=threads)
                    read = [{k: trainer.read(v, 200) for k, v in b.items()} for b in loader]
                    del loader
                    trainer.finish()
                    self.assertEqual(bits(read), expected)
                    self.assertLess(len(trainer.addresses), 60)

    def test_every_stream_that_took_an_array_is_waited_for(self):
        dataset = tokens().select("x").batch(2)
        slow, quick, read = Trainer(), Trainer(), []
        for batch in infeed.Loader(dataset, device=GPU):
            quick.read(batch["x"], 0)
            read.append({"x": slow.read(batch["x"])})
            quick.finish()
        slow.finish()
        self.assertEqual(bits(read), bits(list(infeed.Loader(dataset))))

    def test_an_array_outlives_its_loader_and_may_go_on_any_thread(self):
        dataset = tokens().select("x").batch(100)
        trainer, held = Trainer(), list(infeed.Loader(dataset, device=GPU))
        gc.collect()
        read = [{"x": trainer.read(batch["x"])} for batch in held]
        with ThreadPoolExecutor() as pool:
            pool.submit(held.clear).result()
        trainer.finish()
        self.assertEqual(bits(read), bits(list(infeed.Loader(dataset))))

    def test_an_array_may_go_while_its_stream_captures_a_graph(self):
        dataset = tokens().select("x").batch(2)
        trainer, batches = Trainer(), iter(infeed.Loader(dataset, device=GPU, threads=1))
        stream, held = c_void_p(trainer.stream), [next(batches)["x"]]
        held.append(held[0].__dlpack__(stream=trainer.stream))
        address = inside(held[1]).data
        call("cuStreamBeginCapture_v2", stream, 0)
        held.clear()
        call("cuStreamEndCapture", stream, byref(c_void_p()))
        read = [{"x": trainer.read(batch["x"], 0)} for batch in batches]
        trainer.finish()
        self.assertEqual(bits(read), bits(list(infeed.Loader(dataset))[1:]))
        self.assertNotIn(address, trainer.addresses)

    def test_arrays_that_share_a_buffer_are_aligned(self):
        for dataset in tokens(50), tokens().batch(3).shuffle(20):
            for element in infeed.Loader(dataset, device=GPU):
                for name in "x", "id":
                    capsule = element[name].__dlpack__()
                    self.assertEqual(inside(capsule).data % 16, 0)

    def test_memory_is_bounded_and_given_back(self):
        dataset = infeed.from_arrays({"x": np.zeros((1, 1 << 20), np.int64)}).batch(1).repeat(60)
        trainer = Trainer()  # First, since a real stream takes memory too.
        next(iter(infeed.Loader(dataset, device=GPU)))
        before, most = used_memory(), 0
        for batch in infeed.Loader(dataset, device=GPU):
            batch["x"].__dlpack__(stream=trainer.stream)
            most = max(most, used_memory() - before)
        del batch
        self.assertLessEqual(most, 12 * (8 << 20))
        self.assertLess(used_memory() - before, 8 << 20)  # No batch; the driver may keep a little.

    def test_only_the_narrow_values_are_staged_and_a_shortage_names_its_size(self):
        """The host could not hold this batch either, so it must have been left to the GPU."""
        wide = tokens().select("x").cast("x", "int64")
        options = {"shapes": {"x": [1 << 36]}, "max_batch_bytes": 1 << 50}
        for dataset in (
            wide.batch(2, **options).repeat().take(5),
            wide.bucket(["x"], [], [2], **options),
        ):
            loader = infeed.Loader(dataset, device=GPU)
            before = loader.state_dict()
            words = f"Out of memory on cuda:0: {1 << 40} bytes"
            self.assert_raises("ResourceExhausted", words, lambda it=loader: list(it))
            self.assertEqual(loader.state_dict(), before)

    def test_a_state_moves_between_devices_and_a_fault_keeps_its_place(self):
        dataset = tokens().shuffle(50).batch(16)
        loader = infeed.Loader(dataset, device=GPU)
        next(iter(loader))
        resumed = infeed.Loader(dataset)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        self.assertEqual(bits(list(resumed)), bits(list(infeed.Loader(dataset))[1:]))

        failing = infeed.from_arrays({"x": np.arange(120, 130)}).cast("x", "int8").batch(5).take(9)
        batches = iter(infeed.Loader(failing, device=GPU))
        self.assertEqual([next(batches)["x"].numpy()[-1] for _ in range(2)], [124, 127])
        self.assert_raises("InvalidArgument", "128", lambda: next(batches))

    def test_ranks_end_evenly_as_on_the_cpu(self):
        barrier, sent = threading.Barrier(2, timeout=60), [None, None]

        def run(rank, even, device):
            def all_reduce(values):
                sent[rank] = values
                barrier.wait()
                maxima = np.max(sent, axis=0)
                barrier.wait()
                return maxima

            records = tokens().shard(0, 1).take(10 + 33 * rank).cast("x", "int64")
            dataset = records.batch(4, masks={"x": "mask"}, valid="valid")
            loader = infeed.Loader(dataset, device=device, even=even, all_reduce=all_reduce)
            batches = list(loader)
            self.assertEqual({isinstance(b["valid"], np.ndarray) for b in batches}, {device != GPU})
            return bits(batches), len(batches), loader.stats().records_left

        with ThreadPoolExecutor(2) as pool:
            for even, counts in ("stop", [(3, 0), (3, 31)]), ("pad", [(11, 0), (11, 0)]):
                cpu, gpu = (list(pool.map(run, (0, 1), [even] * 2, [d] * 2)) for d in ("cpu", GPU))
                self.assertEqual(gpu, cpu)
                self.assertEqual([each[1:] for each in gpu], counts)

    def test_a_queue_pads_on_the_device(self):
        def dequeue(device):
            queue = infeed.PaddingFIFOQueue(["int32", "str"], [[-1], []], padding_values=[-1, ""])
            for size in range(9):
                queue.enqueue((np.arange(size), str(size)))
            options = {"lengths": True, "device": device}
            return [
                queue.dequeue_many(3, **options),
                queue.try_dequeue_up_to(2, **options),
                asyncio.run(queue.async_dequeue_many(4, **options)),
                queue.dequeue_many(0, **options),
            ]

        batches = dequeue(GPU)
        self.assertEqual(bits(batches), bits(dequeue("cpu")))
        for values, _, lengths in batches:
            self.assertEqual((values.device, lengths.device), (GPU, GPU))

    def test_the_dlpack_protocol(self):
        last = infeed.cuda_device_count() - 1
        dataset = infeed.from_arrays({"x": np.arange(6).reshape(2, 3)}).batch(2)
        (batch,) = infeed.Loader(dataset, device=f"cuda:{last}")
        array = batch["x"]
        self.assertEqual(repr(array), f"<DeviceArray int64[2, 3] on cuda:{last}>")
        self.assertEqual(array.__dlpack_device__(), (2, last))
        capsule = array.__dlpack__(stream=-1, max_version=(1, 0), dl_device=(2, last), copy=False)
        self.assertEqual(list(inside(capsule).device), [2, last])
        self.assertEqual(inside(capsule).data % 16, 0)
        if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            self.assertEqual(np.from_dlpack(array, device="cpu").tolist(), [[0, 1, 2], [3, 4, 5]])
        self.assertRaises(BufferError, array.__dlpack__, copy=True)
        self.assertRaises(BufferError, array.__dlpack__, dl_device=(1, 0), copy=False)
        self.assertRaisesRegex(TypeError, r"numpy\(\)", np.asarray, array)
        beyond = f"cuda:{last + 1}"
        self.assert_raises(
            "FailedPrecondition", f"no GPU {beyond}", lambda: infeed.Loader(dataset, device=beyond)
        )

    def test_a_forked_child_is_told_to_spawn(self):
        dataset = tokens().batch(4)
        loader = infeed.Loader(dataset, device=GPU)
        held = [loader, next(iter(loader))]
        del loader
        if (child := os.fork()) == 0:
            try:
                held.clear()
                infeed.Loader(dataset, device=GPU)
            except infeed.Error as error:
                os._exit(0 if "'spawn'" in error.message else 2)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(bits(held[1]), bits(next(iter(infeed.Loader(dataset)))))


if __name__ == "__main__":
    unittest.main()
