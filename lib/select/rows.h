/* What listings say of a profile and of a process. */
#pragma once

#include "lib/base/names.h"
#include "lib/profile/coverage.h"

enum { SORT_KEY_PARTS = 6 };

struct profile_row {
    int64_t id;
    const char *service, *process;
    const struct label *labels;
    size_t label_count;
    int64_t time_ms;
    bool has_sequence, peak;
    uint64_t sequence, position;
    enum source source;
    enum process_end end; /* unless END_NONE, its process ended with it or after it */
    uint64_t stacks, dump_bytes, stored_bytes;
    field_set fields;                  /* with its memory figures */
    uint64_t totals[TOTAL_COUNT];      /* as reported, so counters are not differenced */
    uint64_t sort_key[SORT_KEY_PARTS]; /* in its listing the highest comes first; it is the same in every store */
};

/* What the selected reports of one process come to. */
struct process_totals {
    uint64_t profiles;
    int64_t first_ms, last_ms;
    source_set sources;
    uint64_t highest_inuse_bytes, highest_resident_bytes; /* peaks included */
};

struct process_row {
    struct process_totals totals;
    struct profile_row last; /* its newest selected report, which names it and has its `end` */
    struct process_facts facts;
    uint64_t dropped;
    int64_t stands_until_ms; /* when that report ceases to stand; a process that has no `end` is stale from then on */
    bool declares_interval;  /* so that its silence means that it has vanished */
};
