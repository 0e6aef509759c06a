"""Loaders deliver PyTorch's and JAX's arrays, in the batch's own memory."""

import ctypes
import gc
import subprocess
import sys

import jax
import ml_dtypes
import numpy as np
import pytest
import torch

import infeed
from infeed import Feature, _frameworks

NARROW = ["int8", "int16", "int32", "uint8", "uint16", "uint32", "float16", "bfloat16", "float32"]
WIDE = ["int64", "uint64", "float64"]
frameworks = pytest.mark.parametrize("framework", ["torch", "jax"])


@pytest.fixture
def arrays(write):
    """A Dataset whose field `value` holds these rows."""

    def arrays(rows, dtype):
        rows = [np.array(row, getattr(ml_dtypes, dtype, dtype)) for row in rows]
        return write([row.tobytes() for row in rows]).decode_raw("value", dtype, [-1])

    return arrays


@pytest.fixture
def lent(monkeypatch):
    """The addresses in the DLPack tensors that the library has made."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    make, addresses = _frameworks._core.Tensor.capsule, []

    def capsule(tensor):
        made = make(tensor)
        addresses.append(ctypes.c_void_p.from_address(pointer(made, b"dltensor")).value)
        return made

    monkeypatch.setattr(_frameworks._core.Tensor, "capsule", capsule)
    return addresses


def address(array):
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.unsafe_buffer_pointer()


def dtype_name(array):
    return str(array.dtype).removeprefix("torch.")


@frameworks
@pytest.mark.parametrize("dtype", NARROW + WIDE)
@pytest.mark.parametrize("length", [2, 5000])
def test_every_type_arrives_without_a_copy(arrays, lent, framework, dtype, length):
    long = [n % 100 for n in range(length)]
    ds = arrays([long, [7]] * 4, dtype).batch(2, masks={"value": "mask"})
    with jax.enable_x64(dtype in WIDE):
        batches = list(infeed.Loader(ds, framework=framework))
    assert [address(array) for batch in batches for array in batch.values()] == lent
    assert len(set(lent)) == 8
    for batch in batches:
        assert isinstance(batch["value"], torch.Tensor if framework == "torch" else jax.Array)
        assert (dtype_name(batch["value"]), dtype_name(batch["mask"])) == (dtype, "bool")
        assert batch["value"].tolist() == [long, [7] + [0] * (length - 1)]
        assert batch["mask"].tolist() == [[True] * length, [True] + [False] * (length - 1)]


@frameworks
def test_scalars_empty_arrays_and_strings(write, framework):
    features = {"n": Feature("float32"), "none": Feature("float32", [-1]), "name": Feature("str")}
    ds = write([{"n": 1.5, "name": "é"}]).parse_example(features)
    (record,) = infeed.Loader(ds, framework=framework)
    assert (record["n"].shape, record["n"].item()) == ((), 1.5)
    assert (record["none"].shape, record["name"]) == ((0,), "é")
    (batch,) = infeed.Loader(ds.batch(4), framework=framework)
    assert (batch["none"].shape, batch["name"]) == ((1, 0), ["é"])


@frameworks
def test_arrays_outlive_their_loader_and_its_later_batches(arrays, framework):
    ds = arrays([[n] * 10_000 for n in range(50)], "int32").batch(1)
    loader = infeed.Loader(ds, framework=framework, memory=100_000)
    kept = [batch["value"] for n, batch in enumerate(loader) if n % 10 == 3]
    del loader
    gc.collect()
    assert [np.unique(np.asarray(array)).tolist() for array in kept] == [
        [3],
        [13],
        [23],
        [33],
        [43],
    ]


def test_writing_to_a_tensor_changes_no_later_batch(arrays):
    loader = infeed.Loader(arrays([[1, 2], [3]], "int64").batch(1), framework="torch")
    for _ in range(2):
        assert [batch["value"].add_(10).tolist() for batch in loader] == [[[11, 12]], [[13]]]


def test_torch_needs_no_other_package_for_bfloat16(arrays, tmp_path):
    arrays([[1.5]], "bfloat16")
    code = (
        "import sys; sys.modules['ml_dtypes'] = None; import infeed;"
        "ds = infeed.read_tfrecord(sys.argv[1]).decode_raw('value', 'bfloat16', [1]);"
        "print(*infeed.Loader(ds, framework='torch'))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "data"], text=True)
    assert printed == "{'value': tensor([1.5000], dtype=torch.bfloat16)}\n"


@frameworks
def test_a_fault_never_looks_like_the_end(write, framework):
    ds = write([b"1234", b"123"]).decode_raw("value", "int32", [1])
    batches = iter(infeed.Loader(ds, framework=framework))
    next(batches)
    for _ in range(2):
        with pytest.raises(infeed.Error, match="InvalidArgument"):
            next(batches)


def test_the_frameworks_cpu_devices_are_accepted(arrays):
    ds = arrays([[1]], "int32")
    for framework, device in [("torch", torch.device("cpu")), ("jax", jax.devices("cpu")[0])]:
        (record,) = infeed.Loader(ds, framework=framework, device=device)
        assert record["value"].device == device


JAX_DEVICES = """
import sys, jax, numpy as np, infeed
from jax._src import xla_bridge

