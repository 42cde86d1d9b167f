#include "lib/select/charting.h"

#include "lib/base/radix_sort.h"
#include "lib/store/db/entries.h"
#include "lib/store/db/growth.h"

enum {
    MOST_POINTS = 2000000,
    REPORTS_PER_SLICE = 1 << 20, /* the sweep takes so many at a time */
    BYTES_PER_POINT = 600,       /* with what the answer makes of it */
    BYTES_PER_GROUP = 150,
    POINTS_PER_RESERVATION = 1 << 14,
};

void charting_deinit(struct charting *chart) {
    for (size_t i = 0; i < chart->groups.len; i++)
        vec_deinit(&chart->groups.at[i].standing);
    for (size_t i = 0; i < chart->counting.len; i++)
        key_set_deinit(&chart->counting.at[i]);
    groups_deinit(&chart->names);
    vec_deinit(&chart->groups);
    vec_deinit(&chart->rest.standing);
    id_index_deinit(&chart->index);
    vec_deinit(&chart->points);
    vec_deinit(&chart->sums);
    vec_deinit(&chart->highest);
    vec_deinit(&chart->events);
    vec_deinit(&chart->changes);
    vec_deinit(&chart->held);
    key_set_deinit(&chart->catalogs);
    vec_deinit(&chart->counting);
    block_deinit(&chart->block);
    block_deinit(&chart->scratch);
}

static bool add_point(struct charting *chart, struct point point, uint64_t hash, struct err *err) {
    if (chart->points.len == MOST_POINTS)
        return err_set(err, ERR_LIMIT, "the series would have more than %d points; choose a longer --step",
                       MOST_POINTS);
    if (chart->points.len % POINTS_PER_RESERVATION == POINTS_PER_RESERVATION - 1 &&
        !reservation_grow(chart->request->reservation,
                          (chart->points.len * BYTES_PER_POINT) + (chart->groups.len * BYTES_PER_GROUP), err))
        return false;
    if (!vec_reserve(&chart->sums, chart->width) || !vec_reserve(&chart->highest, chart->maximum_width) ||
        !vec_push(&chart->points, point) || !id_index_add(&chart->index, hash, point.number))
        return err_nomem(err);
    for (size_t i = 0; i < chart->width; i++)
        chart->sums.at[chart->sums.len++] = 0;
    for (size_t i = 0; i < chart->maximum_width; i++)
        chart->highest.at[chart->highest.len++] = 0;
    return true;
}

bool charting_find_point(struct charting *chart, uint32_t group, int64_t time_ms, struct err *err) {
    const struct point *last = chart->points.len ? &chart->points.at[chart->last_point] : NULL;
    if (last && last->group == group && time_ms >= last->start_ms && time_ms - last->start_ms < chart->step_ms)
        return true;
    struct point wanted = {group, (uint32_t)chart->points.len, time_floor(time_ms, chart->step_ms), 0};
    uint64_t hash = hash_integer(hash_integer((uint64_t)wanted.start_ms) + group);
    struct id_probe probe = id_index_probe(&chart->index, hash);
    while (last && id_index_next(&chart->index, &probe, &chart->last_point))
        if (chart->points.at[chart->last_point].group == group &&
            chart->points.at[chart->last_point].start_ms == wanted.start_ms)
            return true;
    chart->last_point = wanted.number;
    return add_point(chart, wanted, hash, err);
}

enum sweep_goal { SWEEP_SUMS = 1, SWEEP_MAXIMUMS = 2 };

/* A run of counters, or of gauges, within a point's sums. */
static uint128_t *sums_of(const struct charting *chart, uint32_t point, bool gauges) {
    return chart->sums.at + (point * chart->width) + (gauges ? 0 : chart->gauge_width);
}

static struct held *held_of(const struct charting *chart, uint32_t group) {
    return chart->held.at + ((uint32_t)(group + 1) * chart->gauge_width);
}

