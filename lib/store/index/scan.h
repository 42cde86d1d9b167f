/* The one walk over chunks that every answer starts from. It resolves a selection to series, processes and a range,
 * service by service, and leaves out what tombstones hide. It reads no block. */
#pragma once

#include "lib/store/db/chunk.h"
#include "lib/store/index/series.h"
#include "lib/store/index/service.h"

/* A selection as it applies to one service. */
struct filter {
    const struct selection *selection;
    struct period range; /* in whole hours where the detail is gone */
    struct series_filter series;
    int64_t catalog; /* 0: any */
    bool by_process; /* it has only these processes, and nothing that is past keep-detail */
    struct key_set processes;
};

/* One that has yet to be purged. */
struct tombstone {
    int64_t id, through;
    bool expires;
    struct selection selection;
    struct filter filter;
};

struct scan {
    struct db *db;
    struct service service;
    struct filter filter;
    VEC(struct tombstone *) tombstones;
    int64_t only_series; /* if set before scan_init(), no other is asked about, which spares reading postings */
    bool peaks;          /* visit their chunks too */
    bool opens;          /* the visitor will open most chunks, so their data is read along with them */
    bool coarse;         /* the range was widened, or the walk has met a report in it that is past keep-detail */
    struct buf room;
};

/* *scan starts zeroed but for its options, and the caller ends it even after a failure. */
bool scan_init(struct scan *scan, struct db *db, int64_t service, const struct selection *selection, struct err *err);
void scan_deinit(struct scan *scan);

typedef bool scan_fn(void *context, struct scan *scan, struct err *err);
/* Visits a scan of each service of the selection, by name. */
bool scan_services(struct db *db, const struct selection *selection, scan_fn *visit, void *context, struct err *err);

/* The chunk lasts for the visit. It has only selected reports, but for their times, which the visitor must hold against
 * the range. A report that is selected by its id stands for a millisecond, has no base, and is no peak. */
typedef bool chunk_fn(void *context, struct scan *scan, struct chunk *chunk, struct err *err);
/* Visits the chunks that lie or stand in the filter's range. A visitor must not walk in the same way itself. */
bool scan_chunks(struct scan *scan, chunk_fn *visit, void *context, struct err *err);
bool scan_chunks_of_process(struct scan *scan, int64_t process, chunk_fn *visit, void *context, struct err *err);

enum scan_option { SCAN_PEAKS = 1, SCAN_OPENS = 2 };
/* The same for all services of a selection. */
bool scan_selection(struct db *db, const struct selection *selection, unsigned options, chunk_fn *visit, void *context,
                    struct err *err);

/* For a visitor: makes the reports that lie or stand in the range readable. */
static inline bool scan_open(struct scan *scan, struct chunk *chunk, struct err *err) {
    return chunk_open(scan->db, chunk, scan->filter.range, &scan->room, err);
}

/* For a visitor: summarizes the reports whose time is in the range. It opens the chunk only if the range cuts it. */
bool scan_summarize(struct scan *scan, struct chunk *chunk, struct chunk_summary *out, struct err *err);

bool tombstone_hides(const struct tombstone *tombstone, int64_t process, const struct chunk_kind *kind,
                     const struct report *report);
bool scan_hides(const struct scan *scan, int64_t process, const struct chunk_kind *kind, const struct report *report);
/* Whether a report that a tombstone hides may lie or stand in the period. */
bool scan_may_hide(const struct scan *scan, struct period period);
/* Whether it selects reports of that source and catalog. */
bool filter_has_kind(const struct filter *filter, const struct chunk_kind *kind);

/* The series with a report that still stands, or that has no gauges, is only minutes old and did not end its process.
 */
bool scan_count_active_series(struct db *db, int64_t now_ms, uint64_t *out, struct err *err);
