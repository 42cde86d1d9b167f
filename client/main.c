/* memprofctl: reads the command line and runs one command. */
#include "client/command_list.h"
#include "client/help.h"
#include "lib/base/arguments.h"
#include "lib/base/file.h"

enum { EXIT_USAGE = 2 };

static void invocation_deinit(struct invocation *invocation) {
    params_deinit(&invocation->options);
    vec_deinit(&invocation->operands);
}

static bool read_arguments(char *const *argv, const struct command *command, const struct param_spec *specs,
                           struct invocation *invocation, struct err *err) {
    const struct param_spec *const lists[PARAM_LISTS] = {specs, global_params};
    bool options_ended = false;
    for (size_t at = 0; argv[at];) {
        if (options_ended || !argument_is_option(argv[at])) {
            if (!vec_push(&invocation->operands, argv[at]))
                return err_nomem(err);
            options_ended |= command->runs_operands;
            at++;
        } else if (strcmp(argv[at], "--") == 0) {
            options_ended = true;
            at++;
        } else if (!argument_read_option(argv, &at, lists, &invocation->options, err)) {
            return false;
        }
    }
    invocation->json = params_switch(&invocation->options, "json");
    return params_check(&invocation->options, lists, err);
}

static bool run_command(const struct command *command, char *const *argv, struct invocation *invocation,
                        struct err *err) {
    SCOPED(free_scoped) struct param_spec *specs = command_specs(command);
    if (!specs)
        return err_nomem(err);
    if (!read_arguments(argv, command, specs, invocation, err))
        return false;
    if (params_switch(&invocation->options, "help")) {
        help_print_command(command, specs, stdout);
        return true;
    }
    if (!command->operands && invocation->operands.len > 0)
        return err_set(err, ERR_USAGE, "%s takes options only, not \"%s\"", command->name, invocation->operands.at[0]);
    if (command->run)
        return command->run(command, invocation, err);
    json_auto_t *answer = NULL;
    return command_ask(command, invocation, NULL, NULL, &answer, err) &&
           command_print(command, invocation, answer, err);
}

/* *command is set once it is known. */
static bool run(char *const *argv, const struct command **command, struct err *err) {
    static const struct param_spec version_params[] = {{.name = "version"}, {0}};
    const struct param_spec *const lists[PARAM_LISTS] = {global_params, version_params};
    SCOPED(invocation_deinit) struct invocation invocation = {0};
    size_t at = 0;
    while (argv[at] && argument_is_option(argv[at]))
        if (!argument_read_option(argv, &at, lists, &invocation.options, err))
            return err_prefix(err, "before the command");
    if (params_switch(&invocation.options, "version")) {
        puts("memprofctl " MEMPROFD_VERSION);
        return true;
    }
    if (argv[at] && strcmp(argv[at], "help") == 0) {
        at++;
        if (!params_add(&invocation.options, "help", "", err))
            return false;
    }
    if (!argv[at]) {
        bool asked = params_switch(&invocation.options, "help");
        help_print_overview(asked ? stdout : stderr);
        return asked || err_set(err, ERR_USAGE, "no command was given");
    }
    *command = command_find(argv[at]);
    if (!*command)
        return err_set(err, ERR_USAGE, "unknown command \"%s\"", argv[at]);
    return run_command(*command, argv + at + 1, &invocation, err);
}

int main(int argc, char **argv) {
    const struct command *command = NULL;
    struct err err;
    fd_reserve_standard();
    setvbuf(stderr, NULL, _IOLBF, 0);
    if (run(argv + (argc > 0), &command, &err) && file_flush(stdout, "standard output", &err))
        return EXIT_SUCCESS;
    err_spell_offset(&err);
    command_say("%s", err.msg);
    if (err.cause != ERR_USAGE)
        return EXIT_FAILURE;
    fprintf(stderr, "See `memprofctl %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}
