units += {'stages_batch': files(
  'batch.cc',
  'batch_by_length.cc',
  'batch_fill.cc',
  'batch_layout.cc',
  'bucket.cc',
  'pack.cc',
  'pack_best_fit.cc',
  'pack_layout.cc',
  'pack_splitting.cc',
  'padding_batch.cc',
  'regroup.cc',
)}
