/* An export by the daemon, whole or as subsets. */
#pragma once

#include "client/command.h"

/* For command.run of a command with the query "export", and with output_params and subset_params. */
bool daemon_export(const struct command *command, const struct invocation *invocation, struct err *err);
