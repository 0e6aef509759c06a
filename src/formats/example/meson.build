units += {'formats_example': files(
  'example.cc',
  'example_wire.cc',
  'feature_column.cc',
  'parse_example.cc',
)}
