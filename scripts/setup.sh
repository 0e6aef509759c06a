# Installs what ./run needs, and configures its build folders.
# shellcheck shell=bash

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/infeed
# The virtual environments are installed without bytecode, since few of their modules are used.
# With this variable, every process would compile PyTorch or TensorFlow again.
unset PYTHONDONTWRITEBYTECODE

say() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }
die() { printf 'run: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# need_packages PACKAGE...: installs the Debian packages that are missing.
need_packages() {
  if ! have apt-get || ! have dpkg-query; then
    say "There is no apt here. Unless you have them, install your system's"
    printf '   equivalents of these Debian packages:\n' >&2
    printf '     %s\n' "$@" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ \
      (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    have sudo || die "Some packages are missing, and there is no sudo. As root, run:
  apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # One broken third-party source fails the update, but need not fail the install.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 \
    install "${missing[@]}" >/dev/null
}

# need_venv FOLDER REQUIREMENTS [PIP_OPTION...]: keeps a virtual environment up to date.
need_venv() {
  local venv=$1 requirements=$2 python=python3
  if cmp -s "$requirements" "$venv/requirements.txt" &&
    "$venv/bin/python" -c '' 2>/dev/null; then
    return
  fi
  # python3-dev and python3-venv belong to this one, whatever is first on PATH.
  if have apt-get; then python=/usr/bin/python3; fi
  say "Installing from PyPI into $venv the packages in $requirements"
  "$venv/bin/python" -m pip --version &>/dev/null || "$python" -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --no-compile --requirement "$requirements" "${@:3}"
  cp "$requirements" "$venv/requirements.txt"
}

# configure FOLDER OPTION...: `meson setup`, unless that was done with these options.
configure() {
  local folder=$1 stamp=$1/run-options.txt output
  shift
  if [[ -f $stamp && $(<"$stamp") == "$PWD $*" ]]; then return; fi
  say "Configuring $folder/"
  # Meson would keep the options that are not given again.
  rm -rf "$stamp" "$folder/meson-private"
  output=$(meson setup "$folder" "$@" 2>&1) || die "Meson failed:
$output"
  echo "$PWD $*" >"$stamp"
}

# compile FOLDER [TARGET...]
compile() {
  say "Building in $1/"
  ninja -j "$(getconf _NPROCESSORS_ONLN)" -C "$@" >&2
}

# need_conda_package FOLDER FILE PACKAGE: installs it from conda-forge, unless FOLDER has its FILE.
need_conda_package() {
  if [[ -e $1/$2 ]]; then return; fi
  have micromamba || die "$1/$2 is missing, and so is micromamba, which would install it.
Put micromamba on PATH. conda and mamba can install it too:
  conda create --prefix $1 --channel conda-forge '$3'"
  say "Installing from conda-forge into $1: $3"
  micromamba create --quiet --yes --prefix "$1" --override-channels \
    --channel conda-forge "$3" >&2
}

# need_conda_program FOLDER PROGRAM PACKAGE: the same, unless the program is on PATH.
need_conda_program() {
  have "$2" || need_conda_package "$1" "bin/$2" "$3"
}
