#!/bin/sh
set -e
case $1 in configure | abort-upgrade | abort-deconfigure | abort-remove) ;; *) exit 0 ;; esac

groupadd --system --force mlbpf

# An upgrade leaves the service disabled if its administrator has disabled it.
if deb-systemd-helper --quiet was-enabled mlbpf.service; then
  deb-systemd-helper enable mlbpf.service
else
  deb-systemd-helper update-state mlbpf.service
fi
[ ! -x /etc/init.d/mlbpf ] || update-rc.d mlbpf defaults

# The package is of use even where its service cannot run, as in a container.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  deb-systemd-invoke restart mlbpf.service || true
elif [ -x /etc/init.d/mlbpf ]; then
  invoke-rc.d mlbpf restart || true
fi
