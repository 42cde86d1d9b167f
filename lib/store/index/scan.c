#include "lib/store/index/scan.h"

#include "lib/profile/arithmetic.h"

static void filter_deinit(struct filter *filter) {
    series_filter_deinit(&filter->series);
    key_set_deinit(&filter->processes);
}

/* The names that go on from X with a slash lie between "X/" and "X0". */
static struct rows candidate_processes(struct db *db, int64_t service, const struct selection *selection,
                                       struct err *err) {
#define PROCESSES "SELECT id, name, host FROM process WHERE service = ?1 AND "
#define OR_UNDER " UNION ALL " PROCESSES "name >= ?2 || '/' AND name < ?2 || '0'"
    if (selection->profile_id)
        return db_rows(db, err, PROCESSES "id = (SELECT process FROM profile WHERE id = ?2)", DB_INT(service),
                       DB_INT(selection->profile_id));
    if (selection->process)
        return db_rows(db, err, PROCESSES "name = ?2" OR_UNDER, DB_INT(service), DB_TEXT(selection->process));
    return db_rows(db, err, PROCESSES "host = ?2" OR_UNDER, DB_INT(service), DB_TEXT(selection->host));
}

static bool find_processes(struct filter *filter, struct db *db, int64_t service, struct err *err) {
    SCOPED(rows_end) struct rows rows = candidate_processes(db, service, filter->selection, err);
    while (rows_next(&rows))
        if (selection_has_process(filter->selection, rows_text(&rows, 1), rows_text(&rows, 2)) &&
            !key_set_add(&filter->processes, (uint64_t)rows_int(&rows, 0), &(uint32_t){0}, err))
            return false;
    return rows_ok(&rows);
}

static struct period range_of(const struct selection *selection) {
    return (struct period){MAX(selection->since_ms, 0),
                           selection->until_ms == TIME_NONE ? INT64_MAX : MAX(selection->until_ms, 0)};
}

static bool filter_init(struct filter *filter, const struct scan *scan, const struct selection *selection,
                        struct err *err) {
    struct db *db = scan->db;
    const struct service *service = &scan->service;
    int64_t time_ms = DB_NONE;
    filter->selection = selection;
    filter->range = range_of(selection);
    filter->by_process = selection->process || selection->host || selection->profile_id;
    if (!filter->by_process && filter->range.from_ms < service->coarse_until_ms) {
        filter->range.from_ms = time_floor(filter->range.from_ms, HOUR_MS);
        if (filter->range.until_ms < service->coarse_until_ms)
            filter->range.until_ms = time_ceil(filter->range.until_ms, HOUR_MS);
    }
    if (selection->profile_id &&
        !db_int(db, &time_ms, err, "SELECT time_ms FROM profile WHERE id = ?", DB_INT(selection->profile_id)))
        return false;
    if (time_ms >= 0 && time_ms <= TIME_MAX_MS)
        filter->range = period_overlap(filter->range, period_at(time_ms));
    return (!selection->build.len ||
            db_int(db, &filter->catalog, err, "SELECT id FROM catalog WHERE service = ? AND build = ?",
                   DB_INT(service->id), DB_BLOB({selection->build.bytes, selection->build.len}))) &&
           (!filter->by_process || find_processes(filter, db, service->id, err)) &&
           (scan->only_series
                ? series_filter_test(&filter->series, db, scan->only_series, service->name, selection, err)
                : series_filter_match(&filter->series, db, service->id, service->name, selection, err));
}

bool filter_has_kind(const struct filter *filter, const struct chunk_kind *kind) {
    return selection_has_source(filter->selection, kind->source) &&
           (!filter->catalog || filter->catalog == kind->catalog);
}

static bool filter_has_chunk(const struct filter *filter, int64_t process, const struct chunk_kind *kind) {
    return series_filter_has(&filter->series, kind->series) && filter_has_kind(filter, kind) &&
           (!filter->by_process || key_set_find(&filter->processes, (uint64_t)process) != ID_NONE);
}

static bool filter_has_report(const struct filter *filter, const struct chunk_kind *kind, const struct report *report) {
    const struct selection *selection = filter->selection;
    return (!selection->profile_id || selection->profile_id == report->id) &&
           !(filter->by_process && kind->flags & CHUNK_COARSE) && report->life_ms >= (uint64_t)selection->min_life_ms;
}

bool tombstone_hides(const struct tombstone *tombstone, int64_t process, const struct chunk_kind *kind,
                     const struct report *report) {
    return report->id <= tombstone->through && period_has(tombstone->filter.range, report->time_ms) &&
           filter_has_chunk(&tombstone->filter, process, kind) && filter_has_report(&tombstone->filter, kind, report);
}

bool scan_hides(const struct scan *scan, int64_t process, const struct chunk_kind *kind, const struct report *report) {
    for (size_t i = 0; i < scan->tombstones.len; i++)
        if (tombstone_hides(scan->tombstones.at[i], process, kind, report))
            return true;
    return false;
}

