"""What `framework=` and `device=` do without the frameworks. tests/integrations has the rest."""

import pickle
import sys

import pytest
from support import raises

import infeed


def test_no_framework_is_imported_unless_asked_for(ids, run_script, tmp_path):
    for name in ("torch", "jax", "lightning", "transformers"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    (tmp_path / "dataset").write_bytes(pickle.dumps(ids(8).batch(2)))
    code = """
        import pathlib, pickle, sys
        sys.path.insert(0, sys.argv[1])
        import infeed
        dataset = pickle.loads(pathlib.Path(sys.argv[1], "dataset").read_bytes())
        print(sum(1 for _ in infeed.Loader(dataset)))
    """
    assert run_script(code, tmp_path) == "4"


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_missing_framework_is_named(ids, monkeypatch, framework):
    monkeypatch.setitem(sys.modules, framework, None)
    with raises("FailedPrecondition", f"pip install {framework}"):
        infeed.Loader(ids(4), framework=framework)


def test_an_unknown_framework_is_refused(ids):
    with raises("InvalidArgument", "'tf', but must be 'numpy', 'torch' or 'jax'"):
        infeed.Loader(ids(4), framework="tf")
    with pytest.raises(TypeError, match="framework must be a str"):
        infeed.Loader(ids(4), framework=None)
