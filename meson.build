project(
  'infeed',
  'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'warning_level=2',
    'default_library=static',
    # Most of a file's compile time goes on headers, so each folder is compiled as one unit.
    'unity=on',
    'unity_size=32',
    'pkgconfig.relocatable=true',
  ],
)

cxx = meson.get_compiler('cpp')
# Fused multiply-adds would make results depend on the CPU.
add_project_arguments('-ffp-contract=off', language: 'cpp')
# In a unity build, GCC takes each file for a header.
add_project_arguments(cxx.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')

public_includes = include_directories('include')
private_includes = include_directories('.')

subdir('packaging/dependencies')
if get_option('precompile')
  subdir('tests/sanitize')
endif

# A bundle's programs find their libraries, and those theirs, in its lib/.
bundle_link_args = []
bundle_rpath = ''
if get_option('gpu_bundle')
  bundle_link_args = ['-Wl,--disable-new-dtags']
  bundle_rpath = '$ORIGIN/../lib'
endif

subdir('kernels')
# The library's sources by folder.
units = {'kernels': kernel_sources}
subdir('src')

# A subproject gets these options from its parent, whatever default_options says.
library_options = []
if meson.is_subproject()
  library_options = [
    'cpp_std=c++20',
    'cpp_eh=default',
    'cpp_rtti=true',
    'unity=on',
    'unity_size=32',
  ]
endif

# Not unity: Highway compiles a file once per target by including it again, and the
# Python module leaves out an object.
separate_lib = static_library(
  'separate',
  simd_sources + separate_sources,
  include_directories: [public_includes, private_includes],
  dependencies: library_deps,
  override_options: library_options + ['unity=off'],
  pic: true,
)

is_shared = get_option('default_library') != 'static'
unit_objects = []
# These are on no hot path, and compile much faster with less optimisation.
cold_units = get_option('optimization') in ['2', '3'] ? ['graph', 'parquet_table', 'remote', 'report'] : []
foreach name, sources : units
  unit_objects += static_library(
    name,
    sources,
    include_directories: [public_includes, private_includes],
    dependencies: library_deps,
    cpp_args: is_shared ? '-fvisibility-inlines-hidden' : [],
    override_options: library_options + (name in cold_units ? ['optimization=1'] : []),
    pic: true,
    build_by_default: false,
  ).extract_all_objects(recursive: false)
endforeach

# Whatever default_library says, the project's own programs link to this one.
infeed_lib = static_library(
  'infeed',
  objects: unit_objects + separate_lib.extract_all_objects(recursive: false),
  dependencies: library_deps,
  pic: true,
  install: get_option('default_library') != 'shared' and not meson.is_subproject(),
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

subdir('packaging')
subdir('src/parquet/libparquet')
summary(
  {'media': has_media, 'remote': has_remote, 'cuda': has_cuda, 'parquet': has_parquet},
  bool_yn: true,
)
if meson.is_subproject()
  subdir_done()
endif

subdir('cli')
subdir('examples')
subdir('bench')
subdir('python')
subdir('tests')
