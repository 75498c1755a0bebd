# shellcheck shell=bash
# Completion for bash. Commands, options and their values all come from `mlbpf --help`.

# Prints the first two columns of a help text's entries, as in "-o,--output FILE".
_mlbpf_entries() { "$@" --help 2>/dev/null | sed -nE 's/^  ([^ ]+( [^ ]+)?).*/\1/p'; }

_mlbpf() {
  local program=${1/#\~\//$HOME/} word=$2 previous=$3 command=${COMP_WORDS[1]}
  local before=" ${COMP_WORDS[*]:1:COMP_CWORD-1} " names value words=
  if [[ $before == *" -- "* ]]; then
    [[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return 0
  fi
  [[ $command == -* && $command != --connect ]] && command=--all-pids
  if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
    words="$(_mlbpf_entries "$program" | cut -d ' ' -f 1) --help --version"
  else
    while read -r names value; do
      if [[ $names == -* && ,$names, == *,"$previous",* && $value ]]; then
        words=
        [[ $value != *'|'* ]] || words=${value//|/ }
        break
      fi
      [[ $word == -* && $names == -* ]] && words+=" ${names//,/ }"
      [[ $word != -* && $previous == "$command" && $names == *'|'* ]] && words+=" ${names//|/ }"
    done < <(_mlbpf_entries "$program" "$command")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

# Where nothing is offered, bash completes file names.
complete -o default -F _mlbpf mlbpf
