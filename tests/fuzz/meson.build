# ./run fuzz and ./run sanitize configure such a build.
if cxx.get_id() != 'clang' or not get_option('b_sanitize').contains('address')
  subdir_done()
endif
if not (has_media and has_remote)
  subdir_done()
endif

fuzzer = executable(
  'fuzzer',
  'codecs.cc',
  'framing.cc',
  'harness.cc',
  'images.cc',
  'json_list.cc',
  'main.cc',
  'media.cc',
  'messages.cc',
  'names.cc',
  'reading.cc',
  'sniffing.cc',
  'states.cc',
  'tables.cc',
  'tokenizers.cc',
  'tokens.cc',
  # Only the library's coverage should guide it.
  cpp_args: '-fno-sanitize=fuzzer-no-link',
  link_args: '-fsanitize=fuzzer',
  dependencies: internals_dep,
  override_options: test_options,
)
test('fuzz-seeds', fuzzer, args: '--replay', suite: 'addresses', timeout: 300)
