/* What a summed profile was made from, and by which rules. */
#pragma once

#include "lib/base/process.h"
#include "lib/profile/profile.h"

/* A report's totals are those of its fields, and then its memory figures, which are gauges without stacks. A field_set
 * has a bit for each. `figure` is an enum memory_figure. */
#define TOTAL_OF_MEMORY(figure) (FIELD_COUNT + (unsigned)(figure))
enum { TOTAL_COUNT = TOTAL_OF_MEMORY(MEMORY_FIGURE_COUNT) };
#define TOTALS_MEMORY (FIELD_BIT(TOTAL_COUNT) - FIELD_BIT(FIELD_COUNT))
#define TOTALS_GAUGE (FIELDS_GAUGE | TOTALS_MEMORY)

#define FOR_EACH_TOTAL(name, set)                                                                                      \
    for (field_set name##_left = (set), name; name##_left && ((name) = (unsigned)__builtin_ctz(name##_left), true);    \
         name##_left &= name##_left - 1)

/* What a selection holds. */
struct coverage {
    uint64_t profiles, processes;
    int64_t first_ms, last_ms; /* TIME_NONE if there is nothing */
    field_set fields;          /* that any of them has, and the gauges of earlier reports that still stand */
    source_set sources;        /* likewise */
    int64_t moment_ms;         /* with no time range, the moment at which gauges are taken; else TIME_NONE */
    double standing;           /* processes whose in-use values count: at that moment, or on average over the range */
    bool coarse;               /* part of it is past keep-detail: it covers whole hours and knows no process */
};

/* Adds what other services or shards hold. The moment and `standing` are left as they are. */
static inline void coverage_add(struct coverage *coverage, const struct coverage *other) {
    if (!coverage->profiles || (other->profiles && other->first_ms < coverage->first_ms))
        coverage->first_ms = other->first_ms;
    if (!coverage->profiles || other->last_ms > coverage->last_ms)
        coverage->last_ms = other->last_ms;
    coverage->profiles += other->profiles;
    coverage->processes += other->processes;
    coverage->fields |= other->fields;
    coverage->sources |= other->sources;
    coverage->coarse |= other->coarse;
}

enum select_mode {
    SELECT_FOR_QUERY,    /* counters are differenced, and in-use is averaged over time */
    SELECT_FOR_COMPILER, /* MemProf sources alone; of a process with an agent, its last totals in the selection */
};
