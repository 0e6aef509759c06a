"""TensorFlow's debugger opens our graph dumps, and its protobuf agrees with our records."""

import sys

from tensorflow.core.protobuf import debug_event_pb2
from tensorflow.python.debug.lib.debug_events_reader import DebugDataReader

import infeed


def test_the_debug_data_reader_finds_every_op_and_frame(tmp_path):
    infeed.RecordWriter(tmp_path / "data").close()
    line = sys._getframe().f_lineno
    ds = infeed.read_tfrecord(tmp_path / "data")
    ds = ds.shuffle(10)
    ds = ds.parse_example({"x": infeed.Feature("int64", [-1]), "y": infeed.Feature("bytes")})
    ds = ds.batch(4, masks={"x": "mask"})
    queue = infeed.PaddingFIFOQueue(["int64"], [[None]])
    reader = infeed.TFRecordReader()
    ds.dump_graph(tmp_path / "dataset")
    everything = [*ds.graph(), queue.creation, reader.creation]
    infeed.dump_graph(everything, tmp_path / "everything")

    for folder, count in ("dataset", 4), ("everything", 6):
        with DebugDataReader(str(tmp_path / folder)) as dump:
            dump.update()
            digests = dump.graph_op_digests()
            assert len(digests) == count
            assert len(dump.outermost_graphs()) == 1
            ((host, file),) = dump.source_file_list()
            assert file == __file__
            assert dump.source_lines(host, file)[line + 1].strip() == "ds = ds.shuffle(10)"
            for n, (digest, op) in enumerate(zip(digests, everything[:count], strict=True)):
                assert (digest.op_type, digest.op_name) == (op.op_type, op.op_name)
                assert tuple(digest.input_names or ()) == op.input_names
                assert digest.num_outputs == op.num_outputs
                _, frames = dump.read_graph_op_creation_stack_trace(digest)
                assert list(frames) == [(__file__, line + 1 + n, sys._getframe().f_code.co_name)]


def test_records_have_tensorflows_wire_format():
    fields = {
        "op_type": "Add",
        "op_name": "é",
        "graph_name": "g",
        "graph_id": "7",
        "device_name": "/cpu:0",
        "input_names": ["a:0", ""],
        "num_outputs": -2,
        "output_tensor_ids": [1, -1],
    }
    location = {"host_name": "h", "stack_frame_ids": ["x", "y"]}
    theirs = debug_event_pb2.GraphOpCreation(**fields, code_location=location)
    ours = infeed.GraphOpCreation(**fields, code_location=infeed.CodeLocation(**location))
    assert ours.serialize() == theirs.SerializeToString()
    assert infeed.GraphOpCreation.parse(theirs.SerializeToString()) == ours
