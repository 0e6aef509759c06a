units += {'stages_fields': files(
  'cast.cc',
  'decode_npy.cc',
  'decode_raw.cc',
  'fields.cc',
  'filter_length.cc',
)}
