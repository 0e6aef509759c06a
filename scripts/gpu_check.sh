#!/usr/bin/env bash
# Tests and measures infeed on this machine's first GPU, and then on 1, 2, 4, ... of its cores.
# `./run gpu-bundle` puts it in the bundle. `check gpu` and `check threads` do one part.
# PYTHON may name the interpreter: CPython 3.12 or later with NumPy, and with PyTorch for the GPU
# and Pillow for the threads.
# Exits with 1 if anything fails, and otherwise with 2 if there is no GPU.
set -uo pipefail

part=${*:-all}
if [[ ! $part =~ ^(all|gpu|threads)$ ]]; then
  echo "Usage: check [gpu | threads]" >&2
  exit 1
fi
PYTHON=${PYTHON:-python3}
[[ $PYTHON != [^/]*/* ]] || PYTHON=$PWD/$PYTHON
cd "$(dirname "${BASH_SOURCE[0]}")" || exit 1
export PYTHONPATH=$PWD:$PWD/bin${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
export PATH=$PATH:/usr/local/cuda/bin
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
failed=() no_gpu=''

# step NAME SECONDS COMMAND...: the limits add up to less than ten minutes.
step() {
  printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$1"
  timeout --kill-after 2 "$2" "${@:3}" || failed+=("$1 (status $?)")
}

# Prints the reason, if the GPU cannot be used.
why_no_gpu() {
  timeout --kill-after 2 20 "$PYTHON" - <<'END'
import infeed

try:
    infeed.Loader(infeed.from_arrays({"x": [0]}), device="cuda:0")
except infeed.Error as error:
    print(f"{error.code}: {error.message}")
END
}

check_gpu() {
  no_gpu=$(why_no_gpu) || failed+=("Opening the GPU (status $?)")
  if [[ -n $no_gpu ]] || ((${#failed[@]})); then
    echo "Skipping the GPU's steps. $no_gpu" >&2
    return
  fi
  # The kernel is compared with the CPU bit for bit, and again under compute-sanitizer.
  step "Kernels against the CPU" 30 bin/kernel_tests --gtest_brief=1
  step "Streams and buffers" 60 "$PYTHON" bin/check_delivery.py
  for tool in memcheck initcheck; do
    step "compute-sanitizer's $tool" 45 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      bin/kernel_tests --gtest_brief=1 --gtest_filter='Driver/*'
  done
  step "Hand-off to PyTorch" 50 "$PYTHON" bin/check_torch.py
  step "Training" 60 "$PYTHON" bin/fashion_mnist.py "$scratch" --source data --device cuda:0
  step "Speed" 150 "$PYTHON" bin/gpu.py
}

"$PYTHON" - <<'END' || exit 1
import sys

if sys.version_info < (3, 12):
    sys.exit("This needs CPython 3.12 or later. Name one in PYTHON.")
import infeed
END

[[ $part == threads ]] || check_gpu
# Its data lies in the scratch folder, which goes even if the step is cut short.
[[ $part == gpu ]] || TMPDIR=$scratch step "Threads" 110 "$PYTHON" -m suite.sweep

if ((${#failed[@]})); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
elif [[ -n $no_gpu ]]; then
  echo "Nothing ran on a GPU. $no_gpu" >&2
  exit 2
fi
echo "All passed."
