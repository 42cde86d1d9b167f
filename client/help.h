/* What --help prints. */
#pragma once

#include "client/command.h"

void help_print_overview(FILE *out);
/* `specs` is command_specs()'s. */
void help_print_command(const struct command *command, const struct param_spec *specs, FILE *out);
