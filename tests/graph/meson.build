test(
  'graph',
  executable(
    'graph_tests',
    'dump_test.cc',
    'record_test.cc',
    cpp_args: '-DTENSORFLOW_DUMP="@0@"'.format(
      meson.project_source_root() / 'tests/conformance/debug_events',
    ),
    dependencies: support_dep,
    override_options: test_options,
  ),
  timeout: 300,
)
