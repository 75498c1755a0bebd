#!/usr/bin/env bash
# build_for_arm64.sh DIR
# Cross-builds DIR/static/mlbpf. Debian's arm64 libraries are unpacked below DIR, and never installed.
set -euo pipefail
build=$(realpath -m "$1")
here=$(cd "$(dirname "$0")" && pwd)
libraries=$build/libraries
if [[ ! -f $build/build.ninja ]]; then
  "$here/unpack_packages.sh" "$libraries" /arm64 binutils-dev libabsl-dev libbpf-dev libbz2-dev \
    libcli11-dev libdebuginfod-dev libdw-dev libelf-dev libevent-dev libiberty-dev liblzma-dev \
    libncurses-dev libprotozero-dev libseccomp-dev libsqlite3-dev libssl-dev libtomlplusplus-dev \
    libzstd-dev nlohmann-json3-dev zlib1g-dev
  cmake -S "$here/.." -B "$build" -G Ninja --toolchain "$here/../cmake/cross.cmake" \
    -DTRIPLET=aarch64-linux-gnu "-DLIBRARIES=$libraries" -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS_NONE=-O2
fi
cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target mlbpf_static mlbpf_testing
