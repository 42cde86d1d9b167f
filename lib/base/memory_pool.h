/* Memory that threads share by waiting their turn. The oldest reservation is not counted and never waits, so a task of
 * any size ends, and all reservations together come to at most the limit plus the oldest. Thread: any. */
#pragma once

#include "lib/base/err.h"

#include <pthread.h>
#include <stdatomic.h>

struct memory_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t limit_bytes, reserved_bytes;
    struct reservation *oldest;
};

#define MEMORY_POOL_INIT {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

/* One task's part. It starts with `pool` and, unless that is NULL, `cancelled` set, and the rest zeroed. */
struct reservation {
    struct memory_pool *pool;
    const atomic_bool *cancelled;
    uint64_t bytes;
    struct reservation *younger;
};

void memory_pool_set_limit(struct memory_pool *pool, uint64_t limit_bytes);
/* Waits until the reservation can be at least `bytes`, or fails with ERR_CANCELLED. A NULL reservation has no limit. */
bool reservation_grow(struct reservation *reservation, uint64_t bytes, struct err *err);
void reservation_release(struct reservation *reservation);
