#compdef jobctl
# zsh completion for jobctl, which works out the candidates itself.

local answer line
local -a finished unfinished
if ! answer=$(jobctl --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null); then
    compset -P '--*='
    _files
    return
fi
for line in ${(f)answer}; do
    line=${${line/$'\t'/:}%:}
    if [[ ${line%%:*} == *= ]]; then unfinished+=("$line"); else finished+=("$line"); fi
done
_describe jobctl finished -- unfinished -S ''
