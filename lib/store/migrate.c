#include "lib/store/migrate.h"

#include "lib/profile/arithmetic.h"
#include "lib/store/index/series.h"
#include "lib/store/ingest/history.h"

/* What the columns `traits`, `detail`, `totals` and `counted` of the old table held. */
enum { OLD_CUMULATIVE = 1, OLD_EXITING = 2, OLD_CHAINED = 4, OLD_BLOCKLESS = 64, BASE_ELSEWHERE = 128, OLD_TOTALS = 8 };
enum { OLD_FULL, OLD_COARSE, OLD_FOLDED, OLD_DIGEST, OLD_EXPIRED };

enum old_column {
    AT_ID,
    AT_SERIES,
    AT_CATALOG,
    AT_SOURCE,
    AT_FIELDS,
    AT_TRAITS,
    AT_DETAIL,
    AT_TIME,
    AT_FROM,
    AT_END,
    AT_NEXT,
    AT_BASE,
    AT_SEQUENCE,
    AT_POSITION,
    AT_INTERVAL,
    AT_STACKS,
    AT_DUMP_BYTES,
    AT_TOTALS,
    AT_COUNTED,
    AT_IDENTITY,
};

#define OLD_COLUMNS                                                                                                    \
    "SELECT id, series, catalog, source, fields, traits, detail, time_ms, from_ms, end_ms, next_ms, base, sequence,"   \
    " position, interval_ms, stacks, dump_bytes, totals, counted, identity"

static uint64_t number_at(const struct rows *rows, enum old_column column) {
    return (uint64_t)MAX(rows_int(rows, (int)column), 0);
}

static int64_t time_at(const struct rows *rows, enum old_column column) {
    return (int64_t)MIN(number_at(rows, column), 4 * TIME_MAX_MS);
}

static bool read_totals(struct bytes stored, uint64_t *out, struct err *err) {
    struct coder c = coder_reading(stored);
    for (size_t i = 0; stored.len && i < OLD_TOTALS; i++)
        out[i] = code_number(&c, 0, UINT64_MAX);
    return !c.failed || err_damaged(err, "a profile's totals cannot be decoded");
}

static struct chunk_kind read_kind(const struct rows *rows) {
    uint64_t traits = number_at(rows, AT_TRAITS), detail = number_at(rows, AT_DETAIL);
    return (struct chunk_kind){
        .series = detail == OLD_EXPIRED ? 0 : rows_int(rows, AT_SERIES),
        .catalog = rows_int(rows, AT_CATALOG),
        .source = (enum source)(number_at(rows, AT_SOURCE) % SOURCE_COUNT),
        .fields = (field_set)number_at(rows, AT_FIELDS) & FIELDS_ALL,
        .flags = (traits & OLD_CUMULATIVE ? CHUNK_CUMULATIVE : 0) | (traits & OLD_CHAINED ? CHUNK_CHAINED : 0) |
                 (detail == OLD_COARSE || detail == OLD_FOLDED ? CHUNK_COARSE : 0) |
                 (detail == OLD_FOLDED ? CHUNK_DOWNSAMPLED : 0),
    };
}

/* `before_ms` is the time of the chained report before it. */
static bool read_report(const struct rows *rows, const struct chunk_kind *kind, int64_t before_ms, struct report *out,
                        struct err *err) {
    struct bytes identity = rows_blob(rows, AT_IDENTITY);
    uint64_t traits = number_at(rows, AT_TRAITS);
    int64_t time_ms = time_at(rows, AT_TIME);
    *out = (struct report){
        .id = rows_int(rows, AT_ID),
        .time_ms = time_ms,
        .stands = {MAX(time_at(rows, AT_FROM), time_ms), time_at(rows, AT_END)},
        .base = (int64_t)number_at(rows, AT_BASE),
        .flags = (rows_int(rows, AT_SEQUENCE) == DB_NONE ? 0 : REPORT_HAS_SEQUENCE) |
                 (traits & OLD_BLOCKLESS ? REPORT_BLOCKLESS : 0) |
                 (traits & BASE_ELSEWHERE ? REPORT_BASE_ELSEWHERE : 0),
        .end = traits & OLD_EXITING ? END_EXITED : END_NONE,
        .gap_ms = before_ms == TIME_NONE ? TIME_NONE : MAX(time_ms - before_ms, 0),
        .next_ms = rows_int(rows, AT_NEXT) == DB_NONE ? TIME_NONE : time_at(rows, AT_NEXT),
        .sequence = number_at(rows, AT_SEQUENCE),
        .position = number_at(rows, AT_POSITION),
        .interval_ms = number_at(rows, AT_INTERVAL),
        .stacks = number_at(rows, AT_STACKS),
        .dump_bytes = number_at(rows, AT_DUMP_BYTES),
        .life_ms = LIFE_UNKNOWN,
        .tie = identity.len >= sizeof(uint64_t) ? load_u64le(identity.data) >> TIE_SHIFT : 0,
    };
    if (out->end && out->next_ms == TIME_NONE && !(traits & OLD_BLOCKLESS) && kind->source == SOURCE_MEMPROF_AGENT &&
        kind->flags & CHUNK_CUMULATIVE)
        out->flags |= REPORT_FINAL;
    if (!(kind->flags & CHUNK_DOWNSAMPLED)) /* a gap counted for any length of time then */
        out->stands.until_ms =
            MIN(out->stands.until_ms, time_ms + report_stands_ms((int64_t)out->interval_ms, out->gap_ms));
    out->stands.until_ms = MAX(out->stands.until_ms, out->stands.from_ms);
    return read_totals(rows_blob(rows, AT_TOTALS), out->totals, err) &&
           read_totals(rows_blob(rows, AT_COUNTED), out->counted, err);
}

