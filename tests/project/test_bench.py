"""The benchmark's harness, on tiny data, with made-up peers."""

import dataclasses
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from media import encode
from tokenizing import saved, tiny_tokenizer

import infeed

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "bench"))

from suite import (  # noqa: E402  # noqa: E402
    cell,
    check,
    data,
    page,
    processes,
    recipe_cell,
    recipe_check,
    recipe_data,
    recipes,
    results,
    roster,
    sweep,
    targets,
    text,
    text_cell,
    text_data,
)
from suite.loaders import recipes_infeed, with_infeed  # noqa: E402
from suite.workloads import MEAN, RECIPES, STD, WORKLOADS, count  # noqa: E402

PACKAGE = Path(infeed.__file__).parents[1]
PEERS = {
    "right": "from suite.loaders.with_infeed import load",
    "wrong": """from suite.loaders.with_infeed import load
def for_check(batch):
    return {"value": [value[::-1] for value in batch["value"]]}""",
    "broken": "raise ImportError('There is no libframework.so.')",
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Gives a workload's job and its batches, which pass the check."""
    folder, made = tmp_path_factory.mktemp("small"), {}

    def small(name):
        if name not in made:
            workload = WORKLOADS[name]
            data.ensure(folder, workload, 2 * workload.batch, for_check=True)
            job, digest = cell.find_job(folder, name)
            made[name] = job, digest, list(with_infeed.load(job))
        job, digest, batches = made[name]
        return batches, lambda given: check.check(job.workload, given, job.records, digest)

    return small


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_check_passes_infeed_but_not_a_lost_or_repeated_batch(small, name):
    batches, verify = small(name)
    verify(batches[::-1])
    for wrong, message in [
        (batches[:1], "It delivered .* of the"),
        (batches * 2, "more than"),
        (batches[:1] * 2, "not those that were written"),
    ]:
        with pytest.raises(check.Mismatch, match=message):
            verify(wrong)


def in_order(batch):
    return {name: values[np.argsort(batch["label"])] for name, values in batch.items()}


@pytest.mark.parametrize(
    ("name", "field", "change", "message"),
    [
        ("tokens", "tokens", lambda ids: ids[:, :100], "not those"),
        ("tokens", "tokens", lambda ids: ids.astype(np.int32), "is int32, not int64"),
        ("tokens", "label", lambda labels: labels[::-1], "not those"),
        ("table", "measure19", lambda values: values * 1.001, "not those"),
        ("frames", "frames", lambda frames: frames.reshape(len(frames), -1), "shape"),
        ("images", "label", lambda labels: labels[::-1], "not a normalised crop"),
        ("images", "image", lambda images: images[:, ::-1], "not a normalised crop"),
        ("images", "image", lambda images: images * np.float32(0.25) + 0.45, "not a normalised"),
        ("images", "image", lambda images: images[..., :112], "shape"),
        ("images", "image", lambda images: np.sort(images, 3), "0% mirrored"),
    ],
)
def test_the_check_finds_wrong_content(small, name, field, change, message):
    batches, verify = small(name)
    with pytest.raises(check.Mismatch, match=message):
        verify([{**batch, field: change(batch[field])} for batch in batches])


def test_the_check_finds_skipped_work(small):
    batches, verify = small("tokens")
    with pytest.raises(check.Mismatch, match="not shuffled"):
        verify(map(in_order, batches))
    halves = [slice(128), slice(128, None)]
    with pytest.raises(check.Mismatch, match="have 128 records, not 256"):
        verify({key: each[half] for key, each in b.items()} for b in batches for half in halves)


def test_a_run_names_wrong_and_broken_peers_and_gives_them_no_figure(tmp_path):
    entries = {"infeed": "suite.loaders.with_infeed", **{name: name for name in PEERS}}
    (tmp_path / "roster.toml").write_text(
        "".join(
            f'[{name}]\ntitle = "{name}"\nmodule = "{module}"\nreads.files = "train"\n'
            for name, module in entries.items()
        )
    )
    for name, code in PEERS.items():
        (tmp_path / f"{name}.py").write_text(code)
    written = tmp_path / "page.md"
    written.write_text((ROOT / "docs/performance.md").read_text())
    before = written.read_text()
    command = [sys.executable, "-m", "suite", "--cache=.", "--roster=roster.toml", "--page=page.md"]
    options = [f"--package={PACKAGE}", "--workloads=files", "--scale=0.01", "--seconds=0.05"]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "bench")}
    subprocess.run([*command, *options], cwd=tmp_path, env=variables, check=True)

    (saved,) = (tmp_path / "results").iterdir()
    cells = json.loads(saved.read_text())["cells"]["files"]
    assert cells["wrong"] == {
        "failure": "It failed the check. Its records are not those that were written."
    }
    for name in "infeed", "right":
        assert cells[name]["records_per_second"] > 0 and cells[name]["peak_bytes"] > 1 << 20
    text = " ".join(written.read_text().split())
    assert "**wrong has no figure for `files`.** It failed the check." in text
    assert "It would not run: ImportError: There is no libframework.so." in text
    assert "| right |" in text and "| wrong |" not in text
    details = (tmp_path / "page.csv").read_text()
    assert "files,right," in details and "wrong" not in details
    assert "0.01 times its usual size" in text
    for marker, side in ("<!-- begin peers", 0), ("<!-- end peers", 1):
        assert written.read_text().split(marker)[side] == before.split(marker)[side]
    labels = set(ElementTree.parse(tmp_path / "page.svg").getroot().itertext())
    assert {"files", "infeed", "right"} <= labels and "wrong" not in labels


