project(
  'infeed',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'warning_level=2',
    'default_library=static',
    # Most of a file's time goes on headers. Use -Dunity=off while editing.
    'unity=on',
    'unity_size=24',
  ],
)

cxx = meson.get_compiler('cpp')
# Fused multiply-adds would make results depend on the CPU.
add_project_arguments('-ffp-contract=off', language: 'cpp')
# In a unity build, GCC takes each file for a header.
add_project_arguments(cxx.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')

public_includes = include_directories('include')
private_includes = include_directories('.')

threads_dep = dependency('threads')
fmt_dep = dependency('fmt', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
cxx.has_header('protozero/varint.hpp', required: true)
has_dlpack = cxx.has_header('dlpack/dlpack.h', required: get_option('python'))

library_deps = [
  threads_dep,
  fmt_dep,
  json_dep,
  dependency('tbb', include_type: 'system'),
  dependency('eigen3', include_type: 'system'),
  dependency('libisal'),
  dependency('libzstd'),
  dependency('simdjson', include_type: 'system'),
  dependency('zlib'),
]

# Only its headers: the library picks a target itself.
library_deps += dependency('libhwy').partial_dependency(compile_args: true, includes: true)

media_deps = []
has_media = true
foreach name : ['libjpeg', 'libpng', 'libwebp', 'ogg', 'sndfile']
  media_deps += dependency(name, required: get_option('media'), include_type: 'system')
  has_media = has_media and media_deps[-1].found()
endforeach
if has_media
  # IJG's libjpeg has the same name. The second function came with libjpeg-turbo 2.0.
  foreach function : ['jpeg_crop_scanline', 'jpeg_read_icc_profile']
    has_media = has_media and get_option('media').require(
      cxx.has_function(
        function,
        prefix: '#include <cstdio>\n#include <jpeglib.h>',
        dependencies: media_deps[0],
      ),
      error_message: 'libjpeg must be libjpeg-turbo 2.0 or later.',
    ).allowed()
  endforeach
endif
if has_media
  library_deps += media_deps
endif

curl_dep = dependency('libcurl', version: '>=7.85', required: get_option('remote'))
has_remote = curl_dep.found() and cxx.has_header(
  'boost/asio/io_context.hpp',
  required: get_option('remote'),
)
if has_remote
  library_deps += curl_dep
endif

# A bundle's programs find their libraries, and those theirs, in its lib/.
bundle_link_args = []
bundle_rpath = ''
if get_option('gpu_bundle')
  bundle_link_args = ['-Wl,--disable-new-dtags']
  bundle_rpath = '$ORIGIN/../lib'
endif

subdir('kernels')
subdir('src')

# Highway compiles a file once per target by including it again.
simd_lib = static_library(
  'simd',
  simd_sources,
  include_directories: [public_includes, private_includes],
  dependencies: library_deps,
  override_options: ['unity=off'],
  pic: true,
)

infeed_lib = library(
  'infeed',
  kernel_sources + library_sources,
  objects: simd_lib.extract_all_objects(recursive: false),
  include_directories: [public_includes, private_includes],
  dependencies: library_deps,
)

# For users of the public API.
infeed_dep = declare_dependency(
  include_directories: public_includes,
  link_with: infeed_lib,
  dependencies: threads_dep,
)
# For tests of the parts.
internals_dep = declare_dependency(
  include_directories: private_includes,
  dependencies: [infeed_dep, library_deps],
)

subdir('cli')
subdir('examples')
subdir('bench')
subdir('python')
subdir('tests')
