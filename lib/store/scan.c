#include "lib/store/scan.h"

#define INDEXED "SELECT id, time_ms, series, source, from_ms, end_ms, catalog, process, fields, traits, detail, base"
#define WHOLE INDEXED ", rank, place, totals, counted"
#define IN_RANGE " WHERE service = ?1 AND time_ms >= ?2 AND time_ms < ?3 AND detail != 4"

enum column {
    AT_ID,
    AT_TIME,
    AT_SERIES,
    AT_SOURCE,
    AT_FROM,
    AT_END,
    AT_CATALOG,
    AT_PROCESS,
    AT_FIELDS,
    AT_TRAITS,
    AT_DETAIL,
    AT_BASE,
    AT_RANK,
    AT_PLACE,
    AT_TOTALS,
    AT_COUNTED,
};

struct scan {
    struct db *db;
    const struct selection *selection;
    enum scan_depth depth;
    report_fn *visit;
    void *context;
    bool coarse;
    struct key_set series_ids;
    VEC(struct scanned_series *) series;

    /* Of the current service. */
    int64_t service, since_ms, until_ms, process;
    int64_t cut_ms; /* where standing is cut off */
};

static void scan_deinit(struct scan *scan) {
    for (size_t i = 0; i < scan->series.len; i++)
        free(scan->series.at[i]);
    vec_deinit(&scan->series);
    key_set_deinit(&scan->series_ids);
}

static bool read_series(struct scan *scan, int64_t id, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(scan->db, err, "SELECT labels FROM series WHERE id = ?", DB_INT(id));
    struct label labels[LABELS_MAX];
    size_t count;
    if (!rows_need(&rows, "series", id))
        return false;
    struct bytes stored = rows_blob(&rows, 0);
    bool matches;
    if (!labels_decode(stored, labels, &count, err) ||
        !selection_match_labels(scan->selection, labels, count, &matches, err))
        return false;
    if (!matches)
        count = stored.len = 0;
    struct scanned_series *series = malloc(sizeof *series + (count * sizeof *labels) + stored.len);
    if (!series || !vec_push(&scan->series, series)) {
        free(series);
        return err_nomem(err);
    }
    *series = (struct scanned_series){(uint32_t)scan->series.len - 1, matches, count};
    stored.data = memcpy(series->labels + count, stored.data, stored.len);
    return labels_decode(stored, series->labels, &count, err);
}

static bool find_series(struct scan *scan, int64_t id, const struct scanned_series **out, struct err *err) {
    uint32_t number;
    if (!key_set_add(&scan->series_ids, (uint64_t)id, &number, err) ||
        (number == scan->series.len && !read_series(scan, id, err)))
        return false;
    *out = scan->series.at[number];
    return true;
}

static bool read_whole_row(const struct rows *rows, struct report *report, struct err *err) {
    struct totals counted;
    report->place = place_read(rows, AT_RANK);
    if (!totals_decode(rows_blob(rows, AT_TOTALS), &report->totals, err) ||
        (report->base && !totals_decode(rows_blob(rows, AT_COUNTED), &counted, err)))
        return false;
    FOR_EACH_FIELD (field, report->base ? FIELDS_SUMMED & ~FIELDS_INUSE : 0)
        report->totals.of[field] = counted.of[field];
    return true;
}

static bool visit_row(struct scan *scan, const struct rows *rows, struct report *report, struct err *err) {
    const struct selection *selection = scan->selection;
    if (!find_series(scan, rows_int(rows, AT_SERIES), &report->series, err))
        return false;
    if (!report->series->matches)
        return true;
    report->time_ms = rows_int(rows, AT_TIME);
    report->selected = report->time_ms >= scan->since_ms;
    report->from_ms = selection->profile_id ? report->time_ms : rows_int(rows, AT_FROM);
    report->end_ms = selection->profile_id ? report->time_ms + 1 : rows_int(rows, AT_END);
    report->from_ms = MAX(report->from_ms, scan->since_ms);
    report->end_ms = MIN(report->end_ms, scan->cut_ms);
    if (!report->selected && report->from_ms >= report->end_ms)
        return true;
    int64_t source = rows_int(rows, AT_SOURCE);
    if (source < 0 || source >= SOURCE_COUNT)
        return err_damaged(err, "a profile has an unknown source");
    report->source = (enum source)source;
    report->process = rows_int(rows, AT_PROCESS);
    if ((selection->sources && !(selection->sources & SOURCE_BIT(source))) ||
        (selection->process && report->process != scan->process))
        return true;
    report->detail = (enum detail)rows_int(rows, AT_DETAIL);
    if (report->detail != DETAIL_FULL) {
        scan->coarse = true;
        if (selection->process || selection->profile_id)
            return true;
    }
    report->id = rows_int(rows, AT_ID);
    report->catalog = rows_int(rows, AT_CATALOG);
    report->fields = (field_set)rows_int(rows, AT_FIELDS) & FIELDS_ALL;
    report->traits = (unsigned)rows_int(rows, AT_TRAITS);
    int64_t base = rows_int(rows, AT_BASE);
    report->base = base == DB_NONE || selection->profile_id ? 0 : base;
    if (!(report->fields & FIELDS_INUSE))
        report->end_ms = report->from_ms;
    return (scan->depth == SCAN_INDEX_ONLY || read_whole_row(rows, report, err)) &&
           scan->visit(scan->context, report, err);
}