def made_up_run(started, others=0, **rates):
    figures = {"passes": 1, "cpu_seconds_per_pass": 1, "peak_bytes": 1, "first_batch_seconds": 1}
    cells = {
        name: {"records_per_second": rate, "others": others, **figures}
        for name, rate in rates.items()
    }
    return results.start(3, 1) | {"started": started, "cells": {"images": cells}}


def test_the_page_takes_each_ratio_from_one_run_and_shows_losses(tmp_path):
    def text(*runs):
        peers = page.Peers(results.newest(list(runs)), roster.read())
        return peers.text("chart.svg") + peers.details()

    first = made_up_run(0, infeed=1000, dali=500, grain=100)
    rerun = made_up_run(1, others=0.5, infeed=4000, grain=800)
    assert "| 1,000 | 0 |  | DALI | 2.0 |" in text(first) and "rough" not in text(first)
    # Grain's figure is now the larger, but it was measured on a faster day.
    assert "| 1,000 | 0 |  | DALI (run 1) | 2.0 |" in text(first, rerun)
    assert "images,Grain (run 2),ArrayRecord,800,5.00," in text(first, rerun)
    assert "other programs took 50%" in " ".join(text(first, rerun).split())
    loss = made_up_run(0, infeed=100, spdl=125, **{"tf.data": 25})
    assert "| 4.0 | SPDL | **0.80** |" in text(loss)
    with pytest.raises(ValueError, match="lacks the markers"):
        page.replace("# A page", "peers", "figures")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_the_targets_are_measured_and_misses_are_marked(tmp_path):
    for name in targets.NEEDED:
        data.ensure(tmp_path, WORKLOADS[name], 300)
    python = processes.Python(Path(sys.executable), (PACKAGE,))
    found = targets.Targets(python, tmp_path, seconds=0.02, repeats=1).run(["tokens"])
    assert 0 < found["workloads"]["tokens"]["driver_share"] <= 1
    sizes = [[(each["records"], each["files"]) for each in two] for two in found["growth"].values()]
    assert sizes == [[(300, 16), (3000, 16)], [(300, 300), (3000, 3000)]]
    for seconds, shown in (0.02, "| 20 ms |"), (0.04, "| **40 ms** |"):
        run = results.start(3, 1) | {"targets": found | {"import_seconds": seconds}}
        assert shown in page.targets(run)


def test_the_sweep_doubles_the_threads_and_ends_with_all():
    assert list(map(sweep.thread_counts, (1, 2, 12))) == [[1], [1, 2], [1, 2, 4, 8, 12]]


@pytest.mark.parametrize("name", ["tokens-gzip", "files"])
def test_a_pass_of_the_sweep_is_as_long_as_the_suites(name, tmp_path):
    workload = dataclasses.replace(WORKLOADS[name], records=320)
    sweep.write(tmp_path, workload, scale=0.1)
    job, _ = cell.find_job(tmp_path, name)
    assert (job.records, sum(map(count, with_infeed.load(job)))) == (32, 320)


