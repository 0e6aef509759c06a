python = import('python').find_installation(
  modules: ['nanobind', 'numpy'],
  pure: false,
  required: get_option('python'),
)
if not python.found() or not has_dlpack
  subdir_done()
endif
python_dep = python.dependency(include_type: 'system', required: false)
if get_option('python').require(
  python_dep.found() and cxx.has_header('Python.h', dependencies: python_dep),
  error_message: 'Python.h is missing. On Debian or Ubuntu, run: apt-get install python3-dev',
).disabled()
  subdir_done()
endif

nanobind_root = run_command(
  python,
  '-c',
  'import nanobind; print(nanobind.__path__[0])',
  check: true,
).stdout().strip()
# A domain keeps our settings apart from those of other nanobind extensions.
nanobind_args = ['-isystem' + nanobind_root / 'include', '-DNB_DOMAIN=infeed']
if get_option('stable_abi')
  nanobind_args += '-DPy_LIMITED_API=0x030C0000'  # Any CPython from 3.12 loads it.
endif

nanobind_lib = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: nanobind_args + [
    '-isystem' + nanobind_root / 'ext/robin_map/include',
    '-fno-strict-aliasing',
    '-DNDEBUG',
  ],
  dependencies: python_dep,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  pic: true,
)
nanobind_dep = declare_dependency(
  compile_args: nanobind_args,
  link_with: nanobind_lib,
  dependencies: python_dep,
)

numpy_dep = declare_dependency(
  compile_args: '-isystem' + run_command(
    python,
    '-c',
    'import numpy; print(numpy.get_include())',
    check: true,
  ).stdout().strip(),
)

binding_sources = files(
  'bindings/arrow.cc',
  'bindings/async_call.cc',
  'bindings/benchmark.cc',
  'bindings/call.cc',
  'bindings/callbacks.cc',
  'bindings/command.cc',
  'bindings/dataset.cc',
  'bindings/dlpack.cc',
  'bindings/errors.cc',
  'bindings/example.cc',
  'bindings/file_system.cc',
  'bindings/files.cc',
  'bindings/gil.cc',
  'bindings/graph.cc',
  'bindings/loader.cc',
  'bindings/memory_sources.cc',
  'bindings/module.cc',
  'bindings/parquet.cc',
  'bindings/queue.cc',
  'bindings/reader.cc',
  'bindings/records.cc',
  'bindings/runner.cc',
  'bindings/tensors.cc',
  'bindings/tokenizer.cc',
  'bindings/workers.cc',
)

subdir('infeed')
