/* The command that runs after each new snapshot. Its words are split as a shell would, but no shell runs. */
#pragma once

#include "lib/base/err.h"

#include <stdatomic.h>

bool hook_check(const char *command, struct err *err);
/* Runs the command with `path` as its last argument, and waits for it. It and its children are killed after
 * `timeout_ms`, or once *cancelled is set. */
bool hook_run(const char *command, const char *path, int64_t timeout_ms, const atomic_bool *cancelled, struct err *err);
