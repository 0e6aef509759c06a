gtest_dep = dependency('gtest_main', required: get_option('tests'))
gmock_dep = dependency('gmock', required: get_option('tests'))
if not (gtest_dep.found() and gmock_dep.found())
  subdir_done()
endif

test_deps = [internals_dep, gtest_dep, gmock_dep]
# Tests compile twice as fast unoptimised.
test_options = ['optimization=0']

subdir('support')

# The folders mirror src/. Their C++ tests share a few programs, each compiled as one
# unit, because most of a test file's time goes on headers. A program in the suite
# 'threads' also runs under ThreadSanitizer, and one in 'addresses' under AddressSanitizer.
programs = {
  'unit': {
    'sources': [
      'base/cores_test.cc',
      'base/error_test.cc',
      has_dlpack ? 'data/dlpack_test.cc' : [],
      'data/column_test.cc',
      'data/tensor_test.cc',
      'engine/executor_test.cc',
      'formats/example/example_test.cc',
      'formats/registry/registry_test.cc',
      'io/files_test.cc',
      'kernels/simd_test.cc',
      'loader/prefetch_depth_test.cc',
      has_remote ? 'remote/sigv4_test.cc' : [],
      'report/benchmark_test.cc',
      'report/verdict_test.cc',
      'stages/batch/padding_test.cc',
      'stages/stages_test.cc',
    ],
  },
  'batch': {
    'suite': 'threads',
    'sources': [
      'stages/batch/batching_test.cc',
      'stages/batch/bucket_test.cc',
      'stages/batch/pack_test.cc',
    ],
  },
  'loader': {
    'suite': 'threads',
    'sources': [
      'engine/many_threads_test.cc',
      'engine/transform_test.cc',
      'formats/arrow/arrow_test.cc',
      'io/file_system_test.cc',
      has_media or has_remote or has_cuda ? [] : 'loader/absent_test.cc',
      'loader/loader_test.cc',
      'stages/compose_test.cc',
      'stages/text/tokenize_test.cc',
      'stages/user/own_transform_test.cc',
    ],
  },
  'graph': {
    'sources': [
      'graph/dump_test.cc',
      'graph/record_test.cc',
      'queues/model_test.cc',
      'queues/record_formats_test.cc',
      'queues/shuffle_queue_test.cc',
    ],
  },
  'queue': {
    'suite': 'threads',
    'sources': [
      'queues/queue_threads_test.cc',
      cxx.has_header('boost/asio/post.hpp') ? 'queues/runners/asio_test.cc' : [],
      'queues/runners/runners_test.cc',
      'queues/sharing_threads_test.cc',
    ],
  },
}

foreach name, program : programs
  tests = executable(
    name + '_tests',
    program['sources'],
    cpp_args: [
      '-DTENSORFLOW_DUMP="@0@"'.format(meson.current_source_dir() / 'conformance/debug_events'),
      # Asio has fences, which GCC warns that ThreadSanitizer does not see.
      cxx.get_supported_arguments('-Wno-tsan'),
    ],
    dependencies: support_dep,
    override_options: test_options,
  )
  test(name, tests, suite: program.get('suite', []), timeout: 600)
  if name == 'unit'
    foreach simd : ['portable', 'avx2']
      test(
        'unit-' + simd,
        tests,
        args: '--gtest_filter=-*Stream*:Float16*',
        env: {'INFEED_SIMD': simd},
        suite: 'addresses',
        timeout: 300,
      )
    endforeach
  endif
endforeach

# These need options of their own.
subdir('conformance')
subdir('faults')
subdir('fuzz')
subdir('kernels/cuda')
subdir('parquet')

if is_variable('package') and is_variable('infeed_command')
  alias_target('for-pytest', package, infeed_command, test_driver, parquet_rows)
endif
