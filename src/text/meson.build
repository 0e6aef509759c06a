units += {'text': files(
  'json_parser.cc',
  'json_syntax.cc',
  'number_text.cc',
  'table_builder.cc',
  'text_scan.cc',
)}
