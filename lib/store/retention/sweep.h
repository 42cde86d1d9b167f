/* Deletes the stacks, locations and modules that no block uses any more, and catalogs and services that are empty. One
 * pass over the profiles, in steps, marks what all catalogs that are due still use. */
#pragma once

#include "lib/store/db/writer.h"

upkeep_fn upkeep_sweep;
void sweep_abandon(struct store *store);
/* Whether a sweep is due, or has only just begun. */
bool sweep_is_worth_waiting_for(struct upkeep *upkeep, bool *out, struct err *err);
