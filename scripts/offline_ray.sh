#!/usr/bin/env bash
# offline_ray.sh COMMAND...: runs a command that uses Ray, with no network but loopback, and with
# Ray's reports and probes off. Whatever the command starts ends with it, and Ray's files are
# removed. It needs root, or user namespaces.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  (($#)) || { echo "Usage: $0 COMMAND..." >&2 && exit 2; }
  # Ray puts sockets here, whose paths may have 107 bytes, so TMPDIR could be too long.
  scratch=$(mktemp -d /tmp/ray.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  namespaces=(--net --uts --pid --mount-proc)
  ((EUID == 0)) || namespaces+=(--map-root-user)
  # The kernel ends all of a PID namespace with its first process, which ends with this script.
  setpriv --pdeathsig KILL unshare "${namespaces[@]}" --kill-child \
    bash "${BASH_SOURCE[0]}" --inside "$scratch" "$@"
  exit
fi

(($$ == 1)) || { echo "--inside is only for this script itself." >&2 && exit 2; }
scratch=$2
PATH=$PATH:/usr/sbin:/sbin ip link set lo up

# PyTorch looks up the names of its peers and of the host, which must not ask a name server.
hostname localhost
printf 'passwd: files\ngroup: files\nhosts: files\n' >"$scratch/nsswitch.conf"
mount --bind "$scratch/nsswitch.conf" /etc/nsswitch.conf
export GLOO_SOCKET_IFNAME=lo

export RAY_USAGE_STATS_ENABLED=0
# Even then, `ray start` reports that reports are off. What is no URL opens no connection.
export RAY_USAGE_STATS_REPORT_URL=off
# And the head asks three clouds' metadata servers where it is, unless this file exists.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
export HOME=$scratch RAY_TMPDIR=$scratch
# On Linux too, this makes a node's address 127.0.0.1, and not that of the route to 8.8.8.8.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
# A node that finds a TPU asks Google's metadata server about it.
export TPU_VISIBLE_CHIPS=
export AWS_EC2_METADATA_DISABLED=true
unset RAY_ADDRESS
export INFEED_OFFLINE_RAY=1

# Ray Train waits 12 seconds for a dashboard's address. Here it learns at once that there is none.
export RAY_API_SERVER_ADDRESS=http://127.0.0.1:1
export RAY_TRAIN_ENABLE_PREEMPTION_WATCHER=0 RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=0.2
# Every worker is a new Python, which should not have to compile Ray and PyTorch again.
if [[ ${PYTHONDONTWRITEBYTECODE:-} ]]; then
  unset PYTHONDONTWRITEBYTECODE
  export PYTHONPYCACHEPREFIX=${PYTHONPYCACHEPREFIX:-$XDG_CACHE_HOME/infeed/pycache}
fi

# Not exec: as the first process, this shell has to reap the workers of a node that was killed.
"${@:3}"
exit
