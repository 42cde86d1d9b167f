/* For the commands whose query gives a file. */
#pragma once

#include "client/command.h"
#include "lib/local/output.h"

/* A command's `run`: writes the file where -o leads, and then shows the answer unless that is standard output. */
bool download_run(const struct command *command, const struct invocation *invocation, struct err *err);
