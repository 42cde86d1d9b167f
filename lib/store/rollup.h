/* Builds the roll-ups of plan.h and the summaries of summary.h. Time is cut into cells at several levels, from a minute
 * through hours and days to eight days. A change asks for a chore on its minute, and a finished chore asks for one on
 * its parent. */
#pragma once

#include "lib/store/upkeep.h"

enum { ROLLUP_LEVELS = 6 };

int64_t rollup_cell_ms(unsigned level);

static inline int64_t rollup_cell_start(unsigned level, int64_t time_ms) {
    return time_floor(time_ms, rollup_cell_ms(level));
}

/* One look at a cell. */
struct chore {
    unsigned level;
    int64_t service, start_ms;
    /* The outcome. */
    bool finished;   /* if not, it ran out of its share of work */
    size_t profiles; /* that it looked at */
    int64_t wake_ms; /* when it should look again though nothing changes, or TIME_NONE */
};

bool rollup_tidy(struct upkeep *upkeep, struct chore *chore, struct err *err);

/* What follows runs inside a write transaction. */
bool rollup_ask_level(struct db *db, unsigned level, int64_t service, int64_t time_ms, int64_t due_ms, struct err *err);
/* Says that a profile of that time has come, gone or changed. No such change may go without it, as it
 * deletes the summaries of that time. */
bool rollup_ask(struct db *db, int64_t service, int64_t time_ms, int64_t now_ms, struct err *err);
/* Deletes the catalog's roll-ups of every cell that holds that time, and asks for new ones. */
bool rollup_drop(struct db *db, int64_t service, int64_t catalog, int64_t time_ms, int64_t now_ms, struct err *err);
