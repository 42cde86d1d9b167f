/* Writes the file that lib/base/exit_file.h describes. */
#pragma once

#include "lib/runtime/agent/agent.h"

/* Appends agent->unsent to the file at `path`, which is as it was if that fails. For the host's thread, once the
 * agent's own are done. */
bool exit_file_write(const struct agent *agent, const char *path);
