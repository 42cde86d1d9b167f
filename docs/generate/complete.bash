# shellcheck shell=bash
# It needs the bash-completion package. _PROGRAM_tables COMMAND, or '' for the program itself, fills in what may be typed.

# Names are other people's text, so they are quoted and never expanded.
_PROGRAM_services() {
    local name typed=${cur//\\/}
    [[ $cur != [\"\']* ]] || typed=${cur:1}
    while IFS= read -r name; do
        [[ $name == "$typed"* ]] && COMPREPLY+=("$name")
    done < <("${words[0]}" "${connection[@]}" services --names 2>/dev/null)
    compopt -o filenames
}

_PROGRAM_offer() {
    case $1 in
    @files) _filedir ;;
    @folders) _filedir -d ;;
    @services) _PROGRAM_services ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur") ;;
    esac
    [[ ${COMPREPLY[*]} != *: ]] || compopt -o nospace
}

_PROGRAM() {
    local cur prev words cword split=false
    _init_completion -s -n : || return
    local commands='' command='' operands='' verbs='' options=() connection=() i word
    local -A values=()
    _PROGRAM_tables ''
    for ((i = 1; i < cword; i++)); do
        word=${words[i]}
        case $word in
        --socket | --server | --token-file | --ca-file) connection+=("$word" "${words[i + 1]/#\~\//$HOME/}") ;;
        --socket=* | --server=* | --token-file=* | --ca-file=*) connection+=("$word") ;;
        esac
        if [[ $word == -?* ]]; then
            [[ ${values[$word]+set} ]] && ((i++))
        elif [[ $command ]]; then
            verbs=
        elif [[ $word != help ]]; then
            command=$word
            _PROGRAM_tables "$command"
        fi
    done

    if [[ $prev == -?* && ${values[$prev]+set} ]]; then
        _PROGRAM_offer "${values[$prev]}"
    elif $split; then
        return
    elif [[ $cur != -* && ! $command && $commands ]]; then
        _PROGRAM_offer "$commands"
    elif [[ $cur != -* && $verbs$operands ]]; then
        _PROGRAM_offer "${verbs:-$operands}"
    else
        _PROGRAM_offer "${options[*]}"
    fi
}

complete -F _PROGRAM PROGRAM
