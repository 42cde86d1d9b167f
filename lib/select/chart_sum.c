#include "lib/select/chart_sum.h"

#include "lib/store/aggregates/plan.h"
#include "lib/store/aggregates/totals.h"

void chart_sum_init(struct chart_sum *sum, const struct chart_request *request, const struct string_set *kept) {
    *sum = (struct chart_sum){.request = request,
                              .groups = {.grouping = request->grouping, .keys = request->labels, .kept = kept},
                              .stacks.hashes = request->stacks};
    timeline_init(&sum->timeline, request->step_ms, request->fields, request->maximums, request->reservation);
}

void chart_sum_deinit(struct chart_sum *sum) {
    groups_deinit(&sum->groups);
    timeline_deinit(&sum->timeline);
    stack_filter_deinit(&sum->stacks);
}

/* A slice of one service, on its way into the chart. */
struct chart_walk {
    struct chart_sum *sum;
    struct period slice;
    bool uses_stored;
    bool groups_are_scopes;   /* as each is one value of a label, in the whole service */
    struct key_set groups;    /* whose stored totals have been added */
    VEC(period_list) covered; /* by those */
};

static void chart_walk_deinit(struct chart_walk *walk) {
    for (size_t i = 0; i < walk->covered.len; i++)
        vec_deinit(&walk->covered.at[i]);
    vec_deinit(&walk->covered);
    key_set_deinit(&walk->groups);
}

static bool add_filtered(struct chart_sum *sum, uint32_t group, struct scan *scan, struct chunk *chunk,
                         struct err *err) {
    struct report report;
    FOR_EACH_REPORT (report, chunk, scan->filter.range) {
        chunk_read_details(chunk, &report);
        if (!stack_filter_apply(&sum->stacks, scan->db, chunk->kind.catalog, sum->request->fields, &report, err) ||
            !timeline_add_report(&sum->timeline, group, &chunk->kind, &report, scan->filter.range, err))
            return false;
    }
    return true;
}

static bool add_stored(struct chart_walk *walk, uint32_t group, struct scan *scan, struct err *err) {
    struct partial_scope scope;
    scope_of_label(&scope, scan->service.id, walk->sum->request->labels, walk->sum->groups.names.items.at[group].text);
    return (vec_push(&walk->covered, (period_list){0}) || err_nomem(err)) &&
           totals_add_stored(&walk->sum->timeline, group, scan, &scope, &walk->covered.at[walk->covered.len - 1], err);
}

static bool add_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct chart_walk *walk = context;
    struct chart_sum *sum = walk->sum;
    uint32_t group, id;
    if (sum->request->stacks && chunk->kind.flags & (CHUNK_DOWNSAMPLED | CHUNK_PEAK))
        return true;
    if (!groups_find(&sum->groups, scan, chunk, &group, err))
        return false;
    if (sum->request->stacks)
        return add_filtered(sum, group, scan, chunk, err);
    if (!walk->groups_are_scopes)
        return totals_add_chunk(&sum->timeline, group, scan, chunk, &(period_list){0}, err);
    return key_set_add(&walk->groups, group, &id, err) &&
           (id < walk->covered.len || add_stored(walk, group, scan, err)) &&
           totals_add_chunk(&sum->timeline, group, scan, chunk, &walk->covered.at[id], err);
}

static bool add_service(void *context, struct scan *scan, struct err *err) {
    SCOPED(chart_walk_deinit) struct chart_walk walk = *(const struct chart_walk *)context;
    const struct chart_request *request = walk.sum->request;
    struct partial_scope scope;
    enum scope_kind scope_kind = walk.uses_stored ? scope_of_scan(&scope, scan) : SCOPE_NONE;
    uint32_t group;
    scan->filter.range = period_overlap(scan->filter.range, walk.slice);
    scan->peaks = walk.sum->timeline.maximums && !scan->filter.selection->profile_id;
    if (request->grouping == GROUP_BY_NOTHING && !request->stacks)
        return groups_add(&walk.sum->groups, "", &group, err) &&
               totals_add_scan(&walk.sum->timeline, group, scan, scope_kind ? &scope : NULL, err);
    /* Several keys have no partials. Nor does the service's name, for the series that lack it as a label. */
    if (scope_kind == SCOPE_SERVICE && request->grouping == GROUP_BY_LABELS &&
        strcmp(request->labels, SERVICE_LABEL) != 0 &&
        !partials_have_key(scan->db, scan->service.id, request->labels, &walk.groups_are_scopes, err))
        return false;
    scan->opens = !walk.groups_are_scopes;
    return scan_chunks(scan, add_chunk, &walk, err);
}

static bool add_slice(struct chart_walk walk, struct db *db, const struct selection *selection, struct err *err) {
    if (selection->moment_ms && !selection->profile_id && !selection_has_range(selection))
        walk.slice = period_overlap(walk.slice, period_at(selection->moment_ms));
    return !walk.sum->timeline.sum_count || !period_ms(walk.slice) ||
           scan_services(db, selection, add_service, &walk, err);
}

bool chart_sum_slice(struct chart_sum *sum, struct store_reader *reader, const struct selection *selection,
                     struct period slice, struct err *err) {
    return add_slice((struct chart_walk){.sum = sum, .slice = slice}, &reader->db, selection, err);
}

/* Leaves the coverage empty if the whole store is one slice, which spares a walk. */
static bool estimate(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                     struct err *err) {
    int64_t profiles;
    return db_int(&reader->db, &profiles, err, "SELECT sum(profiles) FROM service") &&
           (profiles < TIMELINE_SLICE_REPORTS || store_cover(reader, selection, out, NULL, err));
}

bool chart_sum_store(struct chart_sum *sum, struct store_reader *reader, const struct selection *selection,
                     struct err *err) {
    SCOPED(vec_scoped) service_ids services = {0};
    struct coverage coverage = {0};
    if (!services_find(&reader->db, selection, &services, err) ||
        (sum->timeline.gauges && !estimate(reader, selection, &coverage, err)))
        return false;
    /* Stored totals know neither stacks, sources nor builds, and the maximums of several services do not add. */
    struct chart_walk walk = {sum, .uses_stored = !sum->request->stacks && !selection->sources &&
                                                  !selection->build.len && !selection->min_life_ms &&
                                                  (!sum->timeline.maximums || services.len == 1)};
    while (timeline_next_slice(&walk.slice, coverage.first_ms, coverage.last_ms, coverage.profiles))
        if (!add_slice(walk, &reader->db, selection, err) || !timeline_sweep(&sum->timeline, err))
            return false;
    return true;
}
