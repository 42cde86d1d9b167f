#include "lib/commands/common/leak_search.h"

#include "lib/base/cancel.h"

#include <sys/param.h>

enum {
    MOST_LISTED = 8192,   /* from here on, looking up each report that is read costs less than listing all */
    MOST_SUSPECTS = 2048, /* whose histories are held at once */
    KIB = 1024,
    USUAL_SAMPLE_BYTES = 512 * KIB, /* the default of jemalloc and of Go */
    USUAL_MAPPING_BYTES = 16 * KIB, /* mappings are counted exactly, but come and go like samples of about this size */
};

/* A site that holds memory in the last report of the process. */
struct leak_candidate {
    uint32_t site;
    bool grows;
    struct growth_point last;
    double probes[GROWTH_PROBES];
};

/* The work on one process. Its memory is used again for the next. */
struct examiner {
    struct leak_search *search;
    const struct selection *selection;

    const struct selected_history *history;
    history_points listed;
    VEC(int64_t) gaps;
    size_t point_count;
    struct history_point reports[GROWTH_MAX_POINTS]; /* by point; the id is 0 until it is known */
    int64_t catalog;
    double sample_bytes; /* what one sample stands for, where the reports have no variance */
    struct block block;
    size_t block_rows, cursor;
    VEC(struct leak_candidate) candidates; /* by stack number */
    VEC(struct leak_candidate *) suspects;
    VEC(struct growth_point) points; /* point_count for each of a batch of suspects */
};

static void examiner_deinit(struct examiner *e) {
    vec_deinit(&e->listed);
    vec_deinit(&e->gaps);
    block_deinit(&e->block);
    vec_deinit(&e->candidates);
    vec_deinit(&e->suspects);
    vec_deinit(&e->points);
}

void leak_search_deinit(struct leak_search *search) {
    vec_deinit(&search->leaks);
    vec_deinit(&search->processes);
    vec_deinit(&search->sites);
    key_set_deinit(&search->site_keys);
    string_set_deinit(&search->strings);
}

