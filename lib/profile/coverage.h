/* What a summed profile was made from, and by which rules. */
#pragma once

#include "lib/profile/profile.h"

/* What a selection holds. */
struct coverage {
    uint64_t profiles, processes;
    int64_t first_ms, last_ms; /* TIME_NONE if there is nothing */
    field_set fields;          /* that any of them has, and the in-use fields of earlier reports that still stand */
    source_set sources;        /* likewise */
    int64_t moment_ms;         /* with no time range, when the newest in-use report was made; else TIME_NONE */
    double standing;           /* processes whose in-use values count: at that moment, or on average over the range */
    bool coarse;               /* part of it is past keep-detail: it covers whole hours and knows no process */
};

enum select_mode {
    SELECT_FOR_QUERY,    /* counters are differenced, and in-use is averaged over time */
    SELECT_FOR_COMPILER, /* MemProf sources alone; of a process with an agent, its last totals in the selection */
};