bool scan_may_hide(const struct scan *scan, struct period period) {
    period.from_ms -= scan->service.lookback_ms;
    for (size_t i = 0; i < scan->tombstones.len; i++)
        if (periods_meet(period, scan->tombstones.at[i]->filter.range))
            return true;
    return false;
}

static bool read_tombstones(struct scan *scan, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(scan->db, err, "SELECT id, through, expires, selection FROM tombstone WHERE service = ? ORDER BY id",
                DB_INT(scan->service.id));
    while (rows_next(&rows)) {
        struct tombstone *tombstone = vec_reserve(&scan->tombstones, 1) ? malloc(sizeof *tombstone) : NULL;
        if (!tombstone)
            return err_nomem(err);
        *tombstone = (struct tombstone){.id = rows_int(&rows, 0),
                                        .through = rows_int(&rows, 1),
                                        .expires = rows_int(&rows, 2),
                                        .selection = SELECTION_INIT};
        scan->tombstones.at[scan->tombstones.len++] = tombstone;
        if (!selection_decode(rows_blob(&rows, 3), &tombstone->selection, err) ||
            !filter_init(&tombstone->filter, scan, &tombstone->selection, err))
            return false;
    }
    return rows_ok(&rows);
}

bool scan_init(struct scan *scan, struct db *db, int64_t service, const struct selection *selection, struct err *err) {
    scan->db = db;
    if (!db_go_on(db, err) || !service_read(db, service, &scan->service, err) ||
        !filter_init(&scan->filter, scan, selection, err))
        return false;
    struct period asked = range_of(selection);
    scan->coarse = asked.from_ms > scan->filter.range.from_ms || asked.until_ms < scan->filter.range.until_ms;
    scan->coarse &= !selection->profile_id;
    return read_tombstones(scan, err);
}

void scan_deinit(struct scan *scan) {
    for (size_t i = 0; i < scan->tombstones.len; i++) {
        filter_deinit(&scan->tombstones.at[i]->filter);
        selection_deinit(&scan->tombstones.at[i]->selection);
        free(scan->tombstones.at[i]);
    }
    vec_deinit(&scan->tombstones);
    filter_deinit(&scan->filter);
    buf_deinit(&scan->room);
}

bool scan_services(struct db *db, const struct selection *selection, scan_fn *visit, void *context, struct err *err) {
    SCOPED(vec_scoped) service_ids ids = {0};
    if (!services_find(db, selection, &ids, err))
        return false;
    for (size_t i = 0; i < ids.len; i++) {
        SCOPED(scan_deinit) struct scan scan = {0};
        if (!scan_init(&scan, db, ids.at[i], selection, err) || !visit(context, &scan, err))
            return false;
    }
    return true;
}

static bool may_lose_reports(const struct scan *scan, const struct chunk *chunk) {
    const struct selection *selection = scan->filter.selection;
    for (size_t i = 0; i < scan->tombstones.len; i++) {
        const struct filter *hidden = &scan->tombstones.at[i]->filter;
        if (periods_meet(hidden->range, chunk->extent) && filter_has_chunk(hidden, chunk->process, &chunk->kind))
            return true;
    }
    return selection->profile_id || chunk->summary.shortest_life_ms < (uint64_t)selection->min_life_ms ||
           (chunk->kind.flags & CHUNK_COARSE && (scan->filter.by_process || !scan->coarse));
}

static void pick(struct report *report, const struct chunk_kind *kind) {
    report->flags &= REPORT_HAS_SEQUENCE;
    report->stands = (struct period){report->time_ms, report->time_ms + !!(kind->fields & TOTALS_GAUGE)};
    report->base = 0;
}

/* Encodes the chunk anew with the reports that are left, so that its summary holds for them. */
static bool visit_remaining(struct scan *scan, struct chunk *chunk, chunk_fn *visit, void *context, struct err *err) {
    SCOPED(vec_scoped) VEC(struct report) kept = {0};
    SCOPED(vec_scoped) VEC(const struct report *) ordered = {0};
    SCOPED(encoded_chunk_deinit) struct encoded_chunk left = {.chunk = *chunk};
    int64_t picked = scan->filter.selection->profile_id;
    struct report report;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range) {
        chunk_read_details(chunk, &report);
        if (scan_hides(scan, chunk->process, &chunk->kind, &report))
            continue;
        scan->coarse |= chunk->kind.flags & CHUNK_COARSE && (!picked || picked == report.id);
        if (!filter_has_report(&scan->filter, &chunk->kind, &report))
            continue;
        if (picked)
            pick(&report, &chunk->kind);
        if (!vec_push(&kept, report))
            return err_nomem(err);
    }
    for (size_t i = kept.len; i-- > 0;)
        if (!vec_push(&ordered, &kept.at[i]))
            return err_nomem(err);
    if (picked && !scan->peaks)
        chunk->kind.flags &= ~(unsigned)CHUNK_PEAK;
    return !kept.len ||
           (chunk_encode(&chunk->kind, ordered.at, ordered.len, &left, err) && visit(context, scan, &left.chunk, err));
}

