/* The kinds of work that store_maintain() does. Each runs under the upkeep lock, and either does a bounded amount and
 * sets `worked`, or lowers `next_ms` to when it will have some. */
#pragma once

#include "lib/store/internal.h"

struct upkeep {
    struct store *store;
    struct store_reader *reader;
    struct store_limits limits;
    int64_t now_ms, trusted_ms;
    bool worked;
    int64_t next_ms;
};

typedef bool upkeep_fn(struct upkeep *upkeep, struct err *err);
upkeep_fn upkeep_retention, upkeep_baselines, upkeep_sweep, upkeep_size, upkeep_fold, upkeep_shrink, upkeep_rollups;

/* Runs a transaction that may be lost, and moves the reader on past it. None of the reader's rows may be open. */
bool upkeep_write(struct upkeep *upkeep, write_fn *write, void *context, struct err *err);

/* Asks to be called again once the trusted clock shows that time. */
static inline void upkeep_wake_at(struct upkeep *upkeep, int64_t trusted_ms) {
    int64_t wait_ms = MAX(trusted_ms - upkeep->trusted_ms, 1);
    if (upkeep->trusted_ms != upkeep->now_ms)
        wait_ms = MIN(wait_ms, HOUR_MS); /* the doubt about the wall clock will end */
    upkeep->next_ms = time_sooner(upkeep->next_ms, upkeep->now_ms + wait_ms);
}
