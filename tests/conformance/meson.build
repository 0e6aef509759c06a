test(
  'conformance',
  executable(
    'conformance_tests',
    'replay/batching_player.cc',
    'replay/differences.cc',
    'replay/example_player.cc',
    'replay/json.cc',
    'replay/replay_test.cc',
    'replay/resource_player.cc',
    'replay/sharding_player.cc',
    cpp_args: '-DCONFORMANCE_DATA="@0@"'.format(meson.current_source_dir()),
    dependencies: test_deps,
    override_options: test_options,
  ),
  args: '--gtest_brief=1',
  timeout: 300,
)