/* Raises the last point's maximums to what its group holds, plus a peak's `excess` unless that is NULL. */
static void raise_maximums(struct charting *chart, const uint64_t *excess) {
    const struct held *held = held_of(chart, chart->points.at[chart->last_point].group);
    size_t at = chart->last_point * chart->maximum_width, gauge = 0;
    FOR_EACH_TOTAL (total, chart->maximums ? chart->gauges : 0) {
        uint128_t sum = held[gauge].sum + (excess ? excess[gauge] : 0);
        if (chart->maximums & FIELD_BIT(total)) {
            chart->highest.at[at] = MAX(chart->highest.at[at], (uint64_t)MIN(sum, UINT64_MAX));
            at++;
        }
        gauge++;
    }
}

static void add_held(struct charting *chart, int64_t duration_ms) {
    struct point *point = &chart->points.at[chart->last_point];
    const struct held *held = held_of(chart, point->group);
    uint128_t *sum = sums_of(chart, point->number, true);
    FOR_EACH_TOTAL (total, chart->gauges) {
        point->fields |= held->reports ? FIELD_BIT(total) : 0;
        *sum++ += held++->sum * (uint64_t)duration_ms;
    }
}

/* Spreads what the group holds over its steps, up to that time. */
static bool advance(struct charting *chart, uint32_t number, int64_t until_ms, unsigned goals, struct err *err) {
    struct group *group = charting_group(chart, number);
    struct period left = {group->reports ? group->since_ms : until_ms, until_ms};
    group->since_ms = until_ms;
    if (goals & SWEEP_SUMS && !periods_add(&group->standing, left, err))
        return false;
    for (int64_t end_ms; period_ms(left); left.from_ms = end_ms) {
        if (!charting_find_point(chart, number, left.from_ms, err))
            return false;
        end_ms = MIN(until_ms, chart->points.at[chart->last_point].start_ms + chart->step_ms);
        if (goals & SWEEP_SUMS)
            add_held(chart, end_ms - left.from_ms);
        if (goals & SWEEP_MAXIMUMS)
            raise_maximums(chart, NULL);
    }
    return true;
}

static void apply(struct charting *chart, const uint64_t *change, int sign) {
    uint32_t group = (uint32_t)*change;
    field_set fields = (field_set)(*change >> GROUP_BITS);
    struct held *held = held_of(chart, group);
    charting_group(chart, group)->reports += (uint32_t)sign;
    FOR_EACH_TOTAL (total, chart->gauges) {
        held->sum += (uint128_t)sign * *++change;
        held++->reports += fields & FIELD_BIT(total) ? (uint32_t)sign : 0;
    }
}

