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

/* For a program that is about to confine itself. */

/* Tells the reader what that has cost. */
void life_note(enum table_flag flag);
/* Ends this life early. Afterwards no thread makes a system call for the sampler. */
void life_stop(void);
/* The tables' folder may be out of reach from now on. */
void life_expect_no_files(bool can_fork);
/* These needs (sandbox_calls.h) are no longer met, here and in the programs that this one runs. */
void life_forbid(unsigned needs);
