units += {'stages_fields': files(
  'cast.cc',
  'decode_npy.cc',
  'decode_raw.cc',
  'filter_length.cc',
  'rename.cc',
  'select.cc',
  'truncate.cc',
)}