/* Events are used up once their maximums are found. */
static bool sweep(struct charting *chart, unsigned goals, struct err *err) {
    enum { AHEAD = 16 };
    size_t held = (chart->groups.len + 1) * chart->gauge_width, count = chart->events.len;
    if (!vec_reserve(&chart->held, held - chart->held.len))
        return err_nomem(err);
    while (chart->held.len < held)
        chart->held.at[chart->held.len++] = (struct held){0};
    if (!radix_sort(chart->events.at, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *change = &chart->changes.at[chart->events.at[i].value];
        int64_t time_ms = (int64_t)(chart->events.at[i].key >> EVENT_BITS);
        enum event event = chart->events.at[i].key % (1 << EVENT_BITS);
        __builtin_prefetch(&chart->changes.at[chart->events.at[MIN(i + AHEAD, count - 1)].value]);
        if (!advance(chart, (uint32_t)*change, time_ms, goals, err) ||
            (event == EVENT_PEAK && !charting_find_point(chart, (uint32_t)*change, time_ms, err)))
            return false;
        if (event == EVENT_PEAK && goals & SWEEP_MAXIMUMS)
            raise_maximums(chart, change + 1);
        else if (event != EVENT_PEAK)
            apply(chart, change, event == EVENT_END ? -1 : 1);
        if (event == EVENT_REPLACE)
            apply(chart, change + 1 + chart->gauge_width, -1);
    }
    if (goals & SWEEP_MAXIMUMS)
        chart->events.len = chart->changes.len = 0;
    return true;
}

bool charting_find_maximums(struct charting *chart, struct err *err) {
    return sweep(chart, SWEEP_MAXIMUMS, err);
}

static uint64_t event_key(int64_t time_ms, enum event event) {
    return (uint64_t)time_ms << EVENT_BITS | event;
}

/* A chunk's reports come from the newest back, so the last event may be the start of the next one. An empty period is a
 * peak. */
static bool add_events(struct charting *chart, uint32_t group, field_set fields, const uint64_t *values,
                       struct period period, struct err *err) {
    uint32_t at = (uint32_t)chart->changes.len;
    if (!vec_reserve(&chart->changes, 1 + chart->gauge_width) || !vec_reserve(&chart->events, 2))
        return err_nomem(err);
    chart->changes.at[chart->changes.len++] = (uint64_t)fields << GROUP_BITS | group;
    FOR_EACH_TOTAL (total, chart->gauges)
        chart->changes.at[chart->changes.len++] = fields & FIELD_BIT(total) ? values[total] : 0;
    struct keyed *last = &chart->events.at[MAX(chart->events.len, 1) - 1];
    if (period_ms(period) && chart->events.len && !chart->keeps_events &&
        last->key == event_key(period.until_ms, EVENT_START) && (uint32_t)chart->changes.at[last->value] == group)
        last->key = event_key(period.until_ms, EVENT_REPLACE);
    else if (period_ms(period))
        chart->events.at[chart->events.len++] = (struct keyed){event_key(period.until_ms, EVENT_END), at};
    chart->events.at[chart->events.len++] =
        (struct keyed){event_key(period.from_ms, period_ms(period) ? EVENT_START : EVENT_PEAK), at};
    return true;
}

static bool find_counting(struct charting *chart, struct db *db, int64_t catalog, const struct key_set **out,
                          struct err *err) {
    uint32_t id, row;
    if (!key_set_add(&chart->catalogs, (uint64_t)catalog, &id, err))
        return false;
    bool is_new = id == chart->counting.len;
    if (is_new && !vec_push(&chart->counting, (struct key_set){0}))
        return err_nomem(err);
    *out = &chart->counting.at[id];
    if (!is_new)
        return true;
    SCOPED(rows_end) struct rows rows = entries_rows(db, ENTRY_STACK, catalog, err);
    for (struct hash128 hash; rows_next(&rows);)
        if (!entry_hash_decode(ENTRY_STACK, rows_blob(&rows, 1), &hash, err) ||
            (string_set_find(chart->request->stacks, &hash, sizeof hash) != ID_NONE &&
             !key_set_add(&chart->counting.at[id], (uint32_t)rows_int(&rows, 0), &row, err)))
            return false;
    return rows_ok(&rows);
}

/* Replaces the report's totals by those of the stacks that count. */
static bool recount(struct charting *chart, struct db *db, const struct chunk *chunk, struct report *report,
                    struct err *err) {
    const struct block *block = &chart->block;
    const struct key_set *counting;
    if (!find_counting(chart, db, chunk->kind.catalog, &counting, err) ||
        !block_read_growth(db, report, chart->fields & FIELDS_ALL, &chart->block, &chart->scratch, err))
        return false;
    memset(report->counted, 0, FIELD_COUNT * sizeof *report->counted);
    for (size_t row = 0; row < block->rows; row++)
        FOR_EACH_TOTAL (field,
                        key_set_find(counting, block->stacks.at[row]) == ID_NONE ? 0 : block->columns & FIELDS_ALL)
            report->counted[field] = add_saturating(report->counted[field], block->values[field].at[row]);
    return true;
}

static bool add_report(struct charting *chart, uint32_t group, const struct chunk *chunk, const struct report *report,
                       struct period range, struct err *err) {
    field_set fields = chunk->kind.fields & chart->fields;
    struct period stands = period_overlap(report->stands, range);
    if (chunk->kind.flags & CHUNK_PEAK)
        return add_events(chart, group, fields, report->counted, (struct period){report->time_ms, 0}, err);
    /* The sweep gives its point the gauges of a report that stands from its own time. */
    if (period_has(range, report->time_ms) && (fields & ~chart->gauges || !period_has(stands, report->time_ms))) {
        if (!charting_find_point(chart, group, report->time_ms, err))
            return false;
        uint128_t *sum = sums_of(chart, chart->last_point, false);
        chart->points.at[chart->last_point].fields |= fields;
        FOR_EACH_TOTAL (total, chart->fields & ~chart->gauges)
            *sum++ += fields & FIELD_BIT(total) ? report->counted[total] : 0;
    }
    /* The report with which a process ends stands for no time, yet its height was reached. */
    if (chart->maximums && report->end != END_NONE && !period_ms(report->stands) && period_has(range, report->time_ms))
        return add_events(chart, group, fields, report->counted, (struct period){report->time_ms, 0}, err);
    return !chart->gauges || !period_ms(stands) || add_events(chart, group, fields, report->counted, stands, err);
}

static bool add_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct charting *chart = context;
    const struct chart_request *request = chart->request;
    struct period range = scan->filter.range;
    struct report report;
    uint32_t group;
    if (request->stacks && chunk->kind.flags & (CHUNK_DOWNSAMPLED | CHUNK_PEAK))
        return true;
    if (!groups_find(&chart->names, scan, chunk, &group, err))
        return false;
    if (group == chart->groups.len && !vec_push(&chart->groups, (struct group){.is_kept = !chart->rest_count}))
        return err_nomem(err);
    FOR_EACH_REPORT (report, chunk, range) {
        chunk_read_details(chunk, &report);
        if (request->stacks && !recount(chart, scan->db, chunk, &report, err))
            return false;
        if (!chart->ranking) {
            if (!add_report(chart, chart->groups.at[group].is_kept ? group : CHART_REST, chunk, &report, range, err))
                return false;
        } else if (chunk->kind.fields & FIELD_BIT(request->ranked_by)) {
            int64_t weight = FIELD_BIT(request->ranked_by) & TOTALS_GAUGE
                                 ? period_ms(period_overlap(report.stands, range))
                                 : period_has(range, report.time_ms);
            chart->groups.at[group].score += (uint128_t)report.counted[request->ranked_by] * (uint64_t)weight;
        }
    }
    return true;
}

