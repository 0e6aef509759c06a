kernel_sources = files('cast.cc', 'pad.cc', 'resize.cc', 'resize_taps.cc', 'varint.cc')

# nvcc compiles only device code, which the library hands to the driver at run
# time. So nothing links to CUDA, and any C++ compiler builds the rest.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = nvcc.found()
if has_cuda
  # It fails if nvcc is too old, or refuses the system's gcc.
  probe = run_command(nvcc, '-v', '-E', '-arch=sm_90', '-x', 'cu', '/dev/null', check: false)
  has_cuda = get_option('cuda').require(
    probe.returncode() == 0,
    error_message: 'nvcc cannot compile for sm_90 here.',
  ).allowed()
endif
if has_cuda
  cuda_args = []
  foreach word : probe.stderr().split('"')
    if word.startswith('-I') and not cuda_args.contains('-isystem' + word.substring(2))
      cuda_args += '-isystem' + word.substring(2)
    endif
  endforeach
  library_deps += declare_dependency(compile_args: cuda_args, dependencies: dependency('dl'))
endif
