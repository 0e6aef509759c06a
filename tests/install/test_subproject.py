"""As the Meson subproject of a parent whose options are far from ours."""

import json

from installing import from_manual, run

PARENT = (
    "-Dauto_features=enabled -Dinfeed:cuda=disabled -Dinfeed:parquet=disabled "
    "-Dcpp_std=c++17 -Dwerror=true -Ddebug=false"
)


def test_only_the_library_is_built_and_nothing_installed(project, repository):
    (project / "meson.build").write_text(from_manual("fallback"))
    (project / "subprojects").mkdir()
    run(["git", "clone", "--quiet", repository, project / "subprojects/infeed"])
    output = run(f"meson setup build {PARENT} && ninja -C build && build/main data", project)
    assert "Resumed with the same 22 batches." in output
    assert "WARNING" not in output

    def introspect(what):
        return json.loads(run(["meson", "introspect", what, project / "build"]))

    built = {target["name"] for target in introspect("--targets") if target["build_by_default"]}
    assert built == {"main", "infeed", "separate"}
    assert not introspect("--tests") and not introspect("--installed")
