# ./run gpu-bundle: a folder that tests and measures infeed on a GPU host.
# shellcheck shell=bash

BUNDLE=dist/gpu-bundle

# Only its headers matter: the module works on every CPython from 3.12.
suits_bundle() {
  "$1" - &>/dev/null <<'END'
import ensurepip, os, sys, sysconfig

assert sys.implementation.name == "cpython" and sys.version_info >= (3, 12)
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")
END
}

# Sets BUNDLE_PYTHON to $PYTHON, or to one that is installed, or else to conda-forge's.
need_bundle_python() {
  if [[ -n ${PYTHON:-} ]]; then
    BUNDLE_PYTHON=$PYTHON
    [[ $PYTHON != [^/]*/* ]] || BUNDLE_PYTHON=$CALLER/$PYTHON
    suits_bundle "$BUNDLE_PYTHON" || die "PYTHON is $PYTHON, but the bundle needs CPython 3.12 or
later, not free-threaded, with its headers and venv."
    return
  fi
  for BUNDLE_PYTHON in python3.{12,13,14} \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if suits_bundle "$BUNDLE_PYTHON"; then return; fi
  done
  need_conda_package "$CACHE/python-3.12" bin/python3.12 python=3.12
  BUNDLE_PYTHON=$CACHE/python-3.12/bin/python3.12
}

build_bundle() {
  local venv=$CACHE/venv-bundle
  # Otherwise need_venv would make it with the system's Python.
  if [[ -n ${PYTHON:-} ]] || ! "$venv/bin/python" -m pip --version &>/dev/null; then
    need_bundle_python
    "$BUNDLE_PYTHON" -m venv --clear "$venv"
    rm -f build-gpu/run-options.txt # So that Meson finds this one's headers.
  fi
  # Debian's Meson needs the distutils in setuptools.
  { grep -E '^(nanobind|numpy)==' scripts/requirements-dev.txt && echo setuptools; } \
    >"$venv/wanted.txt"
  need_venv "$venv" "$venv/wanted.txt"
  printf "[binaries]\npython = '%s'\n" "$venv/bin/python" >"$venv/meson-native.ini"
  # Nothing in the check reads a URL, so libcurl and its thirty libraries are left out.
  configure build-gpu -Dgpu_bundle=true -Dauto_features=disabled -Dcuda=enabled -Dmedia=enabled \
    -Dtests=enabled -Dpython=enabled -Dstable_abi=true --native-file "$venv/meson-native.ini"
  compile build-gpu python-package tests/kernels/cuda/kernel_tests
}

# All but the C and C++ runtimes, which must be the ones that PyTorch gets. Unlike the wheel, it
# has no licences, and has libjbig, which is under the GPL: it is for your own hosts.
copy_libraries() {
  ldd "$@" | awk '$2 == "=>" { print $3 }' | sort -u |
    grep -Ev '/lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+)\.so' |
    xargs cp --dereference --target-directory "$BUNDLE/lib"
}

# copy_sources FROM TO: a Python package's files, at every depth.
copy_sources() {
  tar -c -C "$1" --exclude __pycache__ --exclude meson.build . | tar -x -C "$2" --no-same-owner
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
  mkdir -p "$BUNDLE"/{bin/suite,data,infeed,lib}
  copy_sources python/infeed "$BUNDLE/infeed"
  copy_sources bench/suite "$BUNDLE/bin/suite"
  strip -o "$BUNDLE/infeed/_core.abi3.so" build-gpu/python/infeed/_core.*.so
  strip -o "$BUNDLE/bin/kernel_tests" build-gpu/tests/kernels/cuda/kernel_tests
  copy_libraries "$BUNDLE/infeed/_core.abi3.so" "$BUNDLE/bin/kernel_tests"
  cp tests/loader/check_{delivery,torch}.py bench/gpu.py examples/fashion_mnist.py "$BUNDLE/bin"
  copy_fashion_mnist
  cp scripts/gpu_check.sh "$BUNDLE/check"
  PYTHONPATH=$BUNDLE "$CACHE/venv-bundle/bin/python" -B -c 'import infeed' ||
    die "The bundle's package does not load."
  local megabytes
  megabytes=$(du -s --block-size=1MB "$BUNDLE" | cut -f 1)
  ((megabytes < 50)) || die "The bundle takes $megabytes MB, but must stay under 50."
  say "Made $BUNDLE/, of $megabytes MB. Copy it to a GPU host, and there run its ./check"
}
