/* A partial is a stored sum by stack, over the reports of one scope in one period. It has a row for each catalog,
 * source and set of fields among them. There are two ways in which one comes about:
 *
 * - Compaction makes one for a window of time, as a cache. It has the reports up to a stated id, so a new report leaves
 *   it valid, and is added from its own block. A change to an older report deletes it.
 * - Downsampling makes one for a series and an hour, and then drops the blocks of those reports.
 *
 * Whatever writes here runs inside a write transaction. */
#pragma once

#include "lib/store/db/chunk.h"
#include "lib/store/index/service.h"

/* The numbers are stored. */
enum sum_kind {
    SUM_COUNTED,  /* all but the gauges, of the reports whose time is in the period */
    SUM_WEIGHTED, /* the gauges, times the milliseconds for which they stood in it */
    SUM_FINAL,    /* like the first, but only REPORT_FINAL, and whole */
    SUM_INSTANT,  /* the gauges of the reports that it lists, which stood at its end; it serves moments near that */
    SUM_TOTALS,   /* not by stack, but what a chart needs; see totals.h. Any change in the period deletes it */
    SUM_KINDS
};

/* Of a sum by stack. */
static inline field_set sum_fields(enum sum_kind kind) {
    return kind == SUM_WEIGHTED || kind == SUM_INSTANT ? FIELDS_GAUGE : FIELDS_ALL & ~FIELDS_GAUGE;
}

/* The name of a set of reports. */
struct partial_scope {
    char s[LABEL_KEY_MAX_BYTES + LABEL_VALUE_MAX_BYTES + 32];
};

void scope_of_service(struct partial_scope *scope, int64_t service);
void scope_of_label(struct partial_scope *scope, int64_t service, const char *key, const char *value);
/* If `process` is not 0, only its part of the series. */
void scope_of_series(struct partial_scope *scope, int64_t series, int64_t process);
/* Whether any value of that key has a partial. */
bool partials_have_key(struct db *db, int64_t service, const char *key, bool *out, struct err *err);

struct partial_row {
    const char *scope;
    enum sum_kind kind;
    struct period period;
    int64_t hour_ms; /* TIME_NONE unless it comes from downsampling */
    int64_t through;
    int64_t catalog; /* DB_NONE: the service's partial of this period serves, if it has no later report */
    enum source source;
    field_set fields;
    bool short_lived;
    struct bytes members, data;
};

bool partial_insert(struct db *db, const struct partial_row *row, struct err *err);

/* Windows nest, from a minute through hours and days to eight days. */
enum { WINDOW_LEVELS = 6 };
struct period window_at(unsigned level, int64_t time_ms);
/* Asks compaction to look at the window by then. */
bool window_mark_due(struct db *db, int64_t service, unsigned level, int64_t time_ms, int64_t due_ms, struct err *err);
/* When a window is worth a look, after a change to it: once it has ended and late reports have had their time. */
int64_t window_due_ms(const struct service *service, struct period window, int64_t now_ms);

bool partials_note_added(struct store *store, const struct service *service, const struct report *report,
                         int64_t now_ms, struct err *err);
/* Says that reports of the series and process have changed or gone, which makes each kind of sum stale in its period.
 * Compaction makes the deleted partials again. */
bool partials_invalidate(struct store *store, const struct service *service, int64_t series, int64_t process,
                         const struct period stale[static SUM_KINDS], int64_t now_ms, struct err *err);
/* Deletes what downsampling made of the reports of that kind and hour. */
bool partials_remove_downsampled(struct db *db, const struct chunk_kind *kind, int64_t time_ms, struct err *err);
