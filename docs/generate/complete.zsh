# _PROGRAM_tables COMMAND, or '' for the program itself, fills in what may be typed.

_PROGRAM_services() {
    local -a connection names expl
    local option value
    for option in --socket --server --token-file --ca-file; do
        value=${opt_args[$option]:-$early_options[$option]}
        [[ -z $value ]] || connection+=($option ${${(Q)value}/#\~\//$HOME/})
    done
    names=(${(f)"$(${(Q)program} $connection services --names 2>/dev/null)"})
    _wanted services expl service compadd -a names
}

_PROGRAM() {
    local curcontext=$curcontext program=$words[1] state state_descr line
    local -a specs subcommands
    local -A opt_args early_options
    _PROGRAM_tables ''
    if (( ! $#subcommands )); then
        _arguments $specs
        return
    fi
    _arguments -C -A '-*' $specs '1:command:->command' '*::argument:->arguments' && return
    early_options=("${(@kv)opt_args}")
    if [[ $state == command || ( $state == arguments && $words[1] == help ) ]]; then
        _describe command subcommands
    elif [[ $state == arguments ]]; then
        _PROGRAM_tables $words[1]
        _arguments -S $specs
    else
        return 1
    fi
}

_PROGRAM "$@"