static struct rows rows_from(const struct scan *scan, int64_t from_ms, struct err *err) {
    const struct selection *selection = scan->selection;
    if (!selection->profile_id && !selection->process)
        return db_rows(scan->db, err,
                       scan->depth == SCAN_INDEX_ONLY ? INDEXED " FROM profile INDEXED BY profile_by_time" IN_RANGE
                                                      : WHOLE " FROM profile INDEXED BY profile_by_time" IN_RANGE,
                       DB_INT(scan->service), DB_INT(from_ms), DB_INT(scan->until_ms));
    return db_rows(scan->db, err,
                   selection->profile_id ? WHOLE " FROM profile NOT INDEXED" IN_RANGE " AND id = ?4"
                                         : WHOLE " FROM profile INDEXED BY profile_by_process" IN_RANGE
                                                 " AND process = ?4",
                   DB_INT(scan->service), DB_INT(from_ms), DB_INT(scan->until_ms),
                   DB_INT(selection->profile_id ? selection->profile_id : scan->process));
}

static bool visit_rows(struct scan *scan, int64_t from_ms, struct err *err) {
    struct report report = {.service = scan->service};
    SCOPED(rows_end) struct rows rows = rows_from(scan, from_ms, err);
    while (rows_next(&rows))
        if (!visit_row(scan, &rows, &report, err))
            return false;
    return rows_ok(&rows);
}

static bool scan_service(struct scan *scan, int64_t reach_ms, int64_t coarse_until_ms, struct err *err) {
    const struct selection *selection = scan->selection;
    scan->since_ms = MAX(selection->since_ms, 0);
    scan->until_ms = selection->until_ms == TIME_NONE ? INT64_MAX : MAX(selection->until_ms, 0);
    if (selection->process &&
        !db_int(scan->db, &scan->process, err, "SELECT id FROM process WHERE service = ? AND name = ?",
                DB_INT(scan->service), DB_TEXT(selection->process)))
        return false;
    if (selection->process && scan->process == DB_NONE)
        return true;
    if (!selection->process && !selection->profile_id && scan->since_ms < coarse_until_ms) {
        scan->since_ms = time_floor(scan->since_ms, HOUR_MS);
        if (scan->until_ms < coarse_until_ms)
            scan->until_ms = time_ceil(scan->until_ms, HOUR_MS);
        scan->coarse |= scan->since_ms != MAX(selection->since_ms, 0) ||
                        (selection->until_ms != TIME_NONE && scan->until_ms != selection->until_ms);
    }
    scan->cut_ms = scan->until_ms;
    return visit_rows(scan, scan->since_ms - reach_ms, err);
}

bool scan_reports(struct db *db, const struct selection *selection, enum scan_depth depth, report_fn *visit,
                  void *context, bool *coarse, struct err *err) {
    SCOPED(scan_deinit) struct scan scan = {
        .db = db, .selection = selection, .depth = depth, .visit = visit, .context = context};
    SCOPED(rows_end) struct rows services =
        selection->service ? db_rows(db, err, "SELECT id, reach_ms, coarse_until_ms FROM service WHERE name = ?",
                                     DB_TEXT(selection->service))
                           : db_rows(db, err, "SELECT id, reach_ms, coarse_until_ms FROM service");
    while (rows_next(&services)) {
        scan.service = rows_int(&services, 0);
        if (!db_go_on(db, err) || !scan_service(&scan, rows_int(&services, 1), rows_int(&services, 2), err))
            return false;
    }
    if (coarse)
        *coarse = scan.coarse;
    return rows_ok(&services);
}

bool scan_period(struct db *db, int64_t service, int64_t since_ms, int64_t until_ms, report_fn *visit, void *context,
                 struct err *err) {
    static const struct selection everything = SELECTION_INIT;
    SCOPED(scan_deinit) struct scan scan = {.db = db, .selection = &everything, .visit = visit, .context = context};
    scan.service = service;
    scan.since_ms = since_ms;
    scan.until_ms = until_ms;
    scan.cut_ms = INT64_MAX;
    return visit_rows(&scan, since_ms, err);
}
