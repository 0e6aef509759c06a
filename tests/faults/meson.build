schedule_tests = executable(
  'schedule_tests',
  'arrow_source.cc',
  'changed_file_test.cc',
  'indexing_test.cc',
  'injection.cc',
  'large_index_test.cc',
  'media_pipelines.cc',
  'pipelines.cc',
  'schedules_test.cc',
  'servers.cc',
  'token_files.cc',
  'token_pipelines.cc',
  'token_sources.cc',
  cpp_args: [
    '-DFAULT_SAMPLES="@0@"'.format(meson.current_source_dir() / 'samples'),
    '-DBUILD_HAS_MEDIA=@0@'.format(has_media),
    '-DBUILD_HAS_PARQUET=@0@'.format(has_parquet),
  ],
  # Not parquet_dep, which may bring the shared library, whose calls cannot be wrapped.
  link_with: parquet_lib,
  dependencies: [support_dep, libparquet_dep.partial_dependency(link_args: true, links: true)],
  link_args: ['-Wl,--wrap=posix_memalign,--wrap=pread64,--wrap=open64'],
  override_options: test_options,
)
test('schedules', schedule_tests, timeout: 600)
