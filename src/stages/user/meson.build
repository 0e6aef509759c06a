units += {'stages_user': files(
  'callback.cc',
  'callback_kinds.cc',
  'own_block.cc',
  'own_columns.cc',
  'own_transform.cc',
)}
