# Completes ptykeep in fish.
function __ptykeep_complete
    set -l before (commandline --current-process --cut-at-cursor --tokenize)
    set -l current (commandline --current-token --cut-at-cursor)
    set -e before[1]
    set -l lines (command ptykeep completions fish -- $before "$current" 2>/dev/null)
    if test "$lines[1]" = files
        __fish_complete_path "$current"
    else if set -q lines[2]
        printf '%s\n' $lines[2..-1]
    end
end
complete --command ptykeep --erase
complete --command ptykeep --no-files --arguments '(__ptykeep_complete)'
