/* The one walk over the profile table that every answer starts from. It reads no block. */
#pragma once

#include "lib/store/internal.h"
#include "lib/store/report.h"

struct scanned_series {
    uint32_t number; /* dense within one scan */
    bool matches;
    size_t label_count;
    struct label labels[];
};

/* The key, a NUL and the value, which lie in that order in a scanned series. */
static inline struct bytes scanned_label_bytes(const struct label *label) {
    return (struct bytes){(const uint8_t *)label->key, (size_t)(label->value - label->key) + strlen(label->value)};
}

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

    /* With SCAN_WHOLE_ROWS. */
    struct place place;
    struct totals totals; /* the counted ones, and the in-use ones as reported */
};

enum scan_depth { SCAN_INDEX_ONLY, SCAN_WHOLE_ROWS };

typedef bool report_fn(void *context, const struct report *report, struct err *err);
/* Visits the selection's reports, one service after another. Where detail is gone, the range grows to whole hours,
 * nothing is found by process or id, and *coarse is set; `coarse` may be NULL. */
bool scan_reports(struct db *db, const struct selection *selection, enum scan_depth depth, report_fn *visit,
                  void *context, bool *coarse, struct err *err);
/* Visits all of a service's reports from since_ms up to until_ms, each with the whole of its standing. */
bool scan_period(struct db *db, int64_t service, int64_t since_ms, int64_t until_ms, report_fn *visit, void *context,
                 struct err *err);

static inline bool report_is_dump(const struct report *report) {
    return report->detail != DETAIL_DIGEST;
}
