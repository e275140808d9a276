#compdef ptykeep
# Completes ptykeep in zsh, from a folder of $fpath or by `source`.
_ptykeep() {
    local -a lines values shown
    local line
    lines=("${(@f)$(command ptykeep completions zsh -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
    if [[ $lines[1] == files ]]; then
        compset -P '--[a-z-]#='
        _files
        return
    fi
    for line in "${(@)lines[2,-1]}"; do
        values+=("${line%%$'\t'*}")
        if [[ $line == *$'\t' ]]; then shown+=("$values[-1]"); else shown+=("${line/$'\t'/  -- }"); fi
    done
    compadd -l -d shown -a values
}
if [[ $funcstack[1] == _ptykeep ]]; then _ptykeep "$@"; else compdef _ptykeep ptykeep; fi
