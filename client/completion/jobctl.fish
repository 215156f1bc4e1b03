# fish completion for jobctl, which works out the candidates itself.

function __jobctl_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    jobctl --complete $words[2..] "$typed" 2>/dev/null
    or __fish_complete_path "$typed"
end
complete -c jobctl -f -a '(__jobctl_complete)'
