import shutil

import pytest
from installing import ROOT, run


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository outside the checkout, of its files as they are now."""
    folder = tmp_path_factory.mktemp("repository") / "infeed"
    listing = "git ls-files --cached --others --exclude-standard"
    for name in run(listing, ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit = "git -c user.name=test -c user.email= -c commit.gpgsign=false commit -qm Copy"
    run(f"git init -q && git add . && {commit}", folder)
    return folder


@pytest.fixture
def project(tmp_path):
    """The folder of a user's C++ program."""
    shutil.copy(ROOT / "examples/resume.cc", tmp_path / "main.cc")
    return tmp_path
