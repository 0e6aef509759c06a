# Only where a test asks for it, so that it never stands in for a real driver.
driver_env = {}
test_driver = []
if has_cuda
  test_driver = shared_library(
    'cuda',
    'test_driver.cc',
    soversion: '1',
    include_directories: [public_includes, private_includes],
    dependencies: [cuda_headers_dep, threads_dep],
    override_options: ['optimization=1'],
  )
  driver_env = {'LD_LIBRARY_PATH': meson.current_build_dir()}
endif

# The kernel is all in a header, so this one file brings it under the sanitizers. A
# misaligned access, which the host forgives, is a fault on a GPU.
sanitizer = []
if get_option('b_sanitize') == 'none' and not get_option('gpu_bundle')
  sanitizer = ['-fsanitize=address,alignment', '-fno-sanitize-recover=alignment']
endif

test(
  'kernels',
  executable(
    'kernel_tests',
    'kernels_test.cc',
    cpp_args: sanitizer,
    link_args: sanitizer + bundle_link_args,
    build_rpath: bundle_rpath,
    dependencies: support_dep,
    override_options: test_options,
  ),
  depends: test_driver,
  env: driver_env,
  timeout: 300,
)
