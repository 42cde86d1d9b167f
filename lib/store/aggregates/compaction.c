#include "lib/store/aggregates/compaction.h"

#include "lib/store/aggregates/census.h"
#include "lib/store/aggregates/instant.h"
#include "lib/store/aggregates/plan.h"
#include "lib/store/aggregates/totals.h"

enum {
    /* How many blocks a partial must save. That keeps partials a small share of the disk. */
    MANY_BLOCKS = 15,
    MANY_AT_TOP = 7,  /* so that daily reports are summed at all */
    FEW_PARTIALS = 3, /* once a window has ended */
    LEAST_INSTANT_BLOCKS = 32,
    BUSY_REPORTS = 8192, /* in a minute of more, narrower scopes would each read most blocks twice for little gain */
    ROWS_PER_STEP = 4 << 20,
    SCOPES_PER_STEP = 512,
    REPORTS_PER_DELAY_MS = 25, /* so that looking takes a small share of the time */
};

/* The window in hand. */
struct compaction {
    int64_t service;
    unsigned level;
    struct period window;
    bool ended;       /* as its time has passed */
    bool again;       /* a sum was stale before it could be stored */
    bool begun;       /* the census is taken, and the service summed */
    int64_t through;  /* of the census */
    unsigned aliased; /* the kinds of which the service has a partial by stack */
    struct census census;
    size_t next_scope;
};

struct compaction_step {
    struct upkeep *upkeep;
    struct compaction *job;
    struct selection everything;
    struct scan scan;
    struct sum sum;
    struct partial_batch batch;
    bool finished;
};

static void step_deinit(struct compaction_step *step) {
    scan_deinit(&step->scan);
    sum_deinit(&step->sum);
    partial_batch_deinit(&step->batch);
}

void compaction_abandon(struct store *store) {
    if (store->compaction)
        census_deinit(&store->compaction->census);
    free(store->compaction);
    store->compaction = NULL;
}

static bool is_worth_summing(const struct compaction *job, const term_list *terms) {
    size_t saved = 0;
    bool has_partial = false;
    for (size_t i = 0; i < terms->len; i++) {
        saved += i > 0 && terms->at[i].group == terms->at[i - 1].group;
        has_partial |= (terms->at[i].id & TERM_PARTIAL) != 0;
    }
    if (job->ended && has_partial)
        return saved >= FEW_PARTIALS;
    return saved >= (job->level + 1 == WINDOW_LEVELS ? MANY_AT_TOP : MANY_BLOCKS);
}

static struct partial_row row_of(const struct compaction_step *step, const struct partial_scope *scope,
                                 enum sum_kind kind) {
    return (struct partial_row){.scope = scope->s,
                                .kind = kind,
                                .period = step->job->window,
                                .hour_ms = TIME_NONE,
                                .catalog = DB_NONE,
                                .through = step->scan.service.revision};
}

static bool compact_totals(struct compaction_step *step, const struct partial_scope *scope, struct err *err) {
    const struct census *census = &step->job->census;
    SCOPED(buf_deinit) struct buf data = {0};
    struct partial_row row = row_of(step, scope, SUM_TOTALS);
    if (!totals_compact(&step->scan, scope, census->fields, (uint64_t)census->reports, &data, err))
        return false;
    row.data = buf_bytes(&data);
    return !data.len || partial_batch_add(&step->batch, row, err);
}

/* Sums those kinds for the scope, which the scan selects. */
static bool compact_scope(struct compaction_step *step, const struct partial_scope *scope, unsigned kinds,
                          struct err *err) {
    for (enum sum_kind kind = 0; kind < SUM_INSTANT; kind++) {
        SCOPED(vec_scoped) term_list terms = {0};
        struct partial_row row = row_of(step, scope, kind);
        size_t rows = step->batch.rows.len;
        bool saturated = false;
        if (kinds >> kind & 1 &&
            (!plan_scope(&step->scan, scope, kind, &terms, err) || !terms_simplify(&terms, err) ||
             (is_worth_summing(step->job, &terms) &&
              !partial_batch_sum(&step->batch, &row, &terms, step->scan.db, &step->sum, &saturated, err))))
            return false;
        if (saturated)
            step->batch.rows.len = rows;
    }
    return !(kinds >> SUM_TOTALS & 1) || compact_totals(step, scope, err);
}

