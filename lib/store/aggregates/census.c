#include "lib/store/aggregates/census.h"

/* A query is as quick if it adds up fewer narrower partials, or fewer blocks, than these. */
enum { LEAST_PROCESSES = 4, LEAST_REPORTS = 14, LEAST_REPORTS_OF_DAYS = 6 };

struct counting {
    struct census *census;
    bool narrow;
    int64_t now_ms;
};

/* A report that stands through many windows would be read for each of them, so gauges wait for a window in which a good
 * share of those that stand are new. */
unsigned census_kinds(const struct census *census, struct period window, double reports, uint64_t chunks) {
    enum { CHUNKS_PER_REPORT = 4 };
    if (reports < (period_ms(window) > DAY_MS ? LEAST_REPORTS_OF_DAYS : LEAST_REPORTS))
        return 0;
    return census->kinds & ~(reports * CHUNKS_PER_REPORT < (double)chunks ? 1U << SUM_WEIGHTED : 0);
}

void census_deinit(struct census *census) {
    vec_deinit(&census->scopes);
    string_set_deinit(&census->names);
}

/* Scopes are numbered like their names, until the small ones are dropped. */
static bool count(struct census *census, struct bytes name, struct census_scope part, bool *added, struct err *err) {
    uint32_t id;
    if (!string_set_add(&census->names, name.data, name.len, &id, err))
        return false;
    if (!(*added = id == census->scopes.len)) {
        census->scopes.at[id].reports += part.reports;
        census->scopes.at[id].chunks += part.chunks;
        census->scopes.at[id].processes += part.processes;
        return true;
    }
    if (part.key) {
        part.key = census->names.items.at[id].text;
        part.value = part.key + strlen(part.key) + 1;
    }
    return vec_push(&census->scopes, part) || err_nomem(err);
}

static bool count_ids(struct census *census, struct census_scope part, bool *added, struct err *err) {
    const int64_t name[] = {0, part.series, part.process}; /* no label starts with a NUL */
    return count(census, (struct bytes){(const uint8_t *)name, sizeof name}, part, added, err);
}

static bool count_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    const struct counting *counting = context;
    struct census *census = counting->census;
    const struct chunk_summary *summary = &chunk->summary;
    struct period times = {summary->first_ms, summary->last_ms + 1};
    double share = (double)period_ms(period_overlap(times, scan->filter.range)) / (double)period_ms(times);
    struct census_scope part = {.series = chunk->kind.series,
                                .process = chunk->process,
                                .reports = share * (double)summary->reports,
                                .chunks = 1};
    bool added;
    census->fields |= chunk->kind.fields;
    if (chunk->kind.flags & CHUNK_PEAK)
        return true;
    census->reports += part.reports;
    census->chunks++;
    census->kinds |= (chunk->kind.fields & sum_fields(SUM_COUNTED) ? 1U << SUM_COUNTED : 0) |
                     (chunk->kind.fields & FIELDS_GAUGE ? 1U << SUM_WEIGHTED : 0) |
                     (summary->flags & REPORT_FINAL ? 1U << SUM_FINAL : 0) | 1U << SUM_TOTALS;
    if (chunk->kind.fields & FIELDS_GAUGE && summary->last_ms <= counting->now_ms)
        census->moment_ms = MAX(census->moment_ms, summary->last_ms);
    if (!counting->narrow)
        return true;
    if (!count_ids(census, part, &added, err))
        return false;
    part.process = 0;
    part.processes = added;
    return count_ids(census, part, &added, err);
}

static bool count_labels(struct census *census, struct db *db, struct err *err) {
    SCOPED(series_labels_deinit) struct series_labels labels = {0};
    for (size_t at = 0, end = census->scopes.len; at < end; at++) {
        struct census_scope series = census->scopes.at[at];
        if (series.process)
            continue;
        if (!series_read(db, series.series, &labels, err))
            return false;
        for (const struct label *label = labels.at; label < vec_end(&labels); label++) {
            struct census_scope part = {label->key, .reports = series.reports, .chunks = series.chunks,
                                        .processes = series.processes};
            if (!count(census, series_label_bytes(label), part, &(bool){0}, err))
                return false;
        }
    }
    return true;
}

static int width_of(const struct census_scope *scope) {
    return scope->key ? 2 : !scope->process;
}

static int compare_widths(const void *left, const void *right) {
    return ORDER(width_of(left), width_of(right));
}

bool census_take(struct census *census, struct scan *scan, bool narrow, int64_t now_ms, struct err *err) {
    struct period window = scan->filter.range;
    bool has_processes = window.from_ms >= scan->service.coarse_until_ms;
    size_t kept = 0;
    scan->peaks = true;
    bool counted = scan_chunks(scan, count_chunk, &(struct counting){census, narrow, now_ms}, err);
    scan->peaks = false;
    if (!counted ||
        (census_kinds(census, window, census->reports, census->chunks) && !count_labels(census, scan->db, err)))
        return false;
    for (size_t i = 0; i < census->scopes.len; i++) {
        const struct census_scope *scope = &census->scopes.at[i];
        bool is_all = scope->chunks == census->chunks;
        bool has_enough = scope->processes >= LEAST_PROCESSES || (!scope->key && !has_processes);
        if (census_kinds(census, window, scope->reports, scope->chunks) &&
            (scope->process ? has_processes : is_all || has_enough))
            census->scopes.at[kept++] = *scope;
    }
    census->scopes.len = kept;
    sort_unless_sorted(census->scopes.at, kept, sizeof *census->scopes.at, compare_widths);
    return true;
}
