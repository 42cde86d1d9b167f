/* Finds a function whose name is known but for a prefix, in the symbol tables of the files that the host has loaded. */
#pragma once

#include <stdbool.h>

/* Calls `accept` with each PREFIXname whose file also defines PREFIXcompanion, until it is true. The companion keeps
 * another function with a like name from being called. */
bool prefixed_function_find(const char *name, const char *companion, bool (*accept)(void *function, void *context),
                            void *context);
