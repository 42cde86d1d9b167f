/* A process's command line, as everyone who may ask the daemon gets to see it. It allocates nothing. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/process.h"

/* More is read than is shown, so that a URL is not cut between its password and the `@` that gives that away. */
enum { COMMAND_READ_BYTES = 2 * COMMAND_MAX_BYTES };

/* Joins arguments that NULs separate, and puts *** for what looks like a secret. An argument may itself be a command
 * line, as for `sh -c`, so the result can go through this again. */
void command_line_show(struct bytes arguments, char out[static COMMAND_MAX_BYTES + 1]);
