#include "lib/fleet/charts.h"

#include "lib/select/charting.h"

enum { MOST_EVENTS = 1 << 20, HALF_BITS = 64 };

struct chart_arguments {
    struct chart_request request;
    struct string_set stacks; /* what the request points to, when it is read */
    bool wants_events;
    bool has_rest;
    struct string_set kept; /* with a rest, the other groups */
};

static void chart_arguments_deinit(struct chart_arguments *arguments) {
    string_set_deinit(&arguments->stacks);
    string_set_deinit(&arguments->kept);
}

/* Writes `written`, or reads into `read`. */
static bool code_set(struct coder *c, const struct string_set *written, struct string_set *read, struct err *err) {
    size_t count = code_count(c, c->out ? written->items.len : 0);
    for (size_t i = 0; i < count && !c->failed; i++) {
        struct bytes item = {0};
        if (c->out)
            item = (struct bytes){(const uint8_t *)written->items.at[i].text, written->items.at[i].len};
        code_bytes(c, &item);
        if (!c->out && !string_set_add(read, item.data, item.len, &(uint32_t){0}, err))
            return false;
    }
    return true;
}

static bool code_arguments(struct coder *c, struct chart_arguments *arguments, struct err *err) {
    struct chart_request *request = &arguments->request;
    CODE(c, request->grouping, GROUP_BY_HOST);
    code_text(c, &request->labels);
    coder_require(c, CODE(c, request->step_ms, INT64_MAX) > 0);
    CODE(c, request->fields, UINT32_MAX);
    CODE(c, request->maximums, UINT32_MAX);
    CODE(c, request->ranked_by, TOTAL_COUNT - 1);
    CODE(c, arguments->wants_events, true);
    CODE(c, arguments->has_rest, true);
    bool has_stacks = code_number(c, request->stacks != NULL, true);
    if (has_stacks && !c->out)
        request->stacks = &arguments->stacks;
    return (!has_stacks || code_set(c, request->stacks, &arguments->stacks, err)) &&
           code_set(c, &arguments->kept, &arguments->kept, err) && coder_end(c, err);
}

static uint128_t code_wide(struct coder *c, uint128_t value) {
    uint64_t low = code_number(c, (uint64_t)value, UINT64_MAX);
    return (uint128_t)code_number(c, (uint64_t)(value >> HALF_BITS), UINT64_MAX) << HALF_BITS | low;
}

static bool add_group(struct charting *chart, const char *name, uint32_t *group, struct err *err) {
    return string_set_add(&chart->names.names, name, strlen(name), group, err) &&
           (*group < chart->groups.len || vec_push(&chart->groups, (struct group){.is_kept = !chart->rest_count}) ||
            err_nomem(err));
}

static bool serve_scores(struct serving *serving, struct err *err) {
    SCOPED(chart_arguments_deinit) struct chart_arguments arguments = {.request.reservation =
                                                                           serving->host->reservation};
    SCOPED(charting_deinit) struct charting chart = {0};
    if (!code_arguments(&serving->arguments, &arguments, err))
        return false;
    charting_init(&chart, serving->selection, &arguments.request);
    if (!charting_score(&chart, serving->reader, serving->selection, err))
        return false;
    for (size_t i = 0; i < chart.groups.len; i++) {
        code_text(&serving->answer, &chart.names.names.items.at[i].text);
        code_wide(&serving->answer, chart.groups.at[i].score);
    }
    return true;
}

const struct peer_call call_scores = {"scores", serve_scores};

static void write_standing(struct coder *c, period_list *standing) {
    periods_join(standing);
    code_count(c, standing->len);
    for (size_t i = 0; i < standing->len; i++) {
        buf_varint(c->out, (uint64_t)standing->at[i].from_ms);
        buf_varint(c->out, (uint64_t)standing->at[i].until_ms);
    }
}

/* The rest and the kept groups, which come first; the points, which give their group as 0 for the rest and else from 1;
 * and the events, which give it likewise. */
