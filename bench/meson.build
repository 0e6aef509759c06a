benchmark_dep = dependency('benchmark', required: get_option('bench'))
if not benchmark_dep.found()
  subdir_done()
endif

benchmark(
  'queues',
  executable(
    'queues_bench',
    'queues_bench.cc',
    dependencies: [infeed_dep, benchmark_dep],
  ),
  timeout: 300,
)
