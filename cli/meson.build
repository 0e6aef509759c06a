cli11_dep = dependency(
  'CLI11',
  required: get_option('cli'),
  include_type: 'system',
)
if not cli11_dep.found()
  subdir_done()
endif

# Neither file is on a hot path, and their libraries are slow to optimise.
cli_front_end = static_library(
  'front_end',
  'main.cc',
  'json_report.cc',
  cpp_args: '-DINFEED_VERSION="@0@"'.format(meson.project_version()),
  include_directories: [public_includes, private_includes],
  dependencies: [cli11_dep, fmt_dep, json_dep],
  override_options: ['optimization=0'],
)

executable(
  'infeed',
  'bench.cc',
  'graph_report.cc',
  'histogram.cc',
  'inspect.cc',
  'progress.cc',
  'schema.cc',
  'survey.cc',
  'text.cc',
  'text_report.cc',
  objects: cli_front_end.extract_all_objects(recursive: false),
  include_directories: private_includes,
  dependencies: [infeed_dep, fmt_dep],
  override_options: ['optimization=1'],
  install: true,
)
