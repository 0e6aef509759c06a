"""Delivery to a GPU. The checks run in other processes, since a process has only one driver."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support import raises

import infeed

TEST_DRIVER = Path(infeed.__file__).parents[2] / "tests/kernels/cuda/libcuda.so.1"

NO_GPU = """
    import infeed
    queue = infeed.PaddingFIFOQueue(["int64"], [[-1]])
    queue.enqueue(([1],))
    for ask in (
        lambda: infeed.Loader(infeed.from_arrays({"x": [1]}), device="cuda:0"),
        lambda: queue.dequeue_many(1, device="cuda:0"),
        lambda: queue.dequeue_many(2, device="cuda"),
    ):
        try:
            ask()
        except infeed.Error as error:
            print(error.code, error.message)
    print(infeed.cuda_device_count(), queue.size())
"""


@pytest.fixture
def with_test_driver(monkeypatch):
    if not TEST_DRIVER.exists():
        pytest.skip("The test driver is built only with the CUDA toolkit and the C++ tests.")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(TEST_DRIVER.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def gpu_code_in(binary):
    """The entries of its fatbin, named as nvcc names them. Not every toolkit has cuobjdump."""
    header = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # The magic number, version and own size.
    start = binary.index(header)
    (size,) = struct.unpack_from("<Q", binary, start + len(header))
    at, names = start + 16, []
    while at < start + 16 + size:
        kind, header_size, code_size, gpu = struct.unpack_from("<H2xIQ12xI", binary, at)
        names.append({1: "compute_", 2: "sm_"}[kind] + str(gpu))
        at += header_size + code_size
    return names


def test_the_module_has_machine_code_for_each_gpu_and_ptx_for_the_others():
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not (nvcc and TEST_DRIVER.exists()):
        pytest.skip("It needs the CUDA toolkit, and a build with CUDA and the C++ tests.")
    offered = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    gpus = [gpu for gpu in (75, 80, 90, 100, 120) if f"sm_{gpu}" in offered]
    found = gpu_code_in(Path(infeed._core.__file__).read_bytes())
    ptx = {"compute_90", f"compute_{gpus[-1]}"}
    assert sorted(found) == sorted([*(f"sm_{gpu}" for gpu in gpus), *ptx])


def test_delivery_through_the_test_driver(with_test_driver):
    script = Path(__file__).with_name("check_delivery.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_without_a_gpu_asking_for_one_fails_at_once(run_script, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    *errors, after = run_script(NO_GPU).splitlines()
    assert [line.split(".")[0] for line in errors] == [
        "FailedPrecondition There is no GPU to use"
    ] * 3
    assert after == "0 1"


def test_a_driver_that_offers_no_gpu_is_quoted(with_test_driver, run_script, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert run_script(NO_GPU).count("offers none (CUDA_ERROR_NO_DEVICE)") == 3


def test_exit_in_mid_epoch_is_clean(with_test_driver, run_script):
    code = """
        import infeed
        dataset = infeed.from_arrays({"x": [[1], [2, 3]]}).repeat().batch(2)
        batches = iter(infeed.Loader(dataset, device="cuda:1"))
        capsule = next(batches)["x"].__dlpack__()
        print(next(batches)["x"].device)
    """
    assert run_script(code) == "cuda:1"


def test_a_child_forked_after_a_framework_used_cuda_is_told_to_spawn(with_test_driver, run_script):
    code = """
        import ctypes, os, infeed
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
        if os.fork() == 0:
            try:
                infeed.Loader(infeed.from_arrays({"x": [1]}), device="cuda:0")
            except infeed.Error as error:
                print(error.code, error.message, flush=True)
            os._exit(0)
        os.wait()
    """
    output = run_script(code)
    assert output.startswith("FailedPrecondition")
    assert "'spawn'" in output


@pytest.mark.parametrize("device", ["mps", "gpu", "cuda:x", 0])
def test_an_unknown_device_is_refused(ids, device):
    with raises("InvalidArgument", f"no device '{device}'.*'cuda:0'"):
        infeed.Loader(ids(4), device=device)
