/* A metric over time. */
#include "lib/commands/common/totals.h"

enum { DEFAULT_STEPS = 60, MAX_STEPS = 10000 };

static const struct param_spec series_params[] = {
    {.name = "by", .value = "KEY", .help = "one series for each value of this label"},
    {.name = "step", .value = "DURATION", .help = "the time that a point covers; by default about 60 fill the range"},
    {0},
};

static const char *read_label(const struct params *params) {
    const char *label = params_get(params, "by");
    if (label && strncmp(label, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0)
        label += strlen(LABEL_PREFIX);
    return label && *label ? label : NULL;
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

static bool put_series(const struct totals *totals, const struct metric *metric, json_t *answer, struct err *err) {
    json_t *all = json_array(), *points = NULL;
    if (!json_put(answer, "series", all, err))
        return false;
    for (size_t i = 0; i < totals->items.len; i++) {
        const struct total *total = &totals->items.at[i];
        if (i == 0 || total->group != total[-1].group) {
            points = json_array();
            if (!json_push(all, json_pack("{so so}", "group", json_of_text(total->group), "points", points), err))
                return false;
        }
        if (!json_push(points,
                       json_pack("{so sI so}", "time", json_of_time(total->start_ms), "time_ms",
                                 (json_int_t)total->start_ms, "value", json_of_amount(metric, total->amount)),
                       err))
            return false;
    }
    return true;
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(totals_deinit) struct totals totals = {0};
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const char *label = read_label(query->params);
    const struct metric *metric;
    int64_t step_ms;
    if (!view_check(query->params, err) || !store_reader_open(query->store, query->cancelled, &reader, err) ||
        !load_select(&load, query, reader, err) || !load_choose_metric(load.available, query, answer, &metric, err) ||
        !load_describe(&load, reader, answer, "selection", err) || !choose_step(&load, query->params, &step_ms, err) ||
        !totals_collect(&load, query, reader, metric, label, step_ms, &totals, err))
        return false;
    if (label && totals.items.len && !*totals.items.at[totals.items.len - 1].group &&
        !json_warn(answer, err, "no selected profile has the label %s; `memprofctl labels` lists them", label))
        return false;
    return json_put(answer, "by", json_of_text(label), err) &&
           json_put(answer, "step_ms", json_integer(step_ms), err) && put_series(&totals, metric, answer, err);
}

const struct query_command query_series = {
    .name = "series",
    .right = RIGHT_READ,
    .params = {selection_params, series_params, metric_params, view_params},
    .run = run,
};