static bool narrow_scan(struct scan *scan, const struct census_scope *of, struct err *err) {
    struct filter *filter = &scan->filter;
    SCOPED(selection_deinit) struct selection label = SELECTION_INIT;
    series_filter_deinit(&filter->series);
    key_set_deinit(&filter->processes);
    filter->series = (struct series_filter){.listed = !of->key};
    filter->processes = (struct key_set){0};
    filter->by_process = of->process;
    if (of->key)
        return selection_add_match(&label, of->key, MATCH_EQUAL, of->value, err) &&
               series_filter_match(&filter->series, scan->db, scan->service.id, "", &label, err);
    return key_set_add(&filter->series.included, (uint64_t)of->series, &(uint32_t){0}, err) &&
           key_set_add(&filter->processes, (uint64_t)of->process, &(uint32_t){0}, err);
}

static bool compact_narrow(struct compaction_step *step, const struct census_scope *of, struct err *err) {
    const struct compaction *job = step->job;
    unsigned aliased = of->chunks == job->census.chunks ? job->aliased : 0;
    struct partial_scope scope;
    if (of->key)
        scope_of_label(&scope, job->service, of->key, of->value);
    else
        scope_of_series(&scope, of->series, of->process);
    for (enum sum_kind kind = 0; kind < SUM_INSTANT; kind++) {
        struct partial_row alias = row_of(step, &scope, kind);
        alias.through = job->through;
        if (aliased >> kind & 1 && !partial_batch_add(&step->batch, alias, err))
            return false;
    }
    if (of->process && job->window.from_ms < step->scan.service.coarse_until_ms)
        return true;
    unsigned kinds = census_kinds(&job->census, job->window, of->reports, of->chunks) & ~aliased;
    kinds &= ~(of->key ? 0 : 1U << SUM_TOTALS); /* a chart selects by labels */
    return !kinds || (narrow_scan(&step->scan, of, err) && compact_scope(step, &scope, kinds, err));
}

static bool sum_instant(struct compaction_step *step, struct partial_row row, const struct term *terms, size_t count,
                        struct err *err) {
    SCOPED(vec_scoped) term_list planned = {0};
    SCOPED(buf_deinit) struct buf members = {0};
    for (size_t i = 0; i < count; i++)
        if (!terms_add(&planned, terms[i], err))
            return false;
    instant_members_encode(terms, count, &members);
    row.members = buf_bytes(&members);
    return buf_ok(&members, err) && plan_instant(step->scan.db, step->job->service, &planned, err) &&
           (planned.len < LEAST_INSTANT_BLOCKS ||
            partial_batch_sum(&step->batch, &row, &planned, step->scan.db, &step->sum, &(bool){0}, err));
}

/* Only the service's newest moment gets one. Its period holds the times of its members, whose blocks it needs. */
static bool compact_instant(struct compaction_step *step, const struct partial_scope *scope, struct err *err) {
    const struct compaction *job = step->job;
    struct scan *scan = &step->scan;
    struct period moment = {job->census.moment_ms, job->census.moment_ms + 1};
    SCOPED(vec_scoped) term_list terms = {0};
    int64_t later;
    if (job->census.chunks < LEAST_INSTANT_BLOCKS || !period_has(job->window, moment.from_ms) ||
        moment.from_ms < scan->service.coarse_until_ms)
        return true;
    if (!db_int(scan->db, &later, err,
                "SELECT 1 FROM due_window WHERE service = ?1 AND level = 0 AND from_ms > ?2 AND from_ms <= ?3 UNION ALL"
                " SELECT 1 FROM partial WHERE hour_ms IS NULL AND scope = ?4 AND kind = ?5 AND until_ms > ?6 LIMIT 1",
                DB_INT(job->service), DB_INT(job->window.from_ms), DB_INT(step->upkeep->now_ms), DB_TEXT(scope->s),
                DB_INT(SUM_INSTANT), DB_INT(job->window.until_ms)))
        return false;
    if (later != DB_NONE)
        return true;
    scan->filter.range = moment;
    if (!plan_standing(scan, &terms, err) || !terms_simplify(&terms, err))
        return false;
    struct partial_row row = row_of(step, scope, SUM_INSTANT);
    row.period = (struct period){MAX(moment.from_ms - scan->service.lookback_ms, 0), moment.until_ms};
    for (size_t at = 0, end = 0; at < terms.len; at = end) {
        while (end < terms.len && terms.at[end].group == terms.at[at].group)
            end++;
        if (!sum_instant(step, row, terms.at + at, end - at, err))
            return false;
    }
    scan->filter.range = job->window;
    return true;
}

