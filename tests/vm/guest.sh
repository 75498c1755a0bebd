#!/usr/bin/env bash
# Runs a command as root in a QEMU guest with Debian 12's Linux 6.1 and systemd, and passes on its
# status. The guest is emulated in software and has no network. Its disk is made anew from this
# machine's own programs; mlbpf and the tests' targets have the same paths as here.
#
#   tests/vm/guest.sh build "$PWD/build/mlbpf" doctor
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 BUILD_DIR COMMAND..." >&2 && exit 2; }
build=$(realpath "$1")
shift
PATH=$PATH:/usr/sbin
kernel=$build/guest/vmlinuz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

# The cloud kernel has its disk and file system built in, so it needs no modules or initramfs.
fetch_kernel() {
  local package
  package=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root "$package")
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/vmlinuz"
  mkdir -p "${kernel%/*}"
  mv "$work/vmlinuz" "$kernel"
}

# Copies files to their own paths in the guest, with the libraries that they load.
add() {
  { printf '%s\n' "$@" && { ldd "$@" 2>/dev/null || true; } | grep -Po '\s\K/\S+(?= \(0x)'; } |
    sed -E 's,^/(bin|lib[^/]*)/,/usr/\1/,' | sort -u | xargs -d '\n' cp -L --parents -t "$root"
}

make_disk() {
  local folder programs
  mkdir -p "$root"/{dev,etc/systemd/system,proc,run,sys,tmp,var/tmp}
  for folder in bin lib lib32 lib64; do ln -s "usr/$folder" "$root/$folder"; done
  mapfile -t programs < <(find "$build/tests/programs"/{guest,heaps} -type f -executable)
  add /usr/lib/systemd/systemd /usr/bin/{bash,cat,env,sh,sleep,stty,systemctl,true} /etc/os-release \
    /usr/lib/x86_64-linux-gnu/libgcc_s.so.1 "$build/mlbpf" "${programs[@]}" "$(type -P "$1")"
  echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
  # Tests that must never run on a real machine look for this file.
  touch "$root/etc/mlbpf-guest"
  cat >"$root/command" <<END
${*@Q}
echo "guest status \$?"
stty sane <&1  # Waits until the console has sent everything.
echo b >/proc/sysrq-trigger
END
  cat >"$root/etc/systemd/system/command.service" <<'END'
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/usr/bin/bash /command
StandardOutput=tty
END
  mke2fs -q -t ext4 -O ^has_journal -d "$root" "$work/disk" 2G >/dev/null
}

[[ -f $kernel ]] || fetch_kernel
make_disk "$@"
# Threaded emulation crashes when the kernel patches its code.
timeout --foreground 850 qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64,-cx16 -m 1024 \
  -nodefaults -nic none -display none -serial stdio -no-reboot -kernel "$kernel" \
  -drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=0 \
  -append "console=ttyS0 quiet panic=-1 oops=panic mitigations=off cryptomgr.notests rw rootwait \
root=/dev/nvme0n1 init=/usr/lib/systemd/systemd systemd.unit=command.service systemd.show_status=0" \
  </dev/null | sed -u 's/\r$//' | tee "$work/console"

# QEMU exits with 0 after a panic too.
status=$(sed -n 's/^guest status //p' "$work/console")
[[ $status ]] || echo "The guest stopped before its command had ended." >&2
exit "${status:-125}"
