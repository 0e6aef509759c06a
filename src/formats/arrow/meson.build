units += {'formats_arrow': files(
  'arrow_column.cc',
  'arrow_fields.cc',
  'arrow_json.cc',
  'arrow_values.cc',
  'parquet.cc',
  'read_arrow.cc',
  'row_group.cc',
  'row_group_cache.cc',
  'row_group_plan.cc',
  'row_group_sizes.cc',
  'row_group_stage.cc',
)}
