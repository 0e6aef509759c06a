units += {'stages_order': files(
  'chain.cc',
  'common_fields.cc',
  'concatenate.cc',
  'draw.cc',
  'mix.cc',
  'repeat.cc',
  'shard.cc',
  'shuffle.cc',
  'shuffle_global.cc',
  'skip_errors.cc',
  'split.cc',
  'take_skip.cc',
)}
