/* Hooks of the calls by which a process ends, or runs another program, without the handlers of exit(): _exit(),
 * quick_exit(), daemon() and the exec family. A library gets them by calling hooks_end_resolve(). */
#pragma once

#include "lib/runtime/common/environment.h"
#include "lib/runtime/common/hook.h"

enum ending { ENDING_EXIT, ENDING_EXEC };

/* For the library's constructor, as a forked child or a signal handler must not enter the loader. */
void hooks_end_resolve(void);

/* The library defines these three. They are called from any thread, from a signal handler, in a child of vfork() and
 * before the library has started. They allocate nothing, and keep errno. */

/* The process is about to end. Returns whether runtime_resume() is due if it goes on after all. */
bool runtime_end(enum ending ending);
void runtime_resume(void);
/* What to put back if the program runs itself again without it, or NULL. */
const struct kept_environment *runtime_environment(void);
