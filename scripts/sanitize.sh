# ./run sanitize and ./run fuzz.
# shellcheck shell=bash

# llvm has the program that turns a report's addresses into lines.
SANITIZER_PACKAGES=(clang libclang-rt-dev llvm)
# libstdc++'s assertions catch an index that leaves its view but not its buffer.
ADDRESS_FLAGS='-gline-tables-only -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'
# Clang 14 lacks the macro.
THREAD_FLAGS='-gline-tables-only -D__SANITIZE_THREAD__'
# The tests of the parts that run threads.
CONCURRENT_TESTS=(
  tests/stages/user/test_callbacks.py tests/loader/test_{even,loader}.py
  tests/queues/test_queues.py tests/queues/runners tests/remote tests/workers
)

# configure_sanitized FOLDER SANITIZERS FLAGS OPTION...
configure_sanitized() {
  need_development_tools
  need_packages "${SANITIZER_PACKAGES[@]}"
  # Only a program holds the sanitizer's library, so a module has undefined symbols.
  CXX='ccache clang++' configure "$1" -Db_sanitize="$2" -Db_lundef=false \
    -Dcpp_args="$3" -Dauto_features=enabled -Dbench=disabled -Dparquet=disabled \
    --native-file "$(python_for_meson)" "${@:4}"
}

# configure_unoptimised FOLDER SANITIZERS FLAGS OPTION...: it builds several times faster.
configure_unoptimised() {
  # The -O0 overrides that of the bindings and the command.
  configure_sanitized "$1" "$2" "$3 -O0" -Dprecompile=true "${@:4}"
  # Clang refuses it once a system header is upgraded. Ninja misses that, since a package's files
  # keep their old times.
  local header=$1/tests/sanitize/precompiled.pch
  [[ ! /var/lib/dpkg/status -nt $header ]] || rm -f "$header"
}

configure_addresses() {
  local cuda=enabled
  have_cuda || cuda=disabled
  configure_unoptimised build-asan address,undefined "$ADDRESS_FLAGS" -Dcuda=$cuda
}

configure_fuzzing() {
  configure_sanitized build-fuzz address,undefined \
    "$ADDRESS_FLAGS -fsanitize=fuzzer-no-link" -Doptimization=1 -Dcuda=disabled
}

# sanitized COMMAND...: runs a program or a function, which fails at the first report.
sanitized() (
  export ASAN_OPTIONS="detect_stack_use_after_return=1 allocator_may_return_null=1 ${ASAN_OPTIONS:-}"
  export UBSAN_OPTIONS="print_stacktrace=1 ${UBSAN_OPTIONS:-}"
  export TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}"
  "$@"
)

# Older sanitizers crash at start-up under newer kernels' wider address
# randomisation. Containers may forbid turning it off.
fixed_addresses() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