def test_the_sweep_prints_a_row_for_each_count_of_threads(monkeypatch, capsys):
    monkeypatch.setitem(WORKLOADS, "table", dataclasses.replace(WORKLOADS["table"], records=320))
    monkeypatch.setattr(infeed, "default_threads", lambda: 2)
    sweep.main(["table", "--seconds=0.02"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[:2] for row in rows] == [["table", "1"], ["table", "2"]]
    one, two = (float(row[2].replace(",", "")) for row in rows)
    assert [float(row[3]) for row in rows] == pytest.approx([1, two / one], abs=0.01)
    assert all(0 < float(row[4].rstrip("%")) <= 100 for row in rows)


def test_the_roster_is_consistent():
    entrants = roster.read()
    assert set(entrants["infeed"].reads) == set(WORKLOADS)
    for entrant in entrants.values():
        assert (ROOT / "bench" / f"{entrant.module.replace('.', '/')}.py").exists()
        assert set(entrant.reads) <= set(WORKLOADS)
        assert set(entrant.reads.values()) <= {"train", *page.CONTAINERS}
        assert entrant.name == "infeed" or entrant.versions()


def test_the_text_recipe_is_timed_and_its_ids_are_checked(tmp_path):
    text_data.write(tmp_path / "data", [f"abc {n}" for n in range(10, 30)])
    files = sorted(map(str, (tmp_path / "data").iterdir()))
    ours = text_cell.measure("infeed", str(saved(tmp_path, tiny_tokenizer())), files, 2)
    assert (ours["tokens"], len(ours["seconds"])) == (80, 2)
    ours |= {"seconds": [2e-6], "peak_bytes": 100 << 20}
    cells = {
        "infeed": ours,
        "gigatoken": ours | {"seconds": [1e-6], "digest": 0},
        "tokenizers": ours | {"seconds": [8e-6]},
    }
    run = results.start(3, 1) | {"text": {"a/b": {"code": text.summarise([cells])}}}
    row = "| b | code | 40 | **0.50**, other ids | 4.00 | 100 |"
    assert row in page.text_recipe(run)
    with pytest.raises(processes.Failure, match="not those of the tokenizers library"):
        text.summarise([cells | {"infeed": cells["gigatoken"]}])


def small_images(random, records):
    return ((encode(random.integers(0, 256, (24, 32, 3), "B"), "JPEG"), 1) for _ in range(records))


def short_clips(random, records):
    for tenths in random.integers(1, 4, records):
        file = io.BytesIO()
        soundfile.write(file, random.uniform(-0.5, 0.5, 2205 * tenths), 22050, format="FLAC")
        yield file.getvalue(), 10 * int(tenths)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_timed_and_less_work_is_noticed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe_data, "MAKERS", {"augment": small_images, "speech": short_clips})
    recipe_data.ensure(tmp_path, RECIPES[name], 0.1)
    manifest = json.loads((tmp_path / name / "manifest.json").read_text())
    found = recipe_cell.measure(recipes_infeed, name, tmp_path, 0.02, summarise=True)
    assert found["records_per_second"] > 0 and found["peak_bytes"] > 1 << 20
    assert found["summary"]["number of records"][0] == manifest["records"]
    ds = infeed.read_tar(tmp_path / name / "*.tar")
    if name == "augment":
        ds = ds.decode_image("jpg").random_resized_crop("jpg", 224, interpolation="bicubic")
        ds = ds.normalize("jpg", MEAN, STD, "CHW").random_erase("jpg", 0.25)
        cheaper = ds.batch(64)
    else:
        assert found["summary"]["number of frames"][0] == manifest["work"]
        ds = ds.decode_audio("flac", resample=16000, mono=True).log_mel("flac", preset="kaldi")
        cheaper = ds.batch(16, lengths={"flac": "frames"})
    with pytest.raises(check.Mismatch, match=r"Its .* is .*, and not"):
        recipe_check.compare(recipe_check.SUMMARIES[name](cheaper), found["summary"])


def test_the_recipes_rewrite_only_their_section(tmp_path):
    def cells(*rates, detail=1.0):
        figures = {"peak_bytes": 500 << 20, "others": 0, "summary": {"detail": [detail, 0.1]}}
        return [figures | {"records_per_second": rate} for rate in rates]

    rounds = {
        "infeed": cells(4e5, 9e5, 5e5),
        "dataloader": cells(2e5, detail=1.15),
        "grain": cells(1e6, detail=0.9),
        "dali": [*cells(1), {"failure": "It would not run: a < b"}],
    }
    run = made_up_run(0, infeed=1, dali=2) | {"recipes": {"speech": recipes.summarise(rounds)}}
    before = (ROOT / "docs/performance.md").read_text()
    (tmp_path / "page.md").write_text(before)
    page.write(tmp_path / "page.md", [run], roster.read(), ["recipes"])
    text = (tmp_path / "page.md").read_text()
    for marker, side in ("<!-- begin recipes", 0), ("<!-- end recipes", 1):
        assert text.split(marker)[side] == before.split(marker)[side]
    for row in [
        "| infeed | 5,000 seconds of audio |  | **500** |",
        "| DataLoader | 2,000 | 2.5 | 500 |",
        "**Grain has no figure for `speech`.** It did other work than DataLoader. Its detail is",
        "**DALI has no figure for `speech`.** It would not run: a &lt; b",
    ]:
        assert row in text