jax.config.update("jax_num_cpu_devices", 3)
# It stands in for a GPU: with this platform alone, JAX has none that is called "cpu".
xla_bridge.register_backend_factory("other", xla_bridge.make_cpu_client)
jax.config.update("jax_platforms", sys.argv[1])

wide = np.arange(12).reshape(4, 3)
records = infeed.from_arrays({"wide": wide, "half": wide, "rows": wide.astype(np.int32)})
batches = records.cast("half", "bfloat16").batch(2, ragged="rows")
for device, expected in [("cpu", 0), (jax.devices()[2], 2)]:
    got = list(infeed.Loader(batches, framework="jax", device=device))
    assert {array.device for array in jax.tree.leaves(got)} == {jax.devices()[expected]}
    assert got[0]["half"].dtype == "bfloat16"
    for name in "wide", "half", "rows":
        assert [row.tolist() for batch in got for row in batch[name]] == wide.tolist()
"""


@pytest.mark.parametrize("platforms", ["cpu", "other"])
def test_jax_arrays_arrive_on_the_device_asked_for(platforms):
    subprocess.run([sys.executable, "-c", JAX_DEVICES, platforms], check=True)


def test_a_jax_cpu_device_gets_the_batchs_own_memory(arrays, monkeypatch):
    make, made = _frameworks._core.Tensor.numpy, []
    monkeypatch.setattr(
        _frameworks._core.Tensor, "numpy", lambda tensor: made.append(make(tensor)) or made[-1]
    )
    ds = arrays([[1, 2], [3]], "int32").batch(2)
    (batch,) = infeed.Loader(ds, framework="jax", device=jax.devices("cpu")[0])
    assert address(batch["value"]) == made[0].ctypes.data


@frameworks
def test_a_missing_gpu_is_never_replaced_by_the_cpu(arrays, framework):
    with pytest.raises(infeed.Error, match="FailedPrecondition"):
        infeed.Loader(arrays([[1]], "int32"), framework=framework, device="cuda:99")


def test_normalize_has_the_bits_of_pytorchs_arithmetic():
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    images = np.arange(3 * 256).astype(np.uint8).reshape(1, 8, 32, 3)
    dataset = infeed.from_arrays({"x": images}).normalize("x", mean, std)
    expected = (
        torch.from_numpy(images).float().div(255).sub(torch.tensor(mean)).div(torch.tensor(std))
    )
    for dtype in ("float32", "float16", "bfloat16"):
        (batch,) = infeed.Loader(dataset.cast("x", dtype).batch(1), framework="torch")
        assert torch.equal(batch["x"], expected.to(getattr(torch, dtype)))


@pytest.mark.parametrize(
    ("dtype", "fits", "misfit"),
    [
        ("int64", [-(2**31), 2**31 - 1], 2**31),
        ("int64", [0], -(2**40)),
        ("uint64", [2**32 - 1], 2**32),
        ("float64", [0.5, np.inf, np.nan], 0.1),
        ("float64", [-0.0], 1e300),
    ],
)
def test_jax_narrows_only_what_it_keeps_exactly(arrays, dtype, fits, misfit):
    loader = infeed.Loader(arrays([fits, [1, misfit], [2]], dtype), framework="jax")
    records = iter(loader)
    first = next(records)["value"]
    assert first.dtype == dtype.replace("64", "32")
    np.testing.assert_array_equal(first, np.array(fits))
    state = loader.state_dict()
    for _ in range(2):
        with pytest.raises(infeed.Error, match=r"field 'value' holds .*'jax_enable_x64'"):
            next(records)
    assert loader.state_dict() == state
    with jax.enable_x64():
        assert [record["value"].tolist() for record in loader] == [[1, misfit], [2]]


@frameworks
def test_ragged_fields_are_lists_of_arrays(arrays, lent, framework):
    rows = [[1, 2, 3], [], [4]]
    (batch,) = infeed.Loader(arrays(rows, "bfloat16").batch(3, ragged="value"), framework=framework)
    assert [(dtype_name(row), row.tolist()) for row in batch["value"]] == [
        ("bfloat16", row) for row in rows
    ]
    assert address(batch["value"][0]) == lent[0]
    assert framework == "jax" or address(batch["value"][2]) == lent[2]


@frameworks
def test_fields_that_a_callback_makes_are_converted(framework):
    ds = infeed.from_arrays({"n": np.arange(4)}).map(lambda record: {"odd": record["n"] % 2 == 1})
    (batch,) = infeed.Loader(ds.batch(4), framework=framework)
    assert isinstance(batch["odd"], torch.Tensor if framework == "torch" else jax.Array)
    assert batch["odd"].tolist() == [False, True, False, True]
