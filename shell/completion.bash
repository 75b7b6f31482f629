# Bash completion for kiln and kilnd. Commands, options and reductions come from their --help.
# shellcheck shell=bash

_kiln_help() {
    "$program" ${command:+"$command"} --help 2>/dev/null
}

# The first word of each line under the heading $1, or with a space as $2 all of them.
_kiln_listed() {
    _kiln_help | sed -n "/^$1/,/^\$/s/^  \\([a-z_$2]*\\).*/\\1/p"
}

_kiln_options() {
    _kiln_help | grep -E '^(Usage|  -)' | sed 's/\[-o /[--output /' | grep -oE -- '--[a-z][a-z-]*'
}

_kiln_takes_value() {
    [[ $1 == -o ]] || { [[ $1 == --[a-z]* && $1 != *=* ]] &&
        _kiln_help | grep -qE -- "$1( [A-Z]| +[0-9])"; }
}

_kiln_arrays() {
    "$program" ls ${socket:+--socket "$socket"} 2>/dev/null | awk -v at="$1" 'NR > 1 { print at $1 }'
}

# Prints what the last word may become. Where nothing fits, Bash completes a file's name.
_kiln_candidates() {
    local binding=${word%"${word#*=}"}
    case $option:$word in
    --device:* | :--device=*)
        compgen -W 'cpu cuda:0' -P "$binding"
        [[ $program == *kilnd ]] || echo "${binding}auto"
        ;;
    --group:* | :--group=*) compgen -g -P "$binding" ;;
    *:@* | *=@*) _kiln_arrays "$binding@" ;;
    :-*) _kiln_options ;;
    :*)
        case $command:$operands in
        :*) _kiln_listed Commands '' ;;
        reduce:0) _kiln_listed 'OP is' ' ' | tr ' ' '\n' ;;
        get:0 | rm:*) _kiln_arrays '' ;;
        esac
        ;;
    esac
}

_kiln() {
    local program=${1/#\~\//$HOME/} line=${COMP_LINE:0:COMP_POINT}
    local command='' option='' socket='' operands=0 word words candidate
    # Not COMP_WORDS, which is also split at = : and @.
    read -ra words <<<"${line% *}"
    for word in "${words[@]:1}"; do
        if [[ $option ]]; then
            [[ $option == --socket ]] && socket=$word
            option=
        elif [[ $word == --socket=* ]]; then
            socket=${word#*=}
        elif _kiln_takes_value "$word"; then
            option=$word
        elif [[ $word != --* && $command ]]; then
            operands=$((operands + 1))
        elif [[ $word != -* && $program != *kilnd ]]; then
            command=$word
        fi
    done

    word=${line##* }
    COMPREPLY=()
    # Bash replaces only $2, the word's last piece.
    while IFS= read -r candidate; do
        [[ $candidate == "$word"* ]] && COMPREPLY+=("${candidate:${#word}-${#2}}")
    done < <(_kiln_candidates | sort -u)
    return 0
}

complete -o default -F _kiln kiln kilnd
