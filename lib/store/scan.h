/* The one walk over profiles and summaries that every answer starts from. It reads no block. */
#pragma once

#include "lib/store/bundle.h"
#include "lib/store/recipe.h"

/* A dump or a digest. Its pointers last until the scan ends. */
struct report {
    int64_t id, service, catalog, process, time_ms;
    const struct scanned_series *series;
    enum source source;
    field_set fields;
    unsigned traits;
    enum detail detail;
    int64_t base;            /* 0: none */
    bool selected;           /* its time is in the range; if not, it is an earlier one that still stands */
    int64_t from_ms, end_ms; /* the part of the range in which it stands; none unless from_ms < end_ms */
    int64_t run_ms;          /* where the run of time begins that no summary has cut short since */

    /* With SCAN_WHOLE_ROWS. */
    struct place place;
    struct totals totals; /* the counted ones, and the in-use ones as reported */
};

/* Whose a bundle is. It lasts for one visit. */
struct scan_origin {
    const char *service;
    const struct scanned_series *series;
};

enum scan_depth { SCAN_INDEX_ONLY, SCAN_WHOLE_ROWS };

typedef bool report_fn(void *context, const struct report *report, struct err *err);
typedef bool bundle_fn(void *context, const struct bundle *bundle, const struct scan_origin *origin, struct err *err);

#define SCAN_ANY_STEP INT64_MAX

/* Any of the functions may be NULL. */
struct scan_visitor {
    void *context;
    enum scan_depth depth; /* bundles, too, have totals only with whole rows */
    /* A summary takes the place of its reports if they lie and stand within the range, and its cell lies between two
     * multiples of this. 0: none does. */
    int64_t step_ms;
    bundle_fn *bundle; /* for summaries and reports alike */
    report_fn *report; /* for reports that no summary has replaced */
    addend_fn *addend; /* for the sums of those that one has, */
    field_set fields;  /* as far as they have these */
    bool exact;        /* the range does not grow to whole hours */
};

/* Visits the selection, one service after another by name. Where detail is gone, the range grows to whole hours,
 * nothing is found by process or id, and *coarse is set; `coarse` may be NULL. */
bool scan_selection(struct db *db, const struct selection *selection, const struct scan_visitor *visitor, bool *coarse,
                    struct err *err);
/* The same, for every report by itself. */
bool scan_reports(struct db *db, const struct selection *selection, enum scan_depth depth, report_fn *visit,
                  void *context, struct err *err);
/* Visits all of a service's reports from since_ms up to until_ms, each with the whole of its standing. */
bool scan_period(struct db *db, int64_t service, int64_t since_ms, int64_t until_ms, const struct scan_visitor *visitor,
                 struct err *err);

static inline bool report_is_dump(const struct report *report) {
    return report->detail != DETAIL_DIGEST;
}
