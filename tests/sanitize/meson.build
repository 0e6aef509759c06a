# Meson's own cpp_pch would compile the header again for each target, and so save nothing.
# Clang refuses a precompiled header unless these flags are the same wherever it is used.
shared_args = ['-fPIC', '-pthread']
precompiled = custom_target(
  input: 'precompiled.h',
  output: 'precompiled.pch',
  depfile: 'precompiled.d',
  command: [
    cxx.cmd_array(),
    '-std=' + get_option('cpp_std'),
    '-fsanitize=' + get_option('b_sanitize'),
    ['-D_FILE_OFFSET_BITS=64', '-ffp-contract=off'],
    get_option('cpp_args'),
    shared_args,
    '-I' + meson.project_source_root(),
    '-I' + meson.project_source_root() / 'include',
    '-fpch-instantiate-templates',
    ['-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '-xc++-header', '@INPUT@'],
  ],
)
library_deps += declare_dependency(
  sources: precompiled,
  compile_args: shared_args + ['-include-pch', precompiled.full_path()],
)
