#include "lib/fleet/charts.h"

#include "lib/fleet/sums.h"

/* The two sets are what the pointers lead to, once it has been read. */
struct chart_arguments {
    struct chart_request request;
    const struct string_set *kept;
    struct period slice; /* empty if the member is to take all time, and make the sweep itself */
    struct string_set read_stacks, read_kept;
};

static void chart_arguments_deinit(struct chart_arguments *arguments) {
    string_set_deinit(&arguments->read_stacks);
    string_set_deinit(&arguments->read_kept);
}

/* *set may be NULL. What is read goes into *room. */
static bool code_set(struct coder *c, const struct string_set **set, struct string_set *room, struct err *err) {
    bool is_there = code_number(c, *set != NULL, true);
    if (!c->out)
        *set = is_there ? room : NULL;
    if (!*set)
        return true;
    for (size_t i = 0, count = code_count(c, (*set)->items.len); i < count && !c->failed; i++) {
        struct bytes item = {0};
        if (c->out)
            item = (struct bytes){(const uint8_t *)(*set)->items.at[i].text, (*set)->items.at[i].len};
        code_bytes(c, &item);
        if (!c->out && !string_set_add(room, item.data, item.len, &(uint32_t){0}, err))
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
    code_period(c, &arguments->slice);
    return code_set(c, &request->stacks, &arguments->read_stacks, err) &&
           code_set(c, &arguments->kept, &arguments->read_kept, err) && coder_end(c, err);
}

/* The answer is the names of the groups, and the timeline. */
static bool serve_chart(struct serving *serving, struct err *err) {
    SCOPED(chart_arguments_deinit) struct chart_arguments arguments = {0};
    if (!code_arguments(&serving->arguments, &arguments, err))
        return false;
    arguments.request.reservation = serving->host->reservation;
    SCOPED(chart_sum_deinit) struct chart_sum sum;
    chart_sum_init(&sum, &arguments.request, arguments.kept);
    if (!(period_ms(arguments.slice) ? chart_sum_slice(&sum, serving->reader, serving->selection, arguments.slice, err)
                                     : chart_sum_store(&sum, serving->reader, serving->selection, err)))
        return false;
    code_count(&serving->answer, sum.groups.names.items.len);
    for (size_t i = 0; i < sum.groups.names.items.len; i++)
        code_text(&serving->answer, &sum.groups.names.items.at[i].text);
    timeline_encode(&sum.timeline, &serving->answer);
    return true;
}

const struct peer_call call_chart = {"chart", serve_chart};

/* Where the detail is gone, a range covers whole hours. */
static struct period widest_range(const struct selection *selection) {
    return (struct period){MAX(selection->since_ms, HOUR_MS) - HOUR_MS,
                           selection->until_ms == TIME_NONE ? INT64_MAX
                                                            : MIN(selection->until_ms, CODER_LAST_MS) + HOUR_MS};
}

static bool add_answer(struct chart_sum *sum, struct coder *c, struct period range, struct err *err) {
    size_t count = code_count(c, 0);
    SCOPED(free_scoped) uint32_t *groups = calloc(count + 1, sizeof *groups);
    if (!groups)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        code_text(c, &name);
        if (!groups_add(&sum->groups, name, &groups[i], err))
            return false;
    }
    return timeline_add_encoded(&sum->timeline, c, groups, count, range, err);
}

static bool add_members(struct fleet *fleet, const struct selection *selection, struct chart_sum *sum,
                        struct period slice, struct member_answers *answers, struct err *err) {
    SCOPED(buf_deinit) struct buf encoded = {0};
    struct coder c = coder_writing(&encoded);
    if (!code_arguments(&c, &(struct chart_arguments){*sum->request, sum->groups.kept, .slice = slice}, err) ||
        !fleet_call(fleet, &call_chart, selection, &encoded, answers, err))
        return false;
    FOR_EACH_ANSWER (answer, answers)
        if (!add_answer(sum, &answer->c, widest_range(selection), err) || !fleet_accept(fleet, answer, err))
            return false;
    return timeline_sweep(&sum->timeline, err);
}

bool fleet_sum_chart(struct fleet *fleet, const struct selection *selection, struct chart_sum *sum, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    struct period slice = {0};
    struct coverage coverage;
    if (!fleet_find(fleet, selection, &answers, err))
        return false;
    if (!sum->timeline.maximums || answers.count < 2)
        return add_members(fleet, selection, sum, slice, &answers, err);
    if (!fleet_cover(fleet, selection, &coverage, NULL, err))
        return false;
    while (timeline_next_slice(&slice, coverage.first_ms, coverage.last_ms, coverage.profiles))
        if (!add_members(fleet, selection, sum, slice, &answers, err))
            return false;
    return true;
}
