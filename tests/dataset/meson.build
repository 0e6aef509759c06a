dataset_tests = executable(
  'dataset_tests',
  has_dlpack ? ['dlpack_test.cc'] : [],
  has_remote ? ['sigv4_test.cc'] : [],
  'benchmark_test.cc',
  'cores_test.cc',
  'files_test.cc',
  'parts_test.cc',
  'stages_test.cc',
  'verdict_test.cc',
  dependencies: support_dep,
  override_options: test_options,
)
test('dataset', dataset_tests, timeout: 300)
foreach simd : ['portable', 'avx2']
  test(
    'dataset-' + simd,
    dataset_tests,
    args: '--gtest_filter=-*Stream*:Float16*',
    env: {'INFEED_SIMD': simd},
    suite: 'addresses',
    timeout: 300,
  )
endforeach

test(
  'batching',
  executable(
    'batching_tests',
    'batching_test.cc',
    'bucket_test.cc',
    'pack_test.cc',
    dependencies: support_dep,
    override_options: test_options,
  ),
  suite: 'threads',
  timeout: 600,
)

test(
  'loader',
  executable(
    'loader_tests',
    has_media or has_remote or has_cuda ? [] : 'absent_test.cc',
    'arrow_test.cc',
    'compose_test.cc',
    'file_system_test.cc',
    'loader_test.cc',
    dependencies: support_dep,
    override_options: test_options,
  ),
  suite: 'threads',
  timeout: 600,
)
