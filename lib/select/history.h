/* The reports of one process over time, for finding what grows. */
#pragma once

#include "lib/select/rows.h"
#include "lib/store/db/block.h"

#define FIELDS_HELD_BYTES (FIELD_BIT(FIELD_INUSE_BYTES) | FIELD_BIT(FIELD_MAPPED_BYTES))

/* A report with bytes in use or mapped. The one that is made as a process ends is left out of its history, since a
 * program may free everything on its way out. */
struct history_point {
    int64_t id, time_ms, catalog;
};

typedef VEC(struct history_point) history_points;

/* What the summaries of its chunks say of a history's reports with bytes in use or mapped. */
struct history_outline {
    uint64_t reports;
    int64_t first_ms, stood_ms;
};

/* The selected reports of one process, without peaks. It lasts for one visit. */
struct selected_history {
    const struct process_row *row;
    struct scan *scan;
    int64_t process;
    struct history_outline outline;
};

/* Replaces *out by all of its points, in the order of their times. */
bool history_list(const struct selected_history *history, history_points *out, struct err *err);
/* The newest point by that time, or one with the id 0. It reads only the chunk that has it. */
bool history_find(const struct selected_history *history, int64_t time_ms, struct history_point *out, struct err *err);
/* Reads a point's numbers by stack number. *block starts zeroed and can be used again; block_deinit() ends it. */
bool history_read_block(const struct selected_history *history, const struct history_point *point, field_set fields,
                        struct block *block, struct err *err);
