# ReadParquet is a library of its own, so that only programs which call it load libparquet.

parquet_prefix = get_option('parquet_prefix')
parquet_link_args = []
if get_option('parquet').disabled()
  libparquet_dep = dependency('', required: false)
elif parquet_prefix == ''
  libparquet_dep = dependency(
    'parquet',
    version: '>=25',
    method: 'pkg-config',
    include_type: 'system',
    required: false,
  )
elif import('fs').exists(parquet_prefix / 'lib/libparquet.so')
  # The environment has its own libstdc++, libcurl and so on, which libparquet needs. They are
  # newer than the system's and a process has room for one of each, so the program links to
  # those. Their headers come last, and so hide none of the system's.
  parquet_libdir = parquet_prefix / 'lib'
  parquet_link_args = [
    '-L' + parquet_libdir,
    '-Wl,-rpath,' + parquet_libdir,
    '-lparquet',
    '-larrow',
  ]
  libparquet_dep = declare_dependency(
    compile_args: '-idirafter' + parquet_prefix / 'include',
    link_args: parquet_link_args + [parquet_libdir / 'libcurl.so.4'],
  )
else
  libparquet_dep = dependency('', required: false)
endif
has_parquet = get_option('parquet').require(
  libparquet_dep.found(),
  error_message: 'libparquet 25 is missing. Run: micromamba create --prefix DIR ' +
  '--channel conda-forge libparquet=25, and then give -Dparquet_prefix=DIR',
).allowed()

parquet_lib = static_library(
  'infeed-parquet',
  has_parquet ? ['batches.cc', 'footer.cc', 'read_parquet.cc', 'source.cc'] : 'absent.cc',
  include_directories: [public_includes, private_includes],
  dependencies: libparquet_dep.partial_dependency(compile_args: true, includes: true),
  # It only directs libparquet, and compiles much faster with less optimisation.
  override_options: library_options + (cold_units.length() > 0 ? ['optimization=1'] : []),
  pic: true,
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)
parquet_dep = declare_dependency(
  link_with: parquet_lib,
  dependencies: [libparquet_dep.partial_dependency(link_args: true, links: true), exported_dep],
)
meson.override_dependency('infeed-parquet', parquet_dep)

if not meson.is_subproject()
  import('pkgconfig').generate(
    name: 'infeed-parquet',
    description: 'ReadParquet, for infeed',
    libraries: ['-L${libdir}', '-linfeed-parquet', parquet_link_args],
    requires: ['infeed'] + (has_parquet and parquet_prefix == '' ? ['parquet'] : []),
  )
endif
