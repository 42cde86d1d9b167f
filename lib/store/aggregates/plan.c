#include "lib/store/aggregates/plan.h"

/* A period in which a partial has the reports up to an id. */
struct tile {
    struct period period;
    int64_t through;
};

/* A run of the plan's tiles, by time. */
struct tiling {
    size_t first, count;
    bool has_downsampled; /* its series' downsampled partials have been added */
};

enum { WIDE, OF_SERIES, OF_PROCESS, LAYERS };

struct plan {
    struct scan *scan;
    enum sum_kind kind;
    field_set fields;
    int64_t sign;
    term_list *terms;
    VEC(struct tile) tiles;
    struct tiling layers[LAYERS]; /* for the current chunk; they do not overlap */
    int64_t longest_gap_ms;       /* in the first of them, where partials can be */
    struct string_set scopes;     /* series and process, numbered like their tilings */
    VEC(struct tiling) tilings;
};

static void plan_deinit(struct plan *plan) {
    vec_deinit(&plan->tiles);
    string_set_deinit(&plan->scopes);
    vec_deinit(&plan->tilings);
}

/* The index of the first tile that ends after that time, or else of the tiling's end. */
static size_t tile_after(const struct plan *plan, struct tiling tiling, int64_t time_ms) {
    size_t low = tiling.first;
    for (size_t high = low + tiling.count; low < high;) {
        size_t middle = low + ((high - low) / 2);
        if (plan->tiles.at[middle].period.until_ms <= time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The part of the period in which no tile has the report with that id. */
static int64_t uncovered_ms(const struct plan *plan, struct period period, int64_t id) {
    int64_t left_ms = period_ms(period = period_overlap(period, plan->scan->filter.range));
    for (const struct tiling *layer = plan->layers; left_ms && layer < plan->layers + LAYERS; layer++)
        for (size_t at = tile_after(plan, *layer, period.from_ms);
             at < layer->first + layer->count && plan->tiles.at[at].period.from_ms < period.until_ms; at++)
            left_ms -=
                id <= plan->tiles.at[at].through ? period_ms(period_overlap(period, plan->tiles.at[at].period)) : 0;
    return left_ms;
}

#define PARTIAL_COLUMNS                                                                                                \
    "SELECT id, catalog, source, fields, short_lived, through, from_ms, until_ms, hour_ms FROM partial "
enum { AT_ID, AT_CATALOG, AT_SOURCE, AT_FIELDS, AT_SHORT, AT_THROUGH, AT_FROM, AT_UNTIL, AT_HOUR };

static struct chunk_kind kind_of_row(const struct rows *rows, int64_t series) {
    return (struct chunk_kind){series, rows_int(rows, AT_CATALOG) & INT32_MAX,
                               (enum source)((uint64_t)rows_int(rows, AT_SOURCE) % SOURCE_COUNT),
                               (field_set)rows_int(rows, AT_FIELDS), CHUNK_COARSE};
}

static bool add_row(struct plan *plan, const struct rows *rows, int64_t weight, struct err *err) {
    const struct filter *filter = &plan->scan->filter;
    struct chunk_kind kind = kind_of_row(rows, 0);
    bool short_lived = rows_int(rows, AT_SHORT);
    struct term term = {.group = term_group(plan->kind, &kind, short_lived),
                        .id = rows_int(rows, AT_ID) | TERM_PARTIAL,
                        .weight = weight * plan->sign};
    return !filter_has_kind(filter, &kind) || (short_lived && filter->selection->min_life_ms >= LONG_LIFE_MS) ||
           terms_add(plan->terms, term, err);
}

/* Adds the scope's partial of just that period, if it has one without reports after `through`. */
static bool add_tile(struct plan *plan, const struct partial_scope *scope, struct period period, int64_t through,
                     struct tiling *tiling, struct err *err) {
    struct tile tile = {period, DB_NONE};
    SCOPED(rows_end) struct rows rows = db_rows(
        plan->scan->db, err,
        PARTIAL_COLUMNS "WHERE hour_ms IS NULL AND scope = ? AND kind = ? AND from_ms = ? AND until_ms = ?"
                        " AND through <= ?",
        DB_TEXT(scope->s), DB_INT(plan->kind), DB_INT(period.from_ms), DB_INT(period.until_ms), DB_INT(through));
    while (rows_next(&rows)) {
        tile.through = rows_int(&rows, AT_THROUGH);
        if (!add_row(plan, &rows, 1, err))
            return false;
    }
    tiling->count += tile.through != DB_NONE;
    return rows_ok(&rows) && (tile.through == DB_NONE || vec_push(&plan->tiles, tile) || err_nomem(err));
}

/* Where reports are downsampled, only whole hours of whole series can be told apart. */
static bool is_usable(const struct plan *plan, unsigned layer, struct period period) {
    bool coarse = period.from_ms < plan->scan->service.coarse_until_ms;
    return period_ms(period) && !(coarse && (layer == OF_PROCESS || period_ms(period) < HOUR_MS)) &&
           !scan_may_hide(plan->scan, period) && uncovered_ms(plan, period, 0) == period_ms(period);
}

/* The end of the tiles that follow each other from that time on. */
static int64_t skip_tiles(const struct plan *plan, int64_t time_ms) {
    for (const struct tiling *layer = plan->layers; layer < plan->layers + LAYERS; layer++)
        for (size_t at = tile_after(plan, *layer, time_ms);
             at < layer->first + layer->count && plan->tiles.at[at].period.from_ms <= time_ms; at++)
            time_ms = plan->tiles.at[at].period.until_ms;
    return time_ms;
}

/* Fills a layer with the earliest and longest partials that fit between those of the layers before it. */
static bool tile_layer(struct plan *plan, unsigned layer, const struct partial_scope *scope, struct err *err) {
    struct tiling *tiling = &plan->layers[layer];
    struct period range = plan->scan->filter.range;
    struct partial_scope service;
    *tiling = (struct tiling){.first = plan->tiles.len};
    for (bool again = true; again;) {
        range.from_ms = skip_tiles(plan, range.from_ms);
        SCOPED(rows_end) struct rows rows =
            db_rows(plan->scan->db, err,
                    "SELECT from_ms, until_ms, iif(catalog IS NULL, through, NULL) FROM partial WHERE hour_ms IS NULL"
                    " AND scope = ?1 AND kind = ?2 AND from_ms >= ?3 AND from_ms < ?4 AND until_ms <= ?4"
                    " ORDER BY from_ms, until_ms DESC",
                    DB_TEXT(scope->s), DB_INT(plan->kind), DB_INT(range.from_ms), DB_INT(range.until_ms));
        for (again = false; !again && rows_next(&rows);) {
            struct period period = {MAX(rows_int(&rows, 0), range.from_ms), rows_int(&rows, 1)};
            int64_t alias_through = rows_int(&rows, 2);
            bool alias = alias_through != DB_NONE;
            if (alias)
                scope_of_service(&service, plan->scan->service.id);
            if (is_usable(plan, layer, period) &&
                !add_tile(plan, alias ? &service : scope, period, alias ? alias_through : INT64_MAX, tiling, err))
                return false;
            range.from_ms = period.from_ms;
            again = skip_tiles(plan, period.from_ms) > period.from_ms;
        }
        if (!rows_ok(&rows))
            return false;
    }
    return true;
}

/* Makes the series' or the process's tiling the layer, and finds it first if it is new. */
static bool use_tiling(struct plan *plan, unsigned layer, const struct chunk *chunk, bool worth_a_look,
                       struct tiling **out, struct err *err) {
    const int64_t key[] = {chunk->kind.series, layer == OF_PROCESS ? chunk->process : 0};
    struct partial_scope scope;
    uint32_t id;
    if (!string_set_add(&plan->scopes, key, sizeof key, &id, err))
        return false;
    if (id == plan->tilings.len) {
        scope_of_series(&scope, key[0], key[1]);
        if ((worth_a_look && !tile_layer(plan, layer, &scope, err)) ||
            !(vec_push(&plan->tilings, plan->layers[layer]) || err_nomem(err)))
            return false;
    }
    *out = &plan->tilings.at[id];
    plan->layers[layer] = **out;
    return true;
}

/* The gauges of such a partial are those of each of its hours. */
static bool add_downsampled(struct plan *plan, int64_t series, struct err *err) {
    const struct scan *scan = plan->scan;
    struct partial_scope scope;
    scope_of_series(&scope, series, 0);
    SCOPED(rows_end) struct rows rows =
        db_rows(scan->db, err, PARTIAL_COLUMNS "WHERE scope = ? AND hour_ms >= ? AND hour_ms < ? AND +kind = ?",
                DB_TEXT(scope.s), DB_INT(scan->filter.range.from_ms - scan->service.lookback_ms - HOUR_MS),
                DB_INT(scan->filter.range.until_ms), DB_INT(plan->kind));
    while (rows_next(&rows)) {
        struct chunk_kind kind = kind_of_row(&rows, series);
        struct report stand_in = {.time_ms = rows_int(&rows, AT_HOUR), .life_ms = LIFE_UNKNOWN};
        struct period period = {rows_int(&rows, AT_FROM), rows_int(&rows, AT_UNTIL)};
        if (!scan_hides(scan, 0, &kind, &stand_in) &&
            !add_row(plan, &rows, uncovered_ms(plan, period, 0) / HOUR_MS, err))
            return false;
    }
    return rows_ok(&rows);
}

static bool add_report(struct plan *plan, const struct chunk_kind *kind, const struct report *report, struct err *err) {
    bool weighted = plan->kind == SUM_WEIGHTED;
    if (plan->kind == SUM_FINAL && !(report->flags & REPORT_FINAL))
        return true;
    struct period period = weighted ? report->stands : period_at(report->time_ms);
    int64_t weight = uncovered_ms(plan, period, report->id) * plan->sign;
    if (plan->kind == SUM_COUNTED)
        return !weight || terms_add_growth(plan->terms, kind, report, plan->fields, weight, err);
    uint64_t group = term_group(plan->kind, kind, report->flags & REPORT_SHORT_LIVED);
    return terms_add(plan->terms, (struct term){.group = group, .id = report->id, .weight = weight}, err);
}

static bool plan_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct plan *plan = context;
    const struct chunk_summary *summary = &chunk->summary;
    struct period period =
        plan->kind == SUM_WEIGHTED ? summary->stands : (struct period){summary->first_ms, summary->last_ms + 1};
    bool downsampled = chunk->kind.flags & CHUNK_DOWNSAMPLED && plan->kind != SUM_FINAL;
    struct tiling *tiling;
    struct report report;
    plan->layers[OF_SERIES] = plan->layers[OF_PROCESS] = (struct tiling){0};
    if (!(chunk->kind.fields & plan->fields) || (plan->kind == SUM_FINAL && !(summary->flags & REPORT_FINAL)) ||
        !uncovered_ms(plan, period, summary->last_id))
        return true;
    bool has_gaps = plan->longest_gap_ms > MINUTE_MS;
    if ((has_gaps || downsampled) && !scan->filter.by_process) {
        if (!use_tiling(plan, OF_SERIES, chunk, has_gaps, &tiling, err))
            return false;
        if (downsampled) {
            bool added = tiling->has_downsampled;
            tiling->has_downsampled = true;
            return added || add_downsampled(plan, chunk->kind.series, err);
        }
    }
    if (has_gaps && !use_tiling(plan, OF_PROCESS, chunk, true, &tiling, err))
        return false;
    if (!uncovered_ms(plan, period, summary->last_id))
        return true;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range)
        if (!add_report(plan, &chunk->kind, &report, err))
            return false;
    return true;
}

static bool measure_gaps(struct plan *plan, struct err *err) {
    const struct scan *scan = plan->scan;
    int64_t from_ms;
    if (!db_int(scan->db, &from_ms, err, "SELECT min(first_ms) FROM chunk WHERE service = ? AND series != 0",
                DB_INT(scan->service.id)))
        return false;
    struct period possible = period_overlap(
        scan->filter.range, (struct period){time_floor(MAX(from_ms, 0), MINUTE_MS), scan->service.compacted_until_ms});
    from_ms = 0;
    for (size_t i = 0; i <= plan->tiles.len; i++) {
        struct period next = i < plan->tiles.len ? plan->tiles.at[i].period : (struct period){INT64_MAX, INT64_MAX};
        struct period gap = period_overlap((struct period){from_ms, next.from_ms}, possible);
        plan->longest_gap_ms = MAX(plan->longest_gap_ms, period_ms(gap));
        from_ms = next.until_ms;
    }
    return true;
}

/* `wide` may be NULL. */
static bool run(struct plan start, const struct partial_scope *wide, struct err *err) {
    SCOPED(plan_deinit) struct plan plan = start;
    const struct selection *selection = plan.scan->filter.selection;
    bool has_partials = !selection->profile_id && (!selection->min_life_ms || selection->min_life_ms == LONG_LIFE_MS);
    return (!has_partials || ((!wide || tile_layer(&plan, WIDE, wide, err)) && measure_gaps(&plan, err))) &&
           scan_chunks(plan.scan, plan_chunk, &plan, err);
}

bool plan_scope(struct scan *scan, const struct partial_scope *scope, enum sum_kind kind, term_list *terms,
                struct err *err) {
    return run((struct plan){.scan = scan, .kind = kind, .fields = sum_fields(kind), .sign = 1, .terms = terms}, scope,
               err);
}

/* Adds the whole service, and takes the series that are excluded away again. */
static bool plan_by_exclusion(struct plan plan, struct err *err) {
    struct partial_scope service;
    scope_of_service(&service, plan.scan->service.id);
    struct series_filter *filter = &plan.scan->filter.series, own = *filter;
    *filter = (struct series_filter){0};
    bool ok = run(plan, &service, err);
    *filter = (struct series_filter){.listed = true, .included = own.excluded};
    plan.sign = -1;
    ok = ok && run(plan, NULL, err);
    *filter = own;
    return ok;
}

enum scope_kind scope_of_scan(struct partial_scope *scope, const struct scan *scan) {
    const struct filter *filter = &scan->filter;
    const struct label_match *match = filter->selection->matches.at;
    if (filter->by_process || filter->series.excluded.keys.len)
        return SCOPE_NONE;
    if (!filter->series.listed) {
        scope_of_service(scope, scan->service.id);
        return SCOPE_SERVICE;
    }
    if (filter->selection->matches.len != 1 || match->kind != MATCH_EQUAL || strlen(match->key) > LABEL_KEY_MAX_BYTES ||
        strlen(match->value) > LABEL_VALUE_MAX_BYTES)
        return SCOPE_NONE;
    scope_of_label(scope, scan->service.id, match->key, match->value);
    return SCOPE_LABEL;
}

/* Only sums can be taken away again, and that pays if the excluded series are at most a third. */
bool plan_selection(struct scan *scan, enum sum_kind kind, field_set fields, term_list *terms, struct err *err) {
    const struct filter *filter = &scan->filter;
    struct plan plan = {.scan = scan, .kind = kind, .fields = fields & sum_fields(kind), .sign = 1, .terms = terms};
    size_t enough = filter->by_process || filter->series.listed ? 0 : 3 * filter->series.excluded.keys.len;
    int64_t series = 0;
    struct partial_scope scope;
    if (enough && !(plan.fields & ~FIELDS_SUMMED) && !selection_has_source(filter->selection, SOURCE_MEMPROF_IMPORT) &&
        !db_int(scan->db, &series, err, "SELECT count(*) FROM (SELECT 1 FROM series WHERE service = ? LIMIT ?)",
                DB_INT(scan->service.id), DB_INT(enough)))
        return false;
    if (enough && (size_t)series == enough)
        return plan_by_exclusion(plan, err);
    return run(plan, scope_of_scan(&scope, scan) ? &scope : NULL, err);
}
