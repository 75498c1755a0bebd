#!/bin/sh
set -e
# During an upgrade the old service runs until the new one is in place.
[ "$1" = remove ] || exit 0

if [ -d /run/systemd/system ]; then
  deb-systemd-invoke stop mlbpf.service || true
elif [ -x /etc/init.d/mlbpf ]; then
  invoke-rc.d mlbpf stop || true
fi
