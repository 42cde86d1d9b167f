/* Who the host is, in one life of one process. */
#pragma once

#include "lib/base/names.h"
#include "lib/base/process.h"

#include <limits.h>

struct identity {
    char process[PROCESS_MAX_BYTES + 1]; /* HOST/PID/START */
    char host[HOST_NAME_MAX + 1];
    uint32_t pid, parent_pid;
    int64_t started_ms;
};

/* For a life that begins now, after an exec or a fork. It opens no file. */
void identity_init(struct identity *identity);
/* Makes the parent's identity that of its forked child. It asks the kernel for the pid alone. */
void identity_renew(struct identity *identity);
