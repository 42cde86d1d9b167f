#include "lib/store/scan.h"

#include "lib/store/summary.h"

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
    const struct scan_visitor *visitor;
    bool coarse;
    struct series_cache series;
    struct bundle_room room;

    /* Of the current service. */
    const char *service_name;
    int64_t service, since_ms, until_ms, process;
    int64_t cut_ms; /* where standing is cut off */
};

static struct scan scan_of(struct db *db, const struct selection *selection, const struct scan_visitor *visitor) {
    return (struct scan){
        .db = db, .selection = selection, .visitor = visitor, .series = {.db = db, .selection = selection}};
}

static void scan_deinit(struct scan *scan) {
    series_cache_deinit(&scan->series);
    bundle_room_deinit(&scan->room);
}

static bool read_whole_row(const struct rows *rows, struct report *report, struct err *err) {
    struct totals counted;
    report->place = place_read(rows, AT_RANK);
    if (!totals_decode(rows_blob(rows, AT_TOTALS), &report->totals, err) ||
        (report->base && !totals_decode(rows_blob(rows, AT_COUNTED), &counted, err)))
        return false;
    FOR_EACH_FIELD (field, report->base ? FIELDS_TOTALED & ~FIELDS_INUSE : 0)
        report->totals.of[field] = counted.of[field];
    return true;
}

static bool visit_as_bundle(const struct scan *scan, const struct report *report, struct err *err) {
    const uint64_t *totals = report->totals.of;
    struct stand stand = {report->from_ms, report->end_ms, {totals[FIELD_INUSE_OBJECTS], totals[FIELD_INUSE_BYTES]}};
    bool stands = report_is_dump(report) && report->from_ms < report->end_ms;
    struct bundle bundle = {
        .series = report->series->id,
        .source = report->source,
        .fields = report->fields,
        .coarse = report->detail != DETAIL_FULL,
        .reach_ms = report->end_ms,
        .dumps = report->selected && report_is_dump(report),
        .first_ms = report->time_ms,
        .last_ms = report->time_ms,
        .counted = report->totals,
        .processes = &report->process,
        .process_count = report->selected && report->detail == DETAIL_FULL,
        .stands = &stand,
        .stand_count = stands,
        .stood_ms = stands ? (uint64_t)(report->end_ms - report->from_ms) : 0,
    };
    struct scan_origin origin = {scan->service_name, report->series};
    return scan->visitor->bundle(scan->visitor->context, &bundle, &origin, err);
}

static bool visit_row(struct scan *scan, const struct rows *rows, struct report *report, struct err *err) {
    const struct selection *selection = scan->selection;
    const struct scan_visitor *visitor = scan->visitor;
    if (!series_cache_find(&scan->series, rows_int(rows, AT_SERIES), &report->series, err))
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
    if (!selection_has_source(selection, report->source) || (selection->process && report->process != scan->process))
        return true;
    report->detail = (enum detail)rows_int(rows, AT_DETAIL);
    if (report->detail != DETAIL_FULL) {
        scan->coarse = true;
        if (selection->process || selection->profile_id)
            return true;
    }
    report->id = rows_int(rows, AT_ID);
    report->catalog = rows_int(rows, AT_CATALOG);
    report->fields = (field_set)rows_int(rows, AT_FIELDS) & FIELDS_STORED;
    report->traits = (unsigned)rows_int(rows, AT_TRAITS);
    int64_t base = rows_int(rows, AT_BASE);
    report->base = base == DB_NONE || selection->profile_id ? 0 : base;
    if (!(report->fields & FIELDS_INUSE))
        report->end_ms = report->from_ms;
    return (visitor->depth == SCAN_INDEX_ONLY || read_whole_row(rows, report, err)) &&
           (!visitor->bundle || visit_as_bundle(scan, report, err)) &&
           (!visitor->report || visitor->report(visitor->context, report, err));
}

static struct rows rows_between(const struct scan *scan, int64_t from_ms, int64_t until_ms, struct err *err) {
    const struct selection *selection = scan->selection;
    if (!selection->profile_id && !selection->process)
        return db_rows(scan->db, err,
                       scan->visitor->depth == SCAN_INDEX_ONLY
                           ? INDEXED " FROM profile INDEXED BY profile_by_time" IN_RANGE
                           : WHOLE " FROM profile INDEXED BY profile_by_time" IN_RANGE,
                       DB_INT(scan->service), DB_INT(from_ms), DB_INT(until_ms));
    return db_rows(scan->db, err,
                   selection->profile_id ? WHOLE " FROM profile NOT INDEXED" IN_RANGE " AND id = ?4"
                                         : WHOLE " FROM profile INDEXED BY profile_by_process" IN_RANGE
                                                 " AND process = ?4",
                   DB_INT(scan->service), DB_INT(from_ms), DB_INT(until_ms),
                   DB_INT(selection->profile_id ? selection->profile_id : scan->process));
}

static bool visit_rows(struct scan *scan, int64_t from_ms, int64_t until_ms, struct err *err) {
    struct report report = {.service = scan->service, .run_ms = from_ms};
    SCOPED(rows_end) struct rows rows = rows_between(scan, from_ms, until_ms, err);
    while (rows_next(&rows))
        if (!visit_row(scan, &rows, &report, err))
            return false;
    return rows_ok(&rows);
}

