# shellcheck shell=bash
# bash completion for jobctl, which works out the candidates itself.

_jobctl() {
    local words=() rest=${COMP_LINE:0:COMP_POINT} word candidates candidate
    # bash also splits at = and :, so pieces with no blank between them are joined again.
    for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
        if [[ $rest == [[:space:]]* || ${#words[@]} == 0 ]]; then words+=("$word"); else words[-1]+=$word; fi
        rest=${rest#*"$word"}
    done
    if [[ $rest == [[:space:]]* ]]; then words+=("${rest#"${rest%%[![:space:]]*}"}"); else words[-1]+=$rest; fi

    COMPREPLY=()
    if ! candidates=$(jobctl --complete "${words[@]:1}" 2>/dev/null); then
        compopt -o default
        return
    fi
    local kept=${words[-1]%"$2"}
    while IFS=$'\t' read -r candidate _; do
        [[ -z $candidate ]] || COMPREPLY+=("${candidate#"$kept"}")
    done <<<"$candidates"
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}
complete -F _jobctl jobctl
