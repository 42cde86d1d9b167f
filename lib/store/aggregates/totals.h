/* Fills a timeline from the store. A partial of the kind SUM_TOTALS is the timeline of one scope with one window as its
 * only step, and spares a chart that window's reports. Its data is the encoded timeline, and then XXH3-64 of that. */
#pragma once

#include "lib/store/aggregates/partials.h"
#include "lib/store/aggregates/timeline.h"
#include "lib/store/index/scan.h"

/* Adds the scope's longest partials that lie in the scan's range and within a step, and lists their time in *covered.
 * The group must have no other reports than the scope's, unless the timeline has no maximums. */
bool totals_add_stored(struct timeline *timeline, uint32_t group, struct scan *scan, const struct partial_scope *scope,
                       period_list *covered, struct err *err);
/* Adds the chunk's reports for the rest of the scan's range. */
bool totals_add_chunk(struct timeline *timeline, uint32_t group, struct scan *scan, struct chunk *chunk,
                      const period_list *covered, struct err *err);
/* Both, for all that the scan selects. That is the scope, unless this is NULL. */
bool totals_add_scan(struct timeline *timeline, uint32_t group, struct scan *scan, const struct partial_scope *scope,
                     struct err *err);

/* Makes the data of the scope's partial for the scan's range, which is a window with about so many reports. It
 * makes none if the window turns out empty, as only the removal of a report deletes a partial. */
bool totals_compact(struct scan *scan, const struct partial_scope *scope, field_set fields, uint64_t reports,
                    struct buf *out, struct err *err);
/* Reads the data of such a partial into the group. */
bool totals_decode(struct timeline *timeline, uint32_t group, struct period window, struct bytes data, struct err *err);
