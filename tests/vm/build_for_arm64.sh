#!/usr/bin/env bash
# build_for_arm64.sh DIR
# Builds the full mlbpf against Debian's arm64 libraries, as `./dev build` does on such a machine, but
# with the cross compiler and unoptimised. DIR/root gets it and the libraries that it needs.
set -euo pipefail
build=$(realpath -m "$1")
source=$(cd "$(dirname "$0")/../.." && pwd)
triplet=aarch64-linux-gnu libraries=$build/libraries
if [[ ! -f $build/build.ninja ]]; then
  "$source/scripts/unpack_packages.sh" "$libraries" bookworm/arm64 binutils-dev libabsl{-dev,20220623} \
    libbpf{-dev,1} libbz2-1.0 libc6 libcap2 libcli11-dev libevent-{,core-,extra-,openssl-}2.1-7 \
    libdebuginfod-dev libdw{-dev,1} libelf{-dev,1} libevent-dev libgcc-s1 libgcrypt20 libgpg-error0 libiberty-dev liblz4-1 \
    liblzma{-dev,5} libncurses{-dev,w6} libprotozero-dev libseccomp{-dev,2} libsqlite3-{dev,0} \
    libssl{-dev,3} libstdc++6 libsystemd{-dev,0} libtinfo6 libtomlplusplus{-dev,3} libzstd{-dev,1} \
    nlohmann-json3-dev zlib1g{,-dev}
  find "$libraries" -lname '/*' -printf '%l\n%p\n' | while read -r target && read -r link; do
    ln -sfr "$libraries$target" "$link"
  done
  cmake -S "$source" -B "$build" -G Ninja --toolchain "$source/cmake/cross.cmake" -DCMAKE_BUILD_TYPE=None \
    "-DTRIPLET=$triplet" "-DLIBRARIES=$libraries" -DCMAKE_SKIP_RPATH=ON
fi
cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target mlbpf
mkdir -p "$build"/root/usr/{bin,lib}
"$triplet-strip" "$build/mlbpf" -o "$build/root/usr/bin/mlbpf"
cp -af "$libraries"/{,usr/}"lib/$triplet"/lib*.so* "$build/root/usr/lib"
