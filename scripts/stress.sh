# ./run stress: the long runs of the tests that inject faults and abandon Loaders.
# shellcheck shell=bash

run_stress() {
  need_development_tools
  configure_development
  compile build tests/faults/schedule_tests python-package
  say "Running 10,000 schedules of faults"
  INFEED_SEEDS=0..9999 build/tests/faults/schedule_tests
  say "Making and abandoning Loaders for 15 minutes"
  PYTHONPATH=$PWD/build/python:$PWD/tests/support "$VENV/bin/python" tests/faults/soak.py 900
  say "Every schedule gave the right batches, and nothing leaked"
}
