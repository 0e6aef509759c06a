units += {'parquet_table': files(
  'arrow_node.cc',
  'columns.cc',
  'file_names.cc',
  'row_groups.cc',
  'table_files.cc',
  'table_folders.cc',
  'table_schema.cc',
)}
