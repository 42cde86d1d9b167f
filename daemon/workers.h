/* Threads for whatever blocks. Each kind of work has its own, so that none waits behind another kind. Pools grow
 * when they need to. Thread: the loop's, unless a function says otherwise. */
#pragma once

#include "lib/base/err.h"

#include <stddef.h>
#include <uv.h>

enum pool_kind {
    POOL_DECODE,
    POOL_COMMIT,
    POOL_FILES,
    POOL_QUERY,
    POOL_FLEET,
    POOL_SNAPSHOT,
    POOL_UPKEEP,
    POOL_SCRAPE,
    POOL_METRICS,
    POOL_COUNT
};

/* Part of its owner's memory, which must last until `done` is called. It may then be used again. */
struct work_item {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* afterwards on the loop, never from inside a call of this header */
    void *context;
    struct work_item *next;
};

struct workers;

/* `cores` sizes the pools. The caller destroys *out even after a failure. */
bool workers_create(uv_loop_t *loop, size_t cores, struct workers **out, struct err *err);
/* After the loop has ended and its handles are closed. Accepts NULL. */
void workers_destroy(struct workers *workers);
/* Jobs of one kind start in order. The loop stays alive until they are done. */
void workers_submit(struct workers *workers, enum pool_kind kind, struct work_item *job);
/* Calls only `done`, soon. Thread: any; from another thread, the caller sees to it that the loop is still alive. */
void workers_post(struct workers *workers, struct work_item *job);
/* How many jobs have been submitted so far, and how many of them are not done. */
uint64_t workers_submitted(const struct workers *workers);
size_t workers_busy(const struct workers *workers);
