units += {'graph': files(
  'dot.cc',
  'dump_format.cc',
  'dump_reader.cc',
  'dump_writer.cc',
  'graph_op_creation.cc',
  'stack_trace.cc',
)}
