units += {'formats_tokens': files(
  'list_token_files.cc',
  'megatron_index.cc',
  'read_tokens.cc',
  'token_file.cc',
  'token_order.cc',
  'token_stage.cc',
)}
