/* The latest deletes, which outlast their tombstones. A collector that sends its spool again cannot know of them, so
 * each report that is resent is held against them. No other report is. */
#pragma once

#include "lib/store/db/db.h"
#include "lib/store/db/period.h"
#include "lib/store/index/selection.h"

/* `times` are those of the reports that go. Call it in the write transaction, while they are still there. */
bool deletions_add(struct db *db, const char *service, const struct selection *selection, struct period times,
                   struct err *err);
/* Whether one of them has selected a report with that envelope and time. */
bool deletions_cover(struct db *db, const struct envelope *envelope, int64_t time_ms, bool *covered, struct err *err);