/* The gauges and totals of a window that has not ended would be stale with the next report. */
static bool begin(struct compaction_step *step, struct err *err) {
    struct compaction *job = step->job;
    struct partial_scope scope;
    scope_of_service(&scope, job->service);
    job->begun = true;
    job->through = step->scan.service.revision;
    bool narrow = job->ended && (job->level > 0 || step->scan.service.delay_ms < BUSY_REPORTS / REPORTS_PER_DELAY_MS);
    if (!census_take(&job->census, &step->scan, narrow, step->upkeep->now_ms, err))
        return false;
    if (job->level == 0 && job->census.reports > BUSY_REPORTS)
        job->census.scopes.len = 0;
    unsigned kinds = census_kinds(&job->census, job->window, job->census.reports, job->census.chunks);
    if (!compact_scope(step, &scope, kinds & ~(job->ended ? 0 : 1U << SUM_WEIGHTED | 1U << SUM_TOTALS), err))
        return false;
    for (size_t i = 0; i < step->batch.rows.len; i++)
        job->aliased |= 1U << step->batch.rows.at[i].kind & ~(1U << SUM_TOTALS);
    return job->level > 0 || compact_instant(step, &scope, err);
}

static bool store_rows(const struct compaction_step *step, struct db *db, struct service *service, struct err *err) {
    const struct partial_row *before = NULL;
    for (const struct partial_row *row = step->batch.rows.at; row < vec_end(&step->batch.rows); row++) {
        bool is_first = !before || before->kind != row->kind || strcmp(before->scope, row->scope) != 0;
        before = row;
        if (step->upkeep->store->compacting.changed >> row->kind & 1) {
            step->job->again = true;
            continue;
        }
        if (row->kind == SUM_INSTANT
                ? !db_run(db, err,
                          "DELETE FROM partial WHERE hour_ms IS NULL AND scope = ? AND kind = ? AND catalog = ?",
                          DB_TEXT(row->scope), DB_INT(row->kind), DB_INT(row->catalog))
                : is_first && !db_run(db, err,
                                      "DELETE FROM partial WHERE hour_ms IS NULL AND scope = ? AND kind = ?"
                                      " AND from_ms = ? AND until_ms = ?",
                                      DB_TEXT(row->scope), DB_INT(row->kind), DB_INT(row->period.from_ms),
                                      DB_INT(row->period.until_ms)))
            return false;
        if (!partial_insert(db, row, err))
            return false;
        if (step->job->ended)
            service->compacted_until_ms = MAX(service->compacted_until_ms, row->period.until_ms);
    }
    return true;
}

static bool finish(const struct compaction_step *step, struct db *db, struct service *service, struct err *err) {
    enum { PARENT_DELAY_MS = 20 };
    const struct compaction *job = step->job;
    int64_t now_ms = step->upkeep->now_ms, from_ms = job->window.from_ms;
    bool again = job->again || step->upkeep->store->compacting.added;
    if (job->level == 0 && job->census.chunks)
        service->delay_ms = (int64_t)job->census.chunks / REPORTS_PER_DELAY_MS;
    if (!db_run(db, err, "DELETE FROM due_window WHERE service = ? AND level = ? AND from_ms = ?", DB_INT(job->service),
                DB_INT(job->level), DB_INT(from_ms)))
        return false;
    if (!service->id)
        return true;
    if (again || !job->ended)
        return window_mark_due(db, job->service, job->level, from_ms,
                               window_due_ms(service, again ? (struct period){0} : job->window, now_ms), err);
    return job->level + 1 == WINDOW_LEVELS ||
           window_mark_due(db, job->service, job->level + 1, from_ms,
                           MAX(now_ms + PARENT_DELAY_MS + service->delay_ms,
                               window_due_ms(service, window_at(job->level + 1, from_ms), 0)),
                           err);
}

static bool write_step(struct db *db, void *context, struct err *err) {
    const struct compaction_step *step = context;
    struct service service;
    return service_read(db, step->job->service, &service, err) && store_rows(step, db, &service, err) &&
           (!step->finished || finish(step, db, &service, err)) && service_write(db, &service, err);
}

