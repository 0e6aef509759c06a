# ./run gpu-bundle: a folder that tests and measures infeed on a GPU host.
# shellcheck shell=bash

BUNDLE=dist/gpu-bundle

# Only its headers matter: the module works on every CPython from 3.12.
find_bundle_python() {
  local python
  for python in ${PYTHON:+"$PYTHON"} python3.12 python3.13 python3.14 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  die "The bundle's module needs CPython 3.12 or later, with its headers. Name one in PYTHON."
}

build_bundle() {
  local venv=$CACHE/venv-bundle python
  if [[ ! -x $venv/bin/python ]]; then
    python=$(find_bundle_python)
    "$python" -m venv "$venv"
  fi
  # Debian's Meson needs the distutils in setuptools.
  { grep -E '^(nanobind|numpy)==' scripts/requirements-dev.txt && echo setuptools; } \
    >"$venv/wanted.txt"
  need_venv "$venv" "$venv/wanted.txt"
  printf "[binaries]\npython = '%s'\n" "$venv/bin/python" >"$venv/meson-native.ini"
  configure build-gpu -Dgpu_bundle=true -Dauto_features=disabled -Dcuda=enabled \
    -Dtests=enabled -Dpython=enabled -Dstable_abi=true --native-file "$venv/meson-native.ini"
  compile build-gpu python-package tests/kernels/cuda/kernel_tests
}

# All but the C and C++ runtimes, which must be the ones that PyTorch gets.
copy_libraries() {
  ldd "$@" | awk '$2 == "=>" { print $3 }' | sort -u |
    grep -Ev '/lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so' |
    xargs cp --dereference --target-directory "$BUNDLE/lib"
}

# The test set, and a third of the training set.
copy_fashion_mnist() {
  local source=/usr/share/datasets/fashion-mnist
  local images=train-images-idx3-ubyte.gz labels=train-labels-idx1-ubyte.gz
  cp "$source"/t10k-*.gz "$BUNDLE/data"
  head -c $((16 + 20000 * 784)) <(gzip -dc "$source/$images") | gzip -1 >"$BUNDLE/data/$images"
  head -c $((8 + 20000)) <(gzip -dc "$source/$labels") | gzip >"$BUNDLE/data/$labels"
}

run_gpu_bundle() {
  have_cuda || die "The bundle needs the CUDA toolkit's nvcc, version 11.8 or later."
  need_packages "${LIBRARY_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" libgtest-dev libgmock-dev \
    dataset-fashion-mnist
  build_bundle
  say "Filling $BUNDLE/"
  rm -rf "$BUNDLE"
  mkdir -p "$BUNDLE"/{bin,data,infeed,lib}
  cp python/infeed/*.py "$BUNDLE/infeed"
  strip -o "$BUNDLE/infeed/_core.abi3.so" build-gpu/python/infeed/_core.*.so
  strip -o "$BUNDLE/bin/kernel_tests" build-gpu/tests/kernels/cuda/kernel_tests
  copy_libraries "$BUNDLE/infeed/_core.abi3.so" "$BUNDLE/bin/kernel_tests"
  cp tests/loader/check_{delivery,torch}.py bench/gpu.py examples/fashion_mnist.py "$BUNDLE/bin"
  copy_fashion_mnist
  cp scripts/gpu_check.sh "$BUNDLE/check"
  local megabytes
  megabytes=$(du -s --block-size=1MB "$BUNDLE" | cut -f 1)
  ((megabytes < 50)) || die "The bundle takes $megabytes MB, but must stay under 50."
  say "Made $BUNDLE/, of $megabytes MB. Copy it to a GPU host, and there run its ./check"
}
