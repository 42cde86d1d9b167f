/* The gauges at a moment are the sum of the reports that stand then. An instant is a partial of those that stood a
 * little earlier. It lists them, so a query reads only the blocks by which its own reports differ. */
#pragma once

#include "lib/store/aggregates/terms.h"
#include "lib/store/index/scan.h"

/* The term of a report that stands at a moment. */
struct term term_of_instant(int64_t catalog, int64_t report);
/* Adds such a term for each report that stands in the scan's range. */
bool plan_standing(struct scan *scan, term_list *terms, struct err *err);
/* Replaces simplified terms of that kind by the service's instants and their differences from those, where that leaves
 * fewer blocks to read. */
bool plan_instant(struct db *db, int64_t service, term_list *terms, struct err *err);
void instant_members_encode(const struct term *terms, size_t count, struct buf *out);
