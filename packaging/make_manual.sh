#!/usr/bin/env bash
# make_manual.sh MLBPF OUTPUT
# Writes the man page: mlbpf.1.in, with each command's --help in place of @commands@.
set -euo pipefail
mlbpf=$1 output=$2

# A help text is a summary, a usage line, and entries whose second column may be on its own line.
describe() {
  echo ".SS \"mlbpf ${1//-/\\-}\""
  "$mlbpf" "$1" --help | sed -E 's/\\/\\e/g; s/-/\\-/g
    /^(Positionals:|Options:|  \\-h,.*|)$/d
    1s/.*/\\\&&./
    s/^Usage: (.*)/.PP\n.B \1/
    s/^ {3,}/\\\&/
    s/^  ([^ ]+( [^ ]+)?) *$/.TP\n.B \1/
    s/^  ([^ ]+( [^ ]+)?) +/.TP\n.B \1\n\\\&/'
}

commands=$("$mlbpf" --help | awk '/^  [^ ]/ { print $1 }')
for command in $commands; do describe "$command"; done |
  sed -e "s/@version@/$("$mlbpf" --version)/" -e '/^@commands@$/{r /dev/stdin' -e 'd}' \
    "$(dirname "$0")/mlbpf.1.in" >"$output"
