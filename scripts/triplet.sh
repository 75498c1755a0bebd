#!/usr/bin/env bash
# Prints the name of Debian's cross compiler for a board's architecture.
set -euo pipefail
case $1 in
  mipsel) echo mipsel-linux-gnu ;;
  mips64el) echo mips64el-linux-gnuabi64 ;;
  arm64) echo aarch64-linux-gnu ;;
  *) echo "'$1' is not one of: mipsel, mips64el, arm64" >&2 && exit 2 ;;
esac
