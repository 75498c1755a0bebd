#!/usr/bin/env bash
# build_agent.sh ARCHITECTURE DIR
# Cross-builds DIR/mlbpf-agent. The board's libraries are unpacked below DIR, and never installed.
set -euo pipefail
architecture=$1 build=$(realpath -m "$2")
here=$(cd "$(dirname "$0")" && pwd)
triplet=$("$here/triplet.sh" "$architecture")
"$here/unpack_packages.sh" "$build/libraries" "bookworm/$architecture" libabsl-dev libbpf-dev libbz2-dev \
  libcli11-dev libdw-dev libelf-dev libevent-dev libiberty-dev liblzma-dev libprotozero-dev \
  nlohmann-json3-dev zlib1g-dev
[[ -f $build/build.ninja ]] ||
  cmake -S "$here/.." -B "$build" -G Ninja --toolchain "$here/../cmake/cross.cmake" \
    "-DTRIPLET=$triplet" "-DLIBRARIES=$build/libraries" -DMLBPF_AGENT_ONLY=ON
cmake --build "$build" --parallel "${JOBS:-$(nproc)}"
