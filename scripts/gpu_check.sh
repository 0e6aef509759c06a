#!/usr/bin/env bash
# Tests and measures infeed on this machine's first GPU. `./run gpu-bundle` puts it in the bundle.
# PYTHON may name the interpreter: CPython 3.12 or later, with NumPy and PyTorch.
# Exits with 2 if there is no GPU, and 1 if anything else fails.
set -uo pipefail

PYTHON=${PYTHON:-python3}
[[ $PYTHON != [^/]*/* ]] || PYTHON=$PWD/$PYTHON
cd "$(dirname "${BASH_SOURCE[0]}")" || exit 1
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1
export PATH=$PATH:/usr/local/cuda/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=()

# step NAME SECONDS COMMAND...: the limits add up to less than eight minutes.
step() {
  printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$1"
  timeout --kill-after 2 "$2" "${@:3}" || failed+=("$1 (status $?)")
}

"$PYTHON" - <<'END' || exit
import sys

if sys.version_info < (3, 12):
    sys.exit("This needs CPython 3.12 or later. Name one in PYTHON.")
import infeed

try:
    infeed.Loader(infeed.from_arrays({"x": [0]}), device="cuda:0")
except infeed.Error as error:
    print(f"{error.code}: {error.message}", file=sys.stderr)
    sys.exit(2)
END

step "Kernels against the CPU" 30 bin/kernel_tests --gtest_brief=1
step "Streams and buffers" 60 "$PYTHON" bin/check_delivery.py
for tool in memcheck initcheck; do
  step "compute-sanitizer's $tool" 45 compute-sanitizer --tool "$tool" --error-exitcode 1 \
    bin/kernel_tests --gtest_brief=1 --gtest_filter='Driver/*'
done
step "Hand-off to PyTorch" 50 "$PYTHON" bin/check_torch.py
step "Training" 60 "$PYTHON" bin/fashion_mnist.py "$scratch" --source data --device cuda:0
step "Speed" 160 "$PYTHON" bin/gpu.py

if ((${#failed[@]})); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "All passed."
