#!/usr/bin/env bash
# Runs a command as root in a QEMU guest, and passes on its status. The guest is emulated in software
# and has no network. Its disk is made anew, with the static mlbpf, mlbpf.deb and the tests' targets at the same
# paths as here. While commands succeed, `--then COMMAND...` runs another, and `--reboot COMMAND...`
# does so after a reboot.
#
#   sudo tests/vm/guest.sh debian 6.1 build "$PWD/build/mlbpf" doctor
#
# debian      systemd, Debian 12's essential packages and those that mlbpf.deb depends on
# debian13    the same of Debian 13, with rpm
# containers  debian with Docker, containerd and Podman, and with images in /images
# kubernetes  debian with containerd, those images, and the command start_kubernetes; it needs micromamba
# busybox     BusyBox's init and syslogd on two processors, with the package's files in /package
set -euo pipefail
usage() { echo "usage: $0 debian|debian13|containers|kubernetes|busybox 5.10|6.1|6.12 BUILD_DIR COMMAND..." >&2 && exit 2; }
(($# >= 4)) || usage
system=$1 linux=$2 build=$(realpath "$3")
shift 3
[[ $system != kubernetes ]] || command -v micromamba >/dev/null ||
  { echo "Kubernetes comes from conda-forge. Install micromamba to run this guest." && exit 77; }
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin
cache=$build/guest
mkdir -p "$cache"
work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# The cloud kernel has its disk and file system built in, so it needs no initramfs. Pods need two modules.
fetch_kernel() {
  [[ -d $cache/linux-$linux ]] && return
  "$here/../../scripts/unpack_packages.sh" "$work/kernel" "$1" \
    '?name(^linux-image-[0-9])?reverse-depends(?exact-name(linux-image-cloud-amd64))'
  mkdir -p "$work/linux/modules"
  mv "$work/kernel/boot/vmlinuz-$linux".* "$work/linux/vmlinuz"
  find "$work/kernel" \( -name 'veth.ko*' -o -name 'overlay.ko*' \) -exec mv -t "$work/linux/modules" {} +
  mv -T "$work/linux" "$cache/linux-$linux"
}

# Copies files to their own paths in the guest, unless it has them.
add() {
  sed -E 's,^/(bin|lib[^/]*)/,/usr/\1/,' | sort -u | xargs -d '\n' cp -nL --parents -t "$root"
}
libraries_of() { { ldd "$@" 2>/dev/null || true; } | grep -Po '\s\K/\S+(?= \(0x)' || true; }

# make_debian SUITE [,PACKAGE...]
make_debian() {
  local packages image
  packages=systemd-sysv${2-},$(dpkg-deb -f "$build/mlbpf.deb" Depends)
  image=$cache/debian-$(md5sum <<<"$1 $packages" | cut -c 1-8).tar
  if [[ ! -f $image ]]; then
    TMPDIR=$work mmdebstrap --quiet --variant=essential "--include=$packages" \
      --aptopt='Acquire::Retries "3"' --dpkgopt='path-exclude=/usr/share/doc/*' \
      --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
      "$1" "$work/debian.tar" "deb $("$here/../../scripts/debian_archive.sh") $1 main"
    mv "$work/debian.tar" "$image"
  fi
  tar -xf "$image" -C "$root" --exclude './dev/*' --exclude 99mmdebstrap
  echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
  ln -s /dev/null "$root/etc/tmpfiles.d/tmp.conf"  # The build may lie in /tmp.
  local unit units=$root/etc/systemd/system
  for unit in getty.target timers.target ldconfig.service modprobe@.service e2scrub_reap.service \
    systemd-{binfmt,firstboot,journal-catalog-update,modules-load,pstore,random-seed}.service \
    systemd-{sysctl,sysusers,tmpfiles-setup-dev,update-utmp,update-utmp-runlevel,user-sessions}.service \
    proc-sys-fs-binfmt_misc.automount {dev-hugepages,dev-mqueue,sys-kernel-debug,sys-kernel-tracing}.mount; do
    ln -sf /dev/null "$units/$unit"
  done
  cat >"$units/command.service" <<'END'
[Unit]
Requires=multi-user.target
After=multi-user.target
JobTimeoutSec=5min
JobTimeoutAction=reboot-force
SuccessAction=reboot
FailureAction=reboot
[Service]
ExecStart=/bin/sh /command
StandardOutput=tty
Environment=TERM=dumb
OOMPolicy=continue
END
}

# No modules are loaded here, so the runtimes get no overlayfs and no network.
configure_runtimes() {
  mkdir -p "$root"/etc/{containers,docker}
  echo '{"bridge": "none", "iptables": false, "storage-driver": "vfs"}' >"$root/etc/docker/daemon.json"
  printf '[storage]\ndriver = "vfs"\nrunroot = "/run/containers/storage"\ngraphroot = "/var/lib/containers/storage"\n' \
    >"$root/etc/containers/storage.conf"
  rm -f "$root"/etc/systemd/system/*.wants/{docker.service,podman*}
}

# The leaking image has a stripped program, and its debug file where a package would put it.
add_images() {
  local id leaker=$root/images/leaker program=$build/tests/programs/guest/forgetful
  mkdir -p "$leaker"/etc "$root/usr/share/mlbpf"
  echo DefaultTimeoutStopSec=2s >>"$root/etc/systemd/system.conf"
  "$here/../../packaging/package.sh" "$build" "$build" "$root/images/mlbpf.oci.tar"
  cp -r "$here/../../packaging/kubernetes" "$root/usr/share/mlbpf"
  id=$(readelf -n "$program" | sed -n 's/.*Build ID: //p')
  mkdir -p "$leaker/usr/lib/debug/.build-id/${id:0:2}"
  objcopy --only-keep-debug "$program" "$leaker/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
  strip "$program" -o "$leaker/forgetful"
  cp "${program%/*}/pause" "$leaker"
  libraries_of "$program" | xargs cp -L --parents -t "$leaker"
  echo 'clerk:x:77:77::/:/forgetful' >"$leaker/etc/passwd"
  tar -cf "$leaker.tar" -C "$leaker" .
}

make_busybox() {
  "$here/../../scripts/unpack_packages.sh" "$cache/busybox" bookworm busybox-static
  local name
  mkdir -p "$root"/{dev,etc/init.d,proc,run,sys,usr/{bin,lib,lib64},var/log}
  mkdir -m 1777 "$root/tmp"
  for name in bin lib lib64; do ln -s "usr/$name" "$root/$name"; done
  ln -s usr/bin "$root/sbin"
  cp "$cache/busybox/bin/busybox" "$root/usr/bin"
  for name in $("$root/bin/busybox" --list); do
    [[ $name == busybox ]] || ln -s busybox "$root/usr/bin/$name"
  done
  dpkg-deb -x "$build/mlbpf.deb" "$root/package"
  echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  cat >"$root/etc/inittab" <<'END'
::sysinit:/bin/mount -t proc proc /proc
::sysinit:/bin/mount -t sysfs sysfs /sys
::sysinit:/bin/mount -t devtmpfs devtmpfs /dev
::sysinit:/bin/mount -t tmpfs tmpfs /run
::sysinit:/bin/syslogd
::sysinit:/bin/run-parts -a start /etc/init.d
::once:/bin/sh -c "sh /command; reboot"
::shutdown:/bin/run-parts -a stop /etc/init.d
END
}

# Writes /command.N for each boot, and counts them in `boots`.
add_commands() {
  local word command=()
  boots=1
  for word in "$@" --then; do
    [[ $word != --then && $word != --reboot ]] && command+=("$word") && continue
    echo "${command[*]@Q}" >>"$root/command.$boots"
    [[ $word == --then ]] || ((++boots))
    [[ ${command[0]} != /* ]] || { echo "${command[0]}" && libraries_of "${command[0]}"; } | add
    command=()
  done
  cat >"$root/command" <<'END'
sh -e "/command.$(sed 's/.*guest_boot=//' /proc/cmdline)"
echo "guest status $?"
stty sane <&1  # Waits until the console has sent everything.
END
}

# Threaded emulation crashes when the kernel patches its code. On a busy host, the kernel's check of
# its timer fails.
boot() {
  timeout --foreground 1500 qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64,-cx16 -m "$mebibytes" \
    -smp "$processors" -nodefaults -nic none -display none -serial stdio -no-reboot \
    -kernel "$cache/linux-$linux/vmlinuz" \
    -drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=0 \
    -append "console=ttyS0 loglevel=3 panic=-1 oops=panic mitigations=off cryptomgr.notests no_timer_check \
rw rootwait root=/dev/nvme0n1 systemd.unit=command.service systemd.show_status=error guest_boot=$1" \
    </dev/null | sed -u 's/\r$//' | tee "$work/console"
  # QEMU exits with 0 after a panic too.
  local status
  status=$(sed -n 's/.*guest status //p' "$work/console")
  [[ $status ]] || echo "The guest stopped before its command had ended." >&2
  return "${status:-125}"
}

case $linux in
  5.10) fetch_kernel bullseye ;;
  6.1) fetch_kernel bookworm ;;
  6.12) fetch_kernel trixie ;;
  *) usage ;;
esac
mkdir -m 755 "$root"
processors=1 mebibytes=512
case $system in
  debian) make_debian bookworm ;;
  debian13)
    make_debian trixie ,rpm
    "$here/../../packaging/package.sh" "$build" "$build" "$root/mlbpf.rpm"
    ;;
  containers) make_debian bookworm ,apparmor,docker.io,podman; configure_runtimes; add_images; mebibytes=1024 ;;
  kubernetes)
    make_debian bookworm ,apparmor,containerd,containernetworking-plugins,curl,iproute2,kmod
    rm -f "$root"/etc/systemd/system/*.wants/containerd.service
    cp -r "$cache/linux-$linux/modules" "$root"
    add_images
    "$here/kubernetes/add.sh" "$root" "$build"
    mebibytes=2048
    ;;
  busybox) make_busybox; processors=2 ;;
  *) usage ;;
esac
install -D "$build/static/mlbpf" "$root$build/mlbpf"
find "$build/mlbpf.deb" "$build/tests/programs"/{guest,heaps,stomp} "${here%/*}/programs/guest" \
  "${here%/*/*}/README.md" -type f | add
# guest/open_query loads this one itself.
libraries_of "$build/mlbpf" | grep libsqlite3 | add
add_commands "$@"
chmod -R a+rX "$root/$(cut -d / -f 2 <<<"$build")"
# Tests that must never run on a real machine look for this file.
echo "$linux" >"$root/etc/mlbpf-guest"
mke2fs -q -t ext4 -O ^has_journal -d "$root" "$work/disk" 4G >/dev/null
rm -rf "$root"
for ((number = 1; number <= boots; ++number)); do boot $number; done
