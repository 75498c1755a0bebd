#!/usr/bin/env bash
# tidy.sh BUILD_DIR
# Runs clang-tidy on each file of the build's database and on the BPF programs. It needs only the
# generated sources to be built. A file that has passed is checked again when its command, one of
# the files that it reads or the configuration changes.
set -euo pipefail
build=$(realpath "$1")
cd "$(dirname "$0")/.."
mkdir -p "$build/tidy"

# A stamp lists the files that were read, and is dated from the start of the check.
has_passed() {
  local stamp=$1 inputs newer
  [[ -f $stamp ]] || return 1
  mapfile -t inputs <"$stamp"
  newer=$(find "${inputs[@]}" -newer "$stamp" 2>/dev/null) && [[ -z $newer ]]
}

check() {
  local file=$1 command=$2 stamp output flags=(-p "$build" --extra-arg=-Wno-unknown-warning-option)
  stamp=$build/tidy/$(md5sum <<<"$file $command" | cut -d ' ' -f 1)
  has_passed "$stamp" && return
  # The tests' targets use gcc's attributes and linker flags, and each is one file with all that its headers define.
  [[ $file == */tests/programs/* ]] &&
    flags+=(--extra-arg=-Wno-unknown-attributes --extra-arg=-Qunused-arguments
      --checks=-misc-definitions-in-headers)
  [[ $file == *.bpf.c ]] && flags=(-- -target bpf -mcpu=v3 -O2 -Wall -D__TARGET_ARCH_x86 "-I$PWD" \
    "-I/usr/include/$(gcc -print-multiarch)")
  touch "$stamp.start"
  output=$(clang-tidy --quiet --config-file=.clang-tidy "--extra-arg=-Wp,-MD,$stamp.d" "$file" \
    "${flags[@]}" 2>&1) || { echo "$output" && return 1; }
  # xargs reads the backslashes of a makefile's rule as they are meant.
  { sed '1s/^[^:]*://; s/\\$//' "$stamp.d" | xargs printf '%s\n' && printf '%s\n' .clang-tidy scripts/tidy.sh; } \
    >"$stamp.new" && touch -r "$stamp.start" "$stamp.new" && mv "$stamp.new" "$stamp"
  rm -f "$stamp".{d,start}
}

# Each file with its command. A folder or batch that is compiled as one is one file, and those come
# first because they take longest.
files() {
  jq -r 'unique_by(.file) | sort_by(.file | contains("/Unity/") | not)[] | .file, .command' \
    "$build/compile_commands.json"
  printf '%s\nbpf\n' "$PWD"/bpf/*.bpf.c
}

export -f check has_passed
export build
# shellcheck disable=SC2016  # The inner shell expands it.
files | xargs -d '\n' -n 2 -P "${JOBS:-$(nproc)}" bash -c 'check "$@"' check