static bool visit_summary(struct scan *scan, struct bytes data, struct err *err) {
    const struct scan_visitor *visitor = scan->visitor;
    struct summary summary;
    if (!db_go_on(scan->db, err) || !summary_decode(data, &summary, err))
        return false;
    for (struct cursor c = cursor_over(summary.bundles); cursor_left(&c);) {
        struct scan_origin origin = {.service = scan->service_name};
        struct bundle bundle;
        if (!bundle_decode_next(&c, &scan->room, &bundle, err) ||
            !series_cache_find(&scan->series, bundle.series, &origin.series, err))
            return false;
        if (!origin.series->matches || !selection_has_source(scan->selection, bundle.source))
            continue;
        scan->coarse |= bundle.coarse;
        if (visitor->bundle && !visitor->bundle(visitor->context, &bundle, &origin, err))
            return false;
    }
    return !visitor->addend || !visitor->fields ||
           recipes_choose(summary.recipes, &scan->series, visitor->fields, visitor->addend, visitor->context, err);
}

/* The first and largest cell from that time on whose profiles need no visit: either its summary serves, or nothing in
 * it stands long enough to reach the range, and then it has no data. */
static struct rows next_summary(const struct scan *scan, int64_t from_ms, struct err *err) {
    return db_rows(scan->db, err,
                   "SELECT start_ms, end_ms, iif(reach_ms > ?3, data, NULL) FROM summary"
                   " WHERE service = ?1 AND start_ms >= ?2 AND start_ms < ?4 AND end_ms <= ?4"
                   " AND (reach_ms <= ?3 OR (start_ms >= ?3 AND reach_ms <= ?5 AND start_ms / ?6 = (end_ms - 1) / ?6))"
                   " ORDER BY start_ms, end_ms DESC",
                   DB_INT(scan->service), DB_INT(from_ms), DB_INT(scan->since_ms), DB_INT(scan->until_ms),
                   DB_INT(scan->cut_ms), DB_INT(scan->visitor->step_ms ? scan->visitor->step_ms : DB_NONE));
}

static bool visit_from(struct scan *scan, int64_t from_ms, struct err *err) {
    while (!scan->selection->process && !scan->selection->profile_id) {
        SCOPED(rows_end) struct rows rows = next_summary(scan, from_ms, err);
        if (!rows_next(&rows))
            return rows_ok(&rows) && visit_rows(scan, from_ms, scan->until_ms, err);
        int64_t start_ms = rows_int(&rows, 0);
        struct bytes data = rows_blob(&rows, 2);
        if (start_ms < from_ms || rows_int(&rows, 1) <= start_ms)
            return err_damaged(err, "the summaries are out of order");
        if (!visit_rows(scan, from_ms, start_ms, err) ||
            (start_ms >= scan->since_ms && !visit_summary(scan, data, err)))
            return false;
        from_ms = rows_int(&rows, 1);
    }
    return visit_rows(scan, from_ms, scan->until_ms, err);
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
    if (!scan->visitor->exact && !selection->process && !selection->profile_id && scan->since_ms < coarse_until_ms) {
        scan->since_ms = time_floor(scan->since_ms, HOUR_MS);
        if (scan->until_ms < coarse_until_ms)
            scan->until_ms = time_ceil(scan->until_ms, HOUR_MS);
        scan->coarse |= scan->since_ms != MAX(selection->since_ms, 0) ||
                        (selection->until_ms != TIME_NONE && scan->until_ms != selection->until_ms);
    }
    scan->cut_ms = scan->until_ms;
    return visit_from(scan, scan->since_ms - reach_ms, err);
}

bool scan_selection(struct db *db, const struct selection *selection, const struct scan_visitor *visitor, bool *coarse,
                    struct err *err) {
    SCOPED(scan_deinit) struct scan scan = scan_of(db, selection, visitor);
    SCOPED(rows_end) struct rows services =
        selection->service ? db_rows(db, err, "SELECT id, reach_ms, coarse_until_ms, name FROM service WHERE name = ?",
                                     DB_TEXT(selection->service))
                           : db_rows(db, err, "SELECT id, reach_ms, coarse_until_ms, name FROM service ORDER BY name");
    while (rows_next(&services)) {
        scan.service = rows_int(&services, 0);
        scan.service_name = rows_text(&services, 3);
        if (!db_go_on(db, err) || !scan_service(&scan, rows_int(&services, 1), rows_int(&services, 2), err))
            return false;
    }
    if (coarse)
        *coarse = scan.coarse;
    return rows_ok(&services);
}

bool scan_reports(struct db *db, const struct selection *selection, enum scan_depth depth, report_fn *visit,
                  void *context, struct err *err) {
    struct scan_visitor visitor = {.context = context, .depth = depth, .report = visit};
    return scan_selection(db, selection, &visitor, NULL, err);
}

bool scan_period(struct db *db, int64_t service, int64_t since_ms, int64_t until_ms, const struct scan_visitor *visitor,
                 struct err *err) {
    static const struct selection everything = SELECTION_INIT;
    SCOPED(scan_deinit) struct scan scan = scan_of(db, &everything, visitor);
    scan.service = service;
    scan.since_ms = since_ms;
    scan.until_ms = until_ms;
    scan.cut_ms = INT64_MAX;
    return visit_from(&scan, since_ms, err);
}
