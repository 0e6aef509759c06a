units += {'formats_memory': files(
  'from_arrays.cc',
  'from_iterable.cc',
  'from_sequence.cc',
  'indexed_source.cc',
)}
