#include "lib/commands/common/totals.h"

/* The store keeps each profile's totals. What depends on names takes a selection of its own for each of a few
 * points, as those can use partials, and else the block of every profile. */
enum { MAX_SELECTIONS = 1000 };

struct collector {
    const struct metric *metric;
    struct totals *totals;
    bool has_maximums;
};

void totals_deinit(struct totals *totals) {
    vec_deinit(&totals->items);
    string_set_deinit(&totals->groups);
}

static bool collect_point(void *context, const struct chart_point *point, struct err *err) {
    const struct collector *collector = context;
    const struct metric *metric = collector->metric;
    if (!metric_is_available(metric, point->fields))
        return true;
    struct total total = {.group = point->group,
                          .group_count = point->group_count,
                          .start_ms = point->start_ms,
                          .has_maximum = collector->has_maximums,
                          .maximum = point->maximums[metric->summed],
                          .parts = memory_parts_of(point->fields, point->totals)};
    FOR_EACH_FIELD (field, metric->variance & point->fields)
        total.amount.variance = point->totals[field];
    total.amount.sum = point->totals[metric->summed];
    total.amount.objects = metric->divisor ? point->totals[FIELD_ALLOC_OBJECTS] : 0;
    return (!total.group || string_set_keep(&collector->totals->groups, &total.group, err)) &&
           (vec_push(&collector->totals->items, total) || err_nomem(err));
}

static bool sum_stacks(struct load *load, const struct query *query, struct store_reader *reader,
                       const struct metric *metric, struct amount *all, struct amount *matched, struct err *err) {
    load_release(load);
    if (!load_measure(load, query, reader, metric, 0, err))
        return false;
    *all = *matched = (struct amount){0};
    for (size_t stack = 0; stack < load->profile.rows; stack++) {
        amount_add(all, measure_at(&load->measure, stack));
        if (view_stack(&load->view, stack).depth)
            amount_add(matched, measure_at(&load->measure, stack));
    }
    return true;
}

static bool narrow_to_group(struct selection *selection, const struct chart_request *request, const char *group,
                            struct err *err) {
    if (request->grouping == GROUP_BY_PROCESS)
        selection->process = group;
    if (request->grouping == GROUP_BY_HOST)
        selection->host = group;
    if (request->grouping != GROUP_BY_LABELS)
        return true;
    SCOPED(free_scoped) char *all_keys = strdup(request->labels);
    SCOPED(free_scoped) char *all_values = strdup(group);
    if (!all_keys || !all_values)
        return err_nomem(err);
    for (char *keys = all_keys, *values = all_values; keys && values;)
        if (!selection_add_match(selection, strsep(&keys, ","), MATCH_EQUAL, strsep(&values, "\n"), err))
            return false;
    return true;
}

/* Narrows the selection to one total's group and step for as long as it takes to sum its stacks. */
static bool recount(struct load *load, const struct query *query, struct store_reader *reader,
                    const struct metric *metric, const struct chart_request *request, struct total *total,
                    struct err *err) {
    struct selection *selection = &load->selection;
    const struct selection whole = *selection;
    if (!narrow_to_group(selection, request, total->group, err))
        return false;
    int64_t step_ms = request->step_ms;
    int64_t since_ms = whole.since_ms, until_ms = whole.until_ms;
    int64_t end_ms = total->start_ms - (total->start_ms % step_ms) + step_ms;
    struct coverage coverage = load->coverage;
    selection->since_ms = total->start_ms > since_ms ? total->start_ms : since_ms;
    selection->until_ms = until_ms == TIME_NONE || end_ms < until_ms ? end_ms : until_ms;
    struct amount all;
    bool done = sum_stacks(load, query, reader, metric, &all, &total->amount, err);
    selection->since_ms = since_ms;
    selection->until_ms = until_ms;
    selection->process = whole.process;
    selection->host = whole.host;
    selection->matches.len = whole.matches.len;
    load->coverage = coverage;
    return done;
}

static bool collect_by_stacks(struct load *load, const struct query *query, struct store_reader *reader,
                              struct chart_request request, struct collector *collector, struct err *err) {
    SCOPED(string_set_deinit) struct string_set hashes = {0};
    load_release(load);
    if (!load_measure(load, query, reader, collector->metric, 0, err))
        return false;
    for (uint32_t stack = 0, id; stack < load->profile.rows; stack++)
        if (view_stack(&load->view, stack).depth &&
            !string_set_add(&hashes, &load->profile.stacks.stack_hashes.at[stack], sizeof(struct hash128), &id, err))
            return false;
    request.stacks = &hashes;
    collector->totals->items.len = 0;
    return store_chart(reader, &load->selection, &request, collect_point, collector, err);
}

