#!/bin/sh
### BEGIN INIT INFO
# Provides:          mlbpf
# Required-Start:    $local_fs $remote_fs
# Required-Stop:     $local_fs $remote_fs
# Should-Start:      $syslog
# Should-Stop:       $syslog
# Default-Start:     2 3 4 5
# Default-Stop:      0 1 6
# Short-Description: Memory leak detector
### END INIT INFO
# This uses only the options of start-stop-daemon that BusyBox has too.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
program="@program@"
pid_file=/run/mlbpf.pid

# A package that is removed but not purged leaves this script behind.
[ -x "$program" ] || { [ "$1" = status ] && exit 4; } || exit 0
# Under systemd, this hands the request to systemctl.
# shellcheck source=/dev/null
[ ! -r /lib/lsb/init-functions ] || . /lib/lsb/init-functions

# It is matched by name, because an upgrade replaces its file.
signal() { start-stop-daemon -K -q -p "$pid_file" -n mlbpf "$@"; }
running() { signal -t; }

check_config() { "$program" --all-pids --check-config "$@" >/dev/null || exit 6; }

start() {
  running && return
  # At boot a host or a group may not resolve yet, and the service waits for those itself.
  check_config --offline
  start-stop-daemon -S -q -b -m -p "$pid_file" -x "$program" -- --all-pids --syslog || exit 1
  sleep 1
  running && return
  echo "mlbpf did not start: see the system log, or run: mlbpf doctor" >&2
  exit 1
}

stop() {
  seconds=0
  signal -s TERM
  while running; do
    [ $((seconds += 1)) -le 90 ] || signal -s KILL
    sleep 1
  done
  rm -f "$pid_file"
}

case $1 in
  start) start ;;
  stop) stop ;;
  restart) check_config && stop && start ;;
  reload | force-reload)
    check_config
    signal -s HUP || { echo "mlbpf is not running" >&2 && exit 7; }
    ;;
  status)
    running || { echo "mlbpf is not running" && exit 3; }
    echo "mlbpf is running"
    ;;
  *) echo "usage: $0 start|stop|restart|reload|force-reload|status" >&2 && exit 2 ;;
esac
