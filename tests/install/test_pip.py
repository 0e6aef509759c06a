"""`pip install` from source, and from the wheel, each into a new virtual environment."""

import os
import shutil
import sys
import tarfile

import pytest
from installing import HERE, from_manual, run


@pytest.fixture
def in_venv(tmp_path):
    run([sys.executable, "-m", "venv", tmp_path / "venv"])

    def in_venv(commands, cwd=tmp_path, **options):
        path = f"{tmp_path}/venv/bin:{os.environ['PATH']}"
        return run(commands, cwd, PATH=path, **options)

    return in_venv


def test_the_wheel(in_venv, tmp_path):
    (tmp_path / "dist").mkdir()
    shutil.copy(os.environ["INFEED_WHEEL"], tmp_path / "dist")
    in_venv(from_manual("./run wheel").replace("./run wheel", ":"))
    assert in_venv(["python", HERE / "main_job.py", "--bundled"]) == "infeed works.\n"


def test_a_git_url(in_venv, repository):
    in_venv(from_manual("git+file").replace("/path/to/infeed", str(repository)))
    assert in_venv(["python", HERE / "main_job.py"]) == "infeed works.\n"


def test_an_sdist_with_every_feature_off(in_venv, repository, tmp_path):
    in_venv(from_manual("--sdist"), repository)
    (sdist,) = repository.glob("dist/infeed-*.tar.gz")
    with tarfile.open(sdist) as files:
        metadata = files.extractfile(sdist.name.replace(".tar.gz", "/PKG-INFO")).read().decode()
    assert "\nLicense-Expression: Apache-2.0\n" in metadata
    assert "\n\n# infeed\n" in metadata

    off = [f"--config-settings=setup-args=-D{name}=disabled" for name in ["auto_features", "cli"]]
    in_venv("pip install 'pip>=23.1'")  # An older one passes on only the last setting.
    in_venv(["pip", "install", *off, sdist])
    assert in_venv(["python", HERE / "without_features.py"]) == "Each says what it lacks.\n"
    output = in_venv("infeed --version", fails=True)
    assert "-Dcli=enabled" in output and "Traceback" not in output