static bool add_service(void *context, struct scan *scan, struct err *err) {
    const struct charting *chart = context;
    scan->filter.range = period_overlap(scan->filter.range, chart->slice);
    scan->peaks = chart->maximums && !chart->ranking && !scan->filter.selection->profile_id;
    scan->opens = true;
    return scan_chunks(scan, add_chunk, context, err);
}

static const char *name_of(const struct charting *chart, uint32_t group) {
    return group == CHART_REST ? NULL : chart->names.names.items.at[group].text;
}

static int compare_scores(const void *left, const void *right, void *context) {
    const struct charting *chart = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = ORDER(chart->groups.at[b].score, chart->groups.at[a].score);
    return order ? order : strcmp(name_of(chart, a), name_of(chart, b));
}

bool charting_score(struct charting *chart, struct store_reader *reader, const struct selection *selection,
                    struct err *err) {
    chart->ranking = true;
    bool ok = scan_services(&reader->db, selection, add_service, chart, err);
    chart->ranking = false;
    return ok;
}

bool charting_keep_largest(struct charting *chart, struct err *err) {
    size_t most = chart->request->most_groups, count = chart->groups.len;
    if (count <= most)
        return true;
    SCOPED(free_scoped) uint32_t *order = calloc(count, sizeof *order);
    if (!order)
        return err_nomem(err);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_scores, chart);
    for (size_t i = most; i < count; i++)
        chart->groups.at[order[i]].is_kept = false;
    chart->rest_count = count - most;
    return true;
}

static int compare_points(const void *left, const void *right, void *chart) {
    const struct point *a = left, *b = right;
    if (a->group == b->group)
        return ORDER(a->start_ms, b->start_ms);
    return a->group == CHART_REST || b->group == CHART_REST
               ? ORDER(a->group, b->group)
               : strcmp(name_of(chart, a->group), name_of(chart, b->group));
}

/* *at goes through a group's joined periods along with its points. */
static int64_t stood_ms(const period_list *standing, size_t *at, struct period step) {
    int64_t stood_ms = 0;
    while (*at < standing->len && standing->at[*at].until_ms <= step.from_ms)
        ++*at;
    for (size_t i = *at; i < standing->len && standing->at[i].from_ms < step.until_ms; i++)
        stood_ms += period_ms(period_overlap(standing->at[i], step));
    return stood_ms;
}

