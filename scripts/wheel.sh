# ./run wheel and ./run test-install: a wheel that holds its libraries, and every way to install.
# shellcheck shell=bash

# build_wheel FOLDER [MESON_OPTION...]: for $PYTHON or the system's. Sets WHEEL.
build_wheel() {
  local folder=$1 venv=$CACHE/venv-wheel work=build-wheel
  local options=(-Dmedia=enabled -Dremote=enabled "${@:2}")
  have dpkg-query || die "The wheel takes its libraries and their licences from Debian's packages,
so it must be made on Debian or Ubuntu. \`pip install .\` works elsewhere too."
  need_packages "${LIBRARY_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"
  if [[ -n ${PYTHON:-} ]]; then
    venv+=-$("$PYTHON" -c 'import sys; print(sys.implementation.cache_tag)')
    [[ -x $venv/bin/python ]] || "$PYTHON" -m venv "$venv"
  fi
  PYTHONPATH='' need_venv "$venv" scripts/requirements-wheel.txt
  if "$venv/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    options+=(-Dstable_abi=true)
  fi
  rm -rf "$work"
  mkdir -p "$work" "$folder"
  # GCC 12 gave condition_variable::wait a new symbol version, which alone would shut out
  # Red Hat 9 and Anaconda. The module takes its own copy of that thin wrapper.
  ar x --output "$work" "$(g++ -print-file-name=libstdc++.a)" condition_variable.o
  say "Building the wheel"
  PATH=$venv/bin:$PATH LDFLAGS="${PWD@Q}/$work/condition_variable.o ${LDFLAGS:-}" \
    "$venv/bin/python" -m build --wheel --no-isolation --outdir "$work" \
    "${options[@]/#/-Csetup-args=}" &>"$work/log" || die "The build failed:
$(tail -n 60 "$work/log")"
  say "Adding its libraries"
  WHEEL=$(PATH=$venv/bin:$PATH "$venv/bin/python" scripts/bundle_wheel.py "$work"/*.whl "$folder")
}

run_wheel() {
  build_wheel dist
  have_cuda || say "It cannot deliver to a GPU: there is no nvcc that compiles for sm_90"
  say "Made $WHEEL, of $(du --apparent-size --block-size=MB "$WHEEL" | cut -f 1)"
}

run_test_install() {
  need_development_tools
  need_packages clang git openssl
  run_wheel
  say "Testing each way to install"
  INFEED_WHEEL=$WHEEL "$VENV/bin/python" -m pytest -v tests/install
  say "Every way to install works"
}
