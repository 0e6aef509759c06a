units += {'formats_csv': files(
  'csv_format.cc',
  'csv_inference.cc',
  'csv_layout.cc',
  'csv_preview.cc',
  'csv_quotes.cc',
  'csv_source.cc',
  'csv_syntax.cc',
  'read_csv.cc',
)}