static void write_chart(struct coder *c, struct charting *chart, size_t kept) {
    write_standing(c, &chart->rest.standing);
    code_count(c, kept);
    for (size_t i = 0; i < kept; i++) {
        code_text(c, &chart->names.names.items.at[i].text);
        write_standing(c, &chart->groups.at[i].standing);
    }
    code_count(c, chart->points.len);
    for (size_t i = 0; i < chart->points.len; i++) {
        const struct point *point = &chart->points.at[i];
        buf_varint(c->out, point->group == CHART_REST ? 0 : point->group + 1);
        buf_varint(c->out, (uint64_t)point->start_ms);
        buf_varint(c->out, point->fields);
        for (size_t k = 0; k < chart->width; k++)
            code_wide(c, chart->sums.at[(i * chart->width) + k]);
        for (size_t k = 0; k < chart->maximum_width; k++)
            buf_varint(c->out, chart->highest.at[(i * chart->maximum_width) + k]);
    }
    for (size_t i = 0; i < chart->events.len; i++) {
        buf_varint(c->out, chart->events.at[i].key);
        const uint64_t *change = &chart->changes.at[chart->events.at[i].value];
        buf_varint(c->out, (uint32_t)(*change + 1));
        for (size_t k = 1; k <= chart->gauge_width; k++)
            buf_varint(c->out, change[k]);
    }
}

static bool serve_chart(struct serving *serving, struct err *err) {
    SCOPED(chart_arguments_deinit) struct chart_arguments arguments = {.request.reservation =
                                                                           serving->host->reservation};
    SCOPED(charting_deinit) struct charting chart = {0};
    if (!code_arguments(&serving->arguments, &arguments, err))
        return false;
    charting_init(&chart, serving->selection, &arguments.request);
    for (size_t i = 0; i < arguments.kept.items.len; i++)
        if (!add_group(&chart, arguments.kept.items.at[i].text, &(uint32_t){0}, err))
            return false;
    size_t kept = chart.groups.len;
    chart.rest_count = arguments.has_rest;
    chart.keeps_events = arguments.wants_events;
    if (!charting_sum(&chart, serving->reader, serving->selection, err) ||
        (chart.events.len > MOST_EVENTS && !charting_find_maximums(&chart, err)))
        return false;
    write_chart(&serving->answer, &chart, arguments.has_rest ? kept : chart.groups.len);
    return true;
}

const struct peer_call call_chart = {"chart", serve_chart};

/* One member's answer on its way into the chart. */
struct chart_reading {
    struct charting *chart;
    struct coder *c;
    struct period range;  /* that its points must meet */
    VEC(uint32_t) groups; /* the chart's numbers for the member's */
};

static void chart_reading_deinit(struct chart_reading *reading) {
    vec_deinit(&reading->groups);
}

static bool read_group(struct chart_reading *reading, uint32_t group, struct err *err) {
    for (size_t left = code_count(reading->c, 0); left > 0; left--) {
        struct period period = {0};
        CODE(reading->c, period.from_ms, CODER_LAST_MS);
        CODE(reading->c, period.until_ms, CODER_LAST_MS);
        if (!periods_add(&charting_group(reading->chart, group)->standing, period, err))
            return false;
    }
    return vec_push(&reading->groups, group) || err_nomem(err);
}

/* Reads a change that has values for those of the gauges, and gives its place. */
static bool read_change(struct chart_reading *reading, uint32_t group, field_set gauges, uint32_t *at,
                        struct err *err) {
    struct charting *chart = reading->chart;
    if (!vec_reserve(&chart->changes, 1 + chart->gauge_width))
        return err_nomem(err);
    *at = (uint32_t)chart->changes.len;
    chart->changes.at[chart->changes.len++] = group;
    FOR_EACH_TOTAL (total, chart->gauges)
        chart->changes.at[chart->changes.len++] =
            gauges & FIELD_BIT(total) ? code_number(reading->c, 0, UINT64_MAX) : 0;
    return true;
}

static bool add_event(struct charting *chart, int64_t time_ms, enum event event, uint32_t at, struct err *err) {
    return vec_push(&chart->events, (struct keyed){(uint64_t)time_ms << EVENT_BITS | event, at}) || err_nomem(err);
}

