/* Finds the terms of a sum. It covers as much of the range as it can with the partials of a scope that equals the
 * selection, then what is left with those of each series and each process, and the rest with the reports' own blocks.
 */
#pragma once

#include "lib/store/aggregates/terms.h"
#include "lib/store/index/scan.h"

enum scope_kind { SCOPE_NONE, SCOPE_SERVICE, SCOPE_LABEL };
/* Finds the scope that has just the scan's series and processes, if there is one. */
enum scope_kind scope_of_scan(struct partial_scope *scope, const struct scan *scan);

/* Adds the terms of the scan's reports in its range, of which only `fields` will be read. */
bool plan_selection(struct scan *scan, enum sum_kind kind, field_set fields, term_list *terms, struct err *err);
/* The same for a scan that selects just what is in the scope. */
bool plan_scope(struct scan *scan, const struct partial_scope *scope, enum sum_kind kind, term_list *terms,
                struct err *err);
