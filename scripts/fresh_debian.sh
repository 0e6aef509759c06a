# ./run fresh-debian: the last commit on a minimal Debian 12, where nothing that
# happens to be installed can hide a missing step. The steps are commands of ./run, by
# default demo and test, or try-wheel, which uses the wheel in dist/. Mirrors are the
# host's, or DEBIAN_MIRROR and PIP_INDEX_URL.
# shellcheck shell=bash

# Empty leaves the choice to debootstrap.
debian_mirror() {
  # shellcheck disable=SC2016
  echo "${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' \
    'Label: Debian' 'Codename: bookworm' | sed -n 1p)}"
}

make_root() {
  local root=$1
  [[ -f $root/etc/infeed-root ]] && return
  [[ ! -e $root || -z $(ls -A "$root") ]] ||
    die "$root holds something else, or a root that was not finished. Name a new folder."
  need_packages debootstrap debian-archive-keyring
  say "Making a minimal Debian 12 in $root"
  # shellcheck disable=SC2046
  unshare --mount debootstrap --variant=minbase bookworm "$root" $(debian_mirror) >/dev/null
  touch "$root/etc/infeed-root"
}

# Sets ROOT_VARIABLES, and copies what the root needs to reach the host's mirrors.
share_network_settings() {
  local root=$1 name value
  ROOT_VARIABLES=(HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin)
  cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$root/etc"
  apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/90host"
  for name in {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY; do
    [[ -z ${!name:-} ]] || ROOT_VARIABLES+=("$name=${!name}")
  done
  value=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}
  [[ -z $value ]] || ROOT_VARIABLES+=("PIP_INDEX_URL=$value")
  value=${PIP_CERT:-$(python3 -m pip config get global.cert 2>/dev/null || true)}
  if [[ -n $value ]]; then
    cp --dereference "$value" "$root/etc/pip-certificates.pem"
    ROOT_VARIABLES+=(PIP_CERT=/etc/pip-certificates.pem)
  fi
}

# Files that have not changed keep their times, so a later run builds little.
copy_checkout() {
  local root=$1 index=$1/root/checkout-index
  mkdir -p "$root/root/infeed"
  GIT_INDEX_FILE=$index git --work-tree "$root/root/infeed" read-tree --reset -u HEAD
}

# in_root ROOT COMMAND...: its mounts and processes end with the command.
in_root() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    root=$1 && shift
    mount --bind "$root" "$root"
    mount -t proc proc "$root/proc"
    mount --rbind /sys "$root/sys"
    mount --rbind /dev "$root/dev"
    chroot "$root" env -i --chdir /root/infeed "$@"' - "$1" "${ROOT_VARIABLES[@]}" "${@:2}"
}

try_wheel_in_root() {
  local root=$1 wheels=(dist/infeed-*-cp311-*manylinux*.whl)
  [[ -f ${wheels[-1]} ]] || die "There is no wheel for Python 3.11 in dist/. Run ./run wheel."
  [[ ! -e $root/usr/bin/g++ ]] || say "This root is no longer bare: it has been built in"
  rm -rf "$root/tmp/wheel"
  mkdir "$root/tmp/wheel"
  cp "${wheels[-1]}" "$root/tmp/wheel"
  in_root "$root" bash -ec '
    source scripts/setup.sh
    need_packages python3-venv
    cd /tmp/wheel
    python3 -m venv venv
    venv/bin/pip install --quiet ./*.whl
    venv/bin/python /root/infeed/tests/install/main_job.py --bundled'
}

# run_fresh_debian FOLDER [STEP...]
run_fresh_debian() {
  (($#)) || die "Usage: ./run fresh-debian FOLDER [STEP...]"
  ((EUID == 0)) || die "Only root can make and enter a Debian root."
  local root step steps=("${@:2}")
  root=$(cd "$CALLER" && realpath -m "$1")
  ((${#steps[@]})) || steps=(demo test)
  make_root "$root"
  share_network_settings "$root"
  copy_checkout "$root"
  for step in "${steps[@]}"; do
    say "In $root: $step"
    # shellcheck disable=SC2086
    if [[ $step == try-wheel ]]; then try_wheel_in_root "$root"; else in_root "$root" ./run $step; fi
  done
  say "All passed in $root, which is safe to delete"
}