bool charting_visit(struct charting *chart, chart_point_fn *visit, void *context, struct err *err) {
    size_t at = 0;
    if (chart->points.len)
        qsort_r(chart->points.at, chart->points.len, sizeof *chart->points.at, compare_points, chart);
    for (const struct point *point = chart->points.at; point < vec_end(&chart->points); point++) {
        period_list *standing = &charting_group(chart, point->group)->standing;
        if (point == chart->points.at || point[-1].group != point->group) {
            periods_join(standing);
            at = 0;
        }
        int64_t duration_ms =
            stood_ms(standing, &at, (struct period){point->start_ms, point->start_ms + chart->step_ms});
        struct chart_point out = {name_of(chart, point->group), point->group == CHART_REST ? chart->rest_count : 1,
                                  point->start_ms, .fields = point->fields};
        size_t sum = point->number * chart->width, highest = point->number * chart->maximum_width;
        FOR_EACH_TOTAL (total, chart->gauges)
            out.totals[total] = weighted_average(chart->sums.at[sum++], duration_ms);
        FOR_EACH_TOTAL (total, chart->fields & ~chart->gauges)
            out.totals[total] = weighted_average(chart->sums.at[sum++], 1);
        FOR_EACH_TOTAL (total, chart->maximums)
            out.maximums[total] = chart->highest.at[highest++];
        if (point->fields && !visit(context, &out, err))
            return false;
    }
    return true;
}

/* Leaves the coverage empty if the whole store is less than a slice, which spares a walk. */
static bool estimate(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                     struct err *err) {
    int64_t profiles;
    return db_int(&reader->db, &profiles, err, "SELECT sum(profiles) FROM service") &&
           (profiles < REPORTS_PER_SLICE || store_cover(reader, selection, out, NULL, err));
}

void charting_init(struct charting *chart, const struct selection *selection, const struct chart_request *request) {
    *chart = (struct charting){.request = request,
                               .step_ms = MIN(request->step_ms, INT64_MAX / 2),
                               .fields = request->fields & (FIELDS_SUMMED | TOTALS_MEMORY),
                               .maximums = request->maximums & request->fields & TOTALS_GAUGE,
                               .slice = PERIOD_ALWAYS,
                               .names = {.keys = request->grouping == GROUP_BY_LABELS ? request->labels : NULL,
                                         .by_process = request->grouping == GROUP_BY_PROCESS,
                                         .by_host = request->grouping == GROUP_BY_HOST}};
    chart->width = (size_t)__builtin_popcount(chart->fields);
    chart->gauges = chart->fields & TOTALS_GAUGE;
    chart->gauge_width = (size_t)__builtin_popcount(chart->gauges);
    chart->maximum_width = (size_t)__builtin_popcount(chart->maximums);
    if (selection->moment_ms && !selection->profile_id && selection->since_ms == TIME_NONE &&
        selection->until_ms == TIME_NONE)
        chart->slice = (struct period){selection->moment_ms, selection->moment_ms + 1};
}

bool charting_sum(struct charting *chart, struct store_reader *reader, const struct selection *selection,
                  struct err *err) {
    struct coverage coverage = {0};
    if (!chart->fields)
        return true;
    if (chart->gauges && period_ms(chart->slice) > 1 && !estimate(reader, selection, &coverage, err))
        return false;
    int64_t slices = 1 + (int64_t)(coverage.profiles / REPORTS_PER_SLICE), until_ms = chart->slice.until_ms;
    chart->keeps_events &= slices == 1 && chart->maximums;
    for (int64_t i = 1; i <= slices; i++, chart->slice.from_ms = chart->slice.until_ms) {
        chart->slice.until_ms =
            i < slices ? coverage.first_ms + ((coverage.last_ms - coverage.first_ms) / slices * i) : until_ms;
        if (!scan_services(&reader->db, selection, add_service, chart, err) ||
            !sweep(chart, SWEEP_SUMS | (chart->keeps_events ? 0 : SWEEP_MAXIMUMS), err))
            return false;
    }
    return true;
}
