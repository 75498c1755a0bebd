#!/bin/sh
set -e

# The group stays, because copies of a history may belong to it.
if [ "$1" = purge ]; then
  deb-systemd-helper purge mlbpf.service || true
  update-rc.d mlbpf remove
  rm -rf /var/lib/mlbpf /var/cache/mlbpf
fi
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
