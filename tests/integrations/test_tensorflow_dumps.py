"""Dumps of a real TensorFlow program, and awkward ones of ours."""

import subprocess
import sys

from tensorflow.python.debug.lib.debug_events_reader import DebugDataReader

import infeed

PROGRAM = """\
import sys
import tensorflow as tf

@tf.function
def model(x):
    y = tf.matmul(x, x, name="square")
    return tf.cond(y[0, 0] > 0, lambda: y + 1, lambda: y - 1)

tf.debugging.experimental.enable_dump_debug_info(sys.argv[1], "CURT_HEALTH")
model(tf.ones([2, 2]))
tf.debugging.experimental.disable_dump_debug_info()
"""


def as_tensorflow_reads(folder):
    with DebugDataReader(str(folder)) as dump:
        dump.update()
        return [
            (op.graph_id, op.op_name, list(dump.read_graph_op_creation_stack_trace(op)[1]))
            for op in dump.graph_op_digests()
        ]


def test_we_read_and_copy_the_dump_of_a_real_program(tmp_path):
    (tmp_path / "model.py").write_text(PROGRAM)
    subprocess.run([sys.executable, tmp_path / "model.py", tmp_path / "theirs"], check=True)
    expected = as_tensorflow_reads(tmp_path / "theirs")
    dump = infeed.read_graph_dump(tmp_path / "theirs")
    ops, frames = dump.ops, dump.frames
    assert len({op.graph_id for op in ops}) >= 3
    assert [(op.graph_id, op.op_name, op.stack_trace(frames)) for op in ops] == expected
    assert f"square\\nMatMul\\n{tmp_path}/model.py:6" in infeed.to_dot(ops, frames)
    infeed.dump_graph(ops, tmp_path / "copy", frames)
    assert as_tensorflow_reads(tmp_path / "copy") == expected


def test_tensorflow_opens_a_second_dump_with_awkward_names_and_sources(tmp_path):
    source = tmp_path / "a:b%.py"
    source.write_bytes(b"# coding: latin-1\r\nop = infeed.IdentityReader(name='a:\xe9')\r\n")
    scope = {"infeed": infeed}
    exec(compile(source.read_bytes(), str(source), "exec"), scope)
    op = scope["op"].creation
    infeed.dump_graph([infeed.FIFOQueue(["int32"]).creation], tmp_path / "dump")
    infeed.dump_graph([op, op], tmp_path / "dump")
    assert as_tensorflow_reads(tmp_path / "dump") == [
        (op.graph_id, "a_é", [(str(source), 2, "<module>")])
    ]
    with DebugDataReader(str(tmp_path / "dump")) as dump:
        dump.update()
        lines = dump.source_lines(op.code_location.host_name, str(source))
        assert lines == ["# coding: latin-1", "op = infeed.IdentityReader(name='a:\ufffd')"]
