"""A JAX sharding as a Loader's device, in real processes on loopback."""

import signal

import jax
import jax_processes
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

import infeed


def finished(script, folder, processes, *arguments):
    codes, results = jax_processes.run(script, folder, processes, *arguments)
    assert codes == [0] * processes
    return results


def test_training_resumes_through_orbax_and_evaluation_counts_each_record_once(tmp_path):
    codes, first = jax_processes.run("jax_training.py", tmp_path / "first", 2, tmp_path, "first")
    # The second to die may notice the first's death before its own.
    assert -signal.SIGKILL in codes
    assert 0 not in codes
    second = finished("jax_training.py", tmp_path / "second", 2, tmp_path, "second")

    weights, (_, end) = first["whole"][0]["weights"], first["whole"][0]["steps"]
    assert end > 8
    assert all(weights)
    assert first["whole"] == [{"steps": [0, end], "weights": weights}] * 2
    assert second["resumed"] == [{"steps": [5, end], "weights": weights}] * 2

    once = [int(i % 6 != 2) for i in range(101)]
    assert [each["counts"] for each in second["evaluated"]] == [once] * 2
    assert [each["padded"] for each in second["evaluated"]] == [4, 0]

    for rank, (loaded, saved) in enumerate(second["with_a_manager"]):
        assert loaded == saved
        assert (loaded["rank"], bool(loaded["position"])) == (rank, True)

    # One process goes on from the checkpoint of two, which had each taken 5 batches of 4.
    import jax_training

    loader = jax_training.make_loader(Mesh(jax.devices()[:1], ("data",)), even="pad")
    parts = {"data": infeed.orbax.Checkpointable(loader)}
    jax_training.ocp.load_checkpointables(tmp_path / "killed" / "5", parts)
    rest = np.concatenate([np.asarray(batch["id"])[batch["valid"]] for batch in loader])
    assert len(rest) == len(set(rest)) == sum(once) - 40


def check_rows(results):
    assert results["rows"] == [[[0, 2, 4, 6, 1, 3, 5, 7], [8, 10, 12, 14, 9, 11, 13, 15]]] * 2
    assert [each[0] for each in results["interleaved"]] == [[0, 2, 1, 3, 4, 6, 5, 7]] * 2
    assert results["steps"] == [[[0, 2, 1, 3], [4, 6, 5, 7], [0, 2, 1, 3]]] * 2
    assert results["peek"] == [[[0, 2, 4, 6, 1, 3, 5, 7]] * 2] * 2
    assert results["count"] == [[5, 5]] * 2
    assert results["under_another_mesh"] == [2, 2]
    assert results["divided_by_the_user"] == [[[2, 3, 102, 103]]] * 2
    assert results["state_before_a_refusal"] == [True, True]


def check_axes(results):
    def padded(lengths, size):
        return [[*range(n), *[0] * (size - n)] for n in lengths]

    lengths = [1, 3, 2, 4]
    expected = {"tokens": [[2, 4], padded(lengths, 8)], "length": [[2], lengths]}
    assert results["two_axes"] == [expected] * 2
    assert results["length_across_processes"] == [[[2, 2], padded([1, 2, 3, 4], 4)]] * 2


def check_replicas_and_local_arrays(results):
    everything = [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert results["replicated"] == [[2, everything, everything]] * 2
    assert results["strings_of_replicas"] == [[["a", "b"]]] * 2
    assert results["local_sharding"] == [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]
    assert results["no_sharding"] == [[[4, 1], 2], [[4, 0], 2]]


REFUSALS = {
    "no_shard": "has no shard",
    "wrong_rank": "but by the sharding this process is rank",
    "shard_of_replicas": "this process is rank 0 of 1",
    "replicas_differ": "hold the same rows of the global batch, but their batches differ",
    "no_even": "a global array needs one from each",
    "lengths": "'tokens' has the shape [-1, -1]",
    "undeclared_lengths": "shape or type differs between the processes",
    "short_batch": "'id' has 3 rows, which the sharding cannot divide 2 ways",
    "unequal_last_batches": "batches have 2 to 3 rows",
    "strings": "'name' is no array",
    "ragged": "'tokens' is ragged",
    "records": "'id' has no axis of rows",
    "cumulative_lengths": "'ends' has no axis of rows",
    "other_axis": "its sizes are {'id': 4, 'w': 2}",
    "too_wide": "jax_enable_x64",
    "epochs": "in epochs 0 to 1",
    "seeds": "divide the data differently",
    "ends_early": "run out of batches before the others",
    "unequal_parts": "unequal or overlapping parts",
    "foreign_mesh": "none of this process's devices",
    "foreign_device": "not one of this process's JAX devices",
}


def test_two_processes_get_global_arrays_or_the_same_error(tmp_path):
    """One test, so that the processes start only once however the tests are dealt."""
    results = finished("jax_cases.py", tmp_path / "run", 2)
    check_rows(results)
    check_axes(results)
    check_replicas_and_local_arrays(results)
    unexpected = {
        name: results[name]
        for name, text in REFUSALS.items()
        if not all(text in str(each) for each in results[name])
    }
    assert unexpected == {}


def test_processes_that_hold_the_same_rows_get_the_same_records(tmp_path):
    results = finished("jax_cases.py", tmp_path / "run", 4)
    first = {"ids": [[0, 2], [4, 6], [8]], "ranks": [0, 1]}
    second = {"ids": [[1, 3], [5, 7], []], "ranks": [0, 1]}
    assert results["replicas"] == [first, first, second, second]
    mixed = results["mixed_files"]
    assert (mixed[0], mixed[2]) == (mixed[1], mixed[3])
    assert sorted(mixed[0] + mixed[2]) == [0, 1, 2, 3, 100, 101, 102, 103]
    assert all("of 2. Processes that hold the same" in each for each in results["by_process"])
    assert all("processes of rank 1 hold" in each for each in results["one_replica_differs"])


@pytest.fixture
def sharding():
    return NamedSharding(Mesh(jax.devices()[:1], ("data",)), PartitionSpec("data", None))


def test_in_one_process_every_field_arrives(sharding):
    arrays = {"tokens": [np.arange(3), np.arange(5)], "name": ["a", "b"]}
    dataset = infeed.from_arrays(arrays).batch(2)
    dataset = dataset.map(lambda batch: batch | {"scale": np.float32(2)}).cast("scale", "bfloat16")
    (batch,) = infeed.Loader(dataset, framework="jax", device=sharding)
    assert batch["tokens"].sharding == sharding
    assert batch["tokens"].tolist() == [[0, 1, 2, 0, 0], [0, 1, 2, 3, 4]]
    assert (batch["scale"].dtype, batch["scale"].tolist()) == (jax.numpy.bfloat16, 2)
    assert batch["name"] == ["a", "b"]


def test_a_single_device_sharding_is_that_device():
    sharding = SingleDeviceSharding(jax.devices()[0])
    loader = infeed.Loader(infeed.from_arrays({"id": [7]}), framework="jax", device=sharding)
    assert [(each["id"].sharding, int(each["id"])) for each in loader] == [(sharding, 7)]


def test_a_sharding_needs_the_framework(sharding):
    with pytest.raises(infeed.Error, match="framework must be 'jax', not 'numpy'"):
        infeed.Loader(infeed.from_arrays({"id": [7]}), device=sharding)
