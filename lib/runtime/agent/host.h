/* The lives of the host process. One ends with its last report, and any next one reports only what is allocated from
 * then on. These may be called from any of the host's threads and from a signal handler, and they keep errno. */
#pragma once

#include "lib/runtime/common/environment.h"

/* Ends the life, if this process has one, and tells whether this call did. */
bool host_end_life(void);
/* Whether the life would be missed if it ended without a report: it has reported, or has children that rely on it. */
bool host_owes_report(void);
/* Whether the process has the agent's threads, and one other. */
bool host_is_single_threaded(void);
/* After host_end_life(): waits until the kernel has forgotten the agent's threads. */
bool host_await_threads(void);
/* After host_end_life(), if the process goes on. */
void host_begin_next_life(void);
/* NULL unless this is a forked child of a program that reports. */
const struct kept_environment *host_parents_environment(void);
