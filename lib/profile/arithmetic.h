/* The rules of docs/arithmetic.md that the store and local sums share. */
#pragma once

#include "lib/base/times.h"
#include "lib/profile/profile.h"

/* How long a report stands unless something ends it sooner. interval_ms is the declared one, or 0. gap_ms is the time
 * since the report before it, or TIME_NONE. */
int64_t report_stands_ms(int64_t interval_ms, int64_t gap_ms);
/* Refuses a report's time that is too far ahead of our own clock. */
bool report_check_time(int64_t time_ms, int64_t now_ms, struct err *err);

/* Of two reports' times, the one at which an answer without a range is taken: the newer, unless only that one is in the
 * future. `held` may be TIME_NONE. */
static inline int64_t moment_choose(int64_t held_ms, int64_t offered_ms, int64_t now_ms) {
    if (held_ms != TIME_NONE && (held_ms > now_ms) != (offered_ms > now_ms))
        return held_ms > now_ms ? offered_ms : held_ms;
    return held_ms > offered_ms ? held_ms : offered_ms;
}

/* The counter that shows a reset. It is bytes, because an unsampled count of objects can fall when a large object joins
 * small ones. */
static inline enum field progress_field(field_set fields) {
    return fields & FIELD_BIT(FIELD_ALLOC_BYTES) ? FIELD_ALLOC_BYTES : FIELD_ALLOC_OBJECTS;
}

/* How that counter differs between two cumulative reports of a process. Start it zeroed. */
struct counter_change {
    uint64_t before, after;      /* the totals */
    uint64_t vanished, appeared; /* of the stacks that only one of them has */
    bool fell;                   /* in a stack that both have, by more than rounding explains */
};

/* Adds a stack's two values. One that a report lacks is 0. */
void counter_change_add(struct counter_change *change, uint64_t before, uint64_t after);
/* Whether the later report counts whole. `cut` says that either lacks some of its stacks. */
bool counter_was_reset(const struct counter_change *change, enum source source, bool cut);
/* What a stack counts for if there was no reset, and neither report is cut. `change` is that of the values' field. */
uint64_t counter_growth(const struct counter_change *change, uint64_t before, uint64_t after);
