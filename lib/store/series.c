/* Totals by step of time. They need no block, and folded dumps still have theirs. */
#include "lib/store/scan.h"
#include "lib/store/sum.h"

enum { MOST_POINTS = 2000000 };

struct point {
    const char *group;
    int64_t start_ms;
    field_set fields;
    struct totals totals;
    uint128_t weighted[INUSE_FIELD_COUNT];
    int64_t duration_ms, covered_until_ms;
};

struct grouped_stand {
    uint32_t group;
    field_set fields;
    struct stand stand;
};

struct chart {
    const char *group_by;
    int64_t step_ms;
    struct string_set groups;
    struct id_index index;
    VEC(struct point) points;
    VEC(struct grouped_stand) stands;
};

static void chart_deinit(struct chart *chart) {
    string_set_deinit(&chart->groups);
    id_index_deinit(&chart->index);
    vec_deinit(&chart->points);
    vec_deinit(&chart->stands);
}

static bool find_point(struct chart *chart, uint32_t group, int64_t time_ms, struct point **out, struct err *err) {
    struct point wanted = {.group = chart->groups.items.at[group].text,
                           .start_ms = time_floor(time_ms, chart->step_ms)};
    uint64_t hash = hash_integer(hash_integer((uint64_t)wanted.start_ms) + group);
    struct id_probe probe = id_index_probe(&chart->index, hash);
    uint32_t id;
    while (id_index_next(&chart->index, &probe, &id)) {
        *out = &chart->points.at[id];
        if ((*out)->group == wanted.group && (*out)->start_ms == wanted.start_ms)
            return true;
    }
    if (chart->points.len == MOST_POINTS)
        return err_set(err, ERR_LIMIT, "the series would have more than %d points; choose a longer --step",
                       MOST_POINTS);
    if (!vec_push(&chart->points, wanted) || !id_index_add(&chart->index, hash, (uint32_t)chart->points.len - 1))
        return err_nomem(err);
    *out = &chart->points.at[chart->points.len - 1];
    return true;
}

/* A bundle's dumps, and all that it has weighted, lie in one step. */
static bool visit_bundle(void *context, const struct bundle *bundle, const struct scan_origin *origin,
                         struct err *err) {
    struct chart *chart = context;
    const char *value = "";
    uint32_t group;
    for (size_t i = 0; chart->group_by && i < origin->series->label_count; i++)
        if (strcmp(origin->series->labels[i].key, chart->group_by) == 0)
            value = origin->series->labels[i].value;
    if (!string_set_add(&chart->groups, value, strlen(value), &group, err))
        return false;
    for (size_t i = 0; i < bundle->stand_count; i++)
        if (!vec_push(&chart->stands, (struct grouped_stand){group, bundle->fields & FIELDS_INUSE, bundle->stands[i]}))
            return err_nomem(err);
    if (!bundle->dumps)
        return true;
    struct point *point;
    if (!find_point(chart, group, bundle->first_ms, &point, err))
        return false;
    point->fields |= bundle->fields & FIELDS_TOTALED;
    FOR_EACH_FIELD (field, bundle->fields & FIELDS_TOTALED & ~FIELDS_INUSE)
        point->totals.of[field] = add_saturating(point->totals.of[field], bundle->counted.of[field]);
    for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
        point->weighted[i] += bundle->weighted[i];
    return true;
}

static bool spread_stand(struct chart *chart, const struct grouped_stand *grouped, struct err *err) {
    const struct stand *stand = &grouped->stand;
    for (int64_t from_ms = stand->from_ms, end_ms; from_ms < stand->end_ms; from_ms = end_ms) {
        struct point *point;
        if (!find_point(chart, grouped->group, from_ms, &point, err))
            return false;
        end_ms = MIN(stand->end_ms, point->start_ms + chart->step_ms);
        point->fields |= grouped->fields;
        point->duration_ms += time_cover(&point->covered_until_ms, from_ms, end_ms);
        for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
            point->weighted[i] += (uint128_t)stand->inuse[i] * (uint64_t)(end_ms - from_ms);
    }
    return true;
}

static int compare_stands(const void *left, const void *right) {
    return ORDER(((const struct grouped_stand *)left)->stand.from_ms,
                 ((const struct grouped_stand *)right)->stand.from_ms);
}

static int compare_points(const void *left, const void *right) {
    const struct point *a = left;
    const struct point *b = right;
    return a->group != b->group ? strcmp(a->group, b->group) : ORDER(a->start_ms, b->start_ms);
}

bool store_series(struct store_reader *reader, const struct selection *selection, const char *group_by, int64_t step_ms,
                  series_point_fn *visit, void *context, struct err *err) {
    SCOPED(chart_deinit) struct chart chart = {.group_by = group_by, .step_ms = MIN(step_ms, INT64_MAX / 2)};
    if (step_ms <= 0)
        return err_set(err, ERR_USAGE, "--step must be longer than 0");
    struct scan_visitor visitor = {
        .context = &chart, .depth = SCAN_WHOLE_ROWS, .step_ms = chart.step_ms, .bundle = visit_bundle};
    if (!scan_selection(&reader->db, selection, &visitor, NULL, err))
        return false;
    sort_unless_sorted(chart.stands.at, chart.stands.len, sizeof *chart.stands.at, compare_stands);
    for (size_t i = 0; i < chart.stands.len; i++)
        if (!db_go_on(&reader->db, err) || !spread_stand(&chart, &chart.stands.at[i], err))
            return false;
    sort_unless_sorted(chart.points.at, chart.points.len, sizeof *chart.points.at, compare_points);
    for (size_t i = 0; i < chart.points.len; i++) {
        const struct point *point = &chart.points.at[i];
        struct series_point out = {.group = point->group, .start_ms = point->start_ms, .fields = point->fields};
        memcpy(out.totals, point->totals.of, sizeof out.totals);
        FOR_EACH_FIELD (field, FIELDS_INUSE)
            out.totals[field] = weighted_average(point->weighted[field - FIELD_INUSE_OBJECTS], point->duration_ms);
        if (!visit(context, &out, err))
            return false;
    }
    return true;
}
