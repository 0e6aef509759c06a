cli11_dep = dependency(
  'CLI11',
  required: get_option('cli'),
  include_type: 'system',
)
if not cli11_dep.found()
  cli_dep = declare_dependency(sources: files('absent.cc'))
  subdir_done()
endif

# None of these is on a hot path, and their libraries are slow to optimise.
cli_front_end = static_library(
  'front_end',
  'arguments.cc',
  'command.cc',
  'flags.cc',
  'input.cc',
  'json_report.cc',
  'media_report.cc',
  'messages.cc',
  'shard_set.cc',
  'text_report.cc',
  cpp_args: '-DINFEED_VERSION="@0@"'.format(meson.project_version()),
  include_directories: [public_includes, private_includes],
  dependencies: [cli11_dep, fmt_dep, json_dep],
  override_options: ['optimization=0'],
  pic: true,
)

# The Python package holds the command too, since only there can it read Parquet.
cli_dep = declare_dependency(
  link_with: static_library(
    'command',
    'bench.cc',
    'convert.cc',
    'example_encoder.cc',
    'follow.cc',
    'histogram.cc',
    'inspect.cc',
    'interrupt.cc',
    'media_survey.cc',
    'page_cache.cc',
    'reading.cc',
    'schema.cc',
    'spool.cc',
    'survey.cc',
    'tokenizing.cc',
    'verify.cc',
    objects: cli_front_end.extract_all_objects(recursive: false),
    include_directories: private_includes,
    dependencies: [infeed_dep, fmt_dep, json_dep],
    override_options: ['optimization=1'],
    pic: true,
  ),
  include_directories: private_includes,
  dependencies: infeed_dep,
)

# Its tag keeps it out of the wheel, whose `infeed` is a script.
infeed_command = executable(
  'infeed',
  'main.cc',
  dependencies: cli_dep,
  install: true,
  install_tag: 'bin',
)
