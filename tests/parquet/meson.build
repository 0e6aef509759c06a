# For test_both_languages.py. The second is as in a build without the feature.
parquet_rows = []
if has_parquet
  rows_object = static_library(
    'rows',
    'rows.cc',
    include_directories: public_includes,
    dependencies: library_deps,
    override_options: test_options,
  ).extract_all_objects(recursive: false)
  parquet_rows = [
    executable('parquet_rows', objects: rows_object, dependencies: parquet_dep),
    executable(
      'parquet_rows_absent',
      '../../src/parquet/libparquet/absent.cc',
      objects: rows_object,
      dependencies: infeed_dep,
      override_options: test_options,
    ),
  ]
endif
