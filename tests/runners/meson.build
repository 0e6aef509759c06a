test(
  'record_formats',
  executable(
    'record_formats_test',
    'record_formats_test.cc',
    dependencies: support_dep,
    override_options: test_options,
  ),
)

test(
  'runners',
  executable(
    'runners_test',
    'runners_test.cc',
    dependencies: support_dep,
    override_options: test_options,
  ),
  suite: 'threads',
)

if cxx.has_header('boost/asio/post.hpp')
  test(
    'asio',
    executable(
      'asio_test',
      'asio_test.cc',
      # Asio has fences, which GCC warns that ThreadSanitizer does not see.
      cpp_args: cxx.get_supported_arguments('-Wno-tsan'),
      dependencies: support_dep,
      override_options: test_options,
    ),
    suite: 'threads',
  )
endif
