#include "lib/commands/common/totals.h"

#include "lib/select/chart.h"

/* The store keeps each profile's totals. What depends on names takes a selection of its own for each of a few
 * points, as those can use partials, and else the block of every profile. */
enum { MAX_SELECTIONS = 1000 };

struct collector {
    const struct metric *metric;
    struct totals *totals;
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
    struct total total = {.group = point->group, .start_ms = point->start_ms};
    total.amount.sum = point->totals[metric->summed];
    total.amount.objects = metric->divisor ? point->totals[FIELD_ALLOC_OBJECTS] : 0;
    return string_set_keep(&collector->totals->groups, &total.group, err) &&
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

/* Narrows the selection to one total's group and step for as long as it takes to sum its stacks. */
static bool recount(struct load *load, const struct query *query, struct store_reader *reader,
                    const struct metric *metric, const char *label, int64_t step_ms, struct total *total,
                    struct err *err) {
    struct selection *selection = &load->selection;
    if (label && !selection_add_match(selection, label, MATCH_EQUAL, total->group, err))
        return false;
    int64_t since_ms = selection->since_ms, until_ms = selection->until_ms;
    int64_t end_ms = total->start_ms - (total->start_ms % step_ms) + step_ms;
    struct coverage coverage = load->coverage;
    selection->since_ms = total->start_ms > since_ms ? total->start_ms : since_ms;
    selection->until_ms = until_ms == TIME_NONE || end_ms < until_ms ? end_ms : until_ms;
    struct amount all;
    bool done = sum_stacks(load, query, reader, metric, &all, &total->amount, err);
    selection->since_ms = since_ms;
    selection->until_ms = until_ms;
    selection->matches.len -= label != NULL;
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
                    const struct metric *metric, const char *label, int64_t step_ms, struct totals *out,
                    struct err *err) {
    struct chart_request request = {.grouping = label ? GROUP_BY_LABELS : GROUP_BY_NOTHING,
                                    .labels = label,
                                    .step_ms = step_ms,
                                    .fields = metric->fields,
                                    .reservation = query->reservation};
    struct collector collector = {metric, out};
    load->selection.sources = metric->sources;
    if (!store_chart(reader, &load->selection, &request, collect_point, &collector, err))
        return false;
    if (!metric->cold_only && !view_is_filtered(query->params))
        return true;
    if (out->items.len > MAX_SELECTIONS && !metric->cold_only && !load->coverage.coarse)
        return collect_by_stacks(load, query, reader, request, &collector, err);
    if (out->items.len > MAX_SELECTIONS)
        return err_set(err, ERR_LIMIT, "%zu values are asked for, and with %s %d is the most; select less%s",
                       out->items.len,
                       metric->cold_only ? "cold_bytes" : "--focus or --ignore on data older than keep-detail",
                       MAX_SELECTIONS, step_ms < TIME_MAX_MS ? " or take a longer --step" : "");
    for (size_t i = 0; i < out->items.len; i++)
        if (!recount(load, query, reader, metric, label, step_ms, &out->items.at[i], err))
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

/* Without a range every group is taken at the moment of the whole selection, so that those that are gone count 0. */
static bool tally_labels(struct load *load, const struct query *query, struct store_reader *reader,
                         const struct metric *metric, struct tally *tally, enum side side, struct err *err) {
    struct selection *selection = &load->selection;
    if (metric_is_gauge(metric) && load->coverage.moment_ms != TIME_NONE && !selection->profile_id) {
        selection->since_ms = load->coverage.moment_ms;
        selection->until_ms = load->coverage.moment_ms + 1;
    }
    SCOPED(totals_deinit) struct totals totals = {0};
    if (!totals_collect(load, query, reader, metric, tally->label, TIME_MAX_MS, &totals, err))
        return false;
    for (size_t i = 0; i < totals.items.len; i++)
        if (!tally_add_named(tally, side, totals.items.at[i].group, totals.items.at[i].amount, err))
            return false;
    return true;
}

bool totals_tally(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, struct tally *tally, enum side side, json_t *answer, struct err *err) {
    bool loaded = tally->label
                      ? sum_stacks(load, query, reader, metric, &tally->total[side], &tally->matched[side], err)
                      : load_measure(load, query, reader, metric, 0, err);
    bool done = loaded && load_describe(load, reader, answer, side == SIDE_MAIN ? "selection" : "base", err) &&
                (tally->label ? tally_labels(load, query, reader, metric, tally, side, err)
                              : tally_add(tally, side, &load->view, &load->measure, NULL, query->cancelled, err));
    load_release(load);
    return done;
}
