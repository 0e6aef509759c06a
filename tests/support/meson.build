support_dep = declare_dependency(
  link_with: static_library(
    'test_support',
    'support.cc',
    dependencies: test_deps,
    override_options: test_options,
  ),
  dependencies: test_deps,
)
