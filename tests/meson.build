gtest_dep = dependency('gtest_main', required: get_option('tests'))
gmock_dep = dependency('gmock', required: get_option('tests'))
if not (gtest_dep.found() and gmock_dep.found())
  subdir_done()
endif

test_deps = [internals_dep, gtest_dep, gmock_dep]
# Tests compile twice as fast unoptimised.
test_options = ['optimization=0']

subdir('support')
subdir('dataset')
subdir('device')
subdir('faults')
subdir('runners')
subdir('graph')
subdir('queues')
subdir('conformance')
subdir('fuzz')
