# ./run bench: measures infeed and its peers, and writes docs/performance.md.
# shellcheck shell=bash

run_bench() {
  local venv=$CACHE/bench/envs/infeed root=$PWD
  need_packages "${LIBRARY_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" zstd espeak-ng \
    linux-doc-6.1 debian-handbook fortunes-zh # These three hold the text recipe's corpora.
  need_venv "$venv" bench/requirements/infeed.txt
  cd "$CALLER" || exit
  PYTHONPATH=$root/bench exec "$venv/bin/python" -m suite --cache "$CACHE/bench" "$@"
}
