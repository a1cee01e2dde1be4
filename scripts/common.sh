# shellcheck shell=bash
# Shared by the scripts: it enters the project's root and puts the installed tools on the PATH.
#
#   OPGRAPH_PREFIX   a conda environment or venv to use in place of .deps/
#   OPGRAPH_BUILD    the build folder (build/)
#   OPGRAPH_JOBS     how many processes to run at once (one for each core)

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

prefix=${OPGRAPH_PREFIX:-$PWD/.deps}
build=$(realpath -m "${OPGRAPH_BUILD:-build}")
jobs=${OPGRAPH_JOBS:-$(env -u OMP_NUM_THREADS nproc)} # which would answer with that variable
export PATH=$prefix/bin:$PATH
export PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH}

say() { printf '== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }
has() { command -v "$1" >/dev/null; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# configure [CMAKE_OPTION...]
configure() {
  local generator=()
  [[ -e $build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B "$build" "${generator[@]}" -DOPGRAPH_BUILD_PYTHON=ON -DPython_EXECUTABLE="$prefix/bin/python" "$@"
}

# configure_sanitized SANITIZERS FLAGS [CMAKE_OPTION...]: with opgraph's own CPU engines alone, because a
# sanitizer cannot see into oneDNN, OpenMP or the GPU's libraries.
configure_sanitized() {
  local flags="-fsanitize=$1 $2 -g1 -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
  configure -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="$flags" -DOPGRAPH_WITH_{CUDA,ONEDNN,OPENMP}=OFF \
    -DOPGRAPH_BUILD_{PYTHON,SAMPLES}=OFF "${@:3}"
}

# compile TARGET...
compile() {
  say "Building $*"
  cmake --build "$build" --parallel "$jobs" --target "$@"
}

# run_pytest ARGUMENT...: on every core, and without whatever plugins the machine has.
run_pytest() {
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -p xdist.plugin --quiet --numprocesses "$jobs" --dist worksteal "$@"
}

# in_shards COUNT COMMAND...: runs COUNT copies at once, each with its own OPGRAPH_TEST_SHARD. Fails if one does.
in_shards() {
  local count=$1 pids=() status=0 index pid
  shift
  for ((index = 0; index < count; ++index)); do
    (
      output=$(OPGRAPH_TEST_SHARD=$index/$count "$@" 2>&1) || failure=$?
      printf '%s\n' "$output"
      exit "${failure:-0}"
    ) &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}
