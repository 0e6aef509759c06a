kernel_sources = files(
  'arithmetic.cc',
  'backend.cc',
  'cast.cc',
  'convert.cc',
  'grid_plan.cc',
  'linear_prediction.cc',
  'mel_plan.cc',
  'pad.cc',
  'parallel.cc',
  'resample_filter.cc',
  'resize_taps.cc',
  'varint.cc',
)

simd_sources = files(
  'ascii_masks.cc',
  'color.cc',
  'log_mel.cc',
  'normalize_rgb.cc',
  'resample.cc',
  'resize.cc',
  'warp.cc',
  'weighted_mean.cc',
)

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
  cuda_headers_dep = declare_dependency(compile_args: cuda_args)
  library_deps += [cuda_headers_dep, dependency('dl')]

  # Machine code also runs on the later GPUs of its major version, and under any driver for
  # the toolkit's. PTX is for GPUs newer than all these, and needs a driver as new as the
  # toolkit itself. The last two came with CUDA 12.8.
  offered = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  gencodes = []
  foreach gpu : ['75', '80', '90', '100', '120']
    if 'sm_' + gpu in offered
      gencodes += '-gencode=arch=compute_@0@,code=sm_@0@'.format(gpu)
      newest_gpu = gpu
    endif
  endforeach
  gencodes += '-gencode=arch=compute_@0@,code=compute_@0@'.format(newest_gpu)
  # PTX serves no GPU older than its own, and 11.0 has no machine code here.
  if newest_gpu != '90'
    gencodes += '-gencode=arch=compute_90,code=compute_90'
  endif

  fill_image = custom_target(
    input: 'cuda/fill.cu',
    output: 'fill.fatbin',
    depfile: 'fill.d',
    command: [
      nvcc,
      '--fatbin',
      '-std=c++17',
      '--fmad=false',
      get_option('werror') ? ['--Werror', 'all-warnings'] : [],
      gencodes,
      '-I' + meson.project_source_root(),
      '-I' + meson.project_source_root() / 'include',
      ['-MMD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
    ],
  )
  bin2c = find_program('bin2c', dirs: import('fs').parent(nvcc.full_path()))
  kernel_sources += custom_target(
    input: fill_image,
    output: 'fill_image.cc',
    capture: true,
    command: [bin2c, '--type', 'longlong', '--name', 'infeed_fill_image', '@INPUT@'],
  )
  kernel_sources += files('cuda/cuda_backend.cc', 'cuda/driver.cc', 'cuda/pool.cc')
else
  kernel_sources += files('without_cuda.cc')
endif
