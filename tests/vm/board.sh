#!/usr/bin/env bash
# Boots an emulated board with Debian's kernel, C library and BusyBox, and runs each line of
# standard input in its shell. The files below OVERLAY are laid over its own, and BusyBox's init runs
# /etc/init.d. With PORT, that port of this machine's loopback leads to its port 7464, and it has no
# other link. Without OVERLAY, this only fetches what the board needs.
#
#   tests/vm/board.sh mipsel build some/folder
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 mipsel|mips64el|arm64 BUILD_DIR [OVERLAY [PORT]]" >&2 && exit 2; }
architecture=$1 build=$(realpath "$2") overlay=${3-} port=${4-}
here=$(cd "$(dirname "$0")" && pwd)
case $architecture in
  mipsel) kernel=4kc-malta console=ttyS0 qemu=(qemu-system-mipsel -M malta -cpu 24Kf) ;;
  mips64el) kernel=5kc-malta console=ttyS0 qemu=(qemu-system-mips64el -M malta -cpu 5KEf) ;;
  arm64) kernel=cloud-arm64 console=ttyAMA0 qemu=(qemu-system-aarch64 -M virt -cpu cortex-a53) ;;
  *) echo "'$architecture' is not one of: mipsel, mips64el, arm64" >&2 && exit 2 ;;
esac
cache=$build/guest/$architecture
unpack() { "$here/../../scripts/unpack_packages.sh" "$cache/$1" "bookworm/$architecture" "${@:2}"; }
unpack kernel "?name(^linux-image-[0-9])?reverse-depends(?exact-name(linux-image-$kernel))"
unpack system busybox-static libc6 libc6-dbg libgcc-s1
[[ $overlay ]] || exit 0

root=$overlay.root
mkdir -p "$root"/{bin,dev,etc/init.d,proc,run,sbin,sys,tmp,usr/{bin,sbin},var/log}
cp -a "$cache"/system/{bin,lib*} "$root"
cp "$build/$architecture/mlbpf-agent" "$root/usr/bin"
ln -s bin/busybox "$root/init"
echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
cat >"$root/etc/inittab" <<'END'
::sysinit:/bin/busybox mount -t proc proc /proc
::sysinit:/bin/busybox --install -s
::sysinit:/bin/busybox mount -t sysfs sysfs /sys
::sysinit:/bin/busybox mount -t devtmpfs devtmpfs /dev
::sysinit:/bin/busybox syslogd
::sysinit:/bin/busybox run-parts -a start /etc/init.d
::once:/bin/sh /etc/console
END
cat >"$root/etc/console" <<'END'
stty -echo -onlcr
echo board is ready
while read -r line; do
  eval "$line" </dev/null
  echo "status $? at the prompt"
done
END
if [[ $port ]]; then
  find "$cache/kernel" \( -name mii.ko -o -name pcnet32.ko \) -exec cp -t "$root/lib" {} +
  printf '%s\n' '#!/bin/sh -e' 'insmod /lib/mii.ko' 'insmod /lib/pcnet32.ko' 'ifconfig eth0 10.0.2.15' \
    >"$root/etc/init.d/S10network"
  chmod +x "$root/etc/init.d/S10network"
  qemu+=(-netdev "user,id=link,restrict=on,hostfwd=tcp:127.0.0.1:$port-:7464"
    -device 'pcnet,netdev=link,romfile=')
fi
cp -a "$overlay/." "$root"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$overlay.cpio"
rm -rf "$root"
exec "${qemu[@]}" -accel tcg,thread=single -m 256 -nodefaults -nic none -vga none -display none \
  -serial stdio -no-reboot -kernel "$cache"/kernel/boot/vmlinu[xz]-* -initrd "$overlay.cpio" \
  -append "console=$console loglevel=3 panic=-1 oops=panic mitigations=off cryptomgr.notests"
