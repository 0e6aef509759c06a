"""Accelerate, the Trainer and SFTTrainer on two processes, as killed_runs.py runs them.

INFEED_TRANSFORMERS_OLDEST is a folder with the oldest supported transformers, and what it needs.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from infeed import _versions

HERE = Path(__file__).parent
KINDS = {"newest": ["accelerate", "trainer", "sft"], "oldest": ["trainer", "sft"]}
runs = pytest.mark.parametrize(
    ("version", "kind"), [(version, kind) for version in KINDS for kind in KINDS[version]]
)


def run_python(version, *arguments):
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    if version == "oldest":
        folder = os.environ.get("INFEED_TRANSFORMERS_OLDEST")
        if not folder:
            pytest.skip("INFEED_TRANSFORMERS_OLDEST is not set")
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        env.update(PYTHONPATH=path, USE_TF="0", USE_FLAX="0")
        env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")  # The newer huggingface_hub has a plugin.
    subprocess.run([sys.executable, *arguments], env=os.environ | env, check=True, timeout=1200)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Gives what the two ranks wrote under a name."""

    @functools.cache
    def folder_of(version):
        folder = tmp_path_factory.mktemp(version)
        run_python(version, HERE / "killed_runs.py", folder, *KINDS[version])
        minor = getattr(_versions.TRANSFORMERS, version)
        assert (folder / "version").read_text().startswith(f"{minor}.")
        return folder

    return lambda version, name: [
        json.loads((folder_of(version) / f"{name}-{rank}.json").read_text()) for rank in (0, 1)
    ]


@runs
def test_a_killed_run_ends_with_the_same_weights(results, version, kind):
    whole, resumed = results(version, f"{kind}-whole"), results(version, f"{kind}-resumed")
    assert len({each["weights"] for each in whole + resumed}) == 1
    for rank, passes in enumerate(results(version, "plain")):
        assert [len(each) for each in passes] == [7] * 3
        batches = [batch for each in passes for batch in each]
        assert whole[rank]["seen"] == batches[: 21 if kind == "accelerate" else 18]
        assert resumed[rank]["seen"] == whole[rank]["seen"][7:]


@runs
def test_evaluation_counts_each_record_once(results, version, kind):
    for found in results(version, f"{kind}-evaluated"):
        assert len(found["ids"]) >= 2
        assert found["ids"] == {way: list(range(1, 10)) for way in found["ids"]}


@runs
def test_a_shard_that_contradicts_the_layout_is_refused(results, version, kind):
    for rank, found in enumerate(results(version, f"{kind}-evaluated")):
        given, meant = (4, f"{rank} of 2") if kind == "accelerate" else (2, "0 of 1")
        assert f"has shard({rank}, {given})" in found["refusal"]
        assert f"data-parallel rank {meant}" in found["refusal"]


def test_the_trainers_other_tests_pass_with_the_oldest_version(tmp_path):
    options = "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"
    run_python("oldest", "-m", "pytest", *options, HERE / "test_huggingface.py")
