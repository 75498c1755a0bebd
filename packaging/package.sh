#!/usr/bin/env bash
# package.sh BUILD_DIR PROGRAM_DIR OUTPUT...
# Packs what `cmake --install BUILD_DIR` installs, with the static program and the library of
# PROGRAM_DIR, which may be a build for another processor. Each OUTPUT ends in .deb, .rpm, .tar.gz or
# .oci.tar. It does not need root, and the same inputs give the same bytes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$1 program=$2/static/mlbpf library=$2/libmlbpf_testing.a
shift 2
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
# shellcheck disable=SC2034  # The scripts of the formats use these.
case $(LC_ALL=C readelf -h "$program") in
  *AArch64*) architecture=arm64 processor=aarch64 ;;
  *) architecture=amd64 processor=x86_64 ;;
esac
: "${SOURCE_DATE_EPOCH:=$(git -C "$here" log -1 --format=%ct 2>/dev/null || echo 1700000000)}"
export SOURCE_DATE_EPOCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

# The Debian packages whose code is linked into the program.
linked=(binutils-common libabsl-dev libbpf-dev libbz2-1.0 libc6 libcapstone-dev libcli11-dev libdw-dev
  libevent-dev libiberty-dev liblzma-dev libncurses-dev libprotozero-dev libseccomp-dev libsqlite3-dev
  libssl-dev libstdc++6 libtomlplusplus-dev libzstd-dev nlohmann-json3-dev zlib1g-dev)

stage() {
  local package licence docs=$work/files/usr/share/doc/mlbpf
  DESTDIR=$work/files cmake --install "$build" --prefix /usr >/dev/null
  install "$program" "$work/files/usr/bin/mlbpf"
  llvm-strip --strip-debug "$library" -o "$(find "$work/files" -name libmlbpf_testing.a)"
  install -m 644 "$here/copyright" "$docs"
  for package in "${linked[@]}"; do
    install -D -m 644 "/usr/share/doc/$package/copyright" "$docs/licenses/${package%-dev}"
  done
  for licence in Apache-2.0 BSD GPL-2 GPL-3 LGPL-2.1 LGPL-3; do
    install -m 644 "/usr/share/common-licenses/$licence" "$docs/licenses"
  done
  # shellcheck disable=SC2016  # dpkg-query expands it
  dpkg-query -W -f '${source:Package} (= ${source:Version})\n' "${linked[@]}" | sort -u \
    >"$docs/licenses/versions"
  gzip -9n "$work/files/usr/share/man/man1/mlbpf.1"
}

# Copies the files to a new folder, with the config in its place. The packers change only later times.
copy_for_system() {
  cp -a "$work/files" "$1"
  install -D -m 644 "$1/usr/share/mlbpf/mlbpf.toml" "$1/etc/mlbpf/mlbpf.toml"
  rm "$1/usr/share/mlbpf/mlbpf.toml"
  find "$1" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
}

pack() { tar --sort=name --owner=0 --group=0 --numeric-owner "--mtime=@$SOURCE_DATE_EPOCH" -c "$@"; }

# shellcheck source=/dev/null
for format in deb rpm image; do . "$here/$format/make.sh"; done

stage
for output in "$@"; do
  output=$(realpath "$output")
  case $output in
    *.deb) (make_deb "$output") ;;
    *.rpm) (make_rpm "$output") ;;
    *.oci.tar) (make_image "$output") ;;
    *.tar.gz) pack -C "$work/files" --transform "s,^usr,mlbpf-$version," usr | gzip -n >"$output" ;;
    *) echo "'$output' is not a .deb, .rpm, .tar.gz or .oci.tar" >&2 && exit 2 ;;
  esac
done
