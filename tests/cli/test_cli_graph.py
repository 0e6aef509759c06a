"""infeed graph, on the dump that TensorFlow wrote and on ours."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import infeed

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("INFEED_COMMAND", str(ROOT / "build/cli/infeed"))
RECORDED = ROOT / "tests/conformance/debug_events"
GRAPHS = "tfdbg_events.1700000000.host.graphs"


def graph(*args, status=0):
    command = [COMMAND, "graph", *map(str, args)]
    result = subprocess.run(command, capture_output=True, timeout=60, text=True)
    assert result.returncode == status, result.stderr
    assert not (result.stdout if status else result.stderr)
    return result.stderr if status else result.stdout


def test_prints_what_the_manual_shows():
    shown = f"$ infeed graph tests/conformance/debug_events\n{graph(RECORDED)}```"
    assert shown in (ROOT / "docs/cli.md").read_text()


def test_json_has_what_tensorflow_read_back():
    events = json.loads((RECORDED / "expected.json").read_text())[GRAPHS][1:]
    ops = json.loads(graph(RECORDED, "--json"))["ops"]
    for line, (op, event) in enumerate(zip(ops, events, strict=True), start=2):
        frames = [{"file": "model.py", "line": n, "function": "model"} for n in (1, line)]
        assert op == {**event["graph_op_creation"], "stack_trace": frames}


def test_prints_and_draws_our_dumps(tmp_path):
    dataset = infeed.read_files(__file__).shuffle(2).batch(2)
    dataset.dump_graph(tmp_path)
    assert graph(tmp_path, "--dot") == dataset.to_dot()
    rows = graph(tmp_path).splitlines()[2:]
    for row, op in zip(rows, dataset.graph(), strict=True):
        assert row.split()[:2] == [op.op_name, op.op_type]
        assert row.endswith(f"{__file__}:{op.stack_trace()[-1].line}")


def test_lists_each_graph_apart_and_escapes_names(tmp_path):
    op = infeed.FIFOQueue(["int32"]).creation.to_builder()
    ops = [op.set(graph_id=id, op_name=name).build() for id, name in ("1a", "2\x1b", "1b")]
    infeed.dump_graph(ops, tmp_path)
    first, second = graph(tmp_path).split("\n\n")
    assert first.startswith("graph infeed (1), 2 ops\n")
    assert "\n\\x1b  " in second.replace("\\x1B", "\\x1b")
    infeed.dump_graph([], tmp_path)
    assert graph(tmp_path) == "The dump has no ops.\n"


def test_damage_and_absence_are_errors(tmp_path):
    assert "NotFound" in graph(tmp_path, status=1)
    shutil.copytree(RECORDED, tmp_path / "dump", copy_function=shutil.copyfile)
    os.truncate(tmp_path / "dump" / GRAPHS, 1000)
    message = graph(tmp_path / "dump", status=1)
    assert "DataLoss" in message
    assert f"{GRAPHS}', record 5" in message
    assert "--dot" in graph(RECORDED, "--json", "--dot", status=2)
    assert "FOLDER" in graph(status=2)
