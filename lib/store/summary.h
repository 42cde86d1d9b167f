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
    int64_t reach_ms; /* the end of the cell, or of the last report in it to stand */
    struct bytes bundles, recipes;
};

/* The data column: the length of the bundles as a varint, the bundles, the recipes, and XXH3-64 of all that. It leaves
 * reach_ms alone. */
bool summary_decode(struct bytes data, struct summary *out, struct err *err);
/* Works out the bundles of a cell, from the summaries and profiles inside it. */
bool summary_bundle(struct db *db, const struct cell *cell, struct buf *bundles, int64_t *reach_ms, struct err *err);
/* A number that changes whenever a profile of the cell does, for as long as the upkeep lock is held. */
bool summary_count_changes(struct db *db, const struct cell *cell, int64_t *out, struct err *err);

/* What follows runs inside a write transaction. */
bool summary_store(struct db *db, const struct cell *cell, const struct summary *summary, struct err *err);
/* Deletes the summaries of the cells that hold that time, from that level up. */
bool summary_drop(struct db *db, unsigned level, int64_t service, int64_t time_ms, struct err *err);