# test_suite FOLDER SUITE: builds and runs one suite of Meson's tests.
test_suite() {
  pick_tests "$1" --suite "$2"
  ((${#TARGETS[@]})) || die "No test is in the Meson suite '$2'."
  compile "$1" "${TARGETS[@]}"
  say "Testing the suite '$2' in $1/"
  sanitized meson_test "$1" --suite "$2" --timeout-multiplier 4
}

# link_python FOLDER SANITIZERS
# The sanitizer must be in the program, so this links a Python of its own. Preloading
# it would also reach every program that a test starts.
link_python() {
  local home=$1/interpreter
  mkdir -p "$home/bin"
  cp "$VENV/pyvenv.cfg" "$home"
  ln -sfn "$VENV/lib" "$home/lib"
  # shellcheck disable=SC2046
  [[ $home/bin/python -nt tests/sanitize/python.cc ]] ||
    clang++ -fsanitize="$2" tests/sanitize/python.cc -o "$home/bin/python" \
    $(pkg-config --cflags --libs python3-embed)
}

# sanitized_pytest FOLDER ARGUMENT...: prints a line, or after a failure the whole log.
sanitized_pytest() {
  local build=$PWD/$1 name=${*:2} log status=0
  log=$build/pytest-logs/${name//[^a-z_]/-}.log
  # No sanitizer can see into the allocators of Python and Arrow.
  PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system \
    PYTHONPATH=$build/python INFEED_COMMAND=$build/cli/infeed \
    sanitized fixed_addresses "$build/interpreter/bin/python" -m pytest -q --capture=sys \
    "${@:2}" &>"$log" || status=$?
  # The status 5 means that there was no such test. A worker that dies of a report is replaced, so
  # that shows only in the log.
  if ((status == 0 || status == 5)) && ! grep -Eq 'Sanitizer:|runtime error:' "$log"; then
    echo "$name: $(tail -n 1 "$log")"
  else
    echo "$name" >>"$build/pytest-logs/failed"
    cat "$log"
  fi
}

# sanitize_python FOLDER SANITIZERS TESTS...: on all cores, and then the `serial` tests.
# Each file has its own process, since pytest-xdist would ignore the leak check at its exit.
sanitize_python() {
  local logs=$1/pytest-logs file files
  link_python "$1" "$2"
  say "Testing Python in $1/"
  rm -rf "$logs"
  mkdir "$logs"
  find "${@:3}" \( -path tests/install -o -path tests/integrations \) -prune \
    -o -name 'test_*.py' -print | sort >"$logs/files"
  mapfile -t files <"$logs/files"
  for file in "${files[@]}"; do
    while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n; done
    sanitized_pytest "$1" "$file" -m 'not serial' &
  done
  wait
  for file in "${files[@]}"; do
    if grep -q mark.serial "$file"; then sanitized_pytest "$1" "$file" -m serial; fi
  done
  [[ ! -e $logs/failed ]] || die "These failed:
$(<"$logs/failed")"
}

test_threads() {
  configure_unoptimised build-tsan thread "$THREAD_FLAGS" -Dwerror=true \
    -Dauto_features=disabled -Dtests=enabled
  test_suite build-tsan threads
}

sanitize_quick() {
  test_threads
  configure_addresses
  test_suite build-asan addresses
}

sanitize_addresses() {
  configure_addresses
  compile build-asan
  say "Testing C++ under AddressSanitizer and UBSan"
  sanitized meson_test build-asan --timeout-multiplier 10
  sanitize_python build-asan address,undefined tests
}

sanitize_threads() {
  test_threads
  configure_unoptimised build-tsan-python thread "$THREAD_FLAGS" -Dcuda=disabled
  compile build-tsan-python python-package cli/infeed
  # The order of locks is left to the C++ suite. Its checker stops at 64 held by one
  # thread, and with pyarrow loaded a fork takes more.
  TSAN_OPTIONS="detect_deadlocks=0 ${TSAN_OPTIONS:-}" \
    sanitize_python build-tsan-python thread "${CONCURRENT_TESTS[@]}"
}

run_sanitize() {
  local part
  (($#)) || set -- addresses threads
  for part; do
    [[ $part =~ ^(addresses|threads|quick)$ ]] ||
      die "./run sanitize takes 'addresses', 'threads' or 'quick', not '$part'."
  done
  for part; do "sanitize_$part"; done
  say "The sanitizers found nothing"
}

# fuzz_one TARGET SECONDS: prints a line, and the end of the log after a finding.
fuzz_one() {
  local folder=build-fuzz/runs/$1 status=0
  mkdir -p "$folder/corpus"
  # These cost more runs than they are worth. Repeating a finding has the defaults.
  # Leaks are still sought, once, at the end.
  ASAN_OPTIONS="detect_stack_use_after_return=0 malloc_context_size=4 quarantine_size_mb=32" \
    sanitized fixed_addresses build-fuzz/tests/fuzz/fuzzer --target="$1" \
    --seeds="$folder/corpus" -artifact_prefix="$folder/" -max_total_time="$2" \
    -max_len=4096 -timeout=300 -report_slow_units=300 -entropic_scale_per_exec_time=1 \
    -detect_leaks=0 -print_funcs=0 "$folder/corpus" &>"$folder/log" || status=$?
  if ((status == 0)); then
    awk -v name="$1" '$2 == "DONE" {
      printf "%-14s %9d runs %6d edges\n", name, substr($1, 2), $4 }' "$folder/log"
  elif ((status != 72)); then  # That is Ctrl-C.
    tail -n 60 "$folder/log"
    echo "$1 FAILED. To repeat it: build-fuzz/tests/fuzz/fuzzer --target=$1 FILE"
    touch "$folder/failed"
  fi
}

run_fuzz() {
  local seconds=${FUZZ_SECONDS:-300} jobs=${FUZZ_JOBS:-$(nproc)} known target failed=()
  [[ $seconds =~ ^[1-9][0-9]*$ && $jobs =~ ^[1-9][0-9]*$ ]] ||
    die "FUZZ_SECONDS and FUZZ_JOBS must be positive whole numbers."
  configure_fuzzing
  compile build-fuzz tests/fuzz/fuzzer
  mapfile -t known < <(fixed_addresses build-fuzz/tests/fuzz/fuzzer --list)
  ((${#known[@]})) || die "The fuzzer does not start."
  (($#)) || set -- "${known[@]}"
  for target; do
    [[ " ${known[*]} " == *" $target "* ]] ||
      die "There is no fuzz target '$target'. There are: ${known[*]}."
  done
  say "Fuzzing $# target(s) for $seconds s each, $jobs at a time"
  # Targets write a file for each input.
  if [[ -z ${TMPDIR:-} && -w /dev/shm ]]; then export TMPDIR=/dev/shm; fi
  for target; do
    while (($(jobs -pr | wc -l) >= jobs)); do wait -n; done
    rm -f "build-fuzz/runs/$target/failed"
    fuzz_one "$target" "$seconds" &
  done
  wait
  for target; do
    [[ ! -e build-fuzz/runs/$target/failed ]] || failed+=("$target")
  done
  ((${#failed[@]} == 0)) || die "These targets found a fault: ${failed[*]}."
  say "Fuzzing found nothing"
}
