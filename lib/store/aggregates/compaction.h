/* Makes the partials that speed up queries. It takes one window that is due at a time: first the whole service, and
 * then, if the window has ended, the processes, series and labels that have many reports in it. Each sum is planned
 * like a query's, so a window is made from the partials of those inside it. Then the window around it becomes due. */
#pragma once

#include "lib/store/db/writer.h"

upkeep_fn upkeep_compact;
/* Gives up the window in hand, which stays due. */
void compaction_abandon(struct store *store);
