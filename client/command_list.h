/* All of memprofctl's commands, and the options that each takes. */
#pragma once

#include "client/command.h"

/* By name; ends with NULL. */
extern const struct command *const commands[];
/* What every command takes, before or after its name. */
extern const struct param_spec global_params[];

/* NULL if there is none. */
const struct command *command_find(const char *name);
/* The command's own options and its query's, each name once, and a zeroed one. The caller frees it; NULL when memory
 * is short. */
struct param_spec *command_specs(const struct command *command);