static int compare_gaps(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The extra reports from a start or a burst are left out, as they would stretch that moment into a trend. */
static bool thin_bursts(struct examiner *e, struct err *err) {
    struct history_point *listed = e->listed.at;
    size_t kept = 1;
    e->gaps.len = 0;
    for (size_t i = 1; i < e->listed.len; i++)
        if (!vec_push(&e->gaps, listed[i].time_ms - listed[i - 1].time_ms))
            return err_nomem(err);
    if (!e->gaps.len)
        return true;
    sort_unless_sorted(e->gaps.at, e->gaps.len, sizeof *e->gaps.at, compare_gaps);
    for (size_t i = 1; i < e->listed.len; i++)
        if (listed[i].time_ms - listed[kept - 1].time_ms >= e->gaps.at[e->gaps.len / 2] / 2)
            listed[kept++] = listed[i];
    e->listed.len = kept;
    return true;
}

/* Times that fall into a gap would all find the one report before it. */
static bool is_long_and_unbroken(const struct selected_history *history) {
    enum { GAP_SHARE = 32 };
    int64_t span_ms = history->row->totals.last_ms - history->outline.first_ms;
    return history->outline.reports > MOST_LISTED && span_ms - history->outline.stood_ms <= span_ms / GAP_SHARE;
}

static bool choose_reports(struct examiner *e, struct err *err) {
    if (is_long_and_unbroken(e->history)) {
        memset(e->reports, 0, sizeof e->reports);
        struct history_point *last = &e->reports[GROWTH_MAX_POINTS - 1];
        bool ok = history_find(e->history, e->history->row->totals.last_ms, last, err);
        e->point_count = last->id ? GROWTH_MAX_POINTS : 0;
        return ok;
    }
    if (!history_list(e->history, &e->listed, err) || !thin_bursts(e, err))
        return false;
    e->point_count = MIN(e->listed.len, GROWTH_MAX_POINTS);
    for (size_t point = 0; point < e->point_count; point++)
        e->reports[point] = e->listed.at[growth_pick(e->listed.len, e->point_count, point)];
    return true;
}

/* The points of a long history are spread over its time. */
static bool find_report(struct examiner *e, size_t point, struct err *err) {
    int64_t first_ms = e->history->outline.first_ms, last_ms = e->reports[e->point_count - 1].time_ms;
    size_t milliseconds = (size_t)MAX(last_ms - first_ms + 1, GROWTH_MAX_POINTS);
    int64_t time_ms = first_ms + (int64_t)growth_pick(milliseconds, e->point_count, point);
    if (!history_find(e->history, time_ms, &e->reports[point], err))
        return false;
    e->reports[point].time_ms = e->reports[point].id ? e->reports[point].time_ms : time_ms;
    return true;
}

/* A report of another build than the last has none of the stacks. */
static bool read_point(struct examiner *e, size_t point, field_set fields, struct err *err) {
    const struct history_point *report = &e->reports[point];
    e->block_rows = e->cursor = 0;
    if (!not_cancelled(e->search->cancelled, err) || (!report->id && !find_report(e, point, err)))
        return false;
    if (report->catalog != e->catalog)
        return true;
    if (!history_read_block(e->history, report, fields, &e->block, err))
        return false;
    e->block_rows = e->block.rows;
    return true;
}

/* Moves the cursor to the stack's row. Stacks are asked for in ascending order. */
static bool seek(struct examiner *e, uint32_t number) {
    while (e->cursor < e->block_rows && e->block.stacks.at[e->cursor] < number)
        e->cursor++;
    return e->cursor < e->block_rows && e->block.stacks.at[e->cursor] == number;
}

static double value_of(const struct examiner *e, enum field field) {
    return e->block.columns & FIELD_BIT(field) ? (double)e->block.values[field].at[e->cursor] : 0;
}

/* Of the row at the cursor. */
static struct growth_point point_of(const struct examiner *e, enum field field) {
    struct growth_point point = {.bytes = value_of(e, field), .age_ms = -1};
    if (field == FIELD_MAPPED_BYTES) {
        point.variance = point.bytes * USUAL_MAPPING_BYTES;
        return point;
    }
    point.objects = value_of(e, FIELD_INUSE_OBJECTS);
    if (e->block.columns & FIELD_BIT(FIELD_INUSE_AGE) && point.bytes > 0)
        point.age_ms = value_of(e, FIELD_INUSE_AGE) * KIB * SECOND_MS / point.bytes;
    point.variance = e->block.columns & FIELD_BIT(FIELD_INUSE_VARIANCE) ? value_of(e, FIELD_INUSE_VARIANCE) * KIB * KIB
                                                                        : point.bytes * e->sample_bytes;
    return point;
}

static bool add_candidate(struct examiner *e, enum field field, struct err *err) {
    struct leak_search *search = e->search;
    struct leak_site site = {.catalog = e->catalog, .number = e->block.stacks.at[e->cursor], .field = field};
    uint64_t key = ((((uint64_t)site.catalog << 32) | site.number) * 2) + (field == FIELD_MAPPED_BYTES);
    struct leak_candidate candidate = {.last = point_of(e, field)};
    candidate.probes[GROWTH_PROBES - 1] = candidate.last.bytes;
    return key_set_add(&search->site_keys, key, &candidate.site, err) &&
           (((candidate.site < search->sites.len || vec_push(&search->sites, site)) &&
             vec_push(&e->candidates, candidate)) ||
            err_nomem(err));
}

/* Only what is held at the end can have leaked. No stack holds less than one sample stands for, so the smallest tells
 * how coarse a profiler is that does not say. */
static bool find_candidates(struct examiner *e, struct err *err) {
    e->catalog = e->reports[e->point_count - 1].catalog;
    e->candidates.len = 0;
    e->sample_bytes = USUAL_SAMPLE_BYTES;
    if (!read_point(e, e->point_count - 1, FIELDS_GAUGE, err))
        return false;
    for (; e->cursor < e->block_rows; e->cursor++)
        if (value_of(e, FIELD_INUSE_BYTES) > 0)
            e->sample_bytes = MIN(e->sample_bytes, value_of(e, FIELD_INUSE_BYTES));
    for (e->cursor = 0; e->cursor < e->block_rows; e->cursor++)
        FOR_EACH_FIELD (field, FIELDS_HELD_BYTES)
            if (value_of(e, field) > 0 && !add_candidate(e, field, err))
                return false;
    return true;
}

static const struct leak_site *site_of(const struct examiner *e, const struct leak_candidate *candidate) {
    return &e->search->sites.at[candidate->site];
}

static bool find_suspects(struct examiner *e, struct err *err) {
    struct leak_candidate *candidates = e->candidates.at;
    e->suspects.len = 0;
    for (size_t probe = 0; e->candidates.len && probe + 1 < GROWTH_PROBES; probe++) {
        if (!read_point(e, growth_probe(e->point_count, probe), FIELDS_HELD_BYTES, err))
            return false;
        for (size_t i = 0; i < e->candidates.len; i++)
            if (seek(e, site_of(e, &candidates[i])->number))
                candidates[i].probes[probe] = value_of(e, site_of(e, &candidates[i])->field);
    }
    for (size_t i = 0; i < e->candidates.len; i++)
        if (growth_is_suspect(candidates[i].probes, &candidates[i].last) && !vec_push(&e->suspects, &candidates[i]))
            return err_nomem(err);
    return true;
}

static bool add_process(struct examiner *e, struct err *err) {
    struct leak_search *search = e->search;
    const struct profile_row *last = &e->history->row->last;
    uint64_t mapped = last->fields & FIELD_BIT(FIELD_MAPPED_BYTES) ? last->totals[FIELD_MAPPED_BYTES] : 0;
    struct leaking_process process = {
        .service = last->service,
        .name = last->process,
        .state = process_state_of(e->history->row, e->selection),
        .first_ms = e->reports[0].time_ms,
        .last_ms = e->reports[e->point_count - 1].time_ms,
        .trend_count = MIN(e->point_count, LEAK_TREND_POINTS),
        .limit_bytes = profile_figure(last, MEMORY_LIMIT),
        .resident_share_of_mapped = MIN((double)profile_figure(last, MEMORY_MAPPED) / (double)MAX(mapped, 1), 1),
    };
    return string_set_keep(&search->strings, &process.service, err) &&
           string_set_keep(&search->strings, &process.name, err) &&
           (vec_push(&search->processes, process) || err_nomem(err));
}

/* The process is added after its leaks. */
static bool judge(struct examiner *e, struct leak_candidate *suspect, const struct growth_point *points,
                  struct err *err) {
    struct leak leak = {.site = suspect->site, .process = (uint32_t)e->search->processes.len};
    suspect->grows = growth_find(points, e->point_count, &leak.growth);
    if (!suspect->grows)
        return true;
    leak.since_ms = points[leak.growth.first].time_ms;
    size_t count = MIN(e->point_count, LEAK_TREND_POINTS);
    for (size_t i = 0; i < count; i++)
        leak.trend[i] = (uint64_t)MIN(points[i * (e->point_count - 1) / (count - 1)].bytes, 0x1p63);
    return vec_push(&e->search->leaks, leak) || err_nomem(err);
}

static bool judge_batch(struct examiner *e, struct leak_candidate *const *suspects, size_t count, struct err *err) {
    if (!vec_reserve(&e->points, count * e->point_count))
        return err_nomem(err);
    for (size_t point = 0; point < e->point_count; point++) {
        if (!read_point(e, point, FIELDS_GAUGE, err))
            return false;
        int64_t time_ms = e->reports[point].time_ms;
        for (size_t i = 0; i < count; i++) {
            const struct leak_site *site = site_of(e, suspects[i]);
            struct growth_point *out = &e->points.at[(i * e->point_count) + point];
            *out = seek(e, site->number) ? point_of(e, site->field) : (struct growth_point){.age_ms = -1};
            out->time_ms = time_ms;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (!judge(e, suspects[i], &e->points.at[i * e->point_count], err))
            return false;
    return true;
}

static void count_candidates(const struct examiner *e) {
    int64_t span_ms = e->reports[e->point_count - 1].time_ms - e->reports[0].time_ms;
    for (size_t i = 0; i < e->candidates.len; i++) {
        const struct leak_candidate *candidate = &e->candidates.at[i];
        struct leak_site *site = &e->search->sites.at[candidate->site];
        site->holding++;
        site->growing += candidate->grows;
        if (!candidate->grows && span_ms > site->level_span_ms) {
            site->level_span_ms = span_ms;
            site->level_bytes = candidate->last.bytes;
        }
    }
}

static bool is_wanted(const struct examiner *e, const struct process_row *row) {
    const struct leak_search *search = e->search;
    return (!search->only || string_set_find(search->only, row->last.process, strlen(row->last.process)) != ID_NONE) &&
           (!search->only_running || process_state_of(row, e->selection) == STATE_RUNNING);
}

static bool examine(void *context, const struct selected_history *history, struct err *err) {
    struct examiner *e = context;
    size_t leaks_before = e->search->leaks.len;
    e->history = history;
    if (!is_wanted(e, history->row))
        return true;
    if (!choose_reports(e, err))
        return false;
    if (e->point_count < GROWTH_MIN_POINTS)
        return true;
    e->search->examined++;
    if (!find_candidates(e, err) || !find_suspects(e, err))
        return false;
    for (size_t first = 0; first < e->suspects.len; first += MOST_SUSPECTS)
        if (!judge_batch(e, e->suspects.at + first, MIN(e->suspects.len - first, MOST_SUSPECTS), err))
            return false;
    count_candidates(e);
    return e->search->leaks.len == leaks_before || add_process(e, err);
}

/* A cache that is still filling looks like a leak, until a much older process shows where it levels off. */
static bool is_confirmed(const struct leak_search *search, const struct leak *leak) {
    const struct leak_site *site = &search->sites.at[leak->site];
    const struct leaking_process *process = &search->processes.at[leak->process];
    bool is_filling = site->level_span_ms > (process->last_ms - process->first_ms) * 3 / 2 &&
                      site->level_bytes > 0.9 * (double)leak->trend[process->trend_count - 1];
    return !is_filling && growth_convinces(&leak->growth, site->growing, site->holding);
}

bool leak_search_run(struct leak_search *search, struct store_reader *reader, const struct selection *selection,
                     struct err *err) {
    SCOPED(examiner_deinit) struct examiner examiner = {.search = search, .selection = selection};
    if (!store_list_histories(reader, selection, GROWTH_MIN_POINTS, examine, &examiner, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < search->leaks.len; i++)
        if (is_confirmed(search, &search->leaks.at[i]))
            search->leaks.at[kept++] = search->leaks.at[i];
    search->leaks.len = kept;
    return true;
}