/* The purge of a tombstone, like downsampling, marks what it changes as due again. */
static bool work(struct compaction_step *step, struct err *err) {
    struct compaction *job = step->job;
    if (!scan_init(&step->scan, &step->upkeep->reader->db, job->service, &step->everything, err))
        return false;
    step->scan.filter.range = job->window;
    if (period_ms(job->window) < HOUR_MS && job->window.from_ms < step->scan.service.coarse_until_ms)
        return step->finished = true;
    if (scan_may_hide(&step->scan, job->window))
        return step->finished = job->again = true;
    if (!job->begun && !begin(step, err))
        return false;
    for (size_t count = 0; job->next_scope < job->census.scopes.len; count++) {
        if (count == SCOPES_PER_STEP || step->sum.rows_added >= ROWS_PER_STEP)
            return true;
        if (!compact_narrow(step, &job->census.scopes.at[job->next_scope++], err))
            return false;
    }
    return step->finished = true;
}

/* A window of the past that is being filled, as from a backlog, is left alone for a while. */
static bool is_filling(struct upkeep *upkeep, int64_t due_ms, int64_t service, struct period window) {
    enum { QUIET_MS = 200, PATIENCE_MS = 20000 };
    struct store *store = upkeep->store;
    int64_t now_ms = upkeep->now_ms;
    pthread_mutex_lock(&store->lock);
    bool filling = store->last_added.service == service && period_has(window, store->last_added.time_ms) &&
                   period_has((struct period){now_ms - QUIET_MS + 1, now_ms + QUIET_MS}, store->last_added.arrived_ms);
    pthread_mutex_unlock(&store->lock);
    if (!filling || window.until_ms > now_ms || now_ms - due_ms >= PATIENCE_MS)
        return false;
    upkeep->next_ms = time_sooner(upkeep->next_ms, now_ms + QUIET_MS);
    return true;
}

static bool take_due_window(struct upkeep *upkeep, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        &upkeep->reader->db, err, "SELECT due_ms, service, level, from_ms FROM due_window ORDER BY due_ms, level");
    if (!rows_next(&rows))
        return rows_ok(&rows);
    if (rows_int(&rows, 0) > upkeep->now_ms) {
        upkeep->next_ms = time_sooner(upkeep->next_ms, rows_int(&rows, 0));
        return true;
    }
    int64_t level = rows_int(&rows, 2), from_ms = rows_int(&rows, 3);
    if (level < 0 || level >= WINDOW_LEVELS || from_ms < 0 || from_ms > TIME_MAX_MS ||
        window_at((unsigned)level, from_ms).from_ms != from_ms)
        return err_damaged(err, "a window of time is none");
    if (is_filling(upkeep, rows_int(&rows, 0), rows_int(&rows, 1), window_at((unsigned)level, from_ms)))
        return true;
    struct compaction *job = upkeep->store->compaction = calloc(1, sizeof *job);
    if (!job)
        return err_nomem(err);
    job->service = rows_int(&rows, 1);
    job->level = (unsigned)level;
    job->window = window_at(job->level, from_ms);
    job->ended = job->window.until_ms <= upkeep->now_ms;
    return true;
}

/* Ingest notes what it does to the window from here on, and the reader sees all that it did before. Totals
 * have only the fields that the census found, so any change since then rules them out. */
static bool watch_window(struct upkeep *upkeep, const struct compaction *job, struct err *err) {
    struct store *store = upkeep->store;
    store_lock_writer(store);
    store->compacting.service = job->service;
    store->compacting.period = job->window;
    store->compacting.added = job->begun && (store->compacting.added || store->compacting.changed);
    store->compacting.changed &= job->begun ? 1U << SUM_TOTALS : 0;
    store_unlock_writer(store);
    return store_reader_refresh(upkeep->reader, err);
}

bool upkeep_compact(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    if (!store->compaction && !take_due_window(upkeep, err))
        return false;
    if (!store->compaction)
        return true;
    SCOPED(step_deinit) struct compaction_step step = {
        .upkeep = upkeep, .job = store->compaction, .everything = SELECTION_INIT};
    bool ok = watch_window(upkeep, step.job, err) && work(&step, err);
    if (!ok && err->cause == ERR_DAMAGED) { /* it is reported once, and does not hold up the other windows */
        step.batch.rows.len = 0;
        step.finished = true;
        upkeep_write(upkeep, 0, write_step, &step, &(struct err){0});
    }
    ok = ok && upkeep_write(upkeep, 0, write_step, &step, err);
    if (!ok || step.finished)
        compaction_abandon(store);
    return ok;
}
