if get_option('examples').disabled()
  subdir_done()
endif

demo = executable('demo', 'demo.cc', dependencies: [infeed_dep, fmt_dep])
test(
  'demo',
  demo,
  args: [meson.project_source_root(), meson.current_build_dir() / 'shards', '2000'],
  suite: 'examples',
)

test(
  'own_format',
  executable('own_format', 'own_format.cc', dependencies: infeed_dep),
  args: meson.current_build_dir() / 'own_format_data',
  suite: 'examples',
)

test(
  'own_stage',
  executable(
    'own_stage',
    'own_stage.cc',
    dependencies: infeed_dep,
    override_options: ['optimization=0'],
  ),
  args: meson.current_build_dir() / 'own_stage_data',
  suite: 'examples',
)

test(
  'quickstart',
  executable('quickstart', 'quickstart.cc', dependencies: infeed_dep),
  args: meson.current_build_dir() / 'quickstart_data',
  suite: 'examples',
)

test(
  'resume',
  executable(
    'resume',
    'resume.cc',
    dependencies: infeed_dep,
    override_options: ['optimization=0'],
  ),
  args: meson.current_build_dir() / 'resume_data',
  suite: 'examples',
)

eigen_dep = dependency('eigen3', include_type: 'system', required: get_option('examples'))
if eigen_dep.found()
  test(
    'classic',
    executable('classic', 'classic.cc', dependencies: [infeed_dep, eigen_dep]),
    args: meson.current_build_dir() / 'classic_data',
    suite: 'examples',
  )
  test(
    'gpu',
    executable(
      'gpu',
      'gpu.cc',
      dependencies: [infeed_dep, eigen_dep],
      override_options: ['optimization=0'],
    ),
    suite: 'examples',
  )
endif
