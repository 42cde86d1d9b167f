/* A summary lets an answer pass over a whole cell of time without visiting its profiles. It has their bundles, and the
 * recipes for their sums. Unlike a roll-up it is believed as it stands, so it must go in the same transaction as
 * anything that it rests on: rollup_ask() sees to that for profiles, and whoever deletes a roll-up for those. */
#pragma once

#include "lib/store/recipe.h"

struct cell {
    int64_t service, start_ms;
    unsigned level;
};

/* It borrows its bytes. */
struct summary {
    struct bytes bundles, recipes;
};

/* The data column: the length of the bundles as a varint, the bundles, the recipes, and XXH3-64 of all that. */
bool summary_decode(struct bytes data, struct summary *out, struct err *err);

/* A summary in the making. A zeroed one can be ended. */
struct summary_draft {
    struct cell cell;
    int64_t changes;  /* that the cell had seen when it was read */
    int64_t reach_ms; /* the end of the cell, or of the last report in it to stand */
    struct buf bundles;
    struct recipe_writer recipes; /* for the caller to fill, from the same view of the store */
};

/* Works out the bundles of a cell, from the summaries and profiles inside it. */
bool summary_draft_init(struct summary_draft *draft, struct db *db, struct cell cell, struct err *err);
void summary_draft_deinit(struct summary_draft *draft);

/* What follows runs inside a write transaction. */

/* The upkeep lock must have been held since the draft began. If a profile of the cell has changed meanwhile, it writes
 * nothing, and that profile's chore leads to another draft. */
bool summary_draft_store(struct summary_draft *draft, struct db *db, struct err *err);
/* Deletes the summaries of the cells that hold that time, from that level up. */
bool summary_drop(struct db *db, unsigned level, int64_t service, int64_t time_ms, struct err *err);
