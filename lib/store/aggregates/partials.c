#include "lib/store/aggregates/partials.h"

#include "lib/store/index/series.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LEAST_DELAY_MS = 250, /* lets a burst of reports share one look */
    LATE_MS = 2000,       /* so long may a report take to arrive */
    LEAST_REPORTS_PER_LOOK = 16,
    ROWS_PER_LOOK = 1 << 16, /* which a query reads in about a millisecond */
    ROWS_PER_BLOCK = 200,    /* cost as much as finding the block */
};

static const int64_t window_ms[WINDOW_LEVELS] = {MINUTE_MS, 10 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, DAY_MS, 8 * DAY_MS};

void scope_of_service(struct partial_scope *scope, int64_t service) {
    snprintf(scope->s, sizeof scope->s, "%" PRId64, service);
}

void scope_of_label(struct partial_scope *scope, int64_t service, const char *key, const char *value) {
    snprintf(scope->s, sizeof scope->s, "%" PRId64 " %s\t%s", service, key, value);
}

void scope_of_series(struct partial_scope *scope, int64_t series, int64_t process) {
    snprintf(scope->s, sizeof scope->s, "series %" PRId64 " %" PRId64, series, process);
}

bool partials_have_key(struct db *db, int64_t service, const char *key, bool *out, struct err *err) {
    struct partial_scope first;
    int64_t found;
    scope_of_label(&first, service, key, "");
    if (!db_int(db, &found, err,
                "SELECT substr(scope, 1, length(?1)) = ?1 FROM partial WHERE hour_ms IS NULL AND scope > ?1"
                " ORDER BY scope LIMIT 1",
                DB_TEXT(first.s)))
        return false;
    *out = found == 1;
    return true;
}

bool partial_insert(struct db *db, const struct partial_row *row, struct err *err) {
    return db_run(db, err, "INSERT INTO partial VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", DB_TEXT(row->scope),
                  DB_INT(row->kind), DB_INT(row->period.from_ms), DB_INT(row->period.until_ms), DB_INT(row->hour_ms),
                  DB_INT(row->through), DB_INT(row->catalog), DB_INT(row->source), DB_INT(row->fields),
                  DB_INT(row->short_lived), DB_BLOB(row->members), DB_BLOB(row->data));
}

struct period window_at(unsigned level, int64_t time_ms) {
    int64_t from_ms = time_floor(time_ms, window_ms[level]);
    return (struct period){from_ms, from_ms + window_ms[level]};
}

bool window_mark_due(struct db *db, int64_t service, unsigned level, int64_t time_ms, int64_t due_ms, struct err *err) {
    return db_run(db, err,
                  "INSERT INTO due_window VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET due_ms = excluded.due_ms"
                  " WHERE due_ms > excluded.due_ms",
                  DB_INT(service), DB_INT(level), DB_INT(window_at(level, time_ms).from_ms), DB_INT(due_ms));
}

int64_t window_due_ms(const struct service *service, struct period window, int64_t now_ms) {
    return MAX(now_ms + LEAST_DELAY_MS, window.until_ms + LATE_MS) + service->delay_ms;
}

static bool is_being_compacted(const struct store *store, const struct service *service, struct period period) {
    return store->compacting.service == service->id && periods_meet(store->compacting.period, period);
}

/* A minute that has not ended gets a look only after enough reports to slow a query, so that a trickle costs nothing.
 */
bool partials_note_added(struct store *store, const struct service *service, const struct report *report,
                         int64_t now_ms, struct err *err) {
    int64_t time_ms = report->time_ms;
    int64_t reports = MAX(ROWS_PER_LOOK / (ROWS_PER_BLOCK + (int64_t)report->stacks), LEAST_REPORTS_PER_LOOK);
    struct period minute = service->profiles % reports ? window_at(0, time_ms) : (struct period){0};
    pthread_mutex_lock(&store->lock);
    store->last_added = (typeof(store->last_added)){service->id, time_ms, now_ms};
    pthread_mutex_unlock(&store->lock);
    store->compacting.added |= is_being_compacted(store, service, period_at(time_ms));
    return window_mark_due(&store->writer, service->id, 0, time_ms, window_due_ms(service, minute, now_ms), err);
}

struct invalidation {
    struct db *db;
    const struct service *service;
    const struct period *stale;
    int64_t now_ms;
};