bool totals_collect(struct load *load, const struct query *query, struct store_reader *reader,
                    const struct metric *metric, struct chart_request request, bool maximums, struct totals *out,
                    struct err *err) {
    bool is_filtered = view_is_filtered(query->params), needs_names = is_filtered || metric->cold_only;
    bool has_blocks = !metric->cold_only && !load->coverage.coarse;
    if (is_filtered && !metric_check_stacks(metric, err))
        return false;
    struct collector collector = {metric, out, maximums && metric_is_gauge(metric) && !needs_names};
    request.fields = metric_has_stacks(metric) ? metric->fields | metric->variance : TOTALS_MEMORY;
    request.maximums = collector.has_maximums ? metric->fields : 0;
    request.ranked_by = metric->summed;
    request.reservation = query->reservation;
    /* No selection stands for the rest. */
    request.most_groups = needs_names && !has_blocks ? 0 : request.most_groups;
    load->selection.sources = metric->sources;
    if (!store_chart(reader, &load->selection, &request, collect_point, &collector, err))
        return false;
    if (!needs_names || !out->items.len)
        return true;
    bool has_own_selections = request.grouping <= GROUP_BY_LABELS && out->items.at[out->items.len - 1].group;
    if (has_blocks && (out->items.len > MAX_SELECTIONS || !has_own_selections))
        return collect_by_stacks(load, query, reader, request, &collector, err);
    if (out->items.len > MAX_SELECTIONS)
        return err_set(err, ERR_LIMIT, "%zu values are asked for, and with %s %d is the most; select less%s",
                       out->items.len,
                       metric->cold_only ? "cold_bytes" : "--focus or --ignore on data older than keep-detail",
                       MAX_SELECTIONS, request.step_ms < TIME_MAX_MS ? " or take a longer --step" : "");
    for (size_t i = 0; i < out->items.len; i++)
        if (!recount(load, query, reader, metric, &request, &out->items.at[i], err))
            return false;
    return true;
}

int64_t totals_round_step(int64_t span_ms, int64_t steps) {
    static const int64_t round_ms[] = {
        SECOND_MS,      5 * SECOND_MS,  15 * SECOND_MS, MINUTE_MS,   2 * MINUTE_MS, 5 * MINUTE_MS, 10 * MINUTE_MS,
        15 * MINUTE_MS, 30 * MINUTE_MS, HOUR_MS,        2 * HOUR_MS, 3 * HOUR_MS,   6 * HOUR_MS,   12 * HOUR_MS,
    };
    int64_t least_ms = (span_ms + steps - 1) / steps;
    for (size_t i = 0; i < COUNT_OF(round_ms); i++)
        if (round_ms[i] >= least_ms)
            return round_ms[i];
    return (least_ms + DAY_MS - 1) / DAY_MS * DAY_MS;
}

static bool tally_parts(struct tally *tally, enum side side, const struct memory_parts *parts, struct err *err) {
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        if (!tally_add_named(tally, side, memory_part_names[part], (struct amount){.sum = parts->bytes[part]}, err))
            return false;
    return true;
}

static bool tally_whole(struct load *load, const struct query *query, struct store_reader *reader,
                        const struct metric *metric, struct tally *tally, enum side side, struct err *err) {
    SCOPED(totals_deinit) struct totals whole = {0};
    if (!totals_collect(load, query, reader, metric, (struct chart_request){.step_ms = TIME_MAX_MS}, false, &whole,
                        err))
        return false;
    if (!whole.items.len)
        return true;
    tally->total[side] = tally->matched[side] = whole.items.at[0].amount;
    return tally->by != BY_PART || tally_parts(tally, side, &whole.items.at[0].parts, err);
}

/* Without a range every group is taken at the moment of the whole selection, so that those that are gone count 0. */
static bool tally_groups(struct load *load, const struct query *query, struct store_reader *reader,
                         const struct metric *metric, struct tally *tally, enum side side, struct err *err) {
    static const enum chart_grouping groupings[] = {
        [BY_LABEL] = GROUP_BY_LABELS, [BY_PROCESS] = GROUP_BY_PROCESS, [BY_HOST] = GROUP_BY_HOST};
    struct selection *selection = &load->selection;
    if (metric_is_gauge(metric) && load->coverage.moment_ms != TIME_NONE && !selection->profile_id) {
        selection->since_ms = load->coverage.moment_ms;
        selection->until_ms = load->coverage.moment_ms + 1;
    }
    if (!metric_has_stacks(metric) && !tally_whole(load, query, reader, metric, tally, side, err))
        return false;
    if (tally->by == BY_PART)
        return true;
    SCOPED(totals_deinit) struct totals totals = {0};
    struct chart_request request = {.grouping = groupings[tally->by], .labels = tally->label, .step_ms = TIME_MAX_MS};
    if (!totals_collect(load, query, reader, metric, request, false, &totals, err))
        return false;
    for (size_t i = 0; i < totals.items.len; i++)
        if (!tally_add_named(tally, side, totals.items.at[i].group, totals.items.at[i].amount, err))
            return false;
    return true;
}

bool totals_tally(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, struct tally *tally, enum side side, json_t *answer, struct err *err) {
    bool by_groups = tally->by >= BY_LABEL;
    bool loaded = !metric_has_stacks(metric) ||
                  (by_groups ? sum_stacks(load, query, reader, metric, &tally->total[side], &tally->matched[side], err)
                             : load_measure(load, query, reader, metric, 0, err));
    bool done = loaded && load_describe(load, reader, answer, side == SIDE_MAIN ? "selection" : "base", err) &&
                (by_groups ? tally_groups(load, query, reader, metric, tally, side, err)
                           : tally_add(tally, side, &load->view, &load->measure, NULL, query->cancelled, err));
    load_release(load);
    return done;
}
