/* The services, each with the trend of its default metric. */
#include "lib/commands/common/lists.h"
#include "lib/commands/common/running.h"
#include "lib/commands/common/totals.h"
#include "lib/select/chart.h"

enum { TREND_STEPS = 24 };
#define TREND_SPAN_MS (7 * DAY_MS)

static const struct param_spec services_params[] = {
    {.name = "names", .help = "only the names, one a line; it is quicker, as there is no trend to work out"},
    {0},
};

static bool note_service(void *context, const struct service_row *row, struct err *err) {
    json_t *object = json_pack("{so so so}", "service", json_of_text(row->service), "vanished",
                               json_of_u64(row->vanished), "out_of_memory", json_of_u64(row->out_of_memory));
    return json_push(context, object, err) &&
           (json_object_update_new(object, json_of_coverage(&row->coverage)) == 0 || err_nomem(err));
}

/* The steps from the first that holds data to the last, with null for those between that hold none. */
static bool put_trend(const struct totals *totals, const struct metric *metric, int64_t step_ms, json_t *row,
                      struct err *err) {
    int64_t first_step = totals->items.len ? totals->items.at[0].start_ms / step_ms : 0;
    json_t *values = json_array();
    if (!json_put(row, "trend",
                  json_pack("{sI sI so}", "start_ms", (json_int_t)first_step * step_ms, "step_ms", (json_int_t)step_ms,
                            "values", values),
                  err))
        return false;
    for (size_t i = 0; i < totals->items.len; i++) {
        const struct total *total = &totals->items.at[i];
        while ((int64_t)json_array_size(values) < (total->start_ms / step_ms) - first_step)
            if (!json_push(values, json_null(), err))
                return false;
        if (!json_push(values, json_of_amount(metric, total->amount), err))
            return false;
    }
    return true;
}

static bool note_in_use(void *row, const struct chart_point *point, struct err *err) {
    return json_put(row, "inuse_bytes", json_of_u64(point->totals[FIELD_INUSE_BYTES]), err);
}

/* The total of `top`, without reading stacks: at the moment of the newest report, or the mean over a range. */
static bool put_in_use(struct store_reader *reader, struct selection selection, const struct coverage *coverage,
                       json_t *row, struct err *err) {
    if (!(coverage->fields & FIELD_BIT(FIELD_INUSE_BYTES)))
        return json_put(row, "inuse_bytes", json_null(), err);
    struct chart_request request = {.step_ms = TIME_MAX_MS, .fields = FIELD_BIT(FIELD_INUSE_BYTES)};
    uint64_t bytes;
    bool known;
    if (!store_in_use(reader, &selection, &bytes, &known, err))
        return false;
    if (coverage->moment_ms != TIME_NONE && !selection.profile_id) {
        selection.since_ms = coverage->moment_ms;
        selection.until_ms = coverage->moment_ms + 1;
    }
    return json_put(row, "inuse_bytes", json_of_u64(bytes), err) &&
           (known || store_chart(reader, &selection, &request, note_in_use, row, err));
}

static bool put_running(struct store_reader *reader, const struct selection *selection, json_t *row, struct err *err) {
    SCOPED(running_deinit) struct running running = {0};
    if (!running_find(reader, selection, running_moment_of(selection), &running, err))
        return false;
    uint64_t resident = 0;
    for (size_t i = 0; i < running.processes.len; i++)
        resident = add_saturating(resident, running.processes.at[i].resident_bytes);
    return json_put(row, "running", json_of_u64(running.processes.len), err) &&
           json_put(row, "resident_bytes", resident ? json_of_u64(resident) : json_null(), err);
}

static bool add_trend(struct list *list, const struct selection *whole, json_t *row, struct err *err) {
    struct selection *selection = &list->load.selection;
    *selection = *whole;
    selection->service = json_text_at(row, "service");
    struct coverage coverage;
    const struct metric *metric;
    if (!store_cover(list->reader, selection, &coverage, NULL, err) ||
        !load_choose_metric(coverage.fields, list->query, row, &metric, err) ||
        !put_in_use(list->reader, *selection, &coverage, row, err) || !put_running(list->reader, selection, row, err))
        return false;
    /* A peer's service may have gone since it was listed, and then has no times. */
    int64_t last_ms = MAX(coverage.last_ms, 0), span_ms = last_ms - MAX(coverage.first_ms, 0);
    int64_t step_ms = totals_round_step(MIN(span_ms, TREND_SPAN_MS), TREND_STEPS);
    int64_t end_ms = ((last_ms / step_ms) + 1) * step_ms, start_ms = end_ms - ((TREND_STEPS + 1) * step_ms);
    if (start_ms > 0 && start_ms > selection->since_ms)
        selection->since_ms = start_ms;
    if (selection->until_ms == TIME_NONE)
        selection->until_ms = end_ms;
    SCOPED(totals_deinit) struct totals totals = {0};
    return totals_collect(&list->load, list->query, list->reader, metric, (struct chart_request){.step_ms = step_ms},
                          false, &totals, err) &&
           put_trend(&totals, metric, step_ms, row, err);
}

static bool fill(struct list *list, struct err *err) {
    const struct selection whole = list->load.selection;
    if (!store_list_services(list->reader, &whole, note_service, list->rows, err))
        return false;
    if (params_switch(list->query->params, "names"))
        return true;
    for (size_t i = 0; i < json_array_size(list->rows); i++)
        if (!add_trend(list, &whole, json_array_get(list->rows, i), err))
            return false;
    return true;
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "services", fill, err);
}

const struct query_command query_services = {
    .name = "services",
    .right = RIGHT_READ,
    .params = {selection_params, services_params, local_params},
    .run = run,
};
