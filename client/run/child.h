/* The command that `run` starts. There is at most one. Signals that are sent to us are passed on to it, and it finds
 * its descriptors, signal mask and ignored signals as we did. */
#pragma once

#include "lib/base/err.h"

#include <stdnoreturn.h>

/* It gets our environment. If it cannot be executed it says why, and ends with a shell's 126 or 127. */
bool child_start(char *const *argv, struct err *err);
/* Waits until the descriptor, unless it is -1, is readable, the time has passed, or the command has ended. TIME_NONE
 * is no limit. False once it has ended. */
bool child_wait(int fd, int64_t delay_ms);
bool child_has_succeeded(void);
/* Ends us as it has ended, with the same status or by the same signal. */
noreturn void child_imitate_end(void);
