import dataclasses
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import here, raises

import infeed
from infeed import CodeLocation, GraphOpCreation

text = st.text("aé\0", max_size=3)
int32 = st.integers(-(2**31), 2**31 - 1)
ops = st.builds(
    GraphOpCreation,
    *[text] * 5,
    st.lists(text, max_size=2),
    int32,
    st.none() | st.builds(CodeLocation, text, st.lists(text, max_size=2)),
    st.lists(int32, max_size=2),
    st.sampled_from([b"", b"\x78\x01"]),
)


@given(ops)
def test_records_round_trip(op):
    assert GraphOpCreation.parse(op.serialize()) == op.to_builder().build() == op
    assert hash(pickle.loads(pickle.dumps(op))) == hash(op)


def test_the_builder():
    builder = GraphOpCreation.Builder().set(op_type="A", op_name="a", num_outputs=1)
    first = builder.add_input_name("x:0").add_output_tensor_id(4).build()
    assert first.serialize() == b"\x0a\x01A\x12\x01a\x32\x03x:0\x38\x01\x4a\x01\x04"
    builder.merge_from(GraphOpCreation(op_name="b", input_names=["y:0"]))
    assert builder.clear("num_outputs", "output_tensor_ids").build() == GraphOpCreation(
        op_type="A", op_name="b", input_names=("x:0", "y:0")
    )
    assert builder.clear().build() == GraphOpCreation() != first


def test_misuse():
    with pytest.raises(dataclasses.FrozenInstanceError):
        GraphOpCreation().op_name = "x"
    with pytest.raises(TypeError, match="nothing"):
        GraphOpCreation.Builder().clear("nothing")
    with pytest.raises(TypeError, match="input_names must be a list"):
        GraphOpCreation(input_names="x:0")
    with raises("InvalidArgument"):
        GraphOpCreation.parse(b"\x0a\x05")


def test_every_op_records_the_users_line(write):
    path, line = write([]), here()
    source = infeed.read_tfrecord(path)
    ds = source.shuffle(2).batch(2)
    made = [infeed.PaddingFIFOQueue("int64", [[None]]), infeed.WholeFileReader()]
    made.append(infeed.filename_producer(path).queue)
    graph = ds.graph() + [op.creation for op in made]
    assert [op.stack_trace() for op in graph] == [
        [(__file__, line + n, "test_every_op_records_the_users_line")] for n in (1, 2, 2, 3, 3, 4)
    ]
    assert graph[0] == source.graph()[0]
    assert graph[1].input_names == (f"{graph[0].op_name}:0",)
    assert [op.op_name for op in graph[3:]] == [op.name for op in made]
    assert ds.to_dot() == infeed.to_dot(graph[:3])
    assert ds.to_dot().count("->") == 2


def test_dumps_are_read_back(write, tmp_path):
    ds = infeed.read_tfrecord(write([])).batch(2)
    ds.dump_graph(tmp_path / "dump")
    dump = infeed.read_graph_dump(tmp_path / "dump")
    assert dump.ops[0].made_at(dump.frames) == dump.ops[0].stack_trace(dump.frames)[-1]
    assert infeed.GraphOpCreation().made_at() is None
    assert dump.ops == ds.graph()
    (frame,) = dump.ops[1].stack_trace(dump.frames)
    assert dump.sources[frame.file][frame.line - 1].endswith(".batch(2)")
    with raises("NotFound"):
        infeed.read_graph_dump(tmp_path)
