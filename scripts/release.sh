#!/usr/bin/env bash
# release.sh BUILD_DIR PROGRAM_DIR
# Puts the static program of PROGRAM_DIR and its packages in BUILD_DIR/release, with their checksums.
set -euo pipefail
build=$1 programs=$2
here=$(cd "$(dirname "$0")" && pwd)
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
if [[ $programs == "$build" ]]; then
  file=mlbpf processor=$(uname -m) architecture=$(dpkg --print-architecture)
else
  file=mlbpf-arm64 processor=aarch64 architecture=arm64
fi
mkdir -p "$build/release"
cd "$build/release"
install "$programs/static/mlbpf" "$file"
[[ $file != mlbpf ]] || ln -sf mlbpf mlbpf-memcheck
"$here/../packaging/package.sh" "$build" "$programs" "mlbpf_${version}_$architecture.deb" \
  "mlbpf-$version-1.$processor.rpm" "mlbpf-$version-$architecture".{tar.gz,oci.tar}
find . -maxdepth 1 -type f -name 'mlbpf*' -printf '%P\n' | LC_ALL=C sort | xargs sha256sum >SHA256SUMS
