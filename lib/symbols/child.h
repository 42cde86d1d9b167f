/* Runs one of the programs that are installed with ours, and takes its output. Thread: any; the call blocks. */
#pragma once

#include "lib/base/buf.h"

#include <stdatomic.h>

/* A child that fails prints its message, and exits with this plus its enum err_cause. */
enum { CHILD_STATUS_BASE = 64 };

struct child {
    const char *const *argv; /* the program's bare name first, and NULL last */
    struct bytes input;      /* its standard input, which is a regular file */
    int64_t timeout_ms;
    uint64_t max_output_bytes;
    const atomic_bool *cancelled; /* may be NULL */
};

/* Fails with ERR_LIMIT if the child ran out of time or memory, with ERR_MALFORMED if it crashed, and else with the
 * child's own error. *output starts empty, and the caller ends it even after a failure. */
bool child_run(const struct child *child, struct buf *output, struct err *err);

/* For the child's main(): ties its life to its parent's. */
void child_begin(void);
_Noreturn void child_fail(const struct err *err);
