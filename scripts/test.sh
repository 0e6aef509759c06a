# ./run test, and the tests that need an installed library or the frameworks.
# shellcheck shell=bash

# meson_test FOLDER [OPTION...]
meson_test() {
  fixed_addresses meson test --no-rebuild --print-errorlogs -C "$@"
  # Meson counts a program as passed even if GoogleTest skipped some of its tests.
  grep -a -h -A 1 ': Skipped$' "$1"/meson-logs/testlog*.txt || true
  grep -a -h '^\[  SKIPPED \]' "$1"/meson-logs/testlog*.txt || true
}

# pick_tests FOLDER ARGUMENT...: sets PICKED to the lines of meson_tests.py, and TARGETS
# to what they need.
pick_tests() {
  local lines
  ninja -C "$1" build.ninja >/dev/null
  lines=$("$VENV/bin/python" scripts/meson_tests.py "$@")
  mapfile -t PICKED < <(printf '%s' "$lines")
  mapfile -t TARGETS < <(printf '%s' "$lines" | cut -d ' ' -f 3- | tr ' ' '\n')
}

# pytest_on_all_cores VENV [ARGUMENT...]: and then, one at a time, the tests marked `serial`.
pytest_on_all_cores() {
  local pytest=("$1/bin/python" -m pytest -q "${@:2}") parallel=0 serial=0
  "${pytest[@]}" -m 'not serial' --numprocesses "$(nproc)" || parallel=$?
  ((parallel != 2)) || exit 2 # That is Ctrl-C.
  "${pytest[@]}" -m serial || serial=$?
  # The status 5 means that there was no such test.
  [[ $parallel$serial =~ ^(00|05|50)$ ]] || die "pytest failed."
}

run_build() {
  need_development_tools
  configure_development
  compile build
}

# test_paths PATH...: builds and runs only the tests in these files and folders.
test_paths() {
  local path file line name cases paths=() python_tests=()
  for path; do
    [[ $path == /* ]] || path=$CALLER/$path
    file=${path%%::*}
    [[ -e $file ]] || die "There is no file $file."
    file=$(realpath "$file")
    case $file/ in
      "$(realpath tests/install)"/*) die "./run test-install runs the tests in $file." ;;
      "$(realpath tests/integrations)"/*) die "./run test-integrations runs the tests in $file." ;;
    esac
    paths+=("$file")
    [[ -z $(find "$file" -name 'test_*.py' -print -quit) ]] || python_tests+=("$path")
  done
  need_development_tools
  configure_development
  pick_tests build "${paths[@]}"
  ((${#python_tests[@]} == 0)) || TARGETS+=(for-pytest)
  ((${#TARGETS[@]})) || die "This build has no test in $*."
  compile build "${TARGETS[@]}"
  for line in "${PICKED[@]}"; do
    read -r name cases _ <<<"$line"
    say "Testing C++: $name"
    if [[ $cases == '*' ]]; then
      meson_test build "$name"
    else
      meson_test build "$name" --test-args="--gtest_filter=$cases"
    fi
  done
  if ((${#python_tests[@]})); then
    say "Testing Python"
    PYTHONPATH=$PWD/build/python pytest_on_all_cores "$VENV" "${python_tests[@]}"
  fi
}

run_test() {
  if (($#)); then
    test_paths "$@"
  else
    run_build
    say "Testing C++"
    meson_test build
    say "Testing Python and the infeed command"
    PYTHONPATH=$PWD/build/python pytest_on_all_cores "$VENV"
    have_cuda || say "Skipped CUDA: there is no nvcc that compiles for sm_90"
  fi
  say "The tests passed"
}

run_test_meson_install() {
  run_build
  say "Testing meson install"
  INFEED_BUILD=build "$VENV/bin/python" -m pytest -q tests/install/test_{installed,missing}.py
}

need_integrations() {
  need_packages "${LIBRARY_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${INTEGRATION_PACKAGES[@]}"
  need_venv "$VENV" scripts/requirements-dev.txt
  need_conda_program "$CACHE/minio" minio minio-server=2025.01.20.14.49.07
  # Not pinned, so that a new machine tries the newest.
  need_conda_package "$CACHE/libcurl" lib/libcurl.so.4 'libcurl>=8.23'
  need_venv "$INTEGRATIONS_VENV" scripts/requirements-integrations.txt \
    --no-deps --no-cache-dir
  # transformers needs version 0, so version 1 has a folder of its own.
  export INFEED_TOKENIZERS_1=$CACHE/tokenizers-1.0.1
  [[ -d $INFEED_TOKENIZERS_1/tokenizers ]] ||
    "$INTEGRATIONS_VENV/bin/python" -m pip install --quiet --disable-pip-version-check \
      --no-deps --target "$INFEED_TOKENIZERS_1" tokenizers==1.0.1
  # So has the oldest transformers that the adapter supports, with what it needs in other versions.
  export INFEED_TRANSFORMERS_OLDEST=$CACHE/transformers-4.57.1
  [[ -d $INFEED_TRANSFORMERS_OLDEST/transformers ]] ||
    "$INTEGRATIONS_VENV/bin/python" -m pip install --quiet --disable-pip-version-check \
      --no-deps --no-compile --target "$INFEED_TRANSFORMERS_OLDEST" transformers==4.57.1 \
      tokenizers==0.22.1 huggingface-hub==0.36.0 datasets==4.7.0 httpx==0.28.1 httpcore==1.0.9
}

run_test_integrations() {
  need_integrations
  # With the flags and Python headers of `./run test`, ccache has most of the objects already.
  CPPFLAGS="-UNDEBUG ${CPPFLAGS:-}" PYTHONPATH=$(echo "$VENV"/lib/*/site-packages) PYTHON='' \
    build_wheel build-wheel/tested -Dwerror=true
  say "Installing the wheel into $INTEGRATIONS_VENV"
  "$INTEGRATIONS_VENV/bin/python" -m pip install --quiet --disable-pip-version-check \
    --force-reinstall --no-deps "$WHEEL"
  "$INTEGRATIONS_VENV/bin/infeed" --version
  INFEED_WHEEL=$WHEEL "$VENV/bin/python" -m pytest -q tests/install/test_wheel.py
  say "Testing with the frameworks"
  unset PYTHONPATH
  # A file's tests stay together, since they share servers and slow imports.
  INFEED_COMMAND=$INTEGRATIONS_VENV/bin/infeed \
    pytest_on_all_cores "$INTEGRATIONS_VENV" --dist loadfile tests/integrations \
    --ignore tests/integrations/on_ray
  say "Testing with Ray"
  scripts/offline_ray.sh "$INTEGRATIONS_VENV/bin/python" -m pytest -q tests/integrations/on_ray
  say "All integration tests passed"
}
