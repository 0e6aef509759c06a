test(
  'queue-model',
  executable(
    'queue_model_tests',
    'model_test.cc',
    'shuffle_queue_test.cc',
    dependencies: test_deps,
    override_options: test_options,
  ),
  timeout: 300,
)

test(
  'queue-threads',
  executable(
    'queue_thread_tests',
    'queue_threads_test.cc',
    'sharing_threads_test.cc',
    dependencies: test_deps,
    override_options: test_options,
  ),
  suite: 'threads',
  timeout: 300,
)
