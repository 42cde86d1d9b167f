#include "lib/select/chart.h"

#include "lib/select/chart_sum.h"
#include "lib/select/elsewhere.h"

static bool sum_anywhere(struct chart_sum *sum, struct store_reader *reader, const struct selection *selection,
                         struct err *err) {
    return is_elsewhere(reader, selection) ? reader->elsewhere->sum_chart(reader->fleet, selection, sum, err)
                                           : chart_sum_store(sum, reader, selection, err);
}

struct scored_group {
    const char *name;
    uint128_t score;
};

static int compare_scores(const void *left, const void *right) {
    const struct scored_group *a = left, *b = right;
    return a->score != b->score ? ORDER(b->score, a->score) : strcmp(a->name, b->name);
}

/* Names the largest groups in *kept if there are too many, and counts the others. */
static bool keep_largest(struct store_reader *reader, const struct selection *selection, struct chart_request request,
                         struct string_set *kept, size_t *others, struct err *err) {
    request.step_ms = INT64_MAX;
    request.fields = FIELD_BIT(request.ranked_by);
    request.maximums = 0;
    SCOPED(chart_sum_deinit) struct chart_sum whole;
    chart_sum_init(&whole, &request, NULL);
    if (!sum_anywhere(&whole, reader, selection, err))
        return false;
    size_t count = whole.groups.names.items.len;
    if (count <= request.most_groups)
        return true;
    SCOPED(free_scoped) struct scored_group *groups = calloc(count, sizeof *groups);
    if (!groups)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        groups[i].name = whole.groups.names.items.at[i].text;
    for (const struct timeline_point *point = whole.timeline.points.at; point < vec_end(&whole.timeline.points);
         point++)
        groups[point->group].score += whole.timeline.numbers.at[point->at];
    qsort(groups, count, sizeof *groups, compare_scores);
    for (size_t i = 0; i < request.most_groups; i++)
        if (!string_set_keep(kept, &groups[i].name, err))
            return false;
    *others = count - request.most_groups;
    return true;
}

static int compare_points(const void *left, const void *right, void *groups) {
    const struct timeline_point *a = left, *b = right;
    const char *name_a = groups_name(groups, a->group), *name_b = groups_name(groups, b->group);
    if (a->group == b->group)
        return ORDER(a->start_ms, b->start_ms);
    return name_a && name_b ? strcmp(name_a, name_b) : ORDER(!name_a, !name_b);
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

static bool finish(struct chart_sum *sum, size_t others, chart_point_fn *visit, void *context, struct err *err) {
    struct timeline *timeline = &sum->timeline;
    size_t at = 0;
    if (timeline->points.len)
        qsort_r(timeline->points.at, timeline->points.len, sizeof *timeline->points.at, compare_points, &sum->groups);
    for (const struct timeline_point *point = timeline->points.at; point < vec_end(&timeline->points); point++) {
        period_list *standing = &timeline->standing.at[point->group];
        if (point == timeline->points.at || point[-1].group != point->group) {
            periods_join(standing);
            at = 0;
        }
        int64_t duration_ms =
            stood_ms(standing, &at, (struct period){point->start_ms, point->start_ms + timeline->step_ms});
        const char *name = groups_name(&sum->groups, point->group);
        struct chart_point out = {name, name ? 1 : others, point->start_ms, .fields = point->fields};
        uint128_t sums[TOTAL_COUNT];
        timeline_read_point(timeline, point, sums, out.maximums);
        FOR_EACH_TOTAL (total, timeline->gauges | timeline->counters)
            out.totals[total] = weighted_average(sums[total], FIELD_BIT(total) & TOTALS_GAUGE ? duration_ms : 1);
        if (point->fields && !visit(context, &out, err))
            return false;
    }
    return true;
}

bool store_chart(struct store_reader *reader, const struct selection *selection, const struct chart_request *request,
                 chart_point_fn *visit, void *context, struct err *err) {
    SCOPED(string_set_deinit) struct string_set kept = {0};
    size_t others = 0;
    if (request->step_ms <= 0)
        return err_set(err, ERR_USAGE, "--step must be longer than 0");
    if (request->grouping != GROUP_BY_NOTHING && request->most_groups &&
        !keep_largest(reader, selection, *request, &kept, &others, err))
        return false;
    SCOPED(chart_sum_deinit) struct chart_sum sum;
    chart_sum_init(&sum, request, others ? &kept : NULL);
    return sum_anywhere(&sum, reader, selection, err) && finish(&sum, others, visit, context, err);
}
