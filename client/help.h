/* What --help prints. */
#pragma once

#include "client/command.h"

#define HELP_PURPOSE "Sends heap profiles to memprofd, asks about them, and exports them for clang and pprof."
#define HELP_EXAMPLE                                                                                                   \
    "memprofctl push --service shop --binary ./shop memprof.profraw.*\n"                                               \
    "memprofctl top --service shop\n"                                                                                  \
    "memprofctl export --service shop -o shop.memprof"

/* By enum command_group; ends with NULL. */
extern const char *const help_group_titles[];

void help_print_overview(FILE *out);
/* `specs` is command_specs()'s. */
void help_print_command(const struct command *command, const struct param_spec *specs, FILE *out);
