# The library as other projects get it: installed, or as a subproject.

# Options are aggregates, so a minor version that adds one changes the ABI.
version_parts = meson.project_version().split('.')
abi_version = '.'.join(version_parts[0], version_parts[1])

exported_dep = infeed_dep
if is_shared
  library_symbols = meson.current_source_dir() / 'library.map'
  exported_dep = declare_dependency(
    include_directories: public_includes,
    link_with: shared_library(
      'infeed',
      link_whole: infeed_lib,
      link_args: '-Wl,--version-script=' + library_symbols,
      link_depends: library_symbols,
      version: meson.project_version(),
      soversion: abi_version,
      install: true,
    ),
    dependencies: threads_dep,
  )
endif
meson.override_dependency('infeed', exported_dep)
if meson.is_subproject()
  subdir_done()
endif

if get_option('libdir') == 'lib64' and import('fs').exists('/etc/debian_version')
  warning(
    'CMake and pkg-config do not search lib64 on this system. Before installing,',
    'set up again with --libdir lib, or with dpkg-dev, from which Meson learns the folder.',
  )
endif

install_subdir('../include/pipeline', install_dir: get_option('includedir'), install_tag: 'devel')

import('pkgconfig').generate(
  name: 'infeed',
  description: 'Turns files into padded batches for a training loop',
  libraries: ['-L${libdir}', '-linfeed', is_shared ? threads_dep : linked_deps],
  libraries_private: get_option('default_library') == 'both' ? linked_deps : [],
)

# Meson's cmake module would make CMake a need of every build.
to_includedir = get_option('includedir')
foreach level : get_option('libdir').split('/')
  to_includedir = '..' / to_includedir
endforeach
foreach file : ['infeedConfig.cmake', 'infeedConfigVersion.cmake']
  configure_file(
    input: file + '.in',
    output: file,
    format: 'cmake@',
    configuration: {
      'ABI_VERSION': abi_version,
      'IS_SHARED': is_shared.to_int(),
      'LIBDIR_TO_INCLUDEDIR': to_includedir,
      'VERSION': meson.project_version(),
    },
    install_dir: get_option('libdir') / 'cmake/infeed',
    install_tag: 'devel',
  )
endforeach