/* Takes over rows of the periods of deleted partials. */
static bool mark_due_again(const struct invalidation *it, struct rows deleted, struct err *err) {
    SCOPED(rows_end) struct rows rows = deleted;
    while (rows_next(&rows)) {
        int64_t last_ms = MIN(MAX(rows_int(&rows, 1), 1), TIME_MAX_MS) - 1;
        unsigned level = WINDOW_LEVELS - 1;
        while (level > 0 && last_ms + 1 - window_ms[level] != rows_int(&rows, 0))
            level--;
        if (!window_mark_due(it->db, it->service->id, level, last_ms,
                             window_due_ms(it->service, (struct period){0}, it->now_ms), err))
            return false;
    }
    return rows_ok(&rows);
}

#define DELETE_PARTIALS(condition)                                                                                     \
    "DELETE FROM partial WHERE hour_ms IS NULL AND scope = ? AND kind = ? AND until_ms > ? AND " condition             \
    " RETURNING from_ms, until_ms"

/* A window that meets the period starts inside it, or is one of those that hold its start. */
static bool invalidate_kind(const struct invalidation *it, const char *scope, enum sum_kind kind, struct err *err) {
    struct period stale = it->stale[kind];
    struct db_value values[3 + WINDOW_LEVELS + 1] = {DB_TEXT(scope), DB_INT(kind), DB_INT(stale.from_ms)};
    for (unsigned level = 0; level < WINDOW_LEVELS; level++)
        values[3 + level] = (struct db_value)DB_INT(window_at(level, stale.from_ms).from_ms);
    return mark_due_again(it,
                          db_rows(it->db, err, DELETE_PARTIALS("from_ms >= ? AND from_ms < ?"), DB_TEXT(scope),
                                  DB_INT(kind), DB_INT(stale.from_ms), DB_INT(kind == SUM_INSTANT ? 0 : stale.from_ms),
                                  DB_INT(stale.until_ms)),
                          err) &&
           mark_due_again(it, db_query(it->db, DELETE_PARTIALS("from_ms IN (?, ?, ?, ?, ?, ?)"), values, err), err);
}

static bool invalidate_scope(const struct invalidation *it, const struct partial_scope *scope, struct err *err) {
    int64_t any;
    if (!db_int(it->db, &any, err, "SELECT 1 FROM partial WHERE hour_ms IS NULL AND scope = ? LIMIT 1",
                DB_TEXT(scope->s)))
        return false;
    for (enum sum_kind kind = 0; any != DB_NONE && kind < SUM_KINDS; kind++)
        if (period_ms(it->stale[kind]) && !invalidate_kind(it, scope->s, kind, err))
            return false;
    return true;
}

bool partials_invalidate(struct store *store, const struct service *service, int64_t series, int64_t process,
                         const struct period stale[static SUM_KINDS], int64_t now_ms, struct err *err) {
    struct invalidation it = {&store->writer, service, stale, now_ms};
    SCOPED(series_labels_deinit) struct series_labels labels = {0};
    struct partial_scope scope;
    bool any = false;
    for (enum sum_kind kind = 0; kind < SUM_KINDS; kind++) {
        if (is_being_compacted(store, service, stale[kind]))
            store->compacting.changed |= 1U << kind;
        /* Each new report cuts short the one before it, but after all that has been compacted. */
        bool needs_end = kind == SUM_WEIGHTED || kind == SUM_TOTALS;
        any |= period_ms(stale[kind]) && (!needs_end || stale[kind].from_ms < service->compacted_until_ms);
    }
    if (!any)
        return true;
    if (!series_read(it.db, series, &labels, err))
        return false;
    for (size_t i = 0; i < labels.len + 3; i++) {
        if (i < labels.len)
            scope_of_label(&scope, service->id, labels.at[i].key, labels.at[i].value);
        else if (i == labels.len)
            scope_of_service(&scope, service->id);
        else
            scope_of_series(&scope, series, i == labels.len + 1 ? process : 0);
        if (!invalidate_scope(&it, &scope, err))
            return false;
    }
    return true;
}

bool partials_remove_downsampled(struct db *db, const struct chunk_kind *kind, int64_t time_ms, struct err *err) {
    struct partial_scope scope;
    scope_of_series(&scope, kind->series, 0);
    return db_run(db, err, "DELETE FROM partial WHERE scope = ? AND hour_ms = ? AND catalog = ? AND source = ?",
                  DB_TEXT(scope.s), DB_INT(time_floor(time_ms, HOUR_MS)), DB_INT(kind->catalog), DB_INT(kind->source));
}
