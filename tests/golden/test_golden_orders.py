"""Whole epochs, and what follows a change of ranks, are as an earlier build had them."""

import json
import os
import subprocess
import sys

import golden_orders
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Several ranks", "ignore:Each of the")
GOLDEN = json.loads(golden_orders.FILE.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    golden_orders.write_data(folder)
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    return golden_orders.cases(folder)


def test_every_case_is_recorded(cases):
    assert set(GOLDEN) == set(cases)


@pytest.mark.parametrize("name", GOLDEN)
def test_a_golden_order(cases, folder, monkeypatch, name):
    if name.startswith(("parquet", "arrow")):
        pytest.importorskip("pyarrow")
    monkeypatch.chdir(folder)
    assert cases[name](GOLDEN[name]) == GOLDEN[name]


@pytest.mark.parametrize("simd", ["portable", "avx2"])
def test_audio_is_the_same_on_an_older_cpu(simd):
    program = """
import json, infeed, golden_orders as g
print(json.dumps({n: g.two_epochs(infeed.Loader(ds)) for n, ds in g.audio_stages().items()}))
"""
    older = {"INFEED_SIMD": simd, "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4"}
    env = os.environ | older | {"PYTHONPATH": os.pathsep.join(sys.path)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", program], env=env))
    assert found == {name: GOLDEN[name] for name in golden_orders.audio_stages()}
