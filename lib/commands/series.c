/* A metric over time. */
#include "lib/commands/common/totals.h"
#include "lib/select/listing.h"

enum { DEFAULT_STEPS = 60, MAX_STEPS = 10000, DEFAULT_GROUPS = 20, DEFAULT_VALUES = 100 };

static const struct param_spec series_params[] = {
    {.name = "by", .value = "KEY", .help = "one series for each process, host, or value of the label KEY"},
    {.name = "limit",
     .value = "N",
     .help = "draw the N largest, and the rest as one; by default 20 processes or hosts, or 100 values; 0 is all",
     .letter = 'n'},
    {.name = "step", .value = "DURATION", .help = "the time that a point covers; by default about 60 fill the range"},
    {0},
};

static bool note_label(void *context, const struct label_row *row, struct err *err) {
    struct chart_request *request = context;
    (void)err;
    if (strcmp(row->key, request->labels) == 0)
        request->grouping = GROUP_BY_LABELS;
    return true;
}

/* Hosts that the user has named with a label go by that. */
static bool read_grouping(const struct load *load, const struct params *params, struct store_reader *reader,
                          struct chart_request *out, struct err *err) {
    const char *by = params_get(params, "by");
    bool is_label = by && strncmp(by, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0;
    by = is_label ? by + strlen(LABEL_PREFIX) : by;
    if (by && *by)
        *out = (struct chart_request){.grouping = GROUP_BY_LABELS, .labels = by};
    if (by && !is_label && (strcmp(by, "process") == 0 || strcmp(by, "host") == 0)) {
        out->grouping = strcmp(by, "host") == 0 ? GROUP_BY_HOST : GROUP_BY_PROCESS;
        if (!store_list_labels(reader, &load->selection, note_label, out, err))
            return false;
    }
    uint64_t limit = out->grouping == GROUP_BY_LABELS ? DEFAULT_VALUES : DEFAULT_GROUPS;
    if (!params_u64(params, "limit", 0, UINT32_MAX, &limit, err))
        return false;
    out->most_groups = limit;
    return true;
}

/* An open range ends with the step of its newest profile, though that report would stand for a while longer. */
static bool choose_step(struct load *load, const struct params *params, int64_t *step_ms, struct err *err) {
    struct selection *selection = &load->selection;
    int64_t span_ms = load->coverage.profiles ? load->coverage.last_ms - load->coverage.first_ms : HOUR_MS;
    *step_ms = totals_round_step(span_ms, DEFAULT_STEPS);
    if (load->coverage.coarse && *step_ms < HOUR_MS)
        *step_ms = HOUR_MS;
    if (!params_duration(params, "step", step_ms, err))
        return false;
    if (*step_ms < 1 || span_ms / *step_ms > MAX_STEPS)
        return err_set(err, ERR_USAGE, "--step: that makes more than %d steps; take at least %s", MAX_STEPS,
                       text_of_duration((double)totals_round_step(span_ms, MAX_STEPS)).s);
    if (selection->until_ms == TIME_NONE && load->coverage.profiles)
        selection->until_ms = ((load->coverage.last_ms / *step_ms) + 1) * *step_ms;
    return true;
}

static bool put_point(const struct total *total, const struct metric *metric, json_t *points, struct err *err) {
    json_t *point = json_pack("{so sI so}", "time", json_of_time(total->start_ms), "time_ms",
                              (json_int_t)total->start_ms, "value", json_of_amount(metric, total->amount));
    return json_push(points, point, err) &&
           (!total->has_maximum || json_put(point, "max", json_of_u64(total->maximum), err)) &&
           (metric_has_stacks(metric) || json_put(point, "parts", json_of_memory_parts(&total->parts), err));
}

static bool put_series(const struct totals *totals, const struct metric *metric, json_t *answer, struct err *err) {
    json_t *all = json_array(), *points = NULL;
    if (!json_put(answer, "series", all, err))
        return false;
    for (size_t i = 0; i < totals->items.len; i++) {
        const struct total *total = &totals->items.at[i];
        if (i == 0 || total->group != total[-1].group) {
            points = json_array();
            json_t *series =
                json_pack("{so so}", "group", json_of_text(total->group ? total->group : "(others)"), "points", points);
            if (!json_push(all, series, err) ||
                (!total->group && !json_put(series, "rest", json_of_u64(total->group_count), err)))
                return false;
        }
        if (!put_point(total, metric, points, err))
            return false;
    }
    return true;
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(totals_deinit) struct totals totals = {0};
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct chart_request request = {0};
    const struct metric *metric;
    if (!view_check(query->params, err) || !query_open_reader(query, &reader, err) ||
        !load_select(&load, query, reader, err) || !load_choose_metric(load.available, query, answer, &metric, err) ||
        !load_describe(&load, reader, answer, "selection", err) ||
        !read_grouping(&load, query->params, reader, &request, err) ||
        !choose_step(&load, query->params, &request.step_ms, err) ||
        !totals_collect(&load, query, reader, metric, request, true, &totals, err))
        return false;
    const char *last_group = totals.items.len ? totals.items.at[totals.items.len - 1].group : NULL;
    if (request.grouping == GROUP_BY_LABELS && last_group && !*last_group &&
        !json_warn(answer, err, "no selected profile has the label %s; `memprofctl labels` lists them", request.labels))
        return false;
    return json_put(answer, "by", json_of_text(request.labels), err) &&
           json_put(answer, "step_ms", json_integer(request.step_ms), err) && put_series(&totals, metric, answer, err);
}

const struct query_command query_series = {
    .name = "series",
    .right = RIGHT_READ,
    .params = {selection_params, series_params, metric_params, view_params},
    .run = run,
};
