/* The reports of one process, in its own order: how long each one's in-use values stand, and which earlier one its
 * counters are measured from. Both follow from the set of reports alone, so they are worked out again around every
 * report that comes or goes. All of these run inside a write transaction. */
#pragma once

#include "lib/store/report.h"

/* The rank for a new chained report of the process. `sequence` may be DB_NONE. */
bool chain_rank(struct db *db, int64_t process, int64_t sequence, int64_t now_ms, int64_t *rank, struct err *err);
/* Links a chained profile that has just been stored with its block. */
bool chain_insert(struct db *db, int64_t profile, int64_t now_ms, struct err *err);
/* Links a whole process anew after reports were deleted from it. */
bool chain_repair(struct db *db, int64_t process, struct err *err);
/* Makes a profile folded or expired, and deletes whatever of it and of earlier ones no live report needs. */
bool chain_retire(struct db *db, int64_t profile, enum detail detail, int64_t now_ms, struct err *err);
/* Ends a retired profile's wait for a further report. */
bool chain_stop_waiting(struct db *db, int64_t profile, struct err *err);
