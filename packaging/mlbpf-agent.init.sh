#!/bin/sh
# Starts and stops mlbpf-agent under BusyBox's init. Install it as /etc/init.d/S20mlbpf-agent.
# /etc/default/mlbpf-agent may set OPTIONS, as in:
#   OPTIONS="--listen 0.0.0.0:7464 --plain-http --token-file /etc/mlbpf-token"
PATH=/usr/sbin:/usr/bin:/sbin:/bin
program=/usr/bin/mlbpf-agent
pid_file=/run/mlbpf-agent.pid
OPTIONS="-o /tmp/mlbpf.capture"
# shellcheck source=/dev/null
[ ! -r /etc/default/mlbpf-agent ] || . /etc/default/mlbpf-agent

signal() { start-stop-daemon -K -q -p "$pid_file" -n mlbpf-agent "$@"; }
running() { signal -t; }

start() {
  running && return
  # shellcheck disable=SC2086  # OPTIONS holds several words
  start-stop-daemon -S -q -b -m -p "$pid_file" -x "$program" -- --all-pids --syslog $OPTIONS || exit 1
  sleep 1
  running && return
  echo "mlbpf-agent did not start: see the system log, or run: mlbpf-agent doctor" >&2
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
  restart) stop && start ;;
  status)
    running || { echo "mlbpf-agent is not running" && exit 3; }
    echo "mlbpf-agent is running"
    ;;
  *) echo "usage: $0 start|stop|restart|status" >&2 && exit 2 ;;
esac