static bool visit_rows(struct scan *scan, const char *sql, int64_t key, chunk_fn *visit, void *context,
                       struct err *err) {
    const struct filter *filter = &scan->filter;
    struct period range = filter->range;
    int64_t last_until_ms = MIN(range.until_ms, INT64_MAX - scan->service.span_ms) + scan->service.span_ms;
    SCOPED(rows_end) struct rows rows = db_rows(scan->db, err, sql, DB_INT(scan->opens), DB_INT(key),
                                                DB_INT(range.from_ms), DB_INT(last_until_ms), DB_INT(range.until_ms));
    while (rows_next(&rows)) {
        struct chunk chunk;
        if (!chunk_read(&rows, &chunk, err))
            return false;
        if (!filter_has_chunk(filter, chunk.process, &chunk.kind) || !periods_meet(range, chunk.extent) ||
            (chunk.kind.flags & CHUNK_PEAK && !scan->peaks && !filter->selection->profile_id))
            continue;
        if ((scan->opens && !chunk_attach(&chunk, rows_blob(&rows, 4), err)) ||
            !(may_lose_reports(scan, &chunk) ? visit_remaining(scan, &chunk, visit, context, err)
                                             : visit(context, scan, &chunk, err)))
            return false;
    }
    return rows_ok(&rows);
}

#define CHUNKS_BY(column)                                                                                              \
    CHUNK_COLUMNS ", CASE WHEN ? THEN data END FROM chunk INDEXED BY chunk_by_" #column " WHERE " #column              \
                  " = ? AND until_ms > ? AND until_ms <= ? AND from_ms < ?"

bool scan_chunks_of_process(struct scan *scan, int64_t process, chunk_fn *visit, void *context, struct err *err) {
    return visit_rows(scan, CHUNKS_BY(process), process, visit, context, err);
}

bool scan_chunks(struct scan *scan, chunk_fn *visit, void *context, struct err *err) {
    enum { ROWS_PER_SEEK = 6 };
    const struct filter *filter = &scan->filter;
    const struct key_set *keys = filter->by_process ? &filter->processes : &filter->series.included;
    int64_t all_series = 0;
    if (!filter->by_process && filter->series.listed && keys->keys.len > ROWS_PER_SEEK &&
        !db_int(scan->db, &all_series, err, "SELECT max(id) FROM series"))
        return false;
    bool seeks = filter->by_process ||
                 (filter->series.listed && (int64_t)keys->keys.len <= MAX(all_series / ROWS_PER_SEEK, ROWS_PER_SEEK));
    if (!seeks)
        return visit_rows(scan, CHUNKS_BY(service), scan->service.id, visit, context, err);
    for (size_t i = 0; i < keys->keys.len; i++)
        if (!(filter->by_process ? scan_chunks_of_process(scan, (int64_t)keys->keys.at[i], visit, context, err)
                                 : visit_rows(scan, CHUNKS_BY(series), (int64_t)keys->keys.at[i], visit, context, err)))
            return false;
    return true;
}

struct chunk_visitor {
    unsigned options;
    chunk_fn *visit;
    void *context;
};

static bool scan_service(void *context, struct scan *scan, struct err *err) {
    const struct chunk_visitor *visitor = context;
    scan->peaks = visitor->options & SCAN_PEAKS;
    scan->opens = visitor->options & SCAN_OPENS;
    return scan_chunks(scan, visitor->visit, visitor->context, err);
}

bool scan_selection(struct db *db, const struct selection *selection, unsigned options, chunk_fn *visit, void *context,
                    struct err *err) {
    return scan_services(db, selection, scan_service, &(struct chunk_visitor){options, visit, context}, err);
}

bool scan_summarize(struct scan *scan, struct chunk *chunk, struct chunk_summary *out, struct err *err) {
    struct period range = scan->filter.range;
    if (period_has(range, chunk->summary.first_ms) && period_has(range, chunk->summary.last_ms)) {
        *out = chunk->summary;
        return true;
    }
    if (!scan_open(scan, chunk, err))
        return false;
    *out = chunk_summarize(chunk, range);
    return true;
}

struct activity {
    int64_t now_ms;
    struct key_set series;
};

static void activity_deinit(struct activity *activity) {
    key_set_deinit(&activity->series);
}

static bool note_active(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct activity *activity = context;
    struct report newest;
    (void)scan;
    chunk_read_report(chunk, chunk->summary.newest, &newest);
    bool active = chunk->kind.fields & TOTALS_GAUGE ? chunk->summary.stands.until_ms > activity->now_ms : !newest.end;
    return !active || key_set_add(&activity->series, (uint64_t)chunk->kind.series, &(uint32_t){0}, err);
}

bool scan_count_active_series(struct db *db, int64_t now_ms, uint64_t *out, struct err *err) {
    SCOPED(activity_deinit) struct activity activity = {.now_ms = now_ms};
    struct selection recent = SELECTION_INIT;
    recent.since_ms = now_ms - report_stands_ms(0, TIME_NONE);
    if (!scan_selection(db, &recent, 0, note_active, &activity, err))
        return false;
    *out = activity.series.keys.len;
    return true;
}
