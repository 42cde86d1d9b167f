/* Memory that threads share by waiting their turn. The oldest loan is not counted and never waits, so a task of any
 * size ends, and all loans together come to at most the limit plus the oldest. Thread: any. */
#pragma once

#include "lib/base/err.h"

#include <pthread.h>
#include <stdatomic.h>

struct allowance {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t limit_bytes, lent_bytes;
    struct loan *oldest;
};

#define ALLOWANCE_INIT {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

/* One task's part. It starts with `from` and, unless that is NULL, `cancelled` set, and the rest zeroed. */
struct loan {
    struct allowance *from;
    const atomic_bool *cancelled;
    uint64_t bytes;
    struct loan *younger;
};

void allowance_set_limit(struct allowance *allowance, uint64_t limit_bytes);
/* Waits until the loan can be at least `bytes`, or fails with ERR_CANCELLED. A NULL loan has no limit. */
bool loan_raise(struct loan *loan, uint64_t bytes, struct err *err);
void loan_end(struct loan *loan);
