schedule_tests = executable(
  'schedule_tests',
  'changed_file_test.cc',
  'indexing_test.cc',
  'injection.cc',
  'large_index_test.cc',
  'pipelines.cc',
  'schedules_test.cc',
  'servers.cc',
  dependencies: support_dep,
  link_args: ['-Wl,--wrap=posix_memalign,--wrap=pread64,--wrap=open64'],
  override_options: test_options,
)
test('schedules', schedule_tests, timeout: 600)
