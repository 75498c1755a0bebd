#!/usr/bin/env bash
# build.sh BUILD_DIR VERSION OUTPUT
# Makes the Debian package from what `cmake --install` installs. It does not need root.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$1 version=$2 output=$(realpath "$3")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

mkdir -p "$work/debian/mlbpf/DEBIAN"
DESTDIR=$work/debian/mlbpf cmake --install "$build" --prefix /usr --strip >/dev/null
cd "$work/debian/mlbpf"
install -D -m 644 usr/share/mlbpf/mlbpf.toml etc/mlbpf/mlbpf.toml
install -D usr/share/mlbpf/mlbpf.init etc/init.d/mlbpf
rm usr/share/mlbpf/mlbpf.{toml,init}
gzip -9n usr/share/man/man1/mlbpf.1
install -m 644 "$here/copyright" usr/share/doc/mlbpf
install "$here/postinst.sh" DEBIAN/postinst
install "$here/prerm.sh" DEBIAN/prerm
install "$here/postrm.sh" DEBIAN/postrm
find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums

cd "$work"
cp "$here/control" debian
printf 'mlbpf (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s  %s\n' \
  "$version" "$(sed -n 's/^Maintainer: //p' debian/control)" "$(date -R)" >debian/changelog
dpkg-shlibdeps debian/mlbpf/usr/bin/mlbpf
# shellcheck disable=SC2016  # dpkg-query expands it
binutils=$(dpkg-query -W -f '${source:Package} (= ${source:Version})' binutils-multiarch-dev)
dpkg-gencontrol -Pdebian/mlbpf "-Vlibbfd:Source=$binutils"
dpkg-deb --root-owner-group -Zzstd --build debian/mlbpf "$output" >/dev/null
