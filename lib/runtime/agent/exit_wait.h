/* How long a process that ends waits for the daemon. It waits only to learn which binaries to send, since a dump that
 * fits the socket's buffer arrives anyway. So once one process has waited in vain, the others are spared for a while.
 * They learn it from the time of an empty file in /dev/shm, as they need not be related. */
#pragma once

#include "lib/runtime/agent/agent.h"
#include "lib/runtime/agent/link.h"

enum exit_limit {
    LIMIT_READING, /* for the daemon to read anything */
    LIMIT_ANSWER,  /* for it to acknowledge the last dump */
    LIMIT_CHILD,   /* for everything, in a forked child: a server may have thousands, and may count them */
    LIMIT_COUNT
};

/* A zeroed one has not begun. */
struct exit_wait {
    int64_t start_ms;
    int64_t limits_ms[LIMIT_COUNT];
};

/* Begins the wait if need be, and tells how much of it is left; 0 once it is over. */
int64_t exit_wait_left_ms(struct exit_wait *wait, const struct agent *agent, const struct link *link);