/* Converts the next chunkful of a process's rows. *before_ms goes from one call to the next. */
static bool convert_some(struct store *store, struct service *service, int64_t process, struct rows *rows,
                         int64_t *before_ms, bool *more, struct err *err) {
    SCOPED(process_history_deinit) struct process_history history = {.store = store, .service = service};
    if (!process_history_open(&history, process, false, err))
        return false;
    while (history.entries.len < CHUNK_REPORTS && (*more = rows_next(rows))) {
        struct chunk_kind kind = read_kind(rows);
        struct report report;
        struct history_entry *entry;
        bool chained = kind.flags & CHUNK_CHAINED;
        if (!read_report(rows, &kind, chained ? *before_ms : TIME_NONE, &report, err))
            return false;
        *before_ms = chained ? report.time_ms : *before_ms;
        report.flags |= chained && history.process.disorder_ms != TIME_NONE ? REPORT_BY_SEQUENCE : 0;
        if ((kind.series || kind.flags & CHUNK_CUMULATIVE) &&
            !process_history_add(&history, &kind, &report, &entry, err))
            return false;
    }
    return rows_ok(rows) && (!history.entries.len || process_history_write(&history, err));
}

static bool convert_process(struct store *store, int64_t process, int64_t service_id, struct err *err) {
    struct db *db = &store->writer;
    struct service service;
    int64_t before_ms = TIME_NONE;
    if (!service_read(db, service_id, &service, err))
        return false;
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, OLD_COLUMNS " FROM profile WHERE process = ? ORDER BY rank, place", DB_INT(process));
    for (bool more = true; more;)
        if (!convert_some(store, &service, process, &rows, &before_ms, &more, err))
            return false;
    return service_write(db, &service, err);
}

/* A digest had either the counters of an hour, or gauges and the hours over which they stood. */
static bool convert_digests(struct db *db, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, OLD_COLUMNS ", data FROM profile JOIN block USING (id) WHERE detail = 3");
    while (rows_next(&rows)) {
        struct chunk_kind kind = read_kind(&rows);
        int64_t hour_ms = time_at(&rows, AT_TIME);
        bool weighted = kind.fields & FIELDS_GAUGE;
        struct partial_scope scope;
        scope_of_series(&scope, kind.series, 0);
        struct partial_row row = {
            .scope = scope.s,
            .kind = weighted ? SUM_WEIGHTED : SUM_COUNTED,
            .period = {weighted ? time_at(&rows, AT_FROM) : hour_ms,
                       weighted ? time_at(&rows, AT_END) : hour_ms + HOUR_MS},
            .hour_ms = hour_ms,
            .catalog = kind.catalog,
            .source = kind.source,
            .fields = kind.fields,
            .data = rows_blob(&rows, AT_IDENTITY + 1),
        };
        if (!partial_insert(db, &row, err))
            return false;
    }
    return rows_ok(&rows);
}

/* Of the expired reports, only those with counters can be baselines. */
static const char before_chunks[] =
    "UPDATE process SET (anonymous, ending, disorder_ms, removed_sequence, removed_ms, drop_ms, old_sequence) ="
    " (SELECT ifnull(max(traits & 8 > 0), 0), ifnull(max(traits & 2 > 0), 0),"
    "  max(iif(next_ms < time_ms, time_ms, NULL)),"
    "  max(iif(detail = 4, ifnull(sequence, 0), NULL)), max(iif(detail = 4, time_ms, NULL)), max(drop_ms),"
    "  ifnull(max(sequence), -1) FROM profile WHERE profile.process = process.id);"
    "UPDATE profile SET traits = traits | 128"
    " WHERE catalog != (SELECT catalog FROM profile AS b WHERE b.id = profile.base);"
    "INSERT INTO new_profile SELECT id, process, catalog, time_ms, identity FROM profile"
    " WHERE detail < 3 OR (detail = 4 AND traits & 1);"
    "INSERT INTO due_window SELECT DISTINCT service, 0, time_ms / 60000 * 60000, 0 FROM profile WHERE detail < 3;"
    "UPDATE module SET first_ms = firsts.time_ms"
    " FROM (SELECT catalog, min(time_ms) AS time_ms FROM profile GROUP BY catalog) AS firsts WHERE catalog = id >> 32";

static const char after_chunks[] =
    "UPDATE catalog SET removed = removed + 1 WHERE id IN (SELECT catalog FROM profile WHERE detail = 4);"
    "DELETE FROM block WHERE id IN (SELECT id FROM profile WHERE detail = 3 OR (detail = 4 AND NOT traits & 1));"
    "DELETE FROM process WHERE NOT EXISTS (SELECT 1 FROM chunk WHERE process = process.id);"
    "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM chunk WHERE series = series.id)";

static bool convert_processes(struct store *store, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(&store->writer, err, "SELECT id, service FROM process");
    while (rows_next(&rows))
        if (!convert_process(store, rows_int(&rows, 0), rows_int(&rows, 1), err))
            return false;
    return rows_ok(&rows);
}

static bool index_labels(struct db *db, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT service, id FROM series");
    while (rows_next(&rows))
        if (!series_add_postings(db, rows_int(&rows, 0), rows_int(&rows, 1), err))
            return false;
    return rows_ok(&rows);
}

bool migrate_profiles(struct store *store, struct err *err) {
    struct db *db = &store->writer;
    int64_t any;
    return db_int(db, &any, err, "SELECT 1 FROM profile LIMIT 1") &&
           (any == DB_NONE || (db_script(db, before_chunks, err) && convert_processes(store, err) &&
                               convert_digests(db, err) && db_script(db, after_chunks, err) && index_labels(db, err)));
}