/* A member that has found its maximums itself counts as holding each for the whole step. */
static bool read_point(struct chart_reading *reading, struct err *err) {
    struct charting *chart = reading->chart;
    struct coder *c = reading->c;
    uint32_t group = reading->groups.at[code_number(c, 0, reading->groups.len - 1)];
    int64_t start_ms = (int64_t)code_number(c, 0, CODER_LAST_MS);
    field_set fields = (field_set)code_number(c, 0, UINT32_MAX) & chart->fields;
    if (!coder_require(c, periods_meet((struct period){start_ms, start_ms + chart->step_ms}, reading->range)))
        return true;
    if (!charting_find_point(chart, group, start_ms, err))
        return false;
    chart->points.at[chart->last_point].fields |= fields;
    for (size_t k = 0; k < chart->width; k++)
        chart->sums.at[(chart->last_point * chart->width) + k] += code_wide(c, 0);
    uint32_t at;
    return !chart->maximums || (read_change(reading, group, chart->maximums, &at, err) &&
                                add_event(chart, start_ms, EVENT_START, at, err) &&
                                add_event(chart, MIN(start_ms + chart->step_ms, CODER_LAST_MS), EVENT_END, at, err));
}

static bool read_chart(struct chart_reading *reading, struct err *err) {
    struct coder *c = reading->c;
    if (!read_group(reading, CHART_REST, err))
        return false;
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--) {
        const char *name = NULL;
        uint32_t group;
        code_text(c, &name);
        if (!add_group(reading->chart, name, &group, err) || !read_group(reading, group, err))
            return false;
    }
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--)
        if (!read_point(reading, err))
            return false;
    while (coder_has_more(c)) {
        uint64_t key = code_number(c, 0, (uint64_t)CODER_LAST_MS << EVENT_BITS);
        uint32_t group = reading->groups.at[code_number(c, 0, reading->groups.len - 1)], at;
        enum event event = key % (1 << EVENT_BITS);
        if (!read_change(reading, group, reading->chart->gauges, &at, err) ||
            (coder_require(c, event != EVENT_REPLACE) &&
             !add_event(reading->chart, (int64_t)(key >> EVENT_BITS), event, at, err)))
            return false;
    }
    return true;
}

static bool call_with(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                      struct chart_arguments *arguments, struct member_answers *answers, struct err *err) {
    SCOPED(buf_deinit) struct buf encoded = {0};
    struct coder c = coder_writing(&encoded);
    return code_arguments(&c, arguments, err) && fleet_call(fleet, call, selection, &encoded, answers, err);
}

static bool choose_groups(struct fleet *fleet, struct member_answers *answers, struct charting *chart,
                          struct chart_arguments *arguments, struct err *err) {
    FOR_EACH_ANSWER (answer, answers) {
        for (const char *name = NULL; coder_has_more(&answer->c);) {
            uint32_t group;
            code_text(&answer->c, &name);
            if (!add_group(chart, name, &group, err))
                return false;
            chart->groups.at[group].score += code_wide(&answer->c, 0);
        }
        if (!fleet_accept(fleet, answer, err))
            return false;
    }
    if (!charting_keep_largest(chart, err))
        return false;
    arguments->has_rest = chart->rest_count > 0;
    for (size_t i = 0; arguments->has_rest && i < chart->groups.len; i++)
        if (chart->groups.at[i].is_kept &&
            !string_set_keep(&arguments->kept, &(const char *){chart->names.names.items.at[i].text}, err))
            return false;
    return true;
}

/* Where the detail is gone, a range covers whole hours. */
static struct period widest_range(const struct selection *selection) {
    return (struct period){MAX(selection->since_ms, HOUR_MS) - HOUR_MS,
                           selection->until_ms == TIME_NONE ? INT64_MAX
                                                            : MIN(selection->until_ms, CODER_LAST_MS) + HOUR_MS};
}

bool fleet_chart(struct fleet *fleet, const struct selection *selection, const struct chart_request *request,
                 chart_point_fn *visit, void *context, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(chart_arguments_deinit) struct chart_arguments arguments = {.request = *request};
    SCOPED(charting_deinit) struct charting chart;
    charting_init(&chart, selection, request);
    if (!fleet_find(fleet, selection, &answers, err) ||
        (chart_is_ranked(request) && !(call_with(fleet, &call_scores, selection, &arguments, &answers, err) &&
                                       choose_groups(fleet, &answers, &chart, &arguments, err))))
        return false;
    arguments.wants_events = answers.count > 1;
    if (!call_with(fleet, &call_chart, selection, &arguments, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers) {
        SCOPED(chart_reading_deinit) struct chart_reading reading = {&chart, &answer->c,
                                                                     .range = widest_range(selection)};
        if (!read_chart(&reading, err) || !fleet_accept(fleet, answer, err))
            return false;
    }
    return charting_find_maximums(&chart, err) && charting_visit(&chart, visit, context, err);
}
