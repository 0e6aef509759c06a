"""What a build says when it lacks a library."""

import os
from pathlib import Path

from installing import ROOT, from_manual, run


def test_every_missing_package_is_named_at_once(tmp_path):
    folders = run("pkg-config --variable pc_path pkg-config").strip().split(os.pathsep)
    files = {file.stem: file for folder in folders for file in Path(folder).glob("*.pc")}
    (tmp_path / "pc").mkdir()
    for name in files.keys() - {"libisal", "dav1d", "libcurl", "pugixml"}:
        (tmp_path / "pc" / f"{name}.pc").symlink_to(files[name])
    output = run(
        ["meson", "setup", "-Dmedia=enabled", tmp_path / "build", ROOT],
        fails=True,
        PKG_CONFIG_LIBDIR=tmp_path / "pc",
        CMAKE="false",  # Meson would ask it next.
    )
    assert "apt-get install pkg-config libisal-dev libdav1d-dev\n" in output
    assert 'Leaving out "remote", which needs: libcurl4-openssl-dev libpugixml-dev\n' in output


def test_the_manual_lists_the_packages_that_run_installs():
    listed = set(from_manual("apt-get install").replace("\\\n", " ").split())
    lists = "source <(sed -n '/^LIBRARY_PACKAGES=/,/^PYTHON_PACKAGES=/p' run)"
    installed = run(f'{lists}; echo "${{LIBRARY_PACKAGES[@]}}" "${{PYTHON_PACKAGES[@]}}"', ROOT)
    optional = {"ca-certificates", "ccache"}
    assert listed - {"$", "sudo", "apt-get", "install"} == set(installed.split()) - optional
