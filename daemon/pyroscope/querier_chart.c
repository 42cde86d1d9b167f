/* SelectSeries: a metric over time. */
#include "daemon/pyroscope/querier.h"
#include "lib/analysis/metric.h"
#include "lib/base/names.h"
#include "lib/base/times.h"

#include <inttypes.h>
#include <math.h>

/* The labels that describe the type are the same in all series. */
static bool is_stored_label(const char *name) {
    return !profile_type_label(profile_types, name);
}

static bool add_grouping(const Querier__V1__SelectSeriesRequest *request, struct params *params, struct err *err) {
    SCOPED(buf_deinit) struct buf by = {0};
    if (request->n_group_by > LABELS_MAX)
        return err_set(err, ERR_LIMIT, "groupBy: at most %d labels", LABELS_MAX);
    for (size_t i = 0; i < request->n_group_by; i++) {
        const char *name = request->group_by[i];
        if (!name[0] || strchr(name, ','))
            return err_set(err, ERR_USAGE, "groupBy: the name \"%.100s\" is empty or has a comma", name);
        if (is_stored_label(name))
            buf_printf(&by, "%s%s", by.len ? "," : "label:", name);
    }
    struct short_text limit;
    snprintf(limit.s, sizeof limit.s, "%" PRId64,
             request->limit > 0 && request->limit < INT32_MAX ? request->limit : 0);
    return buf_ok(&by, err) && (!by.len || (params_add(params, "by", (const char *)by.data, err) &&
                                            params_add(params, "limit", limit.s, err)));
}

static bool add_step(double seconds, struct params *params, struct err *err) {
    double ms = round(seconds * SECOND_MS);
    struct short_text step;
    if (seconds == 0)
        return true;
    if (!(ms >= 1 && ms <= (double)TIME_MAX_MS))
        return err_set(err, ERR_USAGE, "step: %g is not a number of seconds from 0.001 up", seconds);
    snprintf(step.s, sizeof step.s, "%.0fms", ms);
    return params_add(params, "step", step.s, err);
}

/* A gauge is averaged whatever is asked, as its sum over time means nothing. */
static bool check_aggregation(const Querier__V1__SelectSeriesRequest *request, const struct params *params,
                              struct err *err) {
    const struct metric *metric;
    if (request->aggregation == TYPES__V1__TIME_SERIES_AGGREGATION_TYPE__TIME_SERIES_AGGREGATION_TYPE_SUM)
        return true;
    return metric_choose(params, 0, &metric, err) &&
           (metric_is_gauge(metric) ||
            err_set(err, ERR_UNSUPPORTED, "aggregation: %s is added up over a step, and has no average", metric->name));
}

static bool read_request(struct querier_call *call, struct err *err) {
    const Querier__V1__SelectSeriesRequest *request = call->request;
    const struct querier_selection selection = {.selector = request->label_selector,
                                                .start_ms = request->start,
                                                .end_ms = request->end,
                                                .type_id = request->profile_typeid,
                                                .stacks = request->stack_trace_selector};
    struct querier_query *query;
    return querier_add_query(call, "series", &selection, &query, err) &&
           check_aggregation(request, &query->params, err) && add_grouping(request, &query->params, err) &&
           add_step(request->step, &query->params, err);
}

/* `group` has the stored labels' values with newlines between them, and is cut up. Absent labels are left out. */
static void append_labels(const Querier__V1__SelectSeriesRequest *request, const struct profile_type *type, char *group,
                          struct buf *out) {
    for (size_t i = 0; i < request->n_group_by; i++) {
        Types__V1__LabelPair pair = TYPES__V1__LABEL_PAIR__INIT;
        pair.name = request->group_by[i];
        pair.value = is_stored_label(pair.name) ? strsep(&group, "\n") : (char *)profile_type_label(type, pair.name);
        Types__V1__Series part = TYPES__V1__SERIES__INIT;
        part.n_labels = pair.value && pair.value[0];
        part.labels = (Types__V1__LabelPair *[]){&pair};
        querier_append(out, &part.base);
    }
}

/* Our points have the time at which their step starts, and Pyroscope's that at which it ends. */
static void append_points(const json_t *points, int64_t step_ms, int64_t range_end_ms, struct buf *out) {
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *from = json_array_get(points, i);
        int64_t end_ms = (((int64_t)json_u64_at(from, "time_ms") / step_ms) + 1) * step_ms;
        Types__V1__Point point = TYPES__V1__POINT__INIT;
        point.value = json_number_at(from, "value");
        point.timestamp = range_end_ms && range_end_ms < end_ms ? range_end_ms : end_ms;
        Types__V1__Series part = TYPES__V1__SERIES__INIT;
        part.n_points = 1;
        part.points = (Types__V1__Point *[]){&point};
        querier_append(out, &part.base);
    }
}

static bool write_response(const struct querier_call *call, struct buf *out, struct err *err) {
    const Querier__V1__SelectSeriesRequest *request = call->request;
    const json_t *answer = call->queries.at->answer, *all = json_object_get(answer, "series");
    const struct profile_type *type;
    if (!profile_type_find(request->profile_typeid, &type, err))
        return false;
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *series = json_array_get(all, i);
        if (json_u64_at(series, "rest"))
            continue;
        SCOPED(free_scoped) char *group = strdup(json_text_at(series, "group"));
        SCOPED(buf_deinit) struct buf message = {0};
        if (!group)
            return err_nomem(err);
        append_labels(request, type, group, &message);
        append_points(json_object_get(series, "points"), (int64_t)json_u64_at(answer, "step_ms"), request->end,
                      &message);
        querier_append_member(out, &querier__v1__select_series_response__descriptor, "series", &message);
    }
    return true;
}

const struct querier_method querier_select_series = {
    .name = "SelectSeries",
    .request = &querier__v1__select_series_request__descriptor,
    .response = &querier__v1__select_series_response__descriptor,
    .read = read_request,
    .write = write_response,
};
