/* One life of a process: it begins with an exec or a fork, has a table of its own, and ends with an exit or an exec. */
#pragma once

#include "lib/base/sampler_table.h"

#include <stdbool.h>

/* Starts sampling into a private table, if it has not started. It takes none of libc's locks, so the first malloc()
 * may call it. Afterwards config.sample_bytes says whether the sampler is on. */
void life_start(void);
/* For the library's constructor: lets the reader have the table, and follows forks from now on. */
void life_publish(char *const *argv);
/* Turns the sampler off, saying why. */
void life_give_up(const char *why);

/* Runs the work under the sampler's lock, in this process's own table. Does nothing if the sampler is off. */
void life_run(void (*work)(void *context), void *context);
/* TABLE_RUNNING takes it back, for an exec that has failed. */
void life_end(enum table_end end);
