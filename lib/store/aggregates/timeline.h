/* Totals over all stacks, for each group of reports and each step of time, before their averages are taken. Timelines
 * add, but for their maximums: those of a sum are found only by a sweep over all the reports that stand. */
#pragma once

#include "lib/base/coder.h"
#include "lib/base/memory_pool.h"
#include "lib/store/db/chunk.h"

/* One step of one group. */
struct timeline_point {
    uint32_t group;
    field_set fields; /* that it has */
    int64_t start_ms;
    size_t at; /* in `numbers` */
};

/* The caller numbers the groups densely. */
struct timeline {
    int64_t step_ms;
    field_set gauges, counters, maximums;
    size_t gauge_count, sum_count;
    struct reservation *reservation;

    VEC(struct timeline_point) points;
    VEC(uint128_t) numbers;    /* of each point: its gauges times milliseconds, its counters, and its maximums */
    VEC(period_list) standing; /* by group: when any of its reports stood */
    VEC(uint64_t) spans;       /* the gauges that wait for the sweep */
    struct id_index index;
    uint32_t last_point;
};

/* `maximums` are gauges among the `fields`. The reservation may be NULL. */
void timeline_init(struct timeline *timeline, int64_t step_ms, field_set fields, field_set maximums,
                   struct reservation *reservation);
void timeline_deinit(struct timeline *timeline);

/* Adds what a report with its details counts for in the range. It is quickest if they come from the newest back. */
bool timeline_add_report(struct timeline *timeline, uint32_t group, const struct chunk_kind *kind,
                         const struct report *report, struct period range, struct err *err);
/* Puts the gauges that have been added into the points. A stretch of time must be swept at once, with all its reports.
 */
bool timeline_sweep(struct timeline *timeline, struct err *err);
/* A sweep holds all its reports in memory, so many are taken slice by slice. Moves *slice, which starts zeroed, on to
 * the next one for so many reports between those times. False after the last. */
enum { TIMELINE_SLICE_REPORTS = 1 << 19 };
bool timeline_next_slice(struct period *slice, int64_t first_ms, int64_t last_ms, uint64_t reports);

/* Gives a point's sums and maximums by their fields. */
void timeline_read_point(const struct timeline *timeline, const struct timeline_point *point,
                         uint128_t sums[static TOTAL_COUNT], uint64_t maximums[static TOTAL_COUNT]);

/* The form in which it is stored, and travels between daemons. */
void timeline_encode(struct timeline *timeline, struct coder *c);
/* Adds an encoded timeline, whose steps each lie within one of ours. Its group i becomes groups[i]. What does not meet
 * the range fails the coder. */
bool timeline_add_encoded(struct timeline *timeline, struct coder *c, const uint32_t *groups, size_t group_count,
                          struct period range, struct err *err);
