# ./run stress: the long runs of the tests that inject faults and abandon Loaders.
# shellcheck shell=bash

run_stress() {
  need_development_tools
  configure_development
  compile build tests/faults/schedule_tests python-package
  say "Running 10,000 schedules of faults"
  INFEED_SEEDS=0..9999 build/tests/faults/schedule_tests
  say "Running 300 schedules of faults in Python and its worker processes"
  INFEED_SEEDS=0..299 PYTHONPATH=$PWD/build/python \
    pytest_on_all_cores "$VENV" tests/faults/test_python_schedules.py
  local seconds=${INFEED_SOAK_SECONDS:-900}
  say "Making and abandoning Loaders for $seconds seconds"
  PYTHONPATH=$PWD/build/python:$PWD/tests/support \
    "$VENV/bin/python" tests/faults/soak.py "$seconds"
  say "Every schedule gave the right batches, and nothing leaked"
}
