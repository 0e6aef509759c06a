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
